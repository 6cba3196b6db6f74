"""A few seconds of small fits, which tell the cost model how fast each learner is here, on this data."""

import time
import warnings
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tasks.data.dataset import Dataset
from tasks.digest import digest
from tasks.fitting.learners import TREE_PARAMETERS
from tasks.fitting.model import train
from tasks.fitting.recipe import Recipe
from tasks.fitting.splits import Rows
from tasks.planning.costs import Pace
from tasks.planning.plan import Plan
from tasks.study.ratio import ORIGINAL

FEWEST_ROWS = 500
MOST_ROWS = 32_000
GROWTH = 8
ENOUGH_SECONDS = 0.5
FEWEST_TREES = 6
TREES_FOR_EACH_GROWN = 20
TREES = {"random_forest": 100, "extra_trees": 100, "xgboost": 100, "catboost": 1000}


def run_pilots(plan: Plan) -> None:
    """Once for each learner's settings and data set that still has units to fit."""
    costs = plan.backlog.costs
    paces: dict[str, Pace] = {}
    largest_first = sorted(plan.backlog.lanes, key=lambda lane: -lane.arm.fitted_rows)
    for arm in (
        lane.arm for lane in largest_first if lane.sets and not costs.is_measured(lane.arm, lane.sets)
    ):
        key = digest(arm.dataset, arm.recipe.learner.model_dump())
        if key not in paces:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                paces[key] = _pace(plan.datasets[arm.dataset], arm.recipe, costs.width(arm), arm.fitted_rows)
        costs.set_pace(arm, paces[key])


def _pace(dataset: Dataset, recipe: Recipe, width: int, fitted_rows: int) -> Pace:
    """A line through a tiny fit and the largest that is still quick."""
    recipe = recipe.model_copy(update={"sampler": None, "ratio": ORIGINAL})
    most = min(MOST_ROWS, len(dataset.labels))
    fewest = rows = min(FEWEST_ROWS, most // 2)
    _seconds(dataset, recipe, rows)  # the first fit pays for imports
    small_fit, _ = _seconds(dataset, recipe, rows)
    while rows < most:
        rows, started = min(most, rows * GROWTH), time.process_time()
        large_fit, scoring = _seconds(dataset, recipe, rows)
        if time.process_time() - started > ENOUGH_SECONDS:
            break

    small, large = fewest * width / 1e6, rows * width / 1e6
    slope = max(large_fit - small_fit, 0) / (large - small)
    sorting = log(max(fitted_rows, rows)) / log(rows)  # fits grow about as n log n
    return Pace(max(small_fit - slope * small, 0), slope * sorting, scoring / large)


def _seconds(dataset: Dataset, recipe: Recipe, size: int) -> NDArray[np.float64]:
    """To fit on that many rows, and to score them. After a set-up, each tree costs as much as the last."""
    learner, rows = recipe.learner, _some_rows(dataset, size)
    if learner.name not in TREES:
        return _timed(dataset, recipe, rows)
    key = next((name for name in TREE_PARAMETERS if name in learner.params), "n_estimators")
    trees: Any = learner.params.get(key, TREES[learner.name])
    more = max(FEWEST_TREES, trees // TREES_FOR_EACH_GROWN)

    def with_trees(count: int) -> NDArray[np.float64]:
        lighter = learner.model_copy(update={"params": learner.params | {key: count}})
        return _timed(dataset, recipe.model_copy(update={"learner": lighter}), rows)

    one = with_trees(1)
    return np.asarray(one + np.maximum(with_trees(1 + more) - one, 0) * (trees - 1) / more)


def _timed(dataset: Dataset, recipe: Recipe, rows: Rows) -> NDArray[np.float64]:
    started = time.process_time()
    model, _ = train(dataset, recipe, rows, ("pilot",))
    fitted = time.process_time()
    model.score(dataset.features, rows)
    return np.array([fitted - started, time.process_time() - fitted])


def _some_rows(dataset: Dataset, size: int) -> Rows:
    random = np.random.default_rng(0)
    positives, negatives = np.flatnonzero(dataset.labels), np.flatnonzero(~dataset.labels)
    wanted = min(len(positives), max(size // 50, round(size * dataset.labels.mean()), 2))
    return np.sort(
        np.r_[random.permutation(positives)[:wanted], random.permutation(negatives)[: size - wanted]]
    )
