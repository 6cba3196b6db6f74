"""A saved model's card: what it is, where it cuts, what to expect of it, and how it reads rows."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt, model_validator

from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.shifts import Profile
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.encoder import Encoder, Raw
from threshgrid.tasks.fitting.terms import Terms
from threshgrid.tasks.study.classifiers import BLEND
from threshgrid.tasks.study.learners import BY_NATIVE_FORMAT
from threshgrid.tasks.study.model import Params
from threshgrid.threshold import Calibration, OperatingPoint, Technique, parse
from threshgrid.threshold.objectives import Money

FORMAT_VERSION = 3


def _known_format(name: str) -> str:
    if name not in ("skops", "pickle", BLEND, *BY_NATIVE_FORMAT):
        raise ValueError(f"the model's format {name!r} is not known")
    return name


EstimatorFormat = Annotated[str, AfterValidator(_known_format)]
Share = Annotated[float, Field(ge=0, le=1)]
FloatType = Literal["float32", "float64"]
Flagging = Literal["some rows", "no row", "every row"]


class _Part(BaseModel):
    # Pydantic 2.8 would warn of the fields that start with `model_`.
    model_config = ConfigDict(frozen=True, protected_namespaces=(), allow_inf_nan=False)


class Expected(_Part):
    """What the model promises: from the study's test folds or, once it is retuned, from resamples."""

    folds: int
    folds_without_threshold: int
    best_of_arms: int
    corrected: bool = False  # for picking the best of those arms
    beats_chance: bool | None = None
    means: dict[str, float]
    intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)  # 95%, by measure
    recall_interval: tuple[float, float] | None  # 95%; None where the folds allow none
    false_alarms_in_10000_rows: float
    prevalence: Share | None = None  # the positives' share of the rows that it was tested on
    constraints_met_in_folds: int | None
    at_threshold: dict[str, Share] = Field(default_factory=dict)  # this very one's rates on held-out rows
    money: Money | None = None  # for a cost technique


class TrainingData(_Part):
    """The data that the model was fitted on."""

    name: str
    rows: PositiveInt
    positives: PositiveInt
    prevalence: Share | None
    file_sha256: str | None
    content: dict[str, str]
    places: tuple[str, ...] = ()  # a hash of each file's path, so that no output replaces the file
    weight: str | None = None  # the column
    entities: tuple[tuple[str, ...], ...] = ()  # the columns that tell each kind of group apart
    has_blank_rows: bool = False  # with none of the model's columns filled
    marked_rows: tuple[int, ...] = ()  # hashes of a few of its rows, by which a check knows them again


class Retuning(_Part):
    """The new rows that the threshold and the calibration were chosen on."""

    source: str
    rows: int
    positives: int


class LinearWeights(_Part):
    """A logistic regression as plain numbers, by encoded column."""

    coefficients: tuple[float, ...]
    intercept: float
    means: tuple[float, ...]  # of the training rows


class Member(_Part):
    """One model of a blend. Its log-odds count by `weight`."""

    classifier: str
    sampler: str
    ratio: str
    params: Params
    weight: float
    model_format: EstimatorFormat
    precision: FloatType


class Probe(_Part):
    """Made-up rows with the scores that the model gave them when it was saved."""

    features: tuple[tuple[float | None, ...], ...]
    scores: tuple[float, ...]


class Card(_Part):
    format_version: int = FORMAT_VERSION
    threshold: float
    rule: str
    flags: Flagging | None = None  # of the rows that it was fitted on
    technique: str
    tune_on: str
    tuned_threshold: float | None = None  # if the refitted model needed another
    retuned: Retuning | None = None
    expected: Expected
    split: str | None = None  # how the study split the rows
    known: tuple[str, ...] = ()  # likely leaks that the user called known at decision time
    classifier: str
    params: Params
    members: tuple[Member, ...] = ()  # of a blend
    sampler: str
    ratio: str
    seed: int
    data: TrainingData
    versions: dict[str, str]

    # What `predict` needs besides the threshold
    model_format: EstimatorFormat
    estimator_sha256: str | None = None  # of its file
    details_sha256: str | None = None
    runs_code_on_loading: bool
    precision: FloatType  # read it as `dtype`; the measure of this name is in `expected.means`
    prior: Share
    tuning_score_range: tuple[float, float]
    file: FileSettings
    columns: Schema
    encoder: Encoder | Terms
    calibration: Calibration | None = None  # an older model may lack these and all that follow
    profile: Profile | None = None
    linear: LinearWeights | None = None
    negative_deciles: tuple[float, ...] = ()  # of what the threshold applies to, among negative rows
    new_levels: dict[str, Share] | None = None  # by category, the share of rows that may well have a new one
    probe: Probe | None = None
    log_sha256: str | None = None
    log: bytes = Field(default=b"", exclude=True, repr=False)  # the end of the training log, in its own file

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        parse(self.technique)
        features, curve, means = len(self.columns.features), self.calibration, self.expected.means
        if not all(0 <= means.get(rate, -1) <= 1 for rate in ("tpr", "fpr")):
            raise ValueError("its promise lacks a recall and a false-alarm rate from 0 to 1")
        if any(low > high for low, high in self.expected.intervals.values()):
            raise ValueError("an interval of its promise ends before it starts")
        if curve and not (
            1 < len(curve.knots) == len(curve.log_odds)
            and np.diff(curve.knots).min() > 0 <= np.diff(curve.log_odds).min()
        ):
            raise ValueError("its calibration is not a rising curve")
        if self.columns.is_outline or (self.profile and len(self.profile.spreads) != features):
            raise ValueError("it does not describe all of its columns")
        return self

    @property
    def prevalence(self) -> float:
        """The positives' share of the rows that the training data stands for."""
        return self.data.prevalence or self.data.positives / self.data.rows

    @property
    def alert_rate(self) -> float:
        """The share of rows that it should flag."""
        means, prevalence = self.expected.means, self.prevalence
        return self.expected.at_threshold.get(
            "flagged", prevalence * means["tpr"] + (1 - prevalence) * means["fpr"]
        )

    @property
    def formats(self) -> set[str]:
        """The formats of its estimator and of any members."""
        return {self.model_format, *(member.model_format for member in self.members)}

    @property
    def dtype(self) -> type[np.floating]:
        """The type of float that the estimator takes its rows in."""
        return np.float32 if self.precision == "float32" else np.float64


def takes_frame(encoder: Encoder | Terms) -> bool:
    """Whether the estimator takes the raw frame, and not encoded rows."""
    return isinstance(encoder, Encoder) and any(isinstance(one, Raw) for one in encoder.features)


def rates_of(point: OperatingPoint) -> dict[str, float]:
    """The rates that a card keeps of a threshold's counts."""
    return {name: getattr(point, name) for name in ("flagged", "tpr", "fpr", "precision")}


def rule_of(schema: Schema, technique: Technique, flags: Flagging) -> str:
    """When a row is flagged, as the card says it."""
    rule = f"{schema.label} is {schema.positive!r} where {technique.flagging}"
    return rule if flags == "some rows" else f"{rule}, which flags {flags}"


def too_old(feature: str) -> InputError:
    """The error for a model whose card lacks what a feature needs."""
    return InputError(
        f"This model was saved by an earlier release, so it gives no {feature}. Run `fit` again."
    )
