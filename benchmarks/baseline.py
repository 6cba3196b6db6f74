"""The script that a careful user would write: joblib over scikit-learn, with one `roc_curve` a unit.

It takes threshgrid's folds and seeds, so that both do the very same fits. It stores no scores.

    python -m benchmarks.baseline DATA OUT.csv
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from imblearn.under_sampling import RandomUnderSampler
from joblib import Parallel, delayed
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from threshgrid.tasks.digest import derive_seed

CLASSIFIERS = ("catboost", "random_forest", "extra_trees", "xgboost", "logistic_regression")
RATIOS = ("original", "1:81", "1:27", "1:9", "1:3", "1:1")  # slowest first, to be fair to joblib
FOLDS = 5


def make_classifier(name, ratio, seed):
    if name == "catboost":
        depth = 1 if ratio in ("1:1", "1:3", "1:9") else 5
        quiet = {"verbose": False, "allow_writing_files": False}
        return CatBoostClassifier(
            max_depth=depth, learning_rate=0.03, thread_count=1, random_state=seed, **quiet
        )
    if name == "xgboost":
        return XGBClassifier(max_depth=1, base_score=0.5, n_jobs=1, random_state=seed)
    if name == "logistic_regression":
        return LogisticRegression()
    if name == "random_forest":
        return RandomForestClassifier(max_depth=4, random_state=seed)
    return ExtraTreesClassifier(max_depth=8, random_state=seed)


def assign_folds(y):
    random, folds = np.random.RandomState(derive_seed(0, "outer", 0)), np.empty(len(y), dtype=int)
    for members in (np.flatnonzero(y == 1), np.flatnonzero(y == 0)):
        edges = np.round(np.arange(1, FOLDS) / FOLDS * len(members))
        folds[members] = np.searchsorted(edges, random.permutation(len(members)), side="right")
    return folds


def objectives(tp, fp, positives, negatives):
    tpr, fpr, fn, tn = tp / positives, fp / negatives, positives - tp, negatives - fp
    with np.errstate(invalid="ignore", divide="ignore"):
        values = {
            "f_measure": 2 * tp / (2 * tp + fp + fn),
            "g_mean": np.sqrt(tpr * (1 - fpr)),
            "balanced_mcc": (tpr - fpr) / np.sqrt((tpr + fpr) * (2 - tpr - fpr)),
            "precision": tp / (tp + fp),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tn + fn) * float(positives * negatives)),
        }
    return {name: np.nan_to_num(value) for name, value in values.items()}


def choose_thresholds(y, scores):
    fpr, tpr, cuts = roc_curve(y, scores, drop_intermediate=False)
    positives, negatives = y.sum(), len(y) - y.sum()
    chosen = {"prior": y.mean(), "default": 0.5}
    for name, values in objectives(tpr * positives, fpr * negatives, positives, negatives).items():
        chosen[name] = cuts[np.argmax(values)]
        chosen[f"{name} if tpr >= tnr"] = cuts[np.argmax(np.where(tpr >= 1 - fpr, values, -np.inf))]
    return chosen


def run_unit(X, y, folds, name, ratio, fold):
    X_train, y_train, X_test, y_test = X[folds != fold], y[folds != fold], X[folds == fold], y[folds == fold]
    scaler = StandardScaler().fit(X_train[:, -1:])
    for part in (X_train, X_test):
        part[:, -1:] = scaler.transform(part[:, -1:])
    if ratio != "original":
        seed = derive_seed(0, "sample", ratio, 0, fold, "outer")
        sampler = RandomUnderSampler(sampling_strategy={0: y_train.sum() * int(ratio[2:])}, random_state=seed)
        sampler.fit_resample(X_train, y_train)
        kept = np.sort(sampler.sample_indices_)
        X_train, y_train = X_train[kept], y_train[kept]

    model = make_classifier(name, ratio, derive_seed(0, "model", 0, fold, "outer")).fit(X_train, y_train)
    one_thread = {"thread_count": 1} if name == "catboost" else {}
    fitted, tested = (model.predict_proba(part, **one_thread)[:, 1] for part in (X_train, X_test))
    unit = {"classifier": name, "ratio": ratio, "fold": fold}
    unit |= {"auc": roc_auc_score(y_test, tested), "auprc": average_precision_score(y_test, tested)}
    rows = []
    for technique, cut in choose_thresholds(y_train, fitted).items():
        tp, fp = ((tested[y_test == label] >= cut).sum() for label in (1, 0))
        measures = objectives(tp, fp, y_test.sum(), len(y_test) - y_test.sum())
        rows.append(unit | {"technique": technique, "threshold": cut, "tp": tp, "fp": fp} | measures)
    return rows


def main(data, out):
    frame = pd.read_csv(data)
    X, y = np.ascontiguousarray(frame.drop(columns=["Time", "Class"])), frame["Class"].to_numpy()
    folds = assign_folds(y)
    grid = product(RATIOS, CLASSIFIERS, range(FOLDS))
    units = Parallel(n_jobs=-1)(
        delayed(run_unit)(X, y, folds, name, ratio, fold) for ratio, name, fold in grid
    )
    pd.DataFrame([row for rows in units for row in rows]).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
