"""From a file, with no setting but the label, to decisions on new rows."""

import json
import re
from typing import NamedTuple

import numpy as np
import pairs
import pandas as pd
import pytest
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from studies import command, run_here, small_study, threshgrid, write_study

from threshgrid import run as run_in_python
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.terminal.streams import stdout as terminal
from threshgrid.terminal.verdict import show_verdict

ARMS = {"classifiers": ["logistic_regression", "xgboost"], "ratios": ["original"], "iterations": 1}


class Outcome(NamedTuple):
    card: dict
    new: pd.DataFrame

    @property
    def promised(self):
        return self.card["expected"]["means"]["f_measure"]

    @property
    def delivered(self):
        return f1_score(self.new.y, self.new.decision)


def run(folder, train, data=None, arms=ARMS, **changes):
    folder.mkdir(exist_ok=True)
    train.to_csv(folder / "train.csv", index=False)
    data = {"path": folder / "train.csv", "label": "y"} | (data or {})
    return run_here(arms | changes | {"data": data}, folder / "run")


def deploy(folder, new, *options):
    new.to_csv(folder / "new.csv", index=False)
    command("fit", folder / "run", "--out", folder / "model", "--force", *options)
    command("predict", folder / "model", folder / "new.csv", "--out", folder / "out.csv")
    card = json.loads((folder / "model/card.json").read_text())
    return Outcome(card, new.assign(decision=pd.read_csv(folder / "out.csv").decision.to_numpy()))


def verdict(folder):
    with terminal.capture() as shown:
        show_verdict(Tables.so_far(RunFolder(folder / "run")))
    return " ".join(shown.get().split())


@pytest.mark.parametrize(
    ("kind", "answers", "split", "promised", "delivered"),
    [
        (pairs.repeated_customer, {}, "by 'customer_id'", 0.30, 0.29),
        (pairs.copied_rows, {}, "Equal rows stay together", 0.42, 0.42),
        (pairs.oversampled, {"copies": "drop"}, "each row counts once", 0.42, 0.42),
        (pairs.late_labels, {"label_delay": "80d"}, "forward in time by 'filed'", 0.77, 0.77),
        (pairs.drift, {}, "forward in time by 'year'", 0.16, 0.16),
    ],
)
def test_the_promise_holds_on_new_rows(tmp_path, kind, answers, split, promised, delivered):
    train, new = pairs.pair(kind)
    run(tmp_path, train, answers, arms={})
    outcome = deploy(tmp_path, new)
    assert outcome.promised == pytest.approx(promised, abs=0.06)
    assert outcome.delivered == pytest.approx(delivered, abs=0.05)
    low, high = outcome.card["expected"]["intervals"]["f_measure"]
    assert low < outcome.delivered < high
    assert split in outcome.card["split"]
    assert split in verdict(tmp_path)
    assert f"F-measure {outcome.promised:.3f} " in verdict(tmp_path)


@pytest.mark.parametrize("other", ["drift", "late", "copies"])
def test_the_promise_holds_with_two_traps_and_names_that_say_nothing(tmp_path, other):
    excess = []
    for seed in (1, 3, 5):
        train, new = pairs.crossed(["entities", other], seed, english=False)
        answers = {"late": {"label_delay": "60d"}, "copies": {"copies": "drop"}}.get(other)
        run(tmp_path / str(seed), train, answers, classifiers=["xgboost"])
        outcome = deploy(tmp_path / str(seed), new)
        excess.append(outcome.promised - outcome.delivered)
    assert np.mean(excess) <= 0.05


def test_a_question_stops_the_run_and_each_option_works_as_pasted(tmp_path):
    pairs.crossed(["copies", "late"])[0].to_csv(tmp_path / "d.csv", index=False)
    arguments = ["run", "d.csv", "--label", "y", "--classifiers", "best_column", "--ratios", "original"]
    stop = threshgrid(*arguments, cwd=tmp_path)
    assert (stop.returncode, (tmp_path / "runs").exists()) == (2, False)
    real, drop, late, stopped, timeless = re.findall(r": (--\S+ \S+)$", stop.stderr, re.MULTILINE)
    for place, (answers, said) in enumerate(
        [(f"{drop} {late}", "Use "), (f"{real} {stopped}", "The event seems"), (f"{drop} {timeless}", "Use ")]
    ):
        done = threshgrid(*arguments, *answers.split(), "--out", place, cwd=tmp_path)
        assert (done.returncode, done.stdout.lstrip().startswith(said)) == (0, True), (
            done.stdout + done.stderr
        )
    assert "seems to have stopped" in " ".join(
        command("fit", tmp_path / "1", "--out", tmp_path / "m").output.split()
    )


def test_python_gets_the_answers_as_keywords(tmp_path):
    with pytest.raises(InputError, match=r'(?s)`copies="real"`.*`label_delay="\d+d"`.*`label_delay=0`'):
        run_in_python(pairs.crossed(["copies", "late"])[0], tmp_path, label="y")


def test_among_many_data_sets_one_with_a_question_is_left_out_until_it_is_answered(tmp_path):
    for name, rows in (("late", pairs.crossed(["late"])[0]), ("clean", pairs.crossed([])[0])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    for answers, ran in (({}, {"clean"}), ({"label_delay": "60d"}, {"clean", "late"})):
        study = small_study(data={"label": "y", "path": str(tmp_path / "*.csv")} | answers)
        assert set(run_here(study, tmp_path / "run")["dataset"]) == ran
        left_out = RunFolder(tmp_path / "run").read_manifest().left_out
        assert ["--label-delay" in why for why in left_out.values()] == [True] * (not answers)


def test_a_run_with_an_open_leak_writes_its_results_and_exits_with_1(tmp_path):
    study = write_study(tmp_path, small_study(), pairs.crossed(["leak"], english=False)[0])
    done = threshgrid("run", study, "--out", tmp_path / "run")
    assert (done.returncode, (tmp_path / "run/report.html").exists()) == (1, True)
    assert "the column 'c8' seems to give the answer away" in " ".join(done.stdout.split())
    assert threshgrid("run", tmp_path / "run", "--known", "c8").returncode == 0


@pytest.mark.parametrize("share", [0.01, 0.4])
def test_a_huge_marker_costs_no_classifier_the_other_values(tmp_path, share):
    random = np.random.default_rng(0)
    ratio, is_unknown = random.random(3000).round(4), random.random(3000) < share
    label = ~is_unknown & (random.random(3000) < 0.4 * ratio**6) | is_unknown & (random.random(3000) < 0.4)
    frame = pd.DataFrame(
        {"a": random.random(3000), "ratio": np.where(is_unknown, 999_999_999, ratio), "y": label}
    )
    results = run(tmp_path, frame, classifiers=["logistic_regression", "xgboost_shallow", "best_column"])
    areas = results.groupby("classifier", observed=True)["auc"].mean()
    assert (areas > roc_auc_score(label, frame.ratio) - 0.025).all()
    assert deploy(tmp_path, frame, "--classifier", "logistic_regression").delivered > 0.3


def test_a_file_sorted_by_an_amount_does_as_well_as_when_shuffled(tmp_path):
    train, new = pairs.pair(pairs.sorted_by_amount)
    outcomes = []
    for name, rows in (("sorted", train), ("shuffled", train.sample(frac=1, random_state=0))):
        run(tmp_path / name, rows)
        outcomes.append(deploy(tmp_path / name, new))
    assert outcomes[0].promised == pytest.approx(outcomes[1].promised, abs=0.03)
    assert outcomes[0].delivered == pytest.approx(outcomes[1].delivered, abs=0.02)
    assert outcomes[0].delivered > 0.55


def test_tiny_weights_do_as_well_as_weights_of_mean_one(tmp_path):
    train, _ = pairs.pair(pairs.tiny_weights)
    tiny, plain = (
        run(tmp_path / str(scale), train.assign(w=scale * train.w), {"weight": "w"})
        for scale in (1, len(train))
    )
    np.testing.assert_allclose(tiny["auc"], plain["auc"], atol=1e-3)
    assert tiny.query("classifier == 'xgboost'")["auc"].mean() > 0.95


def test_a_likely_leak_leads_the_verdict_and_stops_fit_until_it_is_settled(tmp_path):
    train, new = pairs.pair(pairs.filled_afterwards)
    run(tmp_path, train)
    assert verdict(tmp_path).startswith(
        "Likely leak: the column 'refund' seems to give the answer away. It has a value in 211 rows"
    )
    assert "Use " not in verdict(tmp_path)
    with pytest.raises(InputError, match=r"'refund'.*--drop.*--known"):
        deploy(tmp_path, new)
    with pytest.raises(InputError, match="Did you mean 'refund'"):
        deploy(tmp_path, new, "--known", "refnd")
    assert not (tmp_path / "model").exists()
    assert deploy(tmp_path, train, "--known", "Refund").card["known"] == ["refund"]
    with pytest.raises(InputError, match="'refund' is empty in"):  # it was not known after all
        deploy(tmp_path, new, "--known", "Refund")

    run(tmp_path, train, {"known": "refund"})
    assert verdict(tmp_path).startswith("Use ")
    run(tmp_path / "without", train, {"drop": "refund"})
    outcome = deploy(tmp_path / "without", new)
    assert outcome.promised == pytest.approx(outcome.delivered, abs=0.05)


def test_noise_is_promised_no_more_than_chance(tmp_path):
    arms = {"classifiers": ["logistic_regression", "sklearn.tree.ExtraTreeClassifier", "best_column"]}
    arms |= {"ratios": ["1:1", "1:2", "1:4", "original"], "inner_folds": 2, "techniques": ["f_measure"]}
    promised, claimed = [], []
    for seed in range(6):
        train, new = pairs.pair(pairs.noise, seed)
        results = run(tmp_path / str(seed), train, **arms)
        outcome = deploy(tmp_path / str(seed), new[:100], "--anyway")
        promised.append(outcome.promised)
        claimed.append(results.groupby(["classifier", "ratio"], observed=True)["f_measure"].mean().max())
        assert verdict(tmp_path / str(seed)).startswith("No model beats chance")
    assert np.mean(promised) <= 0.15 < np.mean(claimed)
    named = deploy(
        tmp_path / "5",
        new[:100],
        "--anyway",
        "--classifier",
        outcome.card["classifier"],
        "--ratio",
        outcome.card["ratio"],
    )
    assert named.card["expected"] == outcome.card["expected"]


def test_a_guarantee_on_repeated_customers_holds_for_new_ones_or_is_refused(tmp_path):
    few, many = pairs.pair(pairs.repeated_customer)
    study = {"techniques": ["guarantee(recall >= 0.9)"], "classifiers": ["xgboost"]}
    run(tmp_path / "many", many, **study)
    outcome = deploy(tmp_path / "many", pairs.pair(pairs.repeated_customer, 1)[1])
    assert recall_score(outcome.new.y, outcome.new.decision) >= 0.9
    run(tmp_path / "few", few, **study)
    with pytest.raises(InputError, match="takes 29 positives in the holdout"):
        deploy(tmp_path / "few", many)
