"""What `run` and `plan` say before any unit starts."""

from collections import Counter

from threshgrid.analysis.wording import some
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.store.manifest import DataRecord, Manifest
from threshgrid.tasks.words import amount, listed
from threshgrid.terminal.streams import in_callers_terms, print_stderr


def brief(plan: Plan, *, in_full: bool = False) -> None:
    """Prints how the data was read and split, any doubts about it, and how many units are owed.

    Only `in_full` is every column and every skipped arm named, and each of several data sets described.
    """
    manifest = plan.manifest
    if len(manifest.data) > 1 and not in_full:
        rows = amount(sum(record.rows for record in manifest.data.values()), "row")
        print_stderr(f"{len(manifest.data):,} data sets, with {rows} in all", style="bold")
    for name in manifest.data:
        if in_full or len(manifest.data) == 1:
            _describe(manifest, name, in_full)
        _warn(manifest, name, in_full)
    skips = [] if in_full else manifest.skip_notices[len(manifest.left_out) :]  # the data sets come first
    for notice in plan.notices():
        if notice not in skips:
            print_stderr(in_callers_terms(notice))
    if in_full:
        _explain(manifest)
    else:
        skipped = f", and skips {sum(bool(arm.skipped) for arm in manifest.arms):,}" * bool(skips)
        more = in_callers_terms("For details, use --verbose.")
        print_stderr(f"The run tests {amount(len(manifest.runnable_arms), 'model')}{skipped}. {more}")
    _print_units(plan, "The first round" if manifest.is_racing else "The run")


def _explain(manifest: Manifest) -> None:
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


def brief_final(plan: Plan) -> None:
    """Prints which arms go on from the first round, and how many units they owe."""
    finalists = [arm.title for arm in plan.manifest.entrants if arm.stage == "final"]
    named = amount(len(finalists), "model") if len(plan.manifest.data) > 1 else listed(finalists) or "no arm"
    print_stderr(
        f"The first round is over, and {named} {'go' if len(finalists) > 1 else 'goes'} on to the final."
    )
    if plan.backlog.total:
        _print_units(plan, "The final")


def _print_units(plan: Plan, stage: str) -> None:
    backlog = plan.backlog
    to_answer = sum(len(queue.requests) for queue in backlog.queues if not queue.sets)
    work = {"already done": backlog.total - len(backlog), "to answer from stored scores": to_answer}
    parts = [f"{count:,} {what}" for what, count in work.items() if count]
    shares = f": {listed([*parts, f'{len(backlog) - to_answer:,} to train'])}" if parts else " to train"
    print_stderr(f"{stage} has {amount(backlog.total, 'unit')}{shares}. A unit is one test of one model.")


def _describe(manifest: Manifest, name: str, in_full: bool) -> None:
    record, split = manifest.data[name], manifest.data[name].findings.split
    label = f"{record.columns.label} is {record.columns.positive!r}"
    positives = f"{record.positives:,} positive ({record.positives / record.rows:.2%})"
    print_stderr(f"{name}: {record.rows:,} rows, {positives}, where {label}", style="bold")
    columns = record.columns.describe() if in_full else _columns_in_brief(record)
    splitting = f"{split.describe()} {split.override() * in_full}".rstrip()
    for line in filter(None, (*columns, manifest.study.datasets[name].note, splitting)):
        print_stderr(f"  {line}")


def _columns_in_brief(record: DataRecord) -> list[str]:
    """The notes on how the file was read, less the label's, and a line on its columns."""
    schema = record.columns
    kinds = Counter(column.kind for column in schema.columns)
    used = [f"{count:,} {kind}" for kind, count in kinds.items()] + ["earlier rows"] * bool(schema.history)
    left_out = f" Left out: {some(name for name, _ in schema.left_out)}." * bool(schema.left_out)
    return [*schema.describe()[: len(schema.notes[:-1])], f"Columns: {listed(used)}.{left_out}"]


def _warn(manifest: Manifest, name: str, in_full: bool) -> None:
    """Prints what is reason to stop the run and look at the data."""
    findings, leaks = manifest.data[name].findings, manifest.open_leaks(name)
    leak = f"{describe_leaks(leaks)} {leak_remedy(leaks) * in_full}".rstrip() if leaks else ""
    warnings = [leak, findings.split.stop_notice(), findings.outdated_split(), *findings.advice * in_full]
    start = "  "
    if len(manifest.data) > 1 and not in_full:  # then nothing has named it, or said how it is split
        start += f"{name}: "
        warnings += [findings.split.describe()] * bool(findings.split.seen)
    for warning in filter(None, warnings):
        print_stderr(start + in_callers_terms(warning), style="yellow")
