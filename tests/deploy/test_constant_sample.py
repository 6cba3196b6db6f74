import numpy as np
import pandas as pd
import pytest
from studies import command, run_here, small_study

# The one row that differs is a negative, which undersampling nearly always drops.
FRAME = pd.DataFrame({"flag": np.arange(6000) == 0, "y": np.arange(6000) % 400 == 7}).astype(int)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("xgboost", {"n_estimators": 3}),
        ("catboost", {"iterations": 3}),
        ("sklearn.naive_bayes.GaussianNB", {}),
        ("sklearn.discriminant_analysis.LinearDiscriminantAnalysis", {}),
    ],
)
def test_a_constant_sample_gives_degenerate_folds_and_a_model_that_loads(tmp_path, name, params):
    study = small_study(classifiers={name: {"params": params}}, ratios="1:1", tune_on="out_of_fold")
    study["data"]["standardize"] = []  # so that naive Bayes finds no variance at all, and scores NaN
    results = run_here(study, tmp_path / "run", FRAME)
    assert len(results) == 6
    assert results.degenerate.all()
    assert (results.auc == 0.5).all()

    command("fit", tmp_path / "run", "--out", tmp_path / "model", "--anyway")
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    command("predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "scored.csv")
    assert set(pd.read_csv(tmp_path / "scored.csv").score) == {0.5}
