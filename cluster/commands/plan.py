from cluster.commands.options import StudyOptions, with_study_options


@with_study_options
def plan(options: StudyOptions) -> None:
    """Show what run would do and cost. Fits no unit and writes nothing."""
    study = options.study()
    from cluster.briefing import brief
    from cluster.driver import folder_for
    from cluster.forecast import show_forecast
    from tasks.planning.plan import make_plan

    planned = make_plan(study, folder_for(study, options.out))
    brief(planned)
    show_forecast(planned, options.workers)
    if options.slurm:
        from cluster.slurm.request import show_request

        show_request(planned)
    planned.refuse_if_disk_is_short()
