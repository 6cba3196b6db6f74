"""A `[[compare]]` table of a study file: which methods to set against each other, and by which measure."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from threshgrid import threshold
from threshgrid.tasks.data.settings import Names
from threshgrid.tasks.errors import suggest
from threshgrid.tasks.settings import Settings

Factor = Literal["classifier", "sampler", "ratio", "technique"]
MEASURES = (*threshold.MEASURES, "auc", "auprc", "auc50", "cost")


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


class CompareSettings(Settings):
    """Each combination of the factors in `by` is a method. The other keys narrow the study's own lists."""

    by: Annotated[tuple[Factor, ...], BeforeValidator(_as_list)] = ()  # none: the usual comparisons
    measure: str | None = None  # None: the yardstick of the first technique
    against: str | None = None  # the method that the others are tested against

    classifier: Names = ()
    sampler: Names = ()
    ratio: Names = ()
    technique: Names = ()
    tune_on: Names = ()  # the most trusted of them counts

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
