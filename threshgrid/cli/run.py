"""`threshgrid run`: a study, from its data to its verdict."""

import shlex
import signal
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from threshgrid.cli.options import StudyOptions, with_study_options
from threshgrid.cluster.slurm.signals import heeding_slurm
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_lines, print_stderr, stdout

if TYPE_CHECKING:
    from threshgrid.api.results import Run

Verbose = Annotated[
    bool,
    Option(
        "--verbose",
        help="Also print how each column was read, the reasons for the answer, and every technique. By "
        "default the answer fits one screen, and the report has the rest.",
    ),
]


@with_study_options
def run(options: StudyOptions, verbose: Verbose = False) -> None:
    """Test many models on your data, and say which one to use.

    The command trains each classifier with each way of sampling, chooses its threshold, and tests it on rows
    that were held back. It prints its answer, and writes report.html and tables to the run's folder. If a run
    is interrupted, the same command goes on from where it stopped.

    Examples:
      threshgrid run demo
      threshgrid run claims.csv --label fraud
      threshgrid run claims.csv --label fraud --technique "recall if flagged <= 0.01"
    """
    try:
        finished = _run(options, verbose)
    except KeyboardInterrupt:
        print_stderr("The run was interrupted. Its finished work is kept, so repeat the command to go on.")
        raise Exit(130) from None
    print_lines(finished.verdict.lines(stdout.width))
    print_stderr(f"Report: {finished.folder.report_path}")
    if not finished.tally.complete:
        missing = amount(finished.tally.total - finished.tally.done, "unit")
        print_stderr(
            f"{missing} failed. To see why: threshgrid status {shlex.quote(str(finished.folder.path))}",
            style="red",
        )
    if finished.leaks or not finished.complete:
        raise Exit(1)


def _run(options: StudyOptions, verbose: bool) -> "Run":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` ends it as tidily as Ctrl-C
    with heeding_slurm() if options.slurm else nullcontext():
        limit, request = options.limit(time.monotonic()), options.request()
        from threshgrid.api.running import run_request

        if options.slurm and options.workers:
            print_stderr(
                "--workers is ignored on SLURM. Use --nodes and --processes instead.", style="yellow"
            )
        return run_request(
            request, workers=options.workers, slurm=options.slurm, limit=limit, verbose=verbose
        )
