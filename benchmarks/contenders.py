"""What a user would run in place of threshgrid. Each scores new rows, and decides them for F-measure.

It imports nothing of threshgrid, so that it also runs in AutoGluon's environment.

    python benchmarks/contenders.py catboost|lightgbm|autogluon TRAIN.parquet NEW.parquet OUT.parquet
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import StratifiedKFold

AUTOGLUON_SECONDS = 150


def five_folds(make, X, y, new):
    """Tunes the threshold on out-of-fold scores, and scores new rows with a model of all the rows."""
    held_out = np.zeros(len(y))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        held_out[test] = make().fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])[:, 1]
    precision, recall, cuts = precision_recall_curve(y, held_out)
    f_measure = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    scores = make().fit(X, y).predict_proba(new)[:, 1]
    return scores, scores >= cuts[f_measure[:-1].argmax()]


def catboost(X, y, new):
    from catboost import CatBoostClassifier

    texts = list(X.select_dtypes(exclude=["number", "bool"]))
    X, new = (rows.assign(**rows[texts].astype("string").fillna("")) for rows in (X, new))
    quiet = {"verbose": False, "allow_writing_files": False}
    return five_folds(lambda: CatBoostClassifier(cat_features=texts, thread_count=1, **quiet), X, y, new)


def lightgbm(X, y, new):
    from lightgbm import LGBMClassifier

    kinds = {
        name: pd.CategoricalDtype(X[name].dropna().unique())
        for name in X.select_dtypes(exclude=["number", "bool"])
    }
    X, new = (rows.astype(kinds).set_axis(range(X.shape[1]), axis=1) for rows in (X, new))
    return five_folds(lambda: LGBMClassifier(n_jobs=1, verbose=-1), X, y, new)


def autogluon(X, y, new):
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as scratch:
        predictor = TabularPredictor("y", eval_metric="average_precision", path=scratch, verbosity=0)
        predictor.fit(X.assign(y=y), presets="best_quality", time_limit=AUTOGLUON_SECONDS, num_cpus=1)
        predictor.set_decision_threshold(predictor.calibrate_decision_threshold(metric="f1", verbose=False))
        return predictor.predict_proba(new)[1].to_numpy(), predictor.predict(new).to_numpy() == 1


def main(name, train, new, out):
    rows = pd.read_parquet(train)
    contender = {"catboost": catboost, "lightgbm": lightgbm, "autogluon": autogluon}[name]
    scores, flagged = contender(rows.drop(columns="y"), rows["y"], pd.read_parquet(new))
    pd.DataFrame({"score": scores, "decision": flagged.astype(int)}).to_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
