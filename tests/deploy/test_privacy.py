"""What people share holds no one's data, and a model still knows the rare levels that it no longer names."""

import re
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from risks import known_risk
from studies import ROOT, command, run_here, small_study

import threshgrid
from threshgrid.tasks.data.categories import UNSEEN, KnownLevels, with_rare_levels_hashed
from threshgrid.tasks.data.schema import Column
from threshgrid.tasks.errors import InputError

SECRET = re.compile(r"person\d+@|owes \d+|1961-07-23|23 July 1961|\b98765\b", re.IGNORECASE)
STUDY = small_study(ratios=["original"], tune_on=["out_of_fold"], blend=True)
STUDY["classifiers"] = ["logistic_regression", "lightgbm", "best_column"]
STUDY["data"] = {"label": "y", "categorical": ["mail", "remark"], "auto_split": False, "report_by": "remark"}


def people(seed):
    frame, random = known_risk(2000, seed)[0], np.random.default_rng(seed)
    frame["mail"] = [f"Person{one}@example.org" for one in random.integers(60, size=2000) + 50 * frame.y]
    frame["remark"] = [f"owes {row} euros" if row % 100 == 0 else "none" for row in frame.index]
    frame["born"] = (pd.Timestamp("1961-07-23") - pd.to_timedelta(frame.index * 7 % 1999, "D")).astype(str)
    return frame.assign(amount=frame.amount.mask(frame.index == 3, 98765.43))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run_here(STUDY, out := tmp_path_factory.mktemp("run"), people(0), write_outputs=True)
    return threshgrid.open_run(out)


def test_no_shared_file_of_a_run_holds_a_rare_level_or_a_value(run):
    for path in (run.path / "run.json", run.path / "report.html", *(run.path / "tables").glob("*.csv")):
        assert not SECRET.findall(path.read_text()), path


@pytest.mark.parametrize("classifier", ["blend", "logistic_regression", "lightgbm"])
def test_a_model_names_no_rare_level_and_still_tells_them_apart(run, tmp_path, classifier):
    run.fit(classifier=classifier).save(tmp_path / "model")
    assert not SECRET.findall((tmp_path / "model/card.json").read_text())
    for path in (tmp_path / "model").glob("*.zip"):
        ZipFile(path).extractall(tmp_path / "model/unpacked")
    everything = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()).lower()
    assert (b"@example" in everything, b"owes" in everything) == (False, False)

    model, new = threshgrid.load_model(tmp_path / "model"), people(1)
    stored = run.folder.load_dataset(run.folder.read_manifest().data["data"]).features
    own = model._predictor.model.score(stored, np.arange(2000))
    np.testing.assert_array_equal(model.predict(people(0)).score, own)
    assert model.predict(new.assign(mail=new.mail.str.upper())).equals(model.predict(new))
    assert model.predict(new.iloc[7].to_dict()).score[0] == pytest.approx(model.predict(new).score[7])


@pytest.mark.parametrize(
    "value", ["01234", "1234", "1234.0", "TRUE", "yes", "0,50", "a.", "na", "other", "1"]
)
def test_a_hashed_level_is_found_just_as_a_named_one(value):
    column = Column(name="code", kind="categorical", levels=("01234", "0.5", "A", "NA", "True", "yes"))
    hashed = with_rare_levels_hashed(column, np.array([0, 0, 0, 0, 0, 1], bool))
    found = KnownLevels(hashed.levels, {}, hashed.salt).index(value)
    assert found == KnownLevels(column.levels, {}).index(value)
    assert (found == UNSEEN) == (value in ("other", "1"))


def test_two_models_hash_a_level_differently(run):
    first, second = (run.fit(classifier="lightgbm").card.columns.features[5].levels for _ in range(2))
    assert len(first) > 90 and set(first).isdisjoint(second)


def test_a_fault_that_quotes_a_cell_stays_out_of_the_manifest(tmp_path):
    bad = people(0).assign(a=lambda rows: rows.a.astype(str).mask(rows.index == 9, "person9@example.org"))
    for name, frame in (("good", people(0)), ("bad", bad)):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    run_here(small_study(data=STUDY["data"] | {"path": str(tmp_path / "*.csv")}), tmp_path / "run")
    assert not SECRET.findall((tmp_path / "run/run.json").read_text())
    assert SECRET.findall(threshgrid.open_run(tmp_path / "run").left_out["bad"])


def test_a_folder_without_its_data_still_reports_but_saves_no_model(run, tmp_path):
    shutil.rmtree(shutil.copytree(run.path, tmp_path / "shared") / "data")
    assert threshgrid.open_run(tmp_path / "shared").verdict.best.classifier == run.verdict.best.classifier
    with pytest.raises(InputError, match="missing"):
        command("fit", tmp_path / "shared", "--out", tmp_path / "model")


def test_an_older_folder_loses_its_levels_when_it_is_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "stored"))
    (level, *_) = next(
        one.levels for one in threshgrid.load_model("model").card.columns.columns if one.levels
    )
    assert f'"{level}"' in Path("run/run.json").read_text()
    run_here("study.toml", "run")
    assert f'"{level}"' not in Path("run/run.json").read_text()
