"""What `run` and `plan` say before any unit starts."""

from cluster.terminal import say
from tasks.planning.plan import Plan
from tasks.screening.findings import describe_leaks, leak_remedy
from tasks.words import amount


def brief(plan: Plan) -> None:
    manifest, backlog = plan.manifest, plan.backlog
    for name, record in manifest.data.items():
        share = record.positives / record.rows
        say(f"{name}: {record.rows:,} rows, {record.positives:,} positive ({share:.2%})", style="bold")
        note = manifest.study.datasets[name].note
        for line in (*record.columns.describe(), *([note] if note else [])):
            say(f"  {line}")
        findings, leaks = record.findings, manifest.open_leaks(name)
        say(f"  {findings.split.describe()} {findings.split.override()}".rstrip())
        if leaks:
            say(f"  {describe_leaks(leaks)} {leak_remedy(leaks)}", style="yellow")
        for line in filter(None, (findings.outdated_split(), *findings.advice)):
            say(f"  Check: {line}", style="yellow")
    for notice in plan.notices():
        say(notice)

    to_answer = sum(len(lane.orders) for lane in backlog.lanes if not lane.sets)
    work = {"done": backlog.total - len(backlog), "to answer from stored scores": to_answer}
    parts = [f"{count:,} {what}" for what, count in work.items() if count]
    say(
        f"{amount(backlog.total, 'unit')} in {amount(len(manifest.runnable_arms), 'arm')}: "
        + ", ".join([*parts, f"{len(backlog) - to_answer:,} to fit."]),
        style="bold",
    )
