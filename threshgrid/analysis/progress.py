"""How far a run has come, and what its verdict still lacks."""

from threshgrid.analysis.cut import cut_notice
from threshgrid.analysis.wording import arm_phrase, some
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM
from threshgrid.tasks.words import amount

MAX_NAMED = 20  # arms


def run_notice(tables: Tables) -> str:
    """All that the run's figures lack."""
    cut = cut_notice(tables.manifest)
    return f"{cut}{' To go on, run it again with more time.' * bool(cut)} {progress_notice(tables)}".strip()


def progress_notice(tables: Tables) -> str:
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


def missing_results(tables: Tables, dataset: str) -> list[str]:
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
        f"{state} for {amount(len(names), 'model')}: {some(names, MAX_NAMED)}."
        for state, names in (("There are no results", none), ("Some tests are missing", part))
        if names
    ]
