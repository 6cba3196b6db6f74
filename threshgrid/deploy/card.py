"""`card.json`: what a saved model is, where it cuts, and what to expect of it."""

from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.study.learners import BY_NATIVE_FORMAT
from threshgrid.tasks.study.model import Params

FORMAT_VERSION = 2
NOT_A_RISK = "A score ranks rows. It is not the probability that a row is positive."


def _known_format(name: str) -> str:
    if name not in ("skops", "pickle", *BY_NATIVE_FORMAT):
        raise ValueError(f"the model's format {name!r} is not known")
    return name


EstimatorFormat = Annotated[str, AfterValidator(_known_format)]
FloatType = Literal["float32", "float64"]
Flagging = Literal["some rows", "no row", "every row"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())  # or pydantic 2.8 warns of `model_`


class Expected(_Part):
    """What the model promises, from the study's test folds. Each had a model and a threshold of its own."""

    folds: int
    folds_without_threshold: int
    best_of_arms: int
    corrected: bool = False  # for picking the best of those arms; format 1 was not
    beats_chance: bool | None = None
    means: dict[str, float]
    intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)  # 95%, by measure
    recall_interval: tuple[float, float] | None  # 95%; None where the folds allow none
    false_alarms_in_10000_rows: float
    constraints_met_in_folds: int | None


class TrainingData(_Part):
    """The data that the model was fitted on."""

    name: str
    rows: int
    positives: int
    prevalence: float | None
    file_sha256: str | None
    content: dict[str, str]
    places: tuple[str, ...] = ()  # a hash of each file's path, so that no output replaces the file


class Card(_Part):
    format_version: int = FORMAT_VERSION
    threshold: float
    rule: str
    flags: Flagging | None = None  # of the rows that it was fitted on
    about_scores: str = NOT_A_RISK
    technique: str
    tune_on: str
    tuned_threshold: float | None = None  # if the refitted model needed another
    expected: Expected
    split: str | None = None  # how the study split the rows
    known: tuple[str, ...] = ()  # likely leaks that the user called known at decision time
    classifier: str
    params: Params
    sampler: str
    ratio: str
    seed: int
    data: TrainingData
    versions: dict[str, str]

    # What `predict` needs besides the threshold
    model_format: EstimatorFormat
    estimator_sha256: str | None = None  # of its file; format 1 has none
    runs_code_on_loading: bool
    precision: FloatType  # read it as `dtype`; the measure of this name is in `expected.means`
    prior: float
    tuning_score_range: tuple[float, float]
    file: FileSettings
    columns: Schema
    encoder: Encoder

    @property
    def dtype(self) -> type[np.floating]:
        """The type of float that the estimator takes its rows in."""
        return np.float32 if self.precision == "float32" else np.float64
