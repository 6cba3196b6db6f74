"""`threshgrid plan`: what a run would do and cost."""

import time

from threshgrid.cli.options import StudyOptions, with_study_options
from threshgrid.tasks.errors import InputError


@with_study_options
def plan(options: StudyOptions) -> None:
    """Show what `run` would do, and how long it would take.

    The command takes the same options as `run`. It shows how your data would be read and split, and
    estimates the time, memory and disk space. It writes nothing. With --slurm, it also
    checks that SLURM would accept the jobs, and prints the job script.

    Examples:
      threshgrid plan claims.csv --label fraud
      threshgrid plan paper --slurm
    """
    limit, request = options.limit(time.monotonic()), options.request()
    from threshgrid.api.forecast import forecast
    from threshgrid.tasks.planning.reading import describe_faults

    if faults := forecast(request, options.workers, options.slurm, limit).left_out:
        raise InputError(describe_faults(faults, len(request.study.datasets)))
