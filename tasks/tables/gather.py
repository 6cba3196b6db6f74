"""The gather: the answers that belong to the present study, as one table with names and measures."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm, Manifest, Question
from threshgrid.tasks.store.records import COUNTS
from threshgrid.tasks.tables.columns import (
    ARM,
    FOLD,
    KEYS,
    MEASURES,
    QUESTION,
    RESULT_COLUMNS,
    TUNING_COUNTS,
    UNIT,
)


def gather_results(folder: RunFolder, manifest: Manifest) -> pd.DataFrame:
    """One row for each finished unit and question. Rows and categories are in the study's order."""
    results = _answers(folder, manifest)
    counts = counts_of(results)
    results = results.assign(**{name: threshold.MEASURES[name](counts) for name in MEASURES})
    types = {"constraints_met": "boolean", "chosen_column": "string"}
    if not any(is_weighted(manifest, dataset) for dataset in manifest.data):
        types |= dict.fromkeys([*COUNTS, *TUNING_COUNTS], "Int64")
    return results[RESULT_COLUMNS].astype(types)


def gather_heats(folder: RunFolder, manifest: Manifest) -> pd.DataFrame:
    """The answers of the races' heats, with their arms' names."""
    asked = _asked(manifest, manifest.heat_questions)
    units = pd.DataFrame(
        [
            (place, *unit[1:])
            for place, arm in enumerate(manifest.arms)
            if arm.stage
            for unit in manifest.heat_tuning(arm)
        ],
        columns=["place", *FOLD],
    )
    return _answers_to(folder, manifest, asked).merge(units.astype(int))


def gather_credits(folder: RunFolder, manifest: Manifest, results: pd.DataFrame) -> pd.Series:
    """For each row of `results`, its objective less what breaking a constraint gained, or NaN."""
    if not any(threshold.parse(name).constraints for name in manifest.study.techniques):
        return pd.Series(np.nan, index=results.index)
    credits = _answers(folder, manifest)[[*KEYS, *FOLD, "credit"]]
    return results[[*KEYS, *FOLD]].merge(credits, how="left")["credit"]


def _answers(folder: RunFolder, manifest: Manifest) -> pd.DataFrame:
    asked = asked_questions(manifest)
    return _answers_to(folder, manifest, asked[asked["skipped"].isna()])


def _answers_to(folder: RunFolder, manifest: Manifest, asked: pd.DataFrame) -> pd.DataFrame:
    answers = folder.read_table("answers").drop_columns(QUESTION).to_pandas(strings_to_categorical=True)
    answers = answers[answers["iteration"] < manifest.study.iterations].drop_duplicates([*UNIT, "question"])
    named: pd.DataFrame = answers.merge(asked, on=["recipe", "question"])
    return named.sort_values(["place", *FOLD, *QUESTION], ignore_index=True)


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
    return _asked(manifest, manifest.questions)


def _asked(manifest: Manifest, questions: Callable[[Arm], Iterable[Question]]) -> pd.DataFrame:
    asked = pd.DataFrame(
        [
            (arm.recipe.key, key, place, *arm.coordinates, tune_on, technique, manifest.absence(arm))
            for place, arm in enumerate(manifest.arms)
            for key, tune_on, technique, _ in questions(arm)
        ],
        columns=["recipe", "question", "place", *ARM, *QUESTION, "skipped"],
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
