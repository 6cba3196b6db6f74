"""What `run` and `plan` say before any unit starts."""

from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.words import amount, listed
from threshgrid.terminal.streams import print_stderr
from threshgrid.terminal.terms import in_callers_terms


def brief(plan: Plan) -> None:
    """Prints how the data was read and split, any doubts about it, and how many units are owed."""
    manifest = plan.manifest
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
    _print_units(plan)


def _print_units(plan: Plan) -> None:
    backlog = plan.backlog
    to_answer = sum(len(queue.requests) for queue in backlog.queues if not queue.sets)
    work = {"done": backlog.total - len(backlog), "to answer from stored scores": to_answer}
    parts = [f"{count:,} {what}" for what, count in work.items() if count]
    arms = sum(arm.stage != "dropped" for arm in plan.manifest.runnable_arms)
    print_stderr(
        f"{amount(backlog.total, 'unit')} in {amount(arms, 'arm')}: "
        + ", ".join([*parts, f"{len(backlog) - to_answer:,} to fit."]),
        style="bold",
    )
