"""What the sample alone would get wrong: groups, rare values, and columns of many levels."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from claims import as_file, claims
from studies import plan_of, run_here, small_study

import threshgrid
from threshgrid.request import RunRequest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study

ROWS = 20_000


@pytest.fixture
def random():
    return np.random.default_rng(1)


def study_of(**data):
    return small_study(ratios=["1:3"], classifiers=["linear_model"], data={"label": "y", **data})


def assert_kept_whole(out, frame, owners, **data):
    plan = plan_of(study_of(**data), out, frame)
    lots = plan.datasets["data"].parts.take(np.arange(len(frame))).lots
    for owner in owners:
        assert pd.Series(lots).groupby(np.asarray(owner)).nunique().max() == 1
    assert len(set(lots)) > 100
    return plan.manifest.data["data"].findings.split


@pytest.mark.parametrize("data", [{}, {"group_identical": True}])
def test_equal_rows_link_their_groups(tmp_path, data):
    half = claims(ROWS // 2).drop(columns=["procedure", "claim_id"])
    frame = pd.concat([half, half.assign(provider="Q" + half["provider"])], ignore_index=True)
    split = assert_kept_whole(tmp_path, frame, [frame["provider"], frame["noise"]], group="provider", **data)
    assert data or split.copies == ROWS // 2


def test_an_entity_without_an_id_may_have_gaps(tmp_path, random):
    people = pd.DataFrame(random.normal(size=(2_500, 4)).round(3), columns=[*"abcd"])
    people[[*"bcd"]] = people[[*"bcd"]].mask(random.random((2_500, 3)) < 0.2)
    people["y"] = (random.random(2_500) < 0.05).astype(int)
    frame = (
        people.loc[people.index.repeat(8)].assign(v=random.normal(size=ROWS)).sample(frac=1, random_state=0)
    )
    assert_kept_whole(tmp_path, frame.reset_index(drop=True), [frame.index])


def test_a_group_is_one_however_it_is_spelled(tmp_path, random):
    people = random.permutation(np.arange(ROWS) // 8)
    names = [
        random.choice(["Zoë Lee {}", "ZOË  LEE {} ", "'Zoe\u0308 Lee {}'"]).format(one) for one in people
    ]
    assert_kept_whole(tmp_path, claims().assign(provider=names), [people], group="provider")


@pytest.mark.parametrize("name", ["patient_id", "c1"])
def test_a_panel_that_is_stored_wave_by_wave_keeps_its_entity(tmp_path, random, monkeypatch, name):
    monkeypatch.setattr("threshgrid.tasks.intake.sample.SAMPLE_ROWS", 1_500)
    wave = pd.DataFrame(
        {name: [f"P{one}" for one in random.permutation(30_000)], "y": random.random(30_000) < 0.2}
    )
    frame = pd.concat([wave, wave], ignore_index=True).assign(
        a=random.normal(size=60_000), b=random.normal(size=60_000)
    )
    assert_kept_whole(tmp_path, frame, [frame[name]])


def test_an_unrelated_id_does_not_hide_a_small_entity(tmp_path, random):
    people = random.permutation(60_000) // 2
    frame = pd.DataFrame(
        {
            "email": [f"u{one}@example.com" for one in people],
            "store_id": random.integers(1_500, size=len(people)),
            "a": random.normal(size=len(people)),
            "y": (random.random(30_000) < 0.01)[people].astype(int),
        }
    )
    plan = plan_of(study_of(), tmp_path, frame)
    assert ("email",) in [one.columns for one in plan.manifest.data["data"].findings.split.entities]


def test_of_two_entities_that_link_all_rows_one_is_kept_whole(tmp_path, random):
    ids = {
        name: random.permutation(ROWS) // rows + 10**6 for name, rows in (("user_id", 2), ("device_id", 4))
    }
    frame = claims()[["charged", "noise", "y"]].assign(**ids)
    split = assert_kept_whole(tmp_path, frame, [frame["device_id"]])
    assert [one.columns for one in split.entities] == [("device_id",)]


def test_a_second_id_does_not_make_a_shared_label_look_fixed(tmp_path, random):
    people = random.permutation(60_000) // 10
    risks = 0.62 * (random.random(6_000) < 0.01)
    frame = (
        pd.DataFrame({"user_id": people, "terminal_id": random.integers(20_000, size=len(people))}) + 10**6
    )
    frame = frame.assign(a=random.normal(size=len(frame)), y=random.random(len(frame)) < risks[people])
    split = plan_of(study_of(), tmp_path, frame).manifest.data["data"].findings.split
    assert split.entities and "fixed_label" not in {one.evidence for one in split.entities}


@pytest.mark.parametrize(("ids", "more_positives"), [(0, 0), (0, 4), (10_000, 0), (10_000, 4)])
def test_copies_raise_the_question_only_if_one_class_has_more(tmp_path, random, ids, more_positives):
    frame = pd.DataFrame(random.normal(size=(20_000, 3)), columns=[*"abc"])
    if ids:
        frame = frame.assign(
            order_id=random.integers(ids, size=len(frame)), shop_id=np.arange(len(frame)) % 7
        )
    frame["y"] = (random.random(len(frame)) < 0.01).astype(int)
    frame = pd.concat([frame, frame, *[frame[frame["y"] == 1]] * more_positives], ignore_index=True)
    with (
        pytest.raises(InputError, match=r"(?s)oversampled.*a sample of") if more_positives else nullcontext()
    ):
        assert plan_of(study_of(), tmp_path, frame).manifest.data["data"].findings.split.copies == 20_000


def test_a_bad_date_is_not_met_with_an_option_of_predict(tmp_path):
    days = pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(np.arange(ROWS) // 30, "D")).astype(str)
    frame = claims().assign(day=days.mask(days.index == ROWS - 5, "2023-13-45"))
    with pytest.raises(InputError, match="2023-13-45") as refusal:
        plan_of(study_of(), tmp_path, frame)
    assert "--skip-bad-rows" not in str(refusal.value)


def test_a_group_on_both_sides_of_a_fixed_split_is_refused(tmp_path):
    frame = claims().assign(
        side=lambda rows: np.where((rows.index >= 15_000) | (rows.index % 5_000 == 17), "test", "train")
    )
    with pytest.raises(InputError, match="rows of 3 groups on both sides"):
        plan_of(study_of(group="provider", test_column="side"), tmp_path, frame)


def test_a_category_that_seldom_repeats_in_the_sample_is_no_id(tmp_path, random):
    frame = claims().assign(item=[f"I{one}" for one in random.integers(5_000, size=ROWS)])
    schema = plan_of(study_of(group="provider"), tmp_path, frame).manifest.data["data"].columns
    assert "item" in schema.sources and "claim_id" in schema.ids


def test_a_rule_and_subgroups_are_read_alike_in_every_part(tmp_path):
    frame = claims().sort_values("charged", ascending=False, ignore_index=True)
    frame["rule"] = np.where(frame["charged"] > 120, "review", "pass")
    frame.loc[ROWS // 2 :, "region"] = frame["region"].str.upper()
    run_here(study_of(baseline="rule", report_by=["region"]), tmp_path, frame, write_outputs=True)
    run = threshgrid.open_run(tmp_path)
    assert run.verdict.best.baseline.recall == pytest.approx(
        (frame["rule"][frame["y"] == 1] == "review").mean()
    )
    assert sorted(map(str.lower, set(run.tables["subgroups"]["subgroup"]))) == ["north", "south", "west"]


def test_a_label_value_of_three_rows_is_seen(tmp_path, random):
    frame = claims().assign(y=lambda rows: np.where(rows["y"], "fraud", random.choice(["ok", "fine"], ROWS)))
    frame.loc[[5, 500, 7_000], "y"] = "other"
    plan = plan_of(study_of(negative=["ok", "fine", "other"]), tmp_path, frame)
    assert plan.manifest.data["data"].positives == (frame["y"] == "fraud").sum()
    with pytest.raises(InputError, match="'other' is a third value"):
        plan_of(study_of(positive="fraud", negative=["ok", "fine"]), tmp_path / "other", frame)


def test_a_small_test_set_is_not_thinned_away(tmp_path, random):
    frame = claims(60_000).assign(y=lambda rows: (random.random(len(rows)) < 0.15).astype(int), side="train")
    frame.loc[frame.groupby("y").head(5).index, "side"] = "test"
    plan = plan_of(study_of(test_column="side"), tmp_path, frame.drop(columns="provider"))
    assert "only 5 positives" in plan.manifest.data["data"].findings.advice[0]


def test_one_data_sets_fault_spares_another_on_the_same_file(tmp_path):
    data = {"path": as_file(claims(), tmp_path / "a.parquet"), "label": "y"}
    study = {key: value for key, value in study_of().items() if key != "data"}
    results = run_here(
        study | {"datasets": {"good": data, "bad": data | {"weight": "noise"}}}, tmp_path / "run"
    )
    assert set(results["dataset"]) == {"good"}


def test_a_plan_sees_the_end_of_a_file_that_is_sorted_by_class(tmp_path):
    path = as_file(claims(60_000).sort_values("y"), tmp_path / "a.csv")
    assert (
        RunRequest(load_study(study_of(path=path)), RunFolder(tmp_path / "run"))
        .plan()
        .manifest.data["a"]
        .positives
    )


def test_a_plan_accepts_the_new_question_that_a_run_would(tmp_path):
    frame = claims().assign(day=pd.Timestamp("2022-01-01") + pd.to_timedelta(np.arange(ROWS) // 30, "D"))
    study = study_of(path=as_file(frame, tmp_path / "a.parquet"))
    run_here(study, tmp_path / "run")
    plan = RunRequest(
        load_study(study | {"techniques": ["cost(fp=1, fn=charged)"]}), RunFolder(tmp_path / "run")
    ).plan()
    assert len(plan.backlog) and not any(queue.sets for queue in plan.backlog.queues)


def test_an_oversampled_table_raises_the_question_and_takes_either_answer(tmp_path):
    frame = claims(ROWS).drop(columns="claim_id")
    copied = pd.concat([frame, *[frame[frame["y"] == 1]] * 3]).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="--copies drop"):
        plan_of(study_of(), tmp_path / "asked", copied)
    for answer, rows in (("drop", frame), ("real", copied)):
        record = plan_of(study_of(copies=answer), tmp_path / answer, copied).manifest.data["data"]
        assert (record.rows, record.positives) == (len(rows), rows["y"].sum())
