import pandas as pd
import pytest
from studies import plan_of, rare_events, run_here, small_study, write_all

from threshgrid import outputs
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.units.work import record_failure

IMPOSSIBLE = "precision if recall >= 1 and fpr <= 0"


def read(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv")


def test_tables_of_a_finished_run(tmp_path):
    study = small_study(
        classifiers=["best_column"],
        ratios=["1:1", "1:50", "original"],
        tune_on=["holdout", "training_fold"],
        techniques=["f_measure", IMPOSSIBLE, "fixed(2)"],
    )
    run_here(study, tmp_path, rare_events(), write_outputs=True)
    results = pd.read_parquet(tmp_path / "results.parquet")
    assert results["tp"].dtype.kind == results["tune_tn"].dtype.kind == "i"

    table = read(tmp_path, "thresholds").query("tune_on == 'training_fold'").set_index(["ratio", "technique"])
    folds = results.query("ratio == '1:1' and tune_on == 'training_fold' and technique == 'f_measure'")
    row = table.loc["1:1", "f_measure"]
    assert [row["mcc"], row["mcc_std"], row["folds"]] == pytest.approx(
        [folds["mcc"].mean(), folds["mcc"].std(), 3]
    )
    assert table.loc[("1:1", IMPOSSIBLE), "infeasible"] == table.loc[("1:1", "fixed(2)"), "degenerate"] == 3
    skipped = table.loc["1:50", "f_measure"]
    assert skipped["folds"] == skipped["pending"] == 0
    assert "only 9 negatives for each positive" in skipped["skipped"]

    assert set(read(tmp_path, "chosen_columns")["chosen_column"]) == {"a"}


def test_areas_come_from_the_whole_model_and_not_the_holdouts(tmp_path):
    study = small_study(ratios=["original"], tune_on=["holdout", "fitted"])
    areas = run_here(study, tmp_path, rare_events(), write_outputs=True).groupby("tune_on")["auprc"].mean()
    assert read(tmp_path, "ranking")["auprc"][0] == pytest.approx(areas["fitted"]) != areas["holdout"]


def test_failed_and_pending_folds_are_counted_by_question(tmp_path):
    frame = rare_events()
    run_here(small_study(ratios=["original"], techniques=["f_measure"]), tmp_path, frame)
    plan = plan_of(
        small_study(ratios=["original"], techniques=["f_measure", "mcc"], iterations=2), tmp_path, frame
    )
    plan.save()
    units = plan.manifest.units(plan.manifest.arms[0])
    for unit in (units[0], units[-1]):  # one that has an earlier answer, and one that has none
        record_failure(plan.folder, unit, plan.folder.record_name(unit, "0" * 8), "ValueError: no luck")
    write_all(plan.folder)
    assert read(tmp_path, "thresholds")[["folds", "failed", "pending"]].to_numpy().tolist() == [
        [3, 1, 2],
        [0, 2, 4],
    ]
    page = plan.folder.report_path.read_text()
    assert "Unfinished run: 0 of 6 units finished, and 2 failed" in page
    assert "ValueError: no luck" in page


def test_a_table_that_no_longer_applies_is_removed(tmp_path):
    run_here(small_study(), tmp_path, rare_events(), write_outputs=True)
    assert (tmp_path / "tables/differences.csv").exists()
    run_here(small_study(ratios=["original"]), tmp_path, rare_events(), write_outputs=True)
    assert not (tmp_path / "tables/differences.csv").exists()
    assert outputs.are_current(RunFolder(tmp_path))
