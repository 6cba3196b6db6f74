"""Our thresholds against scikit-learn's `TunedThresholdClassifierCV` and `ghostml`, on the same folds.

Every method gets the same encoded training fold, the same model and the same three inner folds, and is
measured on the same test fold. Only the way to pick a threshold differs.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ghostml
import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, f1_score
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, cross_val_predict
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from threshgrid import threshold
from threshgrid.tasks.data.prepare import prepare
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.fitting.encoder import Encoder

FILES = {
    "bank-additional.csv": {"label": "y", "drop": ["duration"]},
    "sick.arff": {"label": "Class"},
    "eighthr.data": {"label": "last", "header": False, "drop": ["first"]},
}
GHOST_GRID = np.round(np.arange(0.05, 0.55, 0.05), 2)  # the one that ghostml's authors use
INNER = StratifiedKFold(3, shuffle=True, random_state=0)
FOLDS = 5


def model() -> XGBClassifier:
    return XGBClassifier(n_estimators=30, max_depth=3, base_score=0.5, n_jobs=1)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def one_fold(X, y, X_test, y_test) -> Iterator[dict]:
    """F-measure times count the fits, which both sides do. GHOST times count the search alone."""
    inner, inner_seconds = timed(
        lambda: cross_val_predict(model(), X, y, cv=INNER, method="predict_proba")[:, 1]
    )
    fitted, fit_seconds = timed(lambda: model().fit(X, y))
    scores = fitted.predict_proba(X_test)[:, 1].astype(np.float64)

    ours, our_seconds = timed(lambda: threshold.optimize(y, inner, "f_measure").threshold)
    theirs, their_seconds = timed(
        lambda: TunedThresholdClassifierCV(model(), scoring="f1", cv=INNER).fit(X, y)
    )
    yield {
        "rival": "TunedThresholdClassifierCV (F-measure)",
        "ours": f1_score(y_test, scores >= ours),
        "theirs": f1_score(y_test, theirs.predict(X_test)),
        "our_seconds": inner_seconds + fit_seconds + our_seconds,
        "their_seconds": their_seconds,
    }
    ours, our_seconds = timed(lambda: threshold.optimize(y, inner, "ghost").threshold)
    theirs, their_seconds = timed(
        lambda: ghostml.optimize_threshold_from_predictions(y, inner, GHOST_GRID, random_seed=0)
    )
    yield {
        "rival": "ghostml (kappa)",
        "ours": cohen_kappa_score(y_test, scores >= ours),
        "theirs": cohen_kappa_score(y_test, scores >= theirs),
        "our_seconds": our_seconds,
        "their_seconds": their_seconds,
    }


def all_folds(settings: DataSettings) -> Iterator[dict]:
    dataset = prepare(settings)
    y = dataset.labels.astype(int)
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(y, y):
        encoder = Encoder.fit(dataset, train, None)
        X, X_test = (encoder.transform(dataset.features, rows, np.float64, "C") for rows in (train, test))
        for row in one_fold(X, y[train], X_test, y[test]):
            yield {"data": settings.path.name.partition(".")[0]} | row


def main(data: Path) -> None:
    """The other three files are used if they lie beside the credit card data."""
    files = {data: {"label": "Class", "drop": ["Time"]}}
    files |= {data.with_name(name): keys for name, keys in FILES.items() if data.with_name(name).exists()}
    with threadpool_limits(1):
        folds = pd.DataFrame(
            row for path, keys in files.items() for row in all_folds(DataSettings(path=path, **keys))
        )
    groups = folds.assign(gain=folds.ours - folds.theirs).groupby(["rival", "data"], sort=False)
    table = groups[["ours", "theirs", "gain"]].mean().assign(gain_std=groups.gain.std())
    table["times_faster"] = groups.their_seconds.sum() / groups.our_seconds.sum()
    print(table.sort_index(level="rival", sort_remaining=False).round(3).to_string())
