"""The defaults that follow from the rest of the study, or from its data."""

from collections.abc import Mapping
from typing import Any

from threshgrid.tasks.store.manifest import DataRecord, Design
from threshgrid.tasks.study.model import Study

MANY_ROWS = 20_000


def with_default_arms(study: Study) -> Study:
    """The study with its classifiers, blend, iterations and effort settled."""
    stated, effort = study.model_fields_set, study.planned_effort
    defaults: dict[str, Any] = {"iterations": effort.iterations} if study.effort else {}
    if "classifiers" not in stated:
        defaults = {"classifiers": Study.tables_of(effort.classifiers), "blend": True, "iterations": 1}
        if study.samplers.keys() == {"undersample"}:
            defaults["ratios"] = effort.ratios
    # Whoever lists arms or data sets wants to see them all compared. Any other study goes by its effort.
    if not (stated & {"classifiers", "samplers", "ratios"} or len(study.datasets) > 1):
        defaults["effort"] = "normal"
    return study.model_copy(update={key: value for key, value in defaults.items() if key not in stated})


def one_iteration_serves(
    study: Study, records: Mapping[str, DataRecord], designs: Mapping[str, Design]
) -> bool:
    """Whether more would only test the same rows again, or a race has rows enough."""
    has_one_partition = not any(design.splits.is_random for design in designs.values())
    return has_one_partition or (study.races and all(one.rows >= MANY_ROWS for one in records.values()))
