"""A `[[compare]]` table of a study file: which methods to set against each other, and by which measure."""

from typing import Annotated, Literal

from pydantic import field_validator

from threshgrid import threshold
from threshgrid.tasks.errors import suggest
from threshgrid.tasks.settings import Names, OneOrMore, Settings, described

Factor = Literal["classifier", "sampler", "ratio", "technique"]
MEASURES = (*threshold.MEASURES, "auc", "auprc", "auc50", "cost")


class CompareSettings(Settings):
    """A comparison, in place of the usual three. Each combination of the factors in `by` is a method."""

    by: Annotated[tuple[Factor, ...], OneOrMore] = described(
        (),
        "The factors to vary: `classifier`, `sampler`, `ratio` or `technique`.",
        unset="the usual three comparisons",
    )
    measure: str | None = described(
        None, "Any measure, `auc`, `auprc`, `auc50` or `cost`.", unset="the first technique's"
    )
    against: str | None = described(
        None, "The method that the others are tested against.", unset="no sampling, or else the best"
    )

    classifier: Names = described((), "The classifiers to include.", unset="all")
    sampler: Names = described((), "The samplers to include.", unset="all")
    ratio: Names = described((), "The ratios to include.", unset="all")
    technique: Names = described((), "The techniques to include.", unset="all")
    tune_on: Names = described((), "The rows on which the thresholds were chosen.", unset="the most trusted")

    @field_validator("measure")
    @classmethod
    def _known_measure(cls, name: str | None) -> str | None:
        if name is not None and name not in MEASURES:
            raise ValueError(f"{name!r} is not a measure. {suggest(name, MEASURES)}")
        return name

    @field_validator("technique")
    @classmethod
    def _plain_spelling(cls, phrases: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(threshold.parse(phrase).name for phrase in phrases)
