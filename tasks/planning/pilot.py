"""A few seconds of small fits, which tell the cost model how fast each learner is here, on this data."""

import time
import warnings
from collections import defaultdict
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.learners import TREE_PARAMETERS, learner_for
from threshgrid.tasks.fitting.model import train
from threshgrid.tasks.fitting.recipe import Recipe
from threshgrid.tasks.fitting.splits import Rows
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.study.classifiers import ORIGINAL
from threshgrid.tasks.study.learners import BUILT_IN, CostRates

MIN_SECONDS = 60  # of a learner's guessed work; for less, its pilot would take much of what the run does
MIN_ROWS = 500
MAX_ROWS = 32_000
GROWTH = 8
ENOUGH_SECONDS = 0.5
MAX_SETTINGS = 5
MAX_DATASETS = 5  # beyond, the largest one's rates serve for all
MIN_TREES = 6
TREES_PER_GROWN_TREE = 20


class Pilots:
    """The rates that small fits have shown so far, by data set and learner, and then by its settings."""

    def __init__(self) -> None:
        self._rates: defaultdict[tuple[str, str], dict[str, CostRates]] = defaultdict(dict)

    def run(self, plan: Plan, *, may_fit: bool = True) -> None:
        """Times small fits and sets the plan's cost rates, for each learner that has much to fit.

        A user's own learner may have, for all that is known. Of a learner's many settings only the first few
        are timed, and the rest get the mean of those. Unless it `may_fit`, only earlier timings are used.
        """
        costs, are_few = plan.backlog.costs, len(plan.datasets) <= MAX_DATASETS
        owed = [one for one in plan.backlog.queues if one.sets and not costs.is_measured(one.arm, one.sets)]
        work: defaultdict[str, float] = defaultdict(float)
        for queue in owed:
            work[queue.arm.recipe.learner.name] += plan.backlog.seconds_of([queue])
        slight = {name for name in work.keys() & BUILT_IN.keys() if work[name] < MIN_SECONDS}
        unmeasured = (queue.arm for queue in owed if queue.arm.recipe.learner.name not in slight)
        for arm in sorted(unmeasured, key=lambda arm: -arm.fitted_rows):
            learner = arm.recipe.learner
            timed, key = (
                self._rates[arm.dataset if are_few else "", learner.name],
                digest(learner.model_dump()),
            )
            if may_fit and key not in timed and len(timed) < MAX_SETTINGS:
                with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                    dataset = plan.datasets[arm.dataset]
                    timed[key] = _measure_rates(dataset, arm.recipe, costs.width(arm), arm.fitted_rows)
            if key in timed or (may_fit and timed):
                costs.set_rates(arm, timed.get(key) or CostRates(*np.mean(list(timed.values()), axis=0)))


def _measure_rates(dataset: Dataset, recipe: Recipe, width: int, fitted_rows: int) -> CostRates:
    """The rates of a line through a tiny fit and the largest that is still quick."""
    recipe = recipe.on_cpu().model_copy(update={"sampler": None, "ratio": ORIGINAL})
    most = min(MAX_ROWS, len(dataset.labels))
    fewest = rows = min(MIN_ROWS, most // 2)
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
    return CostRates(max(small_fit - slope * small, 0), slope * sorting, scoring / large)


def _seconds(dataset: Dataset, recipe: Recipe, size: int) -> NDArray[np.float64]:
    """The seconds to fit on that many rows, and to score them. An ensemble's follow from a few trees."""
    learner, rows = recipe.learner, _some_rows(dataset, size)
    if (default_trees := learner_for(learner).default_trees) is None:
        return _timed(dataset, recipe, rows)
    key = next((name for name in TREE_PARAMETERS if name in learner.params), "n_estimators")
    trees: Any = learner.params.get(key, default_trees)
    more = max(MIN_TREES, trees // TREES_PER_GROWN_TREE)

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
