"""The results: their columns, and gathering the answers that belong to the present study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid import threshold
from threshgrid.tasks.judge.answers import cases, judge
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import ArmCoordinates, Manifest, Unit
from threshgrid.tasks.store.records import AREAS, COUNTS, FoldAnswer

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
    *(name for name in FoldAnswer._fields if name not in (*_LEADING, "question", "credit")),
    "credit",
]


def with_interval(column: str) -> list[str]:
    """The column, and the two that bound its 95% interval."""
    return [column, f"{column}_low", f"{column}_high"]


def gather_results(
    folder: RunFolder, manifest: Manifest, judged: Sequence[pa.Table] | None = None
) -> pd.DataFrame:
    """One row for each finished fold and question. Rows and categories are in the study's order.

    The units' answers are read from the folder. The judge's are found now, unless they are given.
    """
    judged = [judge(folder, manifest, cases(manifest))] if judged is None else judged
    table = pa.concat_tables([folder.read_table("answers"), *judged]).drop_columns(QUESTION)
    answers = table.to_pandas(strings_to_categorical=True).drop_duplicates([*UNIT, "question"])
    asked = asked_questions(manifest)
    results: pd.DataFrame = answers.merge(asked[asked["skipped"].isna()], on=["recipe", "question"])
    results = results[results["iteration"] < results["iterations"]]
    results = results.sort_values(["place", *FOLD, *QUESTION], ignore_index=True)
    counts = counts_of(results)
    results = results.assign(**{name: threshold.MEASURES[name](counts) for name in MEASURES})
    types = {"constraints_met": "boolean", "chosen_column": "string"}
    if not any(is_weighted(manifest, dataset) for dataset in manifest.data):
        types |= dict.fromkeys([*COUNTS, *TUNING_COUNTS], "Int64")
    return results[RESULT_COLUMNS].astype(types)


def gather_units(folder: RunFolder, manifest: Manifest) -> pd.DataFrame:
    """One row for each unit that has run: what all its attempts used, and the error of the latest, if any."""
    arms = pd.DataFrame(
        [(arm.recipe.key, *arm.coordinates) for arm in manifest.arms], columns=["recipe", *ARM]
    )
    attempts = folder.read_table("attempts").drop_columns(["questions", "computed", "kept"]).to_pandas()
    attempts = attempts[attempts["iteration"] < manifest.study.iterations].drop_duplicates(
        [*UNIT, "finished_at"]
    )
    by_unit = attempts.sort_values("finished_at").groupby(UNIT)
    units = pd.concat(
        [
            by_unit[["seconds", "cpu_seconds", "fit_seconds"]].sum(min_count=1),
            by_unit[["threads", "peak_memory"]].max(),
            by_unit[["warnings"]].last(),
            by_unit[["error"]].last(skipna=False),
        ],
        axis=1,
    )
    return _in_given_order(arms, ARM).merge(units.reset_index(), on="recipe").drop(columns="recipe")


def asked_questions(manifest: Manifest) -> pd.DataFrame:
    """One row for each arm and question, whether or not it has an answer."""
    asked = pd.DataFrame(
        [
            (
                arm.recipe.key,
                key,
                place,
                *arm.coordinates,
                *question,
                manifest.iterations(arm),
                manifest.absence(arm),
            )
            for place, arm in enumerate(manifest.arms)
            for key, *question, _ in manifest.questions(arm)
        ],
        columns=["recipe", "question", "place", *ARM, *QUESTION, "iterations", "skipped"],
    )
    return _in_given_order(asked, [*ARM, *QUESTION])


def in_study_order(table: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """The table with its names as categories in the study's order.

    Parquet keeps only the names that occur, and an unfinished run lacks some.
    """
    asked = asked_questions(manifest)
    names = [name for name in (*ARM, *QUESTION) if name in table]
    return table.assign(
        **{
            name: table[name].astype("category").cat.set_categories(asked[name].cat.categories)
            for name in names
        }
    )


def rows_where(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows whose columns have all these values."""
    return table[np.logical_and.reduce([(table[name] == value).to_numpy() for name, value in wanted.items()])]


def counts_of(rows: pd.DataFrame, prefix: str = "") -> threshold.Counts:
    """The rows' confusion counts: on the test fold or, with the prefix `tune_`, on the tuning rows."""
    return threshold.Counts(*(rows[prefix + name].to_numpy(np.float64, na_value=np.nan) for name in COUNTS))


def is_weighted(manifest: Manifest, dataset: str) -> bool:
    """Whether the data set's counts are sums of weights, and so need not be whole."""
    settings = manifest.study.datasets[dataset]
    return settings.weight is not None or settings.prevalence is not None


def _in_given_order(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return frame.astype({name: pd.CategoricalDtype(frame[name].unique()) for name in columns})
