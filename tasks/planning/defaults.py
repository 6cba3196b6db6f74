"""The defaults that follow from the rest of the study, from its data, or from its folder."""

from collections.abc import Mapping
from typing import Any

from threshgrid.tasks.store.manifest import DataRecord, Design, Manifest
from threshgrid.tasks.study.model import Study

CLASSIFIERS_OF_RELEASE_1 = (
    *("logistic_regression", "random_forest", "extra_trees", "xgboost", "catboost", "best_column"),
)
MANY_ROWS = 20_000


def with_default_arms(study: Study, earlier: Manifest | None) -> Study:
    """The study with its classifiers, iterations and effort settled.

    A folder that release 0.1.0 began keeps that release's classifiers and its full grid.
    """
    stated = study.model_fields_set
    is_old = earlier is not None and any(record.recipe_version == 1 for record in earlier.data.values())
    changes: dict[str, Any] = {}
    if "classifiers" not in stated:
        names = CLASSIFIERS_OF_RELEASE_1 if is_old else study.planned_effort.classifiers
        changes["classifiers"] = Study.tables_of(names)
    if "iterations" not in stated and (study.effort or not (is_old or "classifiers" in stated)):
        changes["iterations"] = study.planned_effort.iterations
    # Whoever lists arms or data sets wants to see them all compared. Any other study races, by its effort.
    if not (is_old or stated & {"classifiers", "samplers", "ratios"} or len(study.datasets) > 1):
        changes["effort"] = study.effort or "normal"
    return study.model_copy(update=changes)


def one_iteration_serves(
    study: Study, records: Mapping[str, DataRecord], designs: Mapping[str, Design]
) -> bool:
    """Whether more would only test the same rows again, or a race has rows enough. An older folder keeps its
    own number.
    """
    is_new = all(record.recipe_version > 1 for record in records.values())
    has_one_partition = not any(design.splits.is_random for design in designs.values())
    is_large = study.races and all(record.rows >= MANY_ROWS for record in records.values())
    return is_new and (has_one_partition or is_large)
