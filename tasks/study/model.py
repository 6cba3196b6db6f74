"""A study: which data, which grid of arms, and which questions to ask of each."""

from collections.abc import Collection, Hashable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from threshgrid import threshold
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.errors import suggest
from threshgrid.tasks.settings import Settings
from threshgrid.tasks.study.classifiers import ClassifierSettings, added_searches, searchable
from threshgrid.tasks.study.comparison import CompareSettings
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.presets import BASELINE as BASELINE
from threshgrid.tasks.study.presets import BLEND, EFFORTS, PRESETS, Effort, EffortName
from threshgrid.tasks.study.ratio import ORIGINAL, Ratio
from threshgrid.tasks.study.search import Params as Params
from threshgrid.tasks.study.slurm import SlurmSettings

TuneOn = Literal["fitted", "training_fold", "out_of_fold", "holdout"]
Item = TypeVar("Item", bound=Hashable)

CLASSIFIERS = (*BUILT_IN, *PRESETS)
SAMPLERS = ("undersample", "oversample", "smote", "class_weight")
MOST_TRUSTED_FIRST = ("out_of_fold", "holdout", "training_fold", "fitted")
UNSAMPLED = "none"


def most_trusted(sources: Iterable[str]) -> str:
    """Of some values of `tune_on`, the one that the verdict leads with."""
    return min(set(sources), key=MOST_TRUSTED_FIRST.index)


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _as_table(given: Any) -> Any:
    """Lets a list of names stand for a table of empty tables."""
    names = _as_list(given)
    return {str(name): {} for name in names} if isinstance(names, list | tuple) else names


Distinct = Annotated[
    tuple[Item, ...],
    Field(min_length=1),
    BeforeValidator(_as_list),
    AfterValidator(lambda items: tuple(dict.fromkeys(items))),
]
TechniqueName = Annotated[str, BeforeValidator(lambda phrase: threshold.parse(str(phrase)).name)]


class SamplerSettings(Settings):
    """One `[samplers.NAME]` table."""

    sampler: str | None = None  # a built-in name or an import path; None: the table's own name
    params: Params = Field(default_factory=dict)


class Study(Settings):
    """The content of a study file, checked, with its defaults filled in."""

    name: str = Field(default="study", min_length=1)
    home: Path = Field(default_factory=Path.cwd)  # where the user's own estimators are looked for

    seed: int = 0
    iterations: int = Field(default=3, ge=1)
    folds: int = Field(default=5, ge=2, le=100)
    inner_folds: int | None = Field(default=None, ge=2, le=20)  # None: folds tune on each other
    holdout: float = Field(default=0.25, gt=0, lt=1)

    # `planning.defaults` settles `effort`, `classifiers`, `blend` and `iterations` where they are not set.
    effort: EffortName | None = None
    race: bool | None = None
    finalists: int | None = Field(default=None, ge=1)
    classifiers: Annotated[dict[str, ClassifierSettings], BeforeValidator(_as_table)] = Field(
        default_factory=lambda: Study.tables_of(EFFORTS["normal"].classifiers), min_length=1
    )
    blend: bool = False
    samplers: Annotated[dict[str, SamplerSettings], BeforeValidator(_as_table)] = Field(
        default={"undersample": SamplerSettings()}, min_length=1
    )
    ratios: Distinct[Ratio] = EFFORTS["normal"].ratios

    tune_on: Distinct[TuneOn] = ("out_of_fold",)
    techniques: Distinct[TechniqueName] = ("f_measure", "g_mean", "mcc", "prior", "default")
    rank_by: str = "f_measure"
    margin: float = Field(default=0.02, gt=0)
    keep_scores: bool = True
    compare: tuple[CompareSettings, ...] = ()

    datasets: dict[str, DataSettings] = Field(min_length=1)
    slurm: SlurmSettings = SlurmSettings()

    @staticmethod
    def tables_of(names: Iterable[str]) -> dict[str, ClassifierSettings]:
        return {name: ClassifierSettings().spelled_out(name) for name in names}

    @field_validator("classifiers")
    @classmethod
    def _spell_out(cls, tables: dict[str, ClassifierSettings]) -> dict[str, ClassifierSettings]:
        return {name: table.spelled_out(name) for name, table in tables.items()}

    @field_validator("rank_by")
    @classmethod
    def _known_measure(cls, name: str) -> str:
        if name not in threshold.MEASURES:
            raise ValueError(f"{name!r} is not a measure. {suggest(name, threshold.MEASURES)}")
        return name

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        for name, classifier in self.classifiers.items():
            if name == BLEND and (self.blend or not classifier.estimator):
                raise ValueError(
                    f"{BLEND!r} is the arm that blends the classifiers, so none of them can have that name. "
                    "To add that arm, set blend = true (--blend)."
                )
            _refuse_unknown("classifier", classifier.estimator or name, CLASSIFIERS, "estimator")
            is_set = classifier.params or classifier.form or classifier.by_ratio or classifier.is_varied
            if (classifier.estimator or name) == BASELINE and is_set:
                raise ValueError(
                    f"classifiers.{name} is the one-column baseline, which has no parameters to set or to "
                    "search. Remove its `params`, `form`, `by_ratio`, `grid` or `search`."
                )
            if classifier.search is True and not searchable(classifier.estimator or name):
                raise ValueError(
                    f"classifiers.{name} has no built-in ranges to search. Give your own, as in "
                    "search = { C = { low = 0.01, high = 100.0, log = true } }."
                )
        for name, sampler in self.samplers.items():
            if name == UNSAMPLED:
                raise ValueError(f'{name!r} is not a sampler. For no sampling, put "{ORIGINAL}" in ratios.')
            _refuse_unknown("sampler", sampler.sampler or name, SAMPLERS, "sampler")
        return self

    @property
    def planned_effort(self) -> Effort:
        return EFFORTS[self.effort or "normal"]

    @property
    def has_search(self) -> bool:
        return any(table.is_varied for table in self.classifiers.values())

    @property
    def races(self) -> bool:
        return bool(self.effort or self.finalists or self.has_search) if self.race is None else self.race

    @property
    def places(self) -> int:
        """How many arms win a place, and so go on to a race's final."""
        effort = self.effort or ("thorough" if self.has_search else "normal")
        return self.finalists or EFFORTS[effort].finalists

    @property
    def searches(self) -> dict[str, ClassifierSettings]:
        """The searches that its effort adds to its own classifiers. They run at its least sampled ratio."""
        return added_searches(self.classifiers, self.planned_effort.draws)

    @property
    def cost_columns(self) -> list[str]:
        return sorted({column for name in self.techniques for column in threshold.parse(name).columns})

    @property
    def daily_keys(self) -> list[str]:
        return sorted({key for name in self.techniques for key in threshold.parse(name).keys})


def _refuse_unknown(kind: str, name: str, built_in: tuple[str, ...], key: str) -> None:
    if "(" in name:
        raise ValueError(
            f"{name!r} is one setting of a search. Name the whole classifier, {name.partition('(')[0]!r}."
        )
    if name not in built_in and "." not in name:
        raise ValueError(
            f"{name!r} is not a built-in {kind}. {suggest(name, built_in)} "
            f'For one of your own, give its import path: {key} = "module.Class".'
        )


def unsettled(table: dict[str, Any], changed: Collection[str]) -> dict[str, Any]:
    """A settled study's keys, less the defaults that followed from keys which are about to be `changed`."""
    before, settled = EFFORTS[table.get("effort") or "normal"], set()
    has_defaults = tuple(table.get("classifiers", ())) == before.classifiers
    if "classifiers" in changed and has_defaults:
        settled.add("blend")
    if "effort" in changed:
        if has_defaults:
            settled |= {"classifiers", *["ratios"] * (tuple(table.get("ratios", ())) == before.ratios)}
        elif table.get("effort") and table.get("iterations") == before.iterations:
            settled.add("iterations")
    return {key: value for key, value in table.items() if key not in settled}
