import numpy as np
import pairs
import pandas as pd
import pytest
from studies import plan_of, small_study

from threshgrid.tasks.fitting.splits import Splitter

CUSTOMERS = pairs.pair(pairs.repeated_customer)[0]
WHO = CUSTOMERS["customer_id"] - 100_000


def features(dataset):
    return [feature.name for feature in dataset.schema.features]


def keeps_whole(dataset, owners):
    return (
        dataset.groups is not None
        and (pd.Series(dataset.groups).groupby(np.asarray(owners)).nunique() == 1).all()
    )


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("customer_id", lambda who: who),
        ("PatientNbr", lambda who: who * 7919 % 100_003),
        ("Machine", lambda who: who.map("M-{}".format)),
        ("hashed_card_id", lambda who: who.map("{:x}h".format)),
        ("k", lambda who: who),
        ("kunde", lambda who: who * 7919 % 100_003),
        ("ref", lambda who: who.map("x{}".format)),
        ("tag", lambda who: who.map("x{}".format).astype("category")),
    ],
)
def test_an_entity_becomes_the_group_and_no_feature(screened, name, spell):
    dataset, findings = screened(CUSTOMERS.drop(columns="customer_id").assign(**{name: spell(WHO)}))
    assert [(one.columns, one.evidence) for one in findings.split.entities] == [((name,), "fixed_label")]
    assert keeps_whole(dataset, WHO)
    assert features(dataset) == ["income", "tenure", "age", "limit", "rating", "amount"]
    assert list(dataset.extras[name]) == list(spell(WHO).astype(str))


def test_shared_values_show_an_entity_whose_label_varies_if_a_model_gains_by_them(screened):
    frame = pairs.pair(pairs.unnamed_patients)[0]
    random = np.random.default_rng(0)
    own_risk = frame.groupby("k").a.transform(lambda _: random.beta(0.5, 1.3))
    frame["y"] = random.random(len(frame)) < own_risk
    for rows in (
        frame,
        frame.assign(device_id=np.maximum(frame.index, 100) - frame.index % 2 * (frame.index < 300)),
    ):
        dataset, findings = screened(rows)
        assert "values" in [one.evidence for one in findings.split.entities]
        assert keeps_whole(dataset, frame.k)
    assert not screened(frame.assign(y=random.permutation(frame.y)))[1].split.is_inferred


def test_a_name_alone_makes_a_group(screened):
    frame = CUSTOMERS.assign(y=np.random.default_rng(0).permutation(CUSTOMERS.y))
    assert screened(frame)[1].split.entities[0].evidence == "name"


def test_more_entities_than_the_limit_on_categories(screened):
    frame = pairs.pair(pairs.unnamed_patients)[1]
    assert keeps_whole(screened(frame)[0], frame.k)


def test_whole_numbered_traits_stay_features(screened):
    frame = CUSTOMERS.rename(columns={"customer_id": "k", "income": "p"})
    dataset, _ = screened(frame.assign(p=(frame.p * 9000 + frame.tenure * 100 + 50_000).round()))
    assert "p" in features(dataset)
    assert "k" not in features(dataset)


@pytest.mark.parametrize("change", [{"drop": "customer_id"}, None])
def test_leaving_the_id_out_does_not_hide_the_customers(screened, change):
    dataset, _ = screened(CUSTOMERS, **change) if change else screened(CUSTOMERS.drop(columns="customer_id"))
    assert keeps_whole(dataset, WHO)
    assert len(features(dataset)) == 6


def test_rows_with_no_id_are_each_their_own_group_unless_their_values_tie_them(screened):
    frame = CUSTOMERS.assign(customer_id=WHO.astype(str).mask(WHO < 250, "guest").mask(WHO > 650))
    dataset, _ = screened(frame[["customer_id", "amount", "y"]])
    assert np.bincount(dataset.groups).max() <= 12
    assert len(set(dataset.groups)) > 1500
    assert keeps_whole(screened(frame)[0], WHO)


def test_nested_entities_are_both_kept_whole(screened):
    assert keeps_whole(screened(CUSTOMERS.assign(household=WHO // 3))[0], WHO // 3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("name", "count", "spell"),
    [("seller", 40, "s{}".format), ("postcode", 500, "{:05d}".format), ("m", 150, int)],
)
def test_a_column_that_only_shifts_the_risk_stays_a_feature(screened, seed, name, count, spell):
    random = np.random.default_rng(seed)
    place, signal = random.integers(0, count, 4000), random.normal(size=4000)
    label = signal + 1.3 * random.normal(size=count)[place] + random.logistic(size=4000) > 3.3
    frame = pd.DataFrame(
        {name: map(spell, place), "region": place % 7, "a": signal, "b": random.random(4000), "y": label}
    )
    dataset, findings = screened(frame)
    assert not findings.split.is_inferred
    assert name in features(dataset)


def test_a_measurement_that_decides_other_columns_and_the_label_is_no_entity(screened):
    random = np.random.default_rng(0)
    x = random.integers(18, 90, 3000)
    frame = pd.DataFrame({"x": x, "band": x // 10, "twice": 2 * x, "z": random.random(3000)})
    assert not screened(frame.assign(y=x + random.normal(0, 3, 3000) > 82))[1].split.is_inferred


@pytest.mark.parametrize("settings", [{"auto_split": False}, {"group": "rating"}, {"test_column": "side"}])
def test_a_stated_setting_wins(screened, settings):
    frame = CUSTOMERS.assign(side=np.where(WHO < 100, "test", "train"))
    split = screened(frame, group_identical=False, **settings)[1].split
    assert not split.is_inferred


def test_a_column_that_is_stated_to_be_a_category_is_one(screened):
    frame = pairs.pair(pairs.merchants)[0].rename(columns={"seller": "client"})
    assert "client" not in features(screened(frame)[0])
    dataset, findings = screened(frame, categorical="Client")
    assert "client" in features(dataset)
    assert dataset.groups is None
    assert (
        findings.split.describe()
        == "Rows are split at random, and each model is tested on rows that it did not learn from."
    )


def panel(months=12):
    """Every customer in every month."""
    frame = CUSTOMERS.drop_duplicates("customer_id")[:400].merge(
        pd.DataFrame({"month": range(months)}), "cross"
    )
    dates = pd.to_datetime({"year": 2024, "month": frame.pop("month") + 1, "day": 1})
    return frame.assign(date=dates, amount=np.random.default_rng(0).random(len(frame)))


@pytest.mark.parametrize(
    ("change", "settings"),
    [
        (lambda rows: rows, {}),
        (lambda rows: rows.rename(columns={"customer_id": "c1", "date": "c2"}), {}),
        (lambda rows: rows.drop(columns="customer_id"), {}),
        (lambda rows: rows, {"time": "date"}),
        (lambda rows: rows.drop(columns="amount"), {"time": "date"}),
        (lambda rows: rows, {"time": "date", "group": "customer_id"}),
    ],
)
def test_customers_whose_label_is_fixed_are_tested_unseen_and_later(tmp_path, change, settings):
    frame = panel()
    plan = plan_of(small_study(folds=5, data={"label": "y"} | settings), tmp_path, change(frame))
    splitter, tested = Splitter(plan.datasets["data"], plan.manifest.designs["data"].splits, 0), []
    for fold in range(5):
        outer = splitter.outer(0, fold)
        for split in (outer, *splitter.inner(outer.train, 0), splitter.holdout(outer.train, 0)):
            train, test = (frame.iloc[rows] for rows in split)
            assert set(train.customer_id).isdisjoint(test.customer_id)
            assert train.date.max() < test.date.min() or (fold == 0 and split is not outer)
        assert frame.y.iloc[outer.test].mean() == pytest.approx(frame.y.mean(), abs=0.04)
        tested += set(frame.customer_id.iloc[outer.test])
    assert sorted(tested) == sorted(set(frame.customer_id))


def test_late_labels_do_not_hide_that_a_label_is_fixed(screened):
    frame = panel().assign(y=lambda rows: rows.y & (rows.date.dt.month <= 8))
    assert screened(frame, label_delay="120d")[1].split.entities[0].evidence == "fixed_label"


@pytest.mark.parametrize(("patients", "sick"), [(60, 3), (18, 4)])
def test_a_few_patients_with_a_fixed_label_are_found_under_any_name(screened, patients, sick):
    random = np.random.default_rng(0)
    who, day = random.integers(0, patients, 3000), random.integers(0, 700, 3000)
    frame = pd.DataFrame({"c0": pd.to_datetime(19_000 + day, unit="D"), "c1": [f"p{one}" for one in who]})
    assert keeps_whole(screened(frame.assign(a=random.random(3000), y=who < sick))[0], who)


def test_coarse_traits_together_stand_in_for_an_id(screened):
    random, frame = np.random.default_rng(0), panel()
    who = pd.factorize(frame.customer_id)[0]
    traits = {
        name: random.integers(0, count, 400)[who]
        for name, count in zip("pqrst", (60, 10, 8, 3, 2), strict=True)
    }
    assert keeps_whole(screened(frame[["date", "amount", "y"]].assign(**traits))[0], who)


def test_a_postcode_stays_a_category_beside_its_areas_figures(screened):
    random = np.random.default_rng(0)
    place, area = random.integers(0, 600, 6000), random.normal(size=(3, 600)).round(2)
    frame = pd.DataFrame({"c1": [f"P{one}" for one in place], "c2": area[0, place], "c3": area[1, place]})
    frame = frame.assign(a=random.normal(size=6000), b=random.random(6000))
    label = frame.a + 1.3 * area[2, place] + random.logistic(size=6000) > 3
    assert not screened(frame.assign(y=label))[1].split.is_inferred


def test_a_panel_of_two_periods_leaves_customers_to_learn_from(tmp_path):
    plan = plan_of(
        {"classifiers": ["best_column"], "data": {"label": "y", "time": "date"}}, tmp_path, frame := panel(2)
    )
    train, test = Splitter(plan.datasets["data"], plan.manifest.designs["data"].splits, 0).outer(0, 0)
    assert set(frame.customer_id.iloc[train]).isdisjoint(frame.customer_id.iloc[test])
    assert len(train) == pytest.approx(len(test), abs=10)


@pytest.mark.parametrize("name", ["card_id", "c1"])
def test_time_alone_decides_if_an_entitys_label_changes(screened, name):
    frame = panel().rename(columns={"customer_id": name})
    dataset, findings = screened(frame.assign(y=frame.y & (frame.date.dt.month % 4 == frame[name] % 4)))
    assert (findings.split.clock.column, findings.split.entities, dataset.groups) == ("date", (), None)


@pytest.mark.parametrize("settings", [{"drop": "k"}, {"features": ["a", "pulse"]}])
def test_a_column_that_is_left_out_can_still_show_an_entity(screened, settings):
    frame = pairs.pair(pairs.unnamed_patients)[0]
    frame["y"] = frame.groupby("k")["y"].transform("first")
    assert screened(frame, **settings)[1].split.entities[0].columns == ("k",)


def test_a_few_large_entities(screened):
    random = np.random.default_rng(0)
    pump = random.integers(0, 16, 3000)
    frame = pd.DataFrame(
        random.normal(size=(16, 4))[pump] + random.normal(0, 0.1, (3000, 4)), columns=list("abcd")
    )
    frame["y"] = random.random(3000) < (pump % 4) / 12
    assert keeps_whole(screened(frame.assign(pump=[f"p{one}" for one in pump]))[0], pump)
    assert keeps_whole(screened(frame.assign(patient_id=pump % 7))[0], pump % 7)


def test_a_few_words_under_a_bare_name_are_categories(screened):
    frame = pairs.pair(pairs.tiny_weights)[0]
    assert not screened(frame.assign(subject=np.resize(list("klmnopqrst"), len(frame))))[1].split.is_inferred
