"""How far a run has come, and what it lacks. `status` says some of it, and so must not wait for pandas."""

from typing import TYPE_CHECKING

from threshgrid.analysis.wording import arm_phrase, some
from threshgrid.tasks.store.manifest import OUT_OF_TIME, ArmCoordinates, Manifest
from threshgrid.tasks.words import amount

if TYPE_CHECKING:
    from threshgrid.tasks.tables.reduction import Tables

ARM = list(ArmCoordinates._fields)
MAX_SKIPPED = 3  # arms that are named; the tables list them all
MAX_MISSING = 20


def run_notice(tables: "Tables") -> str:
    """All that the run's figures lack."""
    cut = cut_notice(tables.manifest)
    return f"{cut}{' To go on, run it again with more time.' * bool(cut)} {progress_notice(tables)}".strip()


def cut_notice(manifest: Manifest) -> str:
    """Sentences on what a time limit left out, or nothing if it left out nothing."""
    if not (cut := manifest.cut):
        return ""
    sentences = [f"The time limit of {cut.time_limit} ended this run early."]
    if cut.is_late:
        sentences.append("No model had finished in time, so it went on until the first had.")
    if arms := [arm for arm in manifest.arms if arm.skipped == OUT_OF_TIME]:
        are_many = len(manifest.data) > 1
        names = (arm_phrase(arm) + f" on {arm.dataset}" * are_many for arm in arms)
        planned = amount(len(arms) + len(manifest.runnable_arms), "model")
        sentences.append(f"It left out {len(arms):,} of {planned}: {some(names, MAX_SKIPPED)}.")
    if (done := manifest.study.iterations) < cut.iterations:
        sentences.append(
            f"It completed {done:,} of {cut.iterations:,} iterations (repeats of all the tests)."
        )
    if any(arm.stage == "heat" for arm in manifest.entrants):
        sentences.append("The race had no final, so the models are ranked by its first round.")
    return " ".join(sentences)


def progress_notice(tables: "Tables") -> str:
    """Sentences on how many units are finished, or nothing if all are."""
    fitted = [arm.coordinates for arm in tables.manifest.fitted_arms]
    arms = tables.thresholds[tables.thresholds.set_index(ARM).index.isin(fitted)].groupby(ARM, observed=True)
    done, failed = int(arms["folds"].min().sum()), int(arms["failed"].max().sum())
    total = int(arms[["folds", "failed", "pending"]].first().to_numpy().sum())
    if tables.manifest.is_racing:
        return "Unfinished run: the race is not decided yet. Every figure is provisional."
    if done == total:
        return ""
    state, consequence = "Unfinished run", "Every figure is provisional."
    if done + failed == total:
        state, consequence = "Incomplete run", "The figures leave the failed ones out."
    failures = f", and {failed:,} failed" if failed else ""
    return (
        f"{state}: {done:,} of {amount(total, 'unit')} finished{failures} (a unit is one test of one model). "
        f"{consequence}"
    )


def missing_results(tables: "Tables", dataset: str) -> list[str]:
    """Sentences that name the data set's arms which lack some of their folds, or all of them."""
    rows = tables.thresholds[tables.thresholds["dataset"] == dataset]
    arms = rows.groupby(ARM, observed=True).agg({"folds": "max", "failed": "max", "pending": "max"})
    none: list[str] = []
    part: list[str] = []
    for coordinates, folds, failed, pending in arms.itertuples():
        if failed or pending:
            arm = tables.manifest.arm_at(coordinates)
            (part if folds else none).append(arm_phrase(arm))
    return [
        f"{state} for {amount(len(names), 'model')}: {some(names, MAX_MISSING)}."
        for state, names in (("There are no results", none), ("Some tests are missing", part))
        if names
    ]
