"""A few seconds of small fits, which tell the cost model how fast each learner is here, on this data."""

import time
import warnings
from math import log
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tasks.data.dataset import Dataset
from tasks.digest import digest
from tasks.fitting.learners import TREE_PARAMETERS
from tasks.fitting.model import train
from tasks.fitting.recipe import Component, Recipe
from tasks.fitting.splits import Rows
from tasks.planning.costs import Pace
from tasks.planning.plan import Plan
from tasks.study.ratio import ORIGINAL

FEWEST_ROWS = 500
MOST_ROWS = 32_000
GROWTH = 8
ENOUGH_SECONDS = 0.3
SHARE_OF_TREES = 20  # trees cost the same one after another, so a pilot grows one in twenty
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
    learner, scale = _with_fewer_trees(recipe.learner)
    recipe = recipe.model_copy(update={"learner": learner, "sampler": None, "ratio": ORIGINAL})
    most = min(MOST_ROWS, len(dataset.labels))
    sizes = [min(FEWEST_ROWS, most // 2)]
    _time(dataset, recipe, sizes[0])  # the first fit pays for imports
    times = [_time(dataset, recipe, sizes[0])]
    while sizes[-1] < most and (len(sizes) < 2 or times[-1][0] < ENOUGH_SECONDS):
        sizes.append(min(most, sizes[-1] * GROWTH))
        times.append(_time(dataset, recipe, sizes[-1]))

    (small_fit, _), (large_fit, scoring) = times[0], times[-1]
    small, large = sizes[0] * width / 1e6, sizes[-1] * width / 1e6
    slope = max(large_fit - small_fit, 0) / (large - small)
    sorting = log(max(fitted_rows, sizes[-1])) / log(sizes[-1])  # fits grow about as n log n
    return Pace(scale * max(small_fit - slope * small, 0), scale * slope * sorting, scoring / large)


def _time(dataset: Dataset, recipe: Recipe, size: int) -> tuple[float, float]:
    """Seconds to fit on that many rows, and to score them."""
    rows = _some_rows(dataset, size)
    started = time.process_time()
    model, _ = train(dataset, recipe, rows, ("pilot",))
    fitted = time.process_time()
    model.score(dataset.features, rows)
    return fitted - started, time.process_time() - fitted


def _some_rows(dataset: Dataset, size: int) -> Rows:
    random = np.random.default_rng(0)
    positives, negatives = np.flatnonzero(dataset.labels), np.flatnonzero(~dataset.labels)
    wanted = min(len(positives), max(size // 50, round(size * dataset.labels.mean()), 2))
    return np.sort(
        np.r_[random.permutation(positives)[:wanted], random.permutation(negatives)[: size - wanted]]
    )


def _with_fewer_trees(learner: Component) -> tuple[Component, float]:
    """The lighter learner, and how many times longer the real one takes."""
    if learner.name not in TREES:
        return learner, 1.0
    name = next((name for name in TREE_PARAMETERS if name in learner.params), "n_estimators")
    trees: Any = learner.params.get(name, TREES[learner.name])
    fewer = min(trees, max(5, trees // SHARE_OF_TREES))
    return learner.model_copy(update={"params": learner.params | {name: fewer}}), trees / fewer
