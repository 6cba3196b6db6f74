from itertools import pairwise

import numpy as np
import pytest
from studies import plan_of, rare_events, small_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.splits import Splitter

FRAME = rare_events().assign(
    customer=np.random.default_rng(0).integers(0, 40, 600),
    day=np.random.default_rng(1).integers(0, 50, 600),
    part=np.tile(["train", "train", "test"], 200),
)


def outer_splits(tmp_path, frame=FRAME, iterations=3, **data):
    study = small_study(iterations=iterations, data={"label": "y", "features": list("abcd"), **data})
    plan = plan_of(study, tmp_path, frame)
    design = plan.manifest.designs["data"]
    splitter = Splitter(plan.datasets["data"], design.splits, seed=0)
    folds = range(design.splits.folds)
    return splitter, [[splitter.outer(design.draw(i), fold) for fold in folds] for i in range(iterations)]


def with_nested(splitter, iterations):
    for outer in (split for splits in iterations for split in splits):
        yield outer
        for nested in (*splitter.inner(outer.train, 0), splitter.holdout(outer.train, 0)):
            assert {*nested.train, *nested.test} <= set(outer.train)
            yield nested


def test_stratified_folds_test_each_row_once_with_even_classes(tmp_path):
    splitter, iterations = outer_splits(tmp_path, FRAME.drop(columns="customer"))
    for splits in iterations:
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(600))
        assert [(FRAME.y[split.test].sum(), len(split.test)) for split in splits] == [(20, 200)] * 3
    assert len({tuple(splits[0].test) for splits in iterations}) == 3
    assert all(not set(train) & set(test) for train, test in with_nested(splitter, iterations))


def test_a_group_is_never_on_both_sides_and_repeats_differ(tmp_path):
    splitter, iterations = outer_splits(tmp_path, iterations=10, group="customer")
    for train, test in with_nested(splitter, iterations):
        assert not set(FRAME.customer[train]) & set(FRAME.customer[test])
    assert len({frozenset(tuple(split.test) for split in splits) for splits in iterations}) == 10
    assert all(16 <= FRAME.y[split.test].sum() <= 24 for splits in iterations for split in splits)


def test_few_groups_give_distinct_partitions_or_a_refusal(tmp_path):
    nine = FRAME.assign(customer=np.arange(600) % 9)
    _, iterations = outer_splits(tmp_path, nine, iterations=10, group="customer")
    assert len({frozenset(tuple(split.test) for split in splits) for splits in iterations}) == 10
    with pytest.raises(InputError, match="--iterations 1"):
        outer_splits(tmp_path, FRAME.assign(customer=np.arange(600) % 3), group="customer")


def test_time_folds_train_on_the_past_only(tmp_path):
    splitter, iterations = outer_splits(tmp_path, time="day")
    for train, test in with_nested(splitter, iterations):
        assert FRAME.day[train].max() < FRAME.day[test].min()
    for earlier, later in pairwise(iterations[0]):
        assert set(later.train) == {*earlier.train, *earlier.test}


def test_time_and_group_rules_hold_together(tmp_path):
    frame = FRAME.assign(customer=FRAME.day // 3)
    splitter, iterations = outer_splits(tmp_path, frame, time="day", group="customer")
    for train, test in with_nested(splitter, iterations):
        assert frame.day[train].max() < frame.day[test].min()
        assert not set(frame.customer[train]) & set(frame.customer[test])


def test_a_fixed_split_is_the_users_own(tmp_path):
    _, iterations = outer_splits(tmp_path, test_column="part")
    for (split,) in iterations:
        assert list(split.test) == list(FRAME.index[FRAME.part == "test"])
        assert list(split.train) == list(FRAME.index[FRAME.part == "train"])


@pytest.mark.parametrize(
    ("rule", "message"), [({"group": "customer"}, "both sides"), ({"time": "day"}, "later")]
)
def test_a_fixed_split_that_breaks_another_rule_is_refused(tmp_path, rule, message):
    with pytest.raises(InputError, match=message):
        outer_splits(tmp_path, test_column="part", **rule)
