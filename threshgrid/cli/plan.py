"""`threshgrid plan`: what a run would do and cost."""

import time
from functools import partial

from threshgrid.cli.options import StudyOptions, with_study_options
from threshgrid.tasks.errors import InputError
from threshgrid.terminal.streams import print_stdout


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
    from threshgrid.cluster.limits import granted_memory
    from threshgrid.cluster.slurm.preflight import preflight
    from threshgrid.tasks.planning.pilot import Pilots
    from threshgrid.tasks.planning.reading import describe_faults
    from threshgrid.terminal.briefing import brief
    from threshgrid.terminal.forecast import show_efforts, show_forecast, show_preflight, show_slurm_request

    cleared = None
    if options.slurm:  # first, as reading the data takes longer
        cleared = preflight(request.study, request.folder, own_data=request.own_data)
        show_preflight(cleared)
    planned = request.plan()
    brief(planned, in_full=True)
    show_forecast(planned, pilots := Pilots(), options.workers)
    if limit:
        print_stdout(
            f"These are for the whole study. The run would leave out what does not fit in {limit.text}."
        )
    if planned.manifest.study.races:
        show_efforts(partial(request.plan_at, like=planned), pilots, options.workers)
    if cleared:
        show_slurm_request(planned, cleared.settings)
    planned.refuse_if_disk_is_short()
    planned.refuse_if_memory_is_short(cleared.settings.megabytes * 2**20 if cleared else granted_memory())
    if faults := planned.manifest.left_out:
        raise InputError(describe_faults(faults, len(request.study.datasets)))
