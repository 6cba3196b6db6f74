"""`check` and retuning, on new rows whose population is known."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from risks import known_risk, risk_by_score
from scipy.stats import beta, binom
from sklearn import metrics
from studies import run_here, small_study
from typer.testing import CliRunner

import threshgrid
from threshgrid.cli.main import app
from threshgrid.tasks.errors import InputError

BUDGET = "recall if flagged <= 0.05"
RULE = "expected_cost(fp=20, fn=amount)"
TRAIN, NEW = known_risk(4000, 0)[0], known_risk(6000, 1)[0]
SHUFFLED = NEW.assign(y=np.random.default_rng(0).permutation(NEW.y))


def run_of(folder, frame, **changes):
    study = {
        "ratios": ["1:3"],
        "folds": 5,
        "tune_on": ["out_of_fold"],
        "techniques": ["f_measure", BUDGET, RULE],
    }
    run_here(small_study(**study | changes), folder, frame)
    return threshgrid.open_run(folder)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """One run's model for a technique, which is fitted once."""
    run = run_of(tmp_path_factory.mktemp("run"), TRAIN)
    return cache(lambda technique: run.fit(technique=technique))


@pytest.fixture(scope="module")
def model(fitted):
    return fitted("f_measure")


@pytest.fixture
def checked(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")

    def check(rows, *options):
        rows.to_csv("new.csv", index=False)
        return CliRunner().invoke(app, ["check", "model", "new.csv", *options], catch_exceptions=False)

    return check


def test_the_delivery_is_that_of_the_decisions(model, checked):
    done, decisions = checked(NEW, "--json"), model.predict(NEW).decision
    found = json.loads(done.stdout)
    assert (done.exit_code, found["status"], found["shifts"]) == (0, "kept", [])
    assert (found["alerts"]["flagged"], found["positives"]) == (decisions.sum(), NEW.y.sum())
    for name, measure in (("tpr", "recall"), ("precision", "precision"), ("f_measure", "f1")):
        figures = found["measures"][name]
        assert figures["delivered"]["value"] == pytest.approx(
            getattr(metrics, f"{measure}_score")(NEW.y, decisions)
        )
        assert figures["promised"]["value"] == model.card.expected.means[name]
    hits, recall = decisions[NEW.y == 1], found["measures"]["tpr"]["delivered"]
    jeffreys = beta.ppf([0.025, 0.975], hits.sum() + 0.5, (1 - hits).sum() + 0.5)
    assert [recall["low"], recall["high"]] == pytest.approx(jeffreys, abs=0.003)


def test_a_broken_promise_exits_with_1(checked):
    done = checked(SHUFFLED)
    assert done.exit_code == 1
    assert "The promise is broken: recall, precision and F-measure are worse" in done.stdout


def test_fresh_rows_break_the_promise_in_at_most_one_try_in_twenty(tmp_path):
    broken = []
    for seed in range(10):
        run = run_of(tmp_path / str(seed), known_risk(2000, 100 + seed)[0], seed=seed)
        for model in (run.fit(technique=name) for name in ("f_measure", BUDGET, RULE)):
            broken += [model.check(known_risk(rows, rows + seed)[0]).broken for rows in (150, 8000)]
    assert np.mean(broken) <= 0.05


def test_a_blown_budget_is_broken_and_its_column_is_named(fitted):
    found = fitted(BUDGET).check(NEW.assign(a=NEW.a + 1.5))
    assert found.measures["fpr"].broken
    assert found.alerts.is_far
    assert [shift.column for shift in found.shifts] == ["a"]


def test_a_blown_budget_needs_no_labels_to_be_broken(fitted, checked):
    model = fitted(BUDGET)
    model.save("model", force=True)
    unlabelled = NEW.drop(columns="y")
    moved = unlabelled.assign(a=NEW.a + 1.5)
    share = model.predict(moved).decision.mean()
    done = checked(moved, "--no-labels")
    assert (done.exit_code, "cannot be judged" in done.stdout) == (1, False)
    assert f"the model may flag 5% of the rows, but it flagged {100 * share:.3g}%." in done.stdout
    found = json.loads(checked(moved, "--json", "--no-labels").stdout)
    assert (found["status"], found["budget"]["flagged"]["value"]) == ("broken", pytest.approx(share))
    assert checked(unlabelled, "--no-labels").exit_code == 0
    assert {
        model.check(unlabelled[start : start + 20], no_labels=True).status for start in range(0, 400, 20)
    } == {"unknown"}


def test_a_budget_is_not_broken_by_a_file_of_chosen_rows(fitted):
    model = fitted(BUDGET)
    reviewed, cases = NEW[model.predict(NEW).decision == 1], NEW[NEW.y == 1]
    assert [model.check(rows).budget for rows in (reviewed, cases)] == [None, None]
    sample = pd.concat([cases, NEW[NEW.y == 0][: len(cases)]])
    assert model.check(sample).budget.broken
    assert not model.check(sample, prevalence=NEW.y.mean()).budget.broken


def test_a_budget_counts_unlabelled_rows_by_their_weights(tmp_path):
    run = run_of(tmp_path, TRAIN.assign(w=1 + TRAIN.index % 2), data={"label": "y", "weight": "w"})
    model, moved = run.fit(technique=BUDGET), NEW.drop(columns="y").assign(a=NEW.a + 1.5)
    flagged = model.predict(moved).decision == 1
    weights = np.where(flagged, 1, 20)
    budget = model.check(moved.assign(w=weights), no_labels=True).budget
    assert (budget.flagged.value, budget.broken) == (
        pytest.approx(np.average(flagged, weights=weights)),
        False,
    )
    assert model.check(moved.assign(w=np.nan), no_labels=True).budget.flagged.value == pytest.approx(
        flagged.mean()
    )


def test_a_cost_is_judged_in_money(fitted):
    model = fitted(RULE)
    found, flagged = model.check(NEW), model.predict(NEW).decision == 1
    cost = NEW.amount[~flagged & (NEW.y == 1)].sum() + 20 * (flagged & (NEW.y == 0)).sum()
    assert (found.money.cost, found.broken) == (pytest.approx(cost / 0.6), False)
    assert model.check(SHUFFLED).measures["cost"].broken


@pytest.mark.parametrize(("rows", "status"), [(NEW, "kept"), (SHUFFLED, "broken")], ids=["kept", "broken"])
def test_with_only_the_alerts_reviewed_precision_alone_is_judged(model, rows, status):
    flagged = model.predict(rows).decision == 1
    complaints = (rows.y == 1) & (rows.index % 3 == 0)  # some missed cases come to light by themselves
    for reviewed in (
        rows[flagged],
        *(rows.assign(y=rows.y.where(known)) for known in (flagged, flagged | complaints)),
    ):
        found = model.check(reviewed)
        delivered = {name: one.delivered.value for name, one in found.measures.items() if one.delivered}
        assert (found.status, delivered) == (status, {"precision": pytest.approx(rows.y[flagged].mean())})
        assert "recall is unknown" in repr(found)


@pytest.mark.parametrize("technique", ["f_measure", RULE])
def test_a_file_of_the_reviewed_queue_does_not_stand_for_all_rows(fitted, technique):
    model = fitted(technique)
    flagged = model.predict(NEW).decision == 1
    queue = NEW.loc[model.predict(NEW, top=flagged.sum() * 3 // 2).index]
    for reviewed in (queue, NEW[flagged | (NEW.y == 1)]):
        found = model.check(reviewed)
        delivered = {name: one.delivered.value for name, one in found.measures.items() if one.delivered}
        assert (found.status, delivered) == ("kept", {"precision": pytest.approx(NEW.y[flagged].mean())})
        with pytest.raises(InputError, match="picked for review"):
            model.retune(reviewed)
    assert {model.check(NEW[start : start + 12]).labelled for start in range(0, 240, 12)} == {"all"}


def test_the_most_urgent_alerts_are_held_to_a_higher_precision(model):
    scored = model.predict(NEW)
    top = scored.score >= scored.score.nlargest(60).min()
    assert model.check(NEW.assign(y=NEW.y.where(top))).status == "kept"
    promised = model.card.expected.means["precision"]
    half_as_good = pd.Series(np.arange(60) < 60 * promised / 2, NEW.index[top]).astype(float)
    found = model.check(NEW.assign(y=half_as_good))
    assert found.broken
    raised, true_risk = found.measures["precision"].promised, known_risk(6000, 1)[1][top].mean()
    assert promised < raised.low < true_risk < raised.high


def test_a_list_of_the_known_cases_shows_recall_alone(model):
    found = model.check(cases := NEW[NEW.y == 1])
    delivered = {name: one.delivered.value for name, one in found.measures.items() if one.delivered}
    assert delivered == {"tpr": pytest.approx(model.predict(cases).decision.mean())}


def test_alerts_that_await_their_review_do_not_count_as_misses(model):
    waiting = (model.predict(NEW).decision == 1) & (NEW.index > 2000)
    found = model.check(NEW.assign(y=NEW.y.mask(waiting)))
    assert (found.status, found.measures["tpr"].delivered) == ("kept", None)


def test_without_labels_it_shows_the_alerts_and_the_shifts(checked):
    moved = NEW.assign(kind=NEW.kind.mask(NEW.index % 2 == 0, "hail"), amount=NEW.amount * 100, b=NEW.b[::2])
    done = checked(moved.drop(columns="y"), "--no-labels", "--allow", "amount,b")
    assert done.exit_code == 0
    for words in (
        "cannot be judged",
        "was expected to flag",
        "kind is a rare or new value in 50.0% of the rows, against 0.0% in training",
        "amount is above",
        "b is empty in 50.0% of the rows",
    ):
        assert words in done.stdout
    assert "noise" not in done.stdout


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.rename(columns={"y": "outcome"}), "no column 'y'.*--label.*--no-labels"),
        (NEW.assign(y=np.nan), "no label in the column 'y'.*--no-labels"),
        (NEW.assign(amount=NEW.amount * 100), "'amount' is on another scale"),
        (NEW.assign(kind=NEW.kind.str[0]), "'kind' has a value that the model never saw.*--allow kind"),
    ],
    ids=range(4),
)
def test_rows_that_were_not_read_properly_do_not_pass(checked, rows, message):
    with pytest.raises(InputError, match=message):
        checked(rows)


@pytest.mark.parametrize("positives", [52, 1040])
def test_a_wide_promise_does_not_excuse_catching_nothing(model, positives):
    expected = model.card.expected
    wide = expected.model_copy(update={"intervals": dict.fromkeys(expected.intervals, (0.0, 1.0))})
    vague = threshgrid.Model(model.card.model_copy(update={"expected": wide}), model.estimator)
    missed = NEW.index[model.predict(NEW).decision == 0][:positives]
    assert vague.check(NEW).status == "kept"
    assert vague.check(NEW.assign(y=NEW.index.isin(missed).astype(int))).measures["tpr"].broken
    assert vague.check(NEW.loc[missed[:3]].assign(y=1)).status == "unknown"


def test_halved_recall_is_caught_nine_times_in_ten_with_50_positives(tmp_path):
    model = run_of(tmp_path, known_risk(20_000, 2)[0], techniques=["precision if recall >= 0.6"]).fit()
    cases = NEW[NEW.y == 1]
    caught, missed = (cases[model.predict(cases).decision == side] for side in (1, 0))
    hits = np.arange(51)
    broken = [model.check(pd.concat([caught[:count], missed[: 50 - count]])).broken for count in hits]
    assert binom.pmf(hits, 50, 0.3) @ broken >= 0.9
    assert binom.pmf(hits, 50, 0.6) @ broken <= 0.0125  # its share of the 5%


def test_a_model_that_has_fallen_silent_fails_without_labels(checked):
    done = checked(NEW.assign(a=NEW.a - 2), "--no-labels")
    assert (done.exit_code, "flags far fewer rows" in done.stdout) == (1, True)


def test_labels_may_be_spelled_otherwise_but_not_be_others(model):
    spelled = NEW.drop(columns="y").assign(fraud=NEW.y.map({1: "Yes", 0: "no"}))
    assert model.check(spelled, label="fraud") == model.check(NEW)
    assert model.check(NEW[:5].assign(y=0)).status == "unknown"
    with pytest.raises(InputError, match="'open' is neither '1' nor '0'"):
        model.check(NEW.assign(y=NEW.y.astype(str).mask(NEW.index == 5, "open")))
    with pytest.raises(InputError, match="labels only positive rows"):
        model.check(NEW.assign(y=NEW.y.where(NEW.y == 1)))


def test_a_customers_rows_count_as_one(tmp_path):
    model = run_of(tmp_path, TRAIN.assign(who=TRAIN.index // 2), data={"label": "y", "group": "who"}).fit()
    once = NEW.assign(who=NEW.index)
    single, repeated = (model.check(rows).measures["tpr"].delivered for rows in (once, pd.concat([once] * 5)))
    assert (repeated.low, repeated.high) == pytest.approx((single.low, single.high), abs=0.005)


def test_retuning_mends_the_budget_and_the_probabilities_and_keeps_its_promise(fitted):
    def drifted(seed):  # a sensor now reads too high
        rows, risk = known_risk(8000, seed)
        return rows.assign(a=rows.a + 1), risk

    old, (month, _), (later, risk) = fitted(BUDGET), drifted(5), drifted(6)
    new = old.retune(month)
    scored, found = new.predict(later), new.check(later)
    assert old.check(later).broken
    assert (found.status, found.shifts) == ("kept", [])
    assert scored.decision.mean() == pytest.approx(0.05, abs=0.008)
    assert np.abs(scored.probability - risk_by_score(scored.score, risk)).mean() < 0.01


def test_a_retuned_promise_is_not_flattered_by_its_own_rows(model):
    months = [known_risk(500, seed)[0] for seed in range(10, 22)]
    retuned = [model.retune(month) for month in months]
    promised = np.mean([one.card.expected.means["f_measure"] for one in retuned])
    own = np.mean(
        [
            one.check(month).measures["f_measure"].delivered.value
            for one, month in zip(retuned, months, strict=True)
        ]
    )
    delivered = np.mean([one.check(NEW).measures["f_measure"].delivered.value for one in retuned])
    assert promised < own - 0.04
    assert promised == pytest.approx(delivered, abs=0.04)


def test_the_command_saves_the_retuned_model_beside_the_old_one(checked, tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    done = checked(NEW, "--retune", "--out", "new", "--technique", RULE, "--json")
    assert json.loads(done.stdout)["status"] == "kept"
    assert {path: path.read_bytes() for path in (tmp_path / "model").iterdir()} == before
    new = threshgrid.load_model("new")
    assert (new.card.technique, new.card.retuned.rows, new.check(known_risk(3000, 7)[0]).status) == (
        RULE,
        6000,
        "kept",
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (NEW, ["--out", "model", "--force"], "leaves the old model alone"),
        (NEW, ["--out", "model/new"], "leaves the old model alone"),
        (NEW, ["--out", "new", "--prevalence", "0"], "between 0 and 1"),
        (NEW, [], "both --retune and --out"),
        (NEW[:60], ["--out", "new"], "10 rows of each class"),
        (NEW.drop(columns="y"), ["--out", "new", "--no-labels"], "needs labels"),
        (pd.concat([TRAIN, NEW]), ["--out", "new"], "rows that the model was fitted on"),
        (NEW.assign(y=np.roll(NEW.y, 1)), ["--out", "new"], "does not beat chance"),
    ],
    ids=range(8),
)
def test_retuning_refuses_what_would_mislead(checked, tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message):
        checked(rows, "--retune", *options)
    assert not (tmp_path / "new").exists()
