import shlex
import signal
from functools import partial
from typing import TYPE_CHECKING

from typer import Exit

from threshgrid.cli.options import StudyOptions, with_study_options
from threshgrid.cluster.slurm.signals import heeding_slurm
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_stderr

if TYPE_CHECKING:
    from threshgrid.driver import Run


@with_study_options
def run(options: StudyOptions) -> None:
    """Run a study, or go on with one that was begun."""
    try:
        finished = _on_slurm(options) if options.slurm else _here(options)
    except KeyboardInterrupt:
        print_stderr("Interrupted. Finished units are kept; the same command goes on from them.")
        raise Exit(130) from None
    from threshgrid.terminal.verdict import show_verdict

    show_verdict(finished.folder)
    print_stderr(f"Results: {finished.folder.path}")
    if not finished.complete:
        missing = amount(finished.tally.total - finished.tally.done, "unit")
        print_stderr(
            f"{missing} failed. See why: threshgrid status {shlex.quote(str(finished.folder.path))}",
            style="red",
        )
        raise Exit(1)


def _here(options: StudyOptions) -> "Run":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` ends it as tidily as Ctrl-C
    study = options.study()
    from threshgrid.driver import drive, folder_for, on_this_machine

    return drive(study, folder_for(study, options.out), on_this_machine(options.workers))


def _on_slurm(options: StudyOptions) -> "Run":
    with heeding_slurm():
        study = options.study()
        from threshgrid.cluster.slurm.pool import slurm_pool
        from threshgrid.cluster.slurm.request import checked
        from threshgrid.driver import drive, folder_for

        if options.workers:
            print_stderr(
                "--workers is for local runs. On SLURM, --nodes and --processes count.", style="yellow"
            )
        folder = folder_for(study, options.out)
        return drive(study, folder, partial(slurm_pool, checked(study.slurm, folder)))
