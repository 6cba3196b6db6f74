import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score
from studies import command

from threshgrid.tasks.errors import InputError

Y = np.arange(400) % 8 == 0
LEVEL = np.round(np.random.default_rng(0).normal(8 - 2 * Y), 2)


def tune(tmp_path, scores, *options, labels=Y):
    pd.DataFrame({"y": labels.astype(int), "s": scores}).to_csv(tmp_path / "in.csv", index=False)
    return command("tune", tmp_path / "in.csv", "--label", "y", "--score", "s", "--resamples", 30, *options)


def tune_low(tmp_path, scores, technique):
    (record,) = json.loads(
        tune(tmp_path, scores, "--lower-is-positive", "--json", "--technique", technique).stdout
    )
    return record


@pytest.mark.parametrize(
    "technique", ["f_measure", "fixed(6.5)", "guarantee(fpr <= 0.1)", "precision if recall >= 0.9", "ghost"]
)
def test_the_stated_rule_gives_the_stated_counts(tmp_path, technique):
    record = tune_low(tmp_path, LEVEL, technique)
    assert record["rule"] == "score <= threshold"
    counts = confusion_matrix(Y, record["threshold"] >= LEVEL).ravel()
    assert [record[name] for name in ("tn", "fp", "fn", "tp")] == list(counts)
    assert 4 < record["threshold_low"] <= record["threshold_high"] < 9
    assert record["auc"] == pytest.approx(roc_auc_score(Y, -LEVEL))


def test_the_low_threshold_is_the_best_one(tmp_path):
    record = tune_low(tmp_path, LEVEL, "f_measure")
    assert record["f_measure"] == pytest.approx(max(f1_score(Y, cut >= LEVEL) for cut in LEVEL[Y]))
    shown = tune(tmp_path, LEVEL, "--lower-is-positive").stdout
    assert "score <= threshold" in shown
    assert f"threshold {record['threshold']!r}" in shown


@pytest.mark.parametrize(("technique", "cut"), [("default", 0.5), ("prior", 7 / 8), ("fixed(0.6)", 0.6)])
def test_stated_thresholds_are_in_the_users_units(tmp_path, technique, cut):
    assert tune_low(tmp_path, LEVEL / 12, technique)["threshold"] == cut


def test_default_needs_probabilities_either_way(tmp_path):
    with pytest.raises(InputError, match=f"run from {LEVEL.min()} to {LEVEL.max()}"):
        tune_low(tmp_path, LEVEL, "default")


def test_clearly_reversed_scores_are_refused_with_the_option(tmp_path):
    with pytest.raises(InputError, match="pass --lower-is-positive"):
        tune(tmp_path, LEVEL)
    with pytest.raises(InputError, match="leave out --lower-is-positive"):
        tune(tmp_path, -LEVEL, "--lower-is-positive")


def test_a_lean_that_chance_explains_is_only_noted(tmp_path):
    done = tune(tmp_path, [1, 4, 2, 3, 5, 6], "--json", labels=np.arange(6) < 2)
    assert "--lower-is-positive" in done.stderr
    assert json.loads(done.stdout)[0]["rule"] == "score >= threshold"


def test_a_file_without_rows_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no (data )?rows"):
        tune(tmp_path, [], labels=Y[:0])


def test_a_file_from_export_counts_each_row_once(tmp_path):
    once = pd.DataFrame({"row": range(400), "iteration": 0, "fold": 0, "y": Y.astype(int), "s": -LEVEL})
    pd.concat([once, once.assign(iteration=1)]).to_csv(tmp_path / "rows.csv", index=False)
    printed = command("tune", tmp_path / "rows.csv", "--label", "y", "--score", "s", "--resamples", 30).stdout
    flagged = float(re.search(r"threshold (-[\d.]+)", printed)[1]) <= -LEVEL
    caught, false_alarms = (flagged & Y).sum(), (flagged & ~Y).sum()
    assert f"catches {caught} of 50 positives, with {false_alarms} false alarms" in printed
