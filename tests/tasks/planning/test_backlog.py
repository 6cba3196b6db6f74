from studies import plan_of, rare_events, small_study


def backlog_of(tmp_path, **changes):
    study = small_study(classifiers=["logistic_regression", "random_forest"], iterations=200, **changes)
    return plan_of(study, tmp_path, rare_events()).backlog


def test_measured_times_decide_what_starts_first(tmp_path):
    backlog = backlog_of(tmp_path)
    assert backlog.take(cores=2)[0].arm.title == "random_forest original"
    cheapest = backlog.queues[0]
    backlog.costs.observe(cheapest.arm, cheapest.sets, seconds=60)
    assert backlog.take(cores=2)[0].arm.classifier == "logistic_regression"


def test_units_are_batched_only_once_they_are_known_to_be_short(tmp_path):
    backlog = backlog_of(tmp_path)
    assert len(backlog.take(cores=2)[1]) == 1
    for queue in backlog.queues:
        backlog.costs.observe(queue.arm, queue.sets, seconds=0.02)
    batches = [orders for _, orders in iter(lambda: backlog.take(cores=2), None)]
    assert len(batches[0]) >= 99
    assert len(batches[-1]) == 1
    assert len({order.unit for orders in batches for order in orders}) == sum(map(len, batches)) == 2399
