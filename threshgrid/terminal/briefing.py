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
        print_stderr(
            "To see how each data set was read and split, and what to check in it, use `threshgrid plan`."
        )
    for notice in plan.notices():
        print_stderr(in_callers_terms(notice))

    arms = amount(len(manifest.runnable_arms), "arm")
    print_stderr(
        f"The run tests {arms}. An arm is one classifier with one way of sampling the training rows."
    )
    if manifest.blends:
        print_stderr("The arm `blend` adds up the scores of the others, and so needs no training of its own.")
    if manifest.is_racing:
        entrants = amount(sum(arm.stage == "heat" for arm in manifest.arms), "arm")
        best = f"best {manifest.study.places} go" if manifest.study.places > 1 else "best one goes"
        print_stderr(
            f"To save time, {entrants} race in a short first round, and only the {best} on to the final. "
            + in_callers_terms("To test every arm in full, use --no-race.")
        )
    print_stderr(
        "The work is counted in units. A unit trains one arm, and tests it on rows that were held back."
    )
    _print_units(plan, "The first round" if manifest.is_racing else "The run")


def brief_final(plan: Plan) -> None:
    """Prints which arms go on from the first round, and how many units they owe."""
    for name in dict.fromkeys(arm.dataset for arm in plan.manifest.entrants):
        finalists = [
            arm.title for arm in plan.manifest.entrants if arm.dataset == name and arm.stage == "final"
        ]
        final = f"the final of {name}" if len(plan.manifest.data) > 1 else "the final"
        verb = "go" if len(finalists) > 1 else "goes"
        print_stderr(f"The first round is over, and {listed(finalists) or 'no arm'} {verb} on to {final}.")
    if plan.backlog.total:
        _print_units(plan, "The final")


def _print_units(plan: Plan, stage: str) -> None:
    backlog = plan.backlog
    to_answer = sum(len(queue.requests) for queue in backlog.queues if not queue.sets)
    work = {"already done": backlog.total - len(backlog), "to answer from stored scores": to_answer}
    parts = [f"{count:,} {what}" for what, count in work.items() if count]
    shares = f": {listed([*parts, f'{len(backlog) - to_answer:,} to train'])}" if parts else " to train"
    print_stderr(f"{stage} has {amount(backlog.total, 'unit')}{shares}.", style="bold")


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
    for line in filter(
        None, (findings.split.stop_notice(), findings.outdated_split(), *findings.advice * in_full)
    ):
        print_stderr(f"  Check: {in_callers_terms(line)}", style="yellow")
