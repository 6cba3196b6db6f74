"""Thresholds for a file of labels and scores from any model."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

from threshgrid import threshold
from threshgrid.tasks.data.labels import Labels, label_column
from threshgrid.tasks.data.numbers import numeric_column
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.model import Values
from threshgrid.tasks.store.records import AREAS, COUNTS
from threshgrid.tasks.tables.gather import MEASURES


@dataclass(frozen=True, eq=False)
class Tuned:
    labels: Labels
    areas: dict[str, float]
    estimates: dict[str, threshold.Estimate]

    def records(self) -> list[dict[str, Any]]:
        """One for each technique, keyed like the columns of the results, with None for no number."""
        return [_plain(_record(name, estimate) | self.areas) for name, estimate in self.estimates.items()]


def tune(
    table: Table,
    techniques: Sequence[str],
    *,
    label: str,
    score: str,
    positive: str | None,
    weight: str | None,
    prevalence: float | None,
    resamples: int,
    seed: int,
) -> Tuned:
    parsed = list(dict.fromkeys(map(threshold.parse, techniques)))
    labels = label_column(table, label, positive, is_sample=prevalence is not None)
    scores = numeric_column(table, score, "--score")
    if table.find(score) == labels.column:
        raise InputError(f"--label and --score both name the column {labels.column!r}. Change one of them.")
    costs = {name: _amounts(table, name, "cost") for technique in parsed for name in technique.columns}
    weights = None if weight is None else _amounts(table, weight, "--weight")
    if prevalence is not None:
        weights = threshold.prevalence_weights(labels.values, prevalence, weights)

    curve = threshold.Curve(labels.values, scores, sample_weight=weights)
    estimates = threshold.bootstrap(
        labels.values, scores, parsed, resamples=resamples, seed=seed, sample_weight=weights, columns=costs
    )
    return Tuned(labels, {area: getattr(curve, area) for area in AREAS}, estimates)


def _amounts(table: Table, name: str, key: str) -> Values:
    values = numeric_column(table, name, key)
    table.refuse(table.find(name), values < 0, "is negative", "Weights and costs must be 0 or more.")
    return values


def _record(name: str, estimate: threshold.Estimate) -> dict[str, Any]:
    point = estimate.point
    return {
        "technique": name,
        "threshold": point.threshold,
        **{column: getattr(point, column) for column in (*COUNTS, *MEASURES, "objective", "degenerate")},
        "threshold_low": estimate.threshold.low,
        "threshold_high": estimate.threshold.high,
        "new_rows": {
            measure: {"mean": estimate.expected[measure], **estimate.held_out[measure]._asdict()}
            for measure in (*MEASURES, "objective")
        },
        "resamples": estimate.resamples,
        "infeasible_resamples": estimate.infeasible,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and not isfinite(value) else value
