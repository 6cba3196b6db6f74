from tasks.planning.plan import Plan


def show_forecast(plan: Plan, workers: int | None) -> None:
    print(plan.backlog.seconds_left())
