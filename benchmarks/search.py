"""The paper's ten techniques through `optimize_all`, against one call of scikit-learn's `roc_curve`."""

import time
from collections.abc import Callable

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_curve

from threshgrid.threshold import optimize_all

ROWS = 10_000_000
REPEATS = 3
TARGETS = {0.0017: 10, 0.5: 2}  # the positives' share, and the speed-up to reach there
OBJECTIVES = ("f_measure", "g_mean", "balanced_mcc", "precision")
TECHNIQUES = [*OBJECTIVES, *(f"{objective} if tpr >= tnr" for objective in OBJECTIVES), "prior", "default"]


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(share: float) -> tuple[float, float]:
    """The best CPU time of `optimize_all` and of `roc_curve`, which take turns on the same scores."""
    rng = np.random.default_rng(0)
    y_true = (rng.random(ROWS) < share).astype(np.int64)
    y_score = expit(rng.normal(size=ROWS) + 2 * y_true - 1)
    ours, theirs = [], []
    for _ in range(REPEATS):
        ours.append(cpu_seconds(lambda: optimize_all(y_true, y_score, TECHNIQUES)))
        theirs.append(cpu_seconds(lambda: roc_curve(y_true, y_score)))
    return min(ours), min(theirs)


def main() -> None:
    print(f"{len(TECHNIQUES)} techniques on {ROWS:,} scores: CPU seconds, best of {REPEATS}")
    print(f"{'positive':>8} {'optimize_all':>13} {'roc_curve':>10} {'speed-up':>9} {'target':>7}")
    for share, target in TARGETS.items():
        ours, theirs = compare(share)
        print(f"{share:>8.2%} {ours:>13.3f} {theirs:>10.3f} {theirs / ours:>8.1f}x {target:>6}x")
