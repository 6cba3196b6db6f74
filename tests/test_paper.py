"""One arm of the paper's study, on the real data, against the published means."""

import pandas as pd
import pytest
from studies import ROOT, SHARED, threshgrid

DATA = SHARED / "data/creditcard.csv.xz"
ARM = "classifier == 'logistic_regression' and ratio == '1:1'"
TOLERANCES = {"tpr": 0.02, "fpr": 0.02, "g_mean": 0.02, "f_measure": 0.05, "mcc": 0.05, "precision": 0.05}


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
