from studies import plan_of, rare_events, small_study


def backlog_of(tmp_path, iterations):
    study = small_study(classifiers=["logistic_regression", "random_forest"], iterations=iterations)
    return plan_of(study, tmp_path, rare_events()).backlog


def test_the_longest_units_come_first_by_measured_times_where_there_are_any(tmp_path):
    backlog = backlog_of(tmp_path, 2)
    assert next(backlog.batches())[0].arm.title == "random_forest original"
    cheapest = backlog.queues[0]
    backlog.costs.observe(cheapest.arm, cheapest.sets, seconds=60)
    assert next(backlog.batches())[0].arm.classifier == "logistic_regression"


def test_units_are_batched_only_if_they_are_short_and_many_thousands(tmp_path):
    assert {len(requests) for _, requests in backlog_of(tmp_path, 400).batches()} == {1}
    backlog = backlog_of(tmp_path, 1000)
    forests = backlog.queues[-1]
    backlog.costs.observe(forests.arm, forests.sets, seconds=60)
    batches = list(backlog.batches())
    for classifier, size in (("random_forest", 1), ("logistic_regression", 6)):
        assert {len(requests) for queue, requests in batches if queue.arm.classifier == classifier} == {size}
    assert len({request.unit for _, requests in batches for request in requests}) == 12_000
