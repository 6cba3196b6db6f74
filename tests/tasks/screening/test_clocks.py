import re

import numpy as np
import pairs
import pandas as pd
import pytest
from studies import plan_of, small_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.splits import Splitter

DRIFT = pairs.pair(pairs.drift)[0]
LATE = pairs.pair(pairs.late_labels)[0]


def features(dataset):
    return [feature.name for feature in dataset.schema.features]


def steady(rows=3000, seed=0, effect=0):
    """Nothing changes down the file, unless `effect` makes the risk rise."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(3), columns=list("abcd"))
    risk = frame.a + frame.b * frame.c / 2 + effect * np.linspace(-1, 1, rows)
    return frame.assign(y=risk + random.normal(size=rows) > 2.2)


def days(numbers, start="2021-01-01"):
    return pd.Timestamp(start) + pd.to_timedelta(np.asarray(numbers), "D")


@pytest.mark.parametrize("order", ["oldest", "newest", "shuffled"])
@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("year", lambda year: year),
        ("Fiscal Year", lambda year: year.map("FY{}".format)),
        ("fy", lambda year: (year - 2000).map("FY{}".format)),
        ("yr", lambda year: year - 2000),
        ("month", lambda year: days((year - 2021) * 31).strftime("%b-%y")),
        ("jahr", lambda year: year),
        ("period", lambda year: (year - 2021).map(lambda quarter: f"Q{quarter + 1} 2023")),
        ("yyyymm", lambda year: 202301 + year - 2021),
        ("created_at", lambda year: days((year - 2021) * 365)),
        ("eingang", lambda year: days((year - 2021) * 365).strftime("%d %b %Y")),
        ("ts", lambda year: (year - 1970) * 31_557_600),
    ],
)
def test_a_clock_is_found_however_it_is_written_and_sorted(screened, name, spell, order):
    frame = DRIFT[::3].drop(columns="policy_no")
    frame = {"oldest": frame, "newest": frame[::-1], "shuffled": frame.sample(frac=1, random_state=0)}[order]
    dataset, findings = screened(frame.drop(columns="year").assign(**{name: spell(frame.year)}))
    assert findings.split.clock.column == name
    assert list(dataset.times) == list(frame.year - 2021)
    may_be_a_measurement = order == "shuffled" and name in ("yr", "jahr")
    assert features(dataset) == [*"abcdef", *[name] * may_be_a_measurement]


@pytest.mark.parametrize("spell", [int, "P-{:05d}".format])
def test_a_counter_is_a_clock_where_the_rows_drift_along_it(screened, spell):
    frame = DRIFT[:4000].drop(columns="year").assign(policy_no=lambda rows: rows.policy_no.map(spell))
    assert screened(frame)[1].split.clock.evidence == "drift"


def test_two_years_in_no_order_are_a_clock_only_if_the_rows_drift(screened):
    assert screened(DRIFT[:4000].sample(frac=1, random_state=0))[1].split.clock.evidence == "drift"
    assert screened(steady().assign(year=2023 + np.arange(3000) % 2))[1].split.clock is None


@pytest.mark.parametrize("is_sorted", [False, True])
def test_plain_day_numbers_under_a_meaningless_name_are_a_clock_where_the_rows_drift(screened, is_sorted):
    frame = pairs.crossed(["drift"])[0]
    frame["c9"] = (pd.to_datetime(frame.pop("date")) - pd.Timestamp("2023-01-01")).dt.days
    assert screened(frame.sort_values("c9") if is_sorted else frame)[1].split.clock.column == "c9"


@pytest.mark.parametrize(
    "name", ["opened", "account_opened", "birth_date", "expiry", "c7", "Datum", "交易日期"]
)
def test_no_name_keeps_recent_dates_from_being_the_clock(screened, name):
    frame = steady().assign(**{name: days(np.random.default_rng(0).integers(0, 700, 3000))})
    assert screened(frame)[1].split.clock.column == name


@pytest.mark.parametrize("names", [("c1", "c2", "c3"), ("c3", "c2", "c1"), ("date", "dob", "signup")])
def test_of_several_dates_the_rows_own_is_the_clock_and_the_others_stay_features(screened, names):
    random = np.random.default_rng(0)
    spans = ((700, "2023-01-01"), (20_000, "1940-01-01"), (2500, "2016-01-01"))
    dates = {
        name: days(random.integers(0, n, 3000), start) for name, (n, start) in zip(names, spans, strict=True)
    }
    dataset, findings = screened(steady().assign(**dict(sorted(dates.items()))))
    assert findings.split.clock.column == names[0]
    assert {f"{name} (days)" for name in names[1:]} <= set(features(dataset))


def in_waves(span, seed=0):
    """Each row's day, and rows of which many are positive in a few stretches of two months."""
    random = np.random.default_rng(seed)
    day, frame = random.integers(0, span, 6000), steady(6000, seed)
    return day, frame.assign(y=frame.y | ((day // 60 % 7 == 3) & (random.random(6000) < 0.5)))


@pytest.mark.parametrize(
    "spell", [lambda day: days(day, "2009-01-01"), lambda day: day, lambda day: day + 40_000]
)
def test_a_column_along_which_positives_come_in_waves_is_the_clock(screened, spell):
    day, frame = in_waves(5000)
    signup = days(np.random.default_rng(1).integers(0, 300, 6000), "2008-01-01")
    dataset, findings = screened(frame.assign(c1=spell(day)))
    assert (findings.split.clock.column, {"c1", "c1 (days)"} & {*features(dataset)}) == ("c1", set())
    assert screened(frame.assign(c0=signup, c1=days(day, "2009-01-01")))[1].split.clock.column == "c1"


@pytest.mark.parametrize(
    "values",
    [
        lambda place: 500 + place // 3,
        lambda place: days(3 * place, "2012-01-01"),
        lambda place: days(25 * place, "1940-01-01"),
        lambda place: 2005 + place // 55,
    ],
    ids=["score", "child", "adult", "year"],
)
@pytest.mark.parametrize(
    "risk",
    [lambda place: -2.0 * (place > 850), lambda place: place / 400, lambda place: (place / 500 - 1) ** 2 * 2],
)
def test_a_risk_factor_is_no_clock_and_raises_no_question(screened, values, risk):
    random = np.random.default_rng(0)
    place, frame = random.integers(0, 1000, 6000), steady(6000)
    frame = (
        frame.assign(year=values(place)) if np.max(values(place)) == 2023 else frame.assign(c1=values(place))
    )
    dataset, findings = screened(frame.assign(y=frame.a + risk(place) + random.normal(size=6000) > 2.6))
    assert (findings.split.clock, dataset.schema.columns[-1].name) == (None, frame.columns[-1])


def test_a_date_that_may_have_no_end_is_no_clock(screened):
    ends = pd.Series(days(np.arange(3000) // 5).strftime("%Y-%m-%d")).mask(
        np.arange(3000) % 9 == 0, "9999-12-31"
    )
    assert screened(steady().assign(c1=ends))[1].split.clock is None


def test_a_stray_date_with_no_end_leaves_its_row_undated(screened):
    dates = pd.Series(days(np.arange(3000) // 5).strftime("%Y-%m-%d"))
    dataset, findings = screened(steady().assign(c1=dates.mask(dates.index == 2990, "9999-12-31")))
    assert (findings.split.clock.column, findings.split.clock.undated) == ("c1", 1)
    assert "c1" not in {one.column for one in dataset.schema.features}


@pytest.mark.parametrize("gap", ["9999-12-31", None])
def test_a_date_that_most_positives_lack_is_a_leak_and_no_clock(screened, gap):
    frame = steady().assign(y=np.arange(3000) % 75 == 0)
    dates = pd.Series(days(np.arange(3000) // 5).strftime("%Y-%m-%d"))
    _, findings = screened(
        frame.assign(c1=dates.mask(frame["y"] & (dates.index % 4 > 0) & (dates.index > 200), gap))
    )
    assert findings.split.clock is None and [one.column for one in findings.leaks] == ["c1"]


def test_dates_that_run_on_into_the_future_are_no_clock(screened):
    due = days(np.random.default_rng(0).integers(-400, 100, 3000), pd.Timestamp.today().normalize())
    assert screened(steady().assign(c1=due))[1].split.clock is None


def test_the_answer_that_a_column_is_no_time_keeps_it_as_a_feature(screened):
    with pytest.raises(InputError, match="does not say when a row happened: --time none"):
        screened(LATE)
    dataset, findings = screened(LATE, time="none")
    assert (findings.split.clock, "filed (days)" in features(dataset)) == (None, True)


def test_a_mistyped_year_does_not_move_the_delay(screened):
    frame = steady().assign(date=days(np.arange(3000) // 3))
    frame.loc[5, "date"] = pd.Timestamp("2032-01-01")
    assert screened(frame, label_delay="30d")[1].split.clock.unlabelled == 91


def test_a_delay_applies_to_a_fixed_test_set_too(screened):
    frame = steady().assign(
        date=days(np.arange(3000) // 3), side=np.where(np.arange(3000) < 2000, "train", "test")
    )
    assert screened(frame, time="date", test_column="side", label_delay="30d")[0].is_test.sum() == 910


@pytest.mark.parametrize("seed", range(5))
def test_a_counter_of_steady_rows_is_no_clock(screened, seed):
    assert not screened(steady(seed=seed).assign(n=np.arange(3000)))[1].split.is_inferred


@pytest.mark.parametrize("effect", [-1.5, 1.5])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("amount", lambda random: random.lognormal(11, 1, 3000).round()),
        ("x", lambda random: random.lognormal(11, 1, 3000).round()),
        ("x", lambda random: random.integers(0, 90_000, 3000)),
        ("x", lambda random: random.random(3000)),
        ("dob", lambda random: days(random.integers(0, 25_000, 3000), "1935-01-01")),
        ("d", lambda random: days(random.integers(0, 25_000, 3000), "1935-01-01")),
        ("year_built", lambda random: random.integers(1950, 2020, 3000)),
    ],
)
def test_a_column_by_which_the_file_happens_to_be_sorted_is_read_as_if_it_were_not(
    screened, name, values, effect
):
    frame = steady(effect=effect).assign(**{name: np.sort(values(np.random.default_rng(1)))})
    for rows in (frame, frame.sample(frac=1, random_state=0)):
        dataset, findings = screened(rows)
        assert not findings.split.is_inferred
        assert dataset.schema.columns[-1].name == name


@pytest.mark.parametrize("name", ["filed", "opened", "c1"])
@pytest.mark.parametrize("as_number", [False, True])
def test_late_labels_are_asked_about_and_either_answer_works_as_given(screened, name, as_number):
    day = (pd.to_datetime(LATE.filed) - pd.Timestamp("2023-01-01")).dt.days
    frame = LATE.drop(columns="filed").assign(**{name: day if as_number else LATE.filed})
    with pytest.raises(InputError, match=f"Are the newest labels late.*by '{name}' have") as stop:
        screened(frame)
    delay, none = re.findall(r"--label-delay (\S+)", str(stop.value))
    length = int(delay.removesuffix("d"))
    assert 20 <= length <= 80

    dataset, findings = screened(frame, label_delay=delay)
    assert findings.split.clock.unlabelled == (day > 729 - length).sum() == len(frame) - len(dataset.labels)
    assert (findings.split.clock.undated, features(dataset), findings.split.stop_notice()) == (
        1,
        list("abc"),
        "",
    )
    dataset, findings = screened(frame, label_delay=none)
    assert len(dataset.labels) == len(frame)
    assert "seems to have stopped" in findings.split.stop_notice()


@pytest.mark.parametrize(("delay", "last"), [("36h", 997), ("2w", 985), ("30 Days", 969), (0, 999)])
def test_a_stated_delay_leaves_out_just_the_newer_rows(screened, delay, last):
    dataset, _ = screened(steady().assign(date=days(np.arange(3000) // 3)), label_delay=delay)
    assert len(dataset.labels) == 3 * (last + 1)


@pytest.mark.parametrize(
    ("times", "delay"), [(days(np.arange(3000) // 3), "30"), (np.arange(3000) // 3, "30d")]
)
def test_a_delay_in_the_wrong_unit_gets_advice_that_works(screened, times, delay):
    frame = steady().assign(t=times)
    with pytest.raises(InputError, match="`label_delay` takes") as refusal:
        screened(frame, time="t", label_delay=delay)
    advised = re.search(r"--label-delay (\w+)", str(refusal.value))[1]
    assert len(screened(frame, time="t", label_delay=advised)[0].labels) == 2910


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"label_delay": "soon"}, "'soon' is not a delay"),
        ({"label_delay": "9999d"}, "leaves too few rows"),
        ({"label_delay": "30d", "drop": "filed"}, "Name that column with --time"),
    ],
)
def test_a_delay_that_cannot_be_applied_is_refused(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        plan_of(small_study(data={"label": "y"} | data), tmp_path, LATE)


@pytest.mark.parametrize("rows", [400, 3000])
def test_steady_labels_are_never_asked_about(screened, rows):
    for seed in range(40):
        assert not screened(steady(rows, seed).assign(date=days(np.arange(rows) // 3)))[1].split.clock.stopped


def test_a_risk_that_falls_all_along_loses_no_rows(screened):
    assert len(screened(steady(effect=-4).assign(date=days(np.arange(3000) // 3)))[0].labels) == 3000


def test_a_sorted_date_is_tried_whatever_its_name_and_despite_stand_ins(screened):
    frame = DRIFT[::3].drop(columns="policy_no")
    dates = pd.Series(days(frame.index // 6)).mask(np.arange(len(frame)) % 100 == 7, "1900-01-01")
    assert screened(frame.drop(columns="year").assign(issued_at=dates.to_numpy()))[1].split.clock


def test_a_quiet_season_is_not_taken_for_late_labels(screened):
    frame = steady().assign(date=days(np.arange(3000) // 3))
    frame["y"] &= frame.date.dt.month < 8
    assert screened(frame)[1].split.clock.unlabelled == 0


@pytest.mark.parametrize("seed", range(8))
def test_a_file_that_ends_in_the_off_season_raises_no_question(screened, seed):
    frame = steady(6000, seed).assign(date=days(np.arange(6000) // 6))
    in_winter = frame.a + 2 * np.cos(2 * np.pi * frame.date.dt.day_of_year / 365) + frame.d > 3
    assert not screened(frame.assign(y=in_winter))[1].split.clock.stopped


def test_a_weekday_is_admitted_by_the_rows_before_the_first_test_alone(screened):
    frame = steady().assign(date=days(np.arange(3000) // 4))
    on_sundays = (frame.date.dt.day_of_week == 6) & (frame.d > 0)
    for rows, admitted in ((frame.index < 500, ["date (weekday)"]), (frame.index >= 500, [])):
        dataset, findings = screened(frame.assign(y=frame.y | (on_sundays & rows)))
        assert features(dataset)[4:] == admitted == list(findings.split.clock.helpful)


def test_a_weekday_that_is_noise_is_seldom_admitted(screened):
    frames = (steady(seed=seed).assign(date=days(np.arange(3000) // 8)) for seed in range(30))
    assert sum("weekday" in screened(frame)[1].split.describe() for frame in frames) <= 1


@pytest.mark.parametrize("settings", [{"drop": "filed"}, {"auto_split": False}])
def test_a_stated_setting_wins(screened, settings):
    dataset, _ = screened(LATE, **settings)
    assert (dataset.times, len(dataset.labels)) == (None, len(LATE))


def test_a_stated_group_gets_a_clock_too_if_the_rows_drift(screened):
    split = screened(DRIFT.assign(customer_id=DRIFT.index // 2), group="customer_id")[1].split
    assert (split.clock.evidence, split.entities[0].evidence) == ("drift", "stated")


@pytest.mark.parametrize("stated", [{"group": "who"}, {"test_column": "side"}, {"time": "turn"}], ids=str)
def test_a_clock_is_no_feature_under_a_stated_split_either(screened, stated):
    rows = np.arange(3000)
    columns = {"who": rows % 500, "side": np.where(rows % 4, "train", "test"), "turn": rows}
    frame = steady().assign(filed=days(rows // 8), **{name: columns[name] for name in stated.values()})
    dataset, findings = screened(frame, **stated)
    untried = ["filed (weekday)"] * ("group" in stated)  # every row is tested, so none may judge it
    assert features(dataset) == [*"abcd", *untried]
    assert (len(dataset.labels), findings.split.is_inferred) == (3000, False)
    for keeping in ({"auto_split": False}, {"features": ["a", "filed"]}):
        assert "filed (days)" in features(screened(frame, **stated, **keeping)[0])


@pytest.mark.parametrize("data", [{}, {"time": "year", "folds": 3}])
def test_four_years_give_three_folds_once(tmp_path, data):
    frame = DRIFT[700:]
    plan = plan_of({"classifiers": ["best_column"], "data": {"label": "y"} | data}, tmp_path, frame)
    splitter = Splitter(plan.datasets["data"], plan.manifest.designs["data"].splits, 0)
    assert (splitter.splits.folds, plan.manifest.study.iterations) == (3, 1)
    for fold in range(3):
        train, test = splitter.outer(0, fold)
        assert (set(frame.year.iloc[test]), frame.year.iloc[train].max()) == ({2022 + fold}, 2021 + fold)
        assert all({*inner.train, *inner.test} <= set(train) for inner in splitter.inner(train, 0))


def test_more_folds_than_a_stated_time_allows_are_refused_for_that_reason(tmp_path):
    with pytest.raises(InputError, match=r"needs 6 distinct times, but the data has 4\. Use --folds 3"):
        plan_of(small_study(folds=5, data={"label": "y", "time": "year"}), tmp_path, DRIFT)


def test_rows_with_no_time_are_in_no_fold(tmp_path):
    plan = plan_of(small_study(data={"label": "y", "time": "filed", "label_delay": "80d"}), tmp_path, LATE)
    splitter = Splitter(plan.datasets["data"], plan.manifest.designs["data"].splits, 0)
    assert all(100 not in np.concatenate(splitter.outer(0, fold)) for fold in range(3))


def test_a_date_written_as_ddmmyy_orders_rows_by_time_and_not_by_day(tmp_path):
    when = days(np.random.default_rng(0).integers(0, 365, 3000))
    frame = steady().assign(date=when.strftime("%d%m%y").astype(int))
    (dataset,) = plan_of(small_study(), tmp_path, frame).datasets.values()
    assert (dataset.times == np.unique(when, return_inverse=True)[1]).all()


def test_naming_the_time_column_asks_the_same_question(screened):
    with pytest.raises(InputError, match="--label-delay"):
        screened(LATE, time="filed")
    assert screened(LATE, time="filed", auto_split=False)[1].split.clock.unlabelled == 0
    stated, found = (
        screened(LATE, label_delay="80d", **data)[1].split.clock for data in ({"time": "filed"}, {})
    )
    assert stated.unlabelled == found.unlabelled > 0
