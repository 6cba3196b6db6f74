from threshgrid.cli.options import StudyOptions, with_study_options


@with_study_options
def plan(options: StudyOptions) -> None:
    """Show what run would do and cost. Fits no unit and writes nothing."""
    request = options.request()
    from threshgrid.terminal.briefing import brief
    from threshgrid.terminal.forecast import show_forecast, show_slurm_request

    planned = request.plan()
    brief(planned)
    show_forecast(planned, options.workers)
    if options.slurm:
        show_slurm_request(planned)
    planned.refuse_if_disk_is_short()
