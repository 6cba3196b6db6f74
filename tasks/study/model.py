"""A study: which data, which grid of arms, and which questions to ask of each."""

from collections.abc import Collection, Hashable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from threshgrid import threshold
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.errors import suggest
from threshgrid.tasks.settings import Names, OneOrMore, Settings, as_list, described
from threshgrid.tasks.study.classifiers import BASELINE as BASELINE
from threshgrid.tasks.study.classifiers import (
    BLEND,
    EFFORTS,
    ORIGINAL,
    PRESETS,
    ClassifierSettings,
    Effort,
    EffortName,
    Ratio,
    added_searches,
    searchable,
)
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.learners import Params as Params
from threshgrid.tasks.study.slurm import SlurmSettings

Factor = Literal["classifier", "sampler", "ratio", "technique"]
MEASURES = (*threshold.MEASURES, "auc", "auprc", "auc50", "cost")

TuneOn = Literal["fitted", "training_fold", "out_of_fold", "holdout"]
Item = TypeVar("Item", bound=Hashable)

CLASSIFIERS = (*BUILT_IN, *PRESETS)
SAMPLERS = ("undersample", "oversample", "smote", "class_weight")
MOST_TRUSTED_FIRST = ("out_of_fold", "holdout", "training_fold", "fitted")
UNSAMPLED = "none"


def _one_of(measures: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in measures:
            raise ValueError(f"{name!r} is not a measure. {suggest(name, measures)}")
        return name

    return AfterValidator(check)


class CompareSettings(Settings):
    """A comparison, in place of the usual three. Each combination of the factors in `by` is a method."""

    by: Annotated[tuple[Factor, ...], OneOrMore] = described(
        (),
        "The factors to vary: `classifier`, `sampler`, `ratio` or `technique`.",
        unset="the usual three comparisons",
    )
    measure: Annotated[str, _one_of(MEASURES)] | None = described(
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

    @field_validator("technique")
    @classmethod
    def _plain_spelling(cls, phrases: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(threshold.parse(phrase).name for phrase in phrases)


def most_trusted(sources: Iterable[str]) -> str:
    """Of some values of `tune_on`, the one that the verdict leads with."""
    return min(set(sources), key=MOST_TRUSTED_FIRST.index)


def _as_table(given: Any) -> Any:
    """Lets a list of names stand for a table of empty tables."""
    names = as_list(given)
    return {str(name): {} for name in names} if isinstance(names, list | tuple) else names


Distinct = Annotated[
    tuple[Item, ...],
    Field(min_length=1),
    OneOrMore,
    AfterValidator(lambda items: tuple(dict.fromkeys(items))),
]
TechniqueName = Annotated[str, BeforeValidator(lambda phrase: threshold.parse(str(phrase)).name)]


class SamplerSettings(Settings):
    """How one sampler rebalances the training rows."""

    sampler: str | None = described(None, "A built-in name or an import path.", unset="NAME")
    params: Params = described({}, "The sampler's parameters.")


class Study(Settings):
    """What to try, how to test it, and where the results go."""

    techniques: Distinct[TechniqueName] = described(
        ("f_measure", "g_mean", "mcc", "prior", "default"),
        "The rules for choosing a threshold, such as 'precision if recall >= 0.9'. The first picks the "
        "best model. Given with a run's folder, they go before its own.",
        "--technique RULE ...",
    )

    # `planning.plan` settles `effort`, `classifiers`, `blend` and `iterations` where they are not set.
    effort: EffortName | None = described(
        None,
        "How much to try: `quick`, `normal` or `thorough`. `threshgrid plan` shows how long each takes.",
        "--effort LEVEL",
        unset="normal",
    )
    classifiers: Annotated[dict[str, ClassifierSettings], BeforeValidator(_as_table)] = described(
        ...,
        f"The classifiers to try: import paths, names of the study's tables, or {', '.join(BUILT_IN)}.",
        "--classifiers A,B",
        unset="the effort's",
        default_factory=lambda: Study.tables_of(EFFORTS["normal"].classifiers),
        min_length=1,
    )
    blend: bool = described(
        False,
        "Whether to test a weighted blend of the classifiers too.",
        "--blend/--no-blend",
        unset="true if you name no classifiers",
    )
    samplers: Annotated[dict[str, SamplerSettings], BeforeValidator(_as_table)] = described(
        {"undersample": SamplerSettings()},
        f"The ways to rebalance the training rows: import paths, or {', '.join(SAMPLERS)}.",
        "--samplers A,B",
        min_length=1,
    )
    ratios: Distinct[Ratio] = described(
        EFFORTS["normal"].ratios,
        "The ratios of positives to negatives to train on. `original` means no sampling. One that the data "
        "cannot reach is skipped.",
        "--ratios A,B",
    )
    race: bool | None = described(
        None,
        "Whether to drop the weaker models after the first iteration.",
        "--race/--no-race",
        unset="true with an effort, finalists or a search",
    )
    finalists: int | None = described(
        None, "How many models go on to a race's final, besides the baseline.", unset="the effort's", ge=1
    )

    folds: int = described(
        5, "The number of parts that are each held back in turn for testing.", "--folds N", ge=2, le=100
    )
    iterations: int = described(
        3,
        "How often the whole test is repeated, with new folds.",
        "--iterations N",
        unset="1 to 3, by effort and data",
        ge=1,
    )
    seed: int = described(0, "The number that fixes all random choices.", "--seed N")
    tune_on: Distinct[TuneOn] = described(
        ("out_of_fold",),
        "The rows on which thresholds are chosen: `out_of_fold` (each scored by a model that did not see "
        "it), `holdout`, `training_fold` or `fitted`.",
        "--tune-on A,B",
    )
    inner_folds: int | None = described(
        None,
        "If set, `out_of_fold` fits this many models within the training rows, in place of using the other "
        "folds.",
        ge=2,
        le=20,
    )
    holdout: float = described(0.25, "The share of the training rows that `holdout` sets aside.", gt=0, lt=1)

    rank_by: Annotated[str, _one_of(threshold.MEASURES)] = described(
        "f_measure", "The measure that ranks models under `prior`, `default` and fixed thresholds."
    )
    margin: float = described(0.02, "How close two models must be to count as equivalent.", gt=0)
    keep_scores: bool = described(
        True,
        "Whether to store every score, at about 8 bytes each. Then `export`, curves, subgroups and new "
        "techniques need no new fit.",
        "--keep-scores/--no-keep-scores",
    )
    name: str = described(
        "study",
        "The results go to `runs/NAME`, unless you pass `--out`.",
        unset="the file's name",
        min_length=1,
    )
    home: Path = described(
        ...,
        "Where your own Python modules are looked for.",
        unset="the study file's folder",
        default_factory=Path.cwd,
    )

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
    def tuning_sets(self) -> set[TuneOn]:
        """The values of `tune_on`, with those that a blend and a guarantee need whatever it says."""
        sets = set(self.tune_on)
        if self.blend:
            sets.add("out_of_fold")
        if any(threshold.parse(name).needs_holdout for name in self.techniques):
            sets.add("holdout")
        return sets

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
