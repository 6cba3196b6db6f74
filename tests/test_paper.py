"""The paper's study against the published means: the stored run, and one arm on the real data."""

import subprocess
import sys

import pandas as pd
import pytest
from studies import ROOT, SHARED, threshgrid

DATA = SHARED / "data/creditcard.csv.xz"
ARM = "classifier == 'logistic_regression' and ratio == '1:1'"
TOLERANCES = {"tpr": 0.02, "fpr": 0.02, "g_mean": 0.02, "f_measure": 0.05, "mcc": 0.05, "precision": 0.05}


def test_the_stored_means_agree_with_all_six_ratios_as_the_docs_say(tmp_path):
    means, areas = (
        pd.read_csv(ROOT / f"paper/reproduction/{name}.csv") for name in ("thresholds", "ranking")
    )
    folds = pd.DataFrame({"iteration": range(50), "fold": 0})
    results = means.merge(areas[["classifier", "ratio", "auc", "auprc"]]).merge(folds, how="cross")
    results.to_parquet(tmp_path / "results.parquet")
    check = [sys.executable, ROOT / "tools/check-paper", tmp_path / "results.parquet"]
    printed = subprocess.run(check, capture_output=True, text=True, check=True).stdout
    assert "AUC/AUPRC 30/30 (need all); threshold rows 279/300" in printed
    assert "279 of 300" in (ROOT / "docs/reproduction.md").read_text()


@pytest.mark.skipif(not DATA.exists(), reason="needs the credit card data in ../shared")
def test_logistic_regression_at_one_to_one_agrees_with_the_paper(tmp_path):
    grid = ("--classifiers", "logistic_regression", "--ratios", "1:1", "--tune-on", "fitted")
    done = threshgrid("run", "paper", "--data", DATA, *grid, "--out", tmp_path)
    assert done.returncode == 0, done.stderr

    (ours,) = pd.read_csv(tmp_path / "tables/ranking.csv").itertuples()
    (theirs,) = pd.read_csv(ROOT / "paper/ranking.csv").query(ARM).itertuples()
    assert ours.folds == 50
    assert ours.auc == pytest.approx(theirs.auc, abs=0.006)
    assert ours.auprc == pytest.approx(theirs.auprc, abs=0.05)

    theirs = pd.read_csv(ROOT / "paper/thresholds.csv").query(ARM).set_index("technique")
    ours = pd.read_csv(tmp_path / "tables/thresholds.csv").set_index("technique").loc[theirs.index]
    close = (ours[list(TOLERANCES)] - theirs[list(TOLERANCES)]).abs().le(pd.Series(TOLERANCES)).all(axis=1)
    close &= (ours.threshold / theirs.threshold).between(1 / 1.25, 1.25)
    assert len(close) == 10
    assert close.mean() >= 0.9, list(close.index[~close])  # the share that tools/check-paper asks of all rows
