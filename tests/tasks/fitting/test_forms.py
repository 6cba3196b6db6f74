"""The terms that the blend's members learn from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from studies import plan_of, rare_events, run_here, small_study

from threshgrid.tasks.fitting.forms import FormedRows
from threshgrid.tasks.fitting.network import Linear, Network
from threshgrid.tasks.fitting.splits import Splitter
from threshgrid.tasks.fitting.terms import Lookup, name_of

RANDOM = np.random.default_rng(0)
FRAME = rare_events(1200, 200).assign(
    shop=RANDOM.integers(0, 40, 1200).astype(str),
    colour=RANDOM.choice(["red", "green", "blue", None], 1200),
    customer=RANDOM.integers(0, 150, 1200),
    day=np.arange(1200) // 10,
)
DATA = {"label": "y", "features": ["a", "b", "shop", "colour"], "categorical": ["shop"], "auto_split": False}
ROWS = np.arange(1200)


def shares(dataset, splits, parts=None):
    """The parts, and each training row's shares of positives."""
    parts = parts or Splitter(dataset, splits, 0).crossed(ROWS)
    formed = FormedRows(dataset, ROWS, parts, "plain")
    columns = [place for place, term in enumerate(formed.encoder.terms) if isinstance(term, Lookup)]
    return parts, formed.encode(ROWS, np.float64, "C")[:, columns]


@pytest.mark.parametrize(
    "rule", [{}, {"group": "customer"}, {"time": "day"}, {"group": "customer", "time": "day"}]
)
def test_a_rows_share_comes_from_other_groups_and_earlier_times(tmp_path, rule):
    plan = plan_of(small_study(data=DATA | rule), tmp_path, FRAME)
    dataset, splits = plan.datasets["data"], plan.manifest.designs["data"].splits
    parts, before = shares(dataset, splits)
    assert sorted(np.concatenate([part.test for part in parts])) == list(ROWS)
    for known, part in (one for one in parts if len(one.train) and len(one.test)):
        assert not set(known) & set(part)
        assert "group" not in rule or not set(FRAME.customer[known]) & set(FRAME.customer[part])
        assert "time" not in rule or FRAME.day[known].max() < FRAME.day[part].min()

    part, labels = parts[-1].test, dataset.labels.copy()
    labels[part] = labels[part[::-1]]
    assert (labels != dataset.labels).any()
    _, after = shares(replace(dataset, labels=labels), splits, parts)
    np.testing.assert_array_equal(after[part], before[part])


@pytest.mark.parametrize("sampler", ["undersample", "oversample", "smote", "class_weight"])
def test_random_codes_teach_nothing_after_any_sampler(tmp_path, sampler):
    """Were a row's own label in its share, the trees would rely on that, and lose the real column."""
    frame = rare_events(3000, 300).assign(code=RANDOM.integers(0, 1200, 3000).astype(str))
    frame.loc[::9, "b"] = np.nan
    data = {"label": "y", "categorical": ["code"], "auto_split": False}
    study = small_study(
        classifiers=["quick_trees", "linear_model"], samplers=sampler, ratios="1:2", data=data
    )
    assert run_here(study, tmp_path, frame).auc.min() > 0.85


def test_a_price_that_is_far_from_its_products_usual_one_is_found(tmp_path):
    product, quantity = RANDOM.integers(0, 80, 4000), RANDOM.lognormal(2, 1.5, 4000)
    y = RANDOM.random(4000) < 0.06
    price = (
        RANDOM.lognormal(0, 2, 80)[product]
        * RANDOM.lognormal(0, 0.1, 4000)
        * np.where(y, 2.0, 1) ** RANDOM.choice([-1, 1], 4000)
    )
    frame = pd.DataFrame(
        {"product": [f"p{one}" for one in product], "quantity": quantity, "value": price * quantity, "y": y}
    )
    study = small_study(
        classifiers=["quick_trees"], ratios="original", data={"label": "y", "auto_split": False}
    )
    assert run_here(study, tmp_path, frame).auprc.mean() > 0.9
    dataset = plan_of(study, tmp_path, frame).datasets["data"]
    terms = FormedRows(dataset, np.arange(4000), [], "trees").encoder.terms
    names = {name_of(term, dataset.schema.features) for term in terms}
    assert names & {"value / quantity for its product", "quantity / value for its product"}


def test_a_month_and_a_year_that_tell_only_together_are_crossed(tmp_path):
    month, year = RANDOM.integers(0, 12, 5000), RANDOM.integers(2020, 2024, 5000)
    y = RANDOM.random(5000) < np.where((month + year) % 4 == 0, 0.25, 0.01)
    noise = {f"n{place}": RANDOM.choice(list("abcdef"), 5000) for place in range(10)}
    frame = pd.DataFrame({"month": [f"m{one}" for one in month], "year": year, "y": y} | noise)
    study = small_study(
        classifiers=["linear_model"], ratios="original", data={"label": "y", "auto_split": False}
    )
    assert run_here(study, tmp_path, frame).auc.mean() > 0.82


@pytest.mark.parametrize("marker", [999_999_999, -1e30])
def test_a_marker_costs_no_member_the_columns_other_values(tmp_path, marker):
    frame = rare_events(3000, 300)
    frame["a"] = frame.a.mask(RANDOM.random(3000) < 0.1, marker)
    study = small_study(classifiers=["quick_trees", "quick_network", "best_column"], ratios="original")
    results = run_here(study, tmp_path, frame[["a", "d", "y"]])
    assert results.groupby("classifier", observed=True).auc.mean().min() > 0.77


def test_the_linear_model_is_a_logistic_regression_at_the_weighted_class_mix():
    frame = rare_events(20_000, 1000)
    X, y, weights = frame[list("abcd")].to_numpy(), frame.y.to_numpy(), np.where(frame.y, 1, 3.0)
    ours, theirs = (
        model.fit(X, y, weights).predict_proba(X)[:, 1] for model in (Linear(), LogisticRegression())
    )
    assert np.abs(ours - theirs).mean() < 0.002


def test_the_network_learns_what_no_line_can_and_repeats_itself():
    X = RANDOM.normal(size=(6000, 4))
    y = (X[:, 0] * X[:, 1] > 1.5).astype(int)
    first, again = (
        Network(batches=400).fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1] for _ in range(2)
    )
    assert roc_auc_score(y[3000:], first) > 0.99
    assert first.mean() == pytest.approx(y.mean(), rel=0.4)
    np.testing.assert_array_equal(first, again)


@pytest.mark.parametrize("form", ["plain", "smooth", "trees"])
def test_a_category_of_many_levels_is_left_out_unless_it_beats_chance(tmp_path, form):
    random, frame = np.random.default_rng(1), rare_events(3000, 300)[["a", "y"]]
    codes = {"noise": random.integers(0, 150, 3000), "risk": random.integers(0, 150 - 100 * frame.y)}
    frame = frame.assign(**{name: [f"k{code}" for code in values] for name, values in codes.items()})
    plan, rows = plan_of(small_study(), tmp_path, frame), np.arange(3000)
    dataset = plan.datasets["data"]
    parts = Splitter(dataset, plan.manifest.designs["data"].splits, 0).crossed(rows)
    terms = FormedRows(dataset, rows, parts, form).encoder.terms
    names = {name_of(term, dataset.schema.features) for term in terms}
    assert "risk" in names and not any("noise" in name for name in names)
