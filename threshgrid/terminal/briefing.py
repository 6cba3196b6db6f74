"""What `run` and `plan` say before any unit starts."""

from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.words import amount, listed
from threshgrid.terminal.streams import print_stderr
from threshgrid.terminal.terms import in_callers_terms

MAX_IN_FULL = 5  # data sets


def brief(plan: Plan, *, in_full: bool = False) -> None:
    """Prints how the data was read and split, any doubts about it, and how many units are owed.

    Many data sets get a line each, and their leaks, unless `in_full`.
    """
    manifest = plan.manifest
    in_full = in_full or len(manifest.data) <= MAX_IN_FULL
    for name in manifest.data:
        _describe(manifest, name, in_full)
    if not in_full:
        print_stderr("To see how each was read and split, and any doubts about it, use `threshgrid plan`.")
    for notice in plan.notices():
        print_stderr(notice)

    if manifest.is_racing:
        entrants = amount(sum(arm.stage == "heat" for arm in manifest.arms), "arm")
        best = f"The best {manifest.study.places} go" if manifest.study.places > 1 else "The best one goes"
        full_grid = in_callers_terms("--no-race runs every arm in full.")
        print_stderr(f"{entrants} race, first on a few cheap folds. {best} on to the final. {full_grid}")
    _print_units(plan)


def brief_final(plan: Plan) -> None:
    """Prints which arms go on from the heats, and how many units they owe."""
    for name in dict.fromkeys(arm.dataset for arm in plan.manifest.entrants):
        finalists = [arm.title for arm in plan.manifest.entrants if arm.dataset == name and arm.has_results]
        print_stderr(
            f"In the final{f' of {name}' * (len(plan.manifest.data) > 1)}: {listed(finalists) or 'no arm'}."
        )
    if plan.backlog.total:
        _print_units(plan)


def _print_units(plan: Plan) -> None:
    backlog = plan.backlog
    to_answer = sum(len(queue.requests) for queue in backlog.queues if not queue.sets)
    work = {"done": backlog.total - len(backlog), "to answer from stored scores": to_answer}
    parts = [f"{count:,} {what}" for what, count in work.items() if count]
    arms = sum(not arm.is_out for arm in plan.manifest.runnable_arms)
    print_stderr(
        f"{amount(backlog.total, 'unit')} in {amount(arms, 'arm')}: "
        + ", ".join([*parts, f"{len(backlog) - to_answer:,} to fit."]),
        style="bold",
    )


def _describe(manifest: Manifest, name: str, in_full: bool) -> None:
    record, note, leaks = manifest.data[name], manifest.study.datasets[name].note, manifest.open_leaks(name)
    findings, share = record.findings, record.positives / record.rows
    counts = f"{record.rows:,} rows, {record.positives:,} positive ({share:.2%})"
    print_stderr(f"{name}: {counts}", style="bold" if in_full else None)
    for line in (*record.columns.describe(), *filter(None, [note])) if in_full else ():
        print_stderr(f"  {line}")
    if in_full or findings.split.is_inferred:
        print_stderr(f"  {findings.split.describe()} {findings.split.override()}".rstrip())
    if leaks:
        print_stderr(f"  {describe_leaks(leaks)} {in_callers_terms(leak_remedy(leaks))}", style="yellow")
    for line in filter(None, (findings.outdated_split(), *findings.advice * in_full)):
        print_stderr(f"  Check: {in_callers_terms(line)}", style="yellow")
