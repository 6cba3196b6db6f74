"""The columns of the results, and the groups of columns that the mean tables share."""

from threshgrid.tasks.store.manifest import ArmCoordinates, Unit
from threshgrid.tasks.store.records import AREAS, COUNTS, Answer

# What a row is about
UNIT = list(Unit._fields)
ARM = list(ArmCoordinates._fields)
FOLD = ["iteration", "fold"]
QUESTION = ["tune_on", "technique"]
KEYS = [*ARM, *QUESTION]
CONTEST = ["dataset", *QUESTION]  # the arms that share these are ranked against each other

# What it holds
MEASURES = ["tpr", "fpr", "fnr", "tnr", "f_measure", "g_mean", "mcc", "precision"]
TUNING_COUNTS = [f"tune_{name}" for name in COUNTS]
OF_MODEL = [*AREAS, "prior", "chosen_column"]  # the same whatever the threshold

_LEADING = [
    *(*ARM, *FOLD, *QUESTION, "threshold", *COUNTS, *MEASURES, *AREAS),
    *("objective", "constraints_met", "degenerate", "prior", "chosen_column"),
]
# results.parquet. Any other field of an answer follows the leading columns.
RESULT_COLUMNS = [
    *_LEADING,
    *(name for name in Answer._fields if name not in (*_LEADING, "question", "credit")),
    "credit",
]


def with_interval(column: str) -> list[str]:
    """The column, and the two that bound its 95% interval."""
    return [column, f"{column}_low", f"{column}_high"]
