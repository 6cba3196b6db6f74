"""What `run` and `plan` say before any unit starts."""

from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_stderr
from threshgrid.terminal.terms import in_callers_terms


def brief(plan: Plan) -> None:
    """Prints how the data was read and split, any doubts about it, and how many units are owed."""
    manifest, backlog = plan.manifest, plan.backlog
    for name, record in manifest.data.items():
        share = record.positives / record.rows
        print_stderr(
            f"{name}: {record.rows:,} rows, {record.positives:,} positive ({share:.2%})", style="bold"
        )
        note = manifest.study.datasets[name].note
        for line in (*record.columns.describe(), *([note] if note else [])):
            print_stderr(f"  {line}")
        findings, leaks = record.findings, manifest.open_leaks(name)
        print_stderr(f"  {findings.split.describe()} {findings.split.override()}".rstrip())
        if leaks:
            print_stderr(f"  {describe_leaks(leaks)} {in_callers_terms(leak_remedy(leaks))}", style="yellow")
        for line in filter(None, (findings.outdated_split(), *findings.advice)):
            print_stderr(f"  Check: {in_callers_terms(line)}", style="yellow")
    for notice in plan.notices():
        print_stderr(notice)

    to_answer = sum(len(queue.requests) for queue in backlog.queues if not queue.sets)
    work = {"done": backlog.total - len(backlog), "to answer from stored scores": to_answer}
    parts = [f"{count:,} {what}" for what, count in work.items() if count]
    print_stderr(
        f"{amount(backlog.total, 'unit')} in {amount(len(manifest.runnable_arms), 'arm')}: "
        + ", ".join([*parts, f"{len(backlog) - to_answer:,} to fit."]),
        style="bold",
    )
