import shlex

from typer import Exit

from cluster.commands.options import StudyOptions, with_study_options
from cluster.terminal import say
from tasks.words import amount


@with_study_options
def run(options: StudyOptions) -> None:
    """Run a study, or go on with one that was begun."""
    study = options.study()
    from cluster.driver import drive, folder_for, on_this_machine

    try:
        finished = drive(study, folder_for(study, options.out), on_this_machine(options.workers))
    except KeyboardInterrupt:
        say("Interrupted. Finished units are kept; the same command goes on from them.")
        raise Exit(130) from None
    say(f"Results: {finished.folder.path}")
    if not finished.complete:
        missing = amount(finished.tally.total - finished.tally.done, "unit")
        say(
            f"{missing} failed. See why: threshgrid status {shlex.quote(str(finished.folder.path))}",
            style="red",
        )
        raise Exit(1)
