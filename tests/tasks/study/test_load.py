from pathlib import Path

import pytest
from studies import small_study, write_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.load import BUILTIN_FOLDER, SAMPLES, load_study
from threshgrid.tasks.study.model import Study


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"iteratons": 2}, "unknown key 'iteratons'. Did you mean 'iterations'?"),
        ({"data": {"label": "y", "postive": 1}}, "data: unknown key 'postive'. Did you mean 'positive'?"),
        ({"classifiers": {"xgboost": {"param": {}}}}, "classifiers.xgboost: unknown key 'param'"),
        ({"classifiers": ["xgbost"]}, "Did you mean 'xgboost'?"),
        ({"samplers": ["smot"]}, "Did you mean 'smote'?"),
        ({"ratios": ["9:1"]}, "'9:1' is not a ratio"),
        ({"ratios": []}, "ratios"),
        ({"techniques": ["f_mesure"]}, "f_measure"),
        ({"tune_on": ["test"]}, "'out_of_fold'"),
        ({"folds": 1}, "folds: should be greater than or equal to 2, not 1"),
        ({"data": {}}, "--label COLUMN"),
        ({"data": {"label": "y", "path": "nowhere/*.dat"}}, "No file matches"),
        ({"compare": [{"by": "model"}]}, "compare.by: should be 'classifier', 'sampler'"),
        ({"compare": [{"by": "ratio", "measure": "aupr"}]}, "Did you mean 'auprc'?"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(InputError) as refusal:
        load_study(small_study(**changes))
    assert message in str(refusal.value)


def test_spellings_of_one_study_are_equal():
    plain = small_study(ratios=["1:9", "original"], techniques=["g_mean if tpr >= tnr"])
    loose = small_study(ratios=[" 1 : 9.0", "Original", "1:9"], techniques="G_Mean  if TPR>=TNR")
    assert load_study(loose) == load_study(plain)


def test_paths_start_at_the_study_file_and_options_at_the_working_folder(tmp_path, monkeypatch):
    path = write_study(tmp_path / "project", small_study())
    monkeypatch.chdir(tmp_path)
    assert load_study(path).datasets["data"].path == tmp_path / "project/data.csv"
    assert load_study(path, {}, {"path": Path("b.csv.gz")}).datasets["b"].path == tmp_path / "b.csv.gz"


def test_a_file_saved_by_notepad_loads(tmp_path):
    path = write_study(tmp_path, small_study())
    expected = load_study(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_study(path) == expected


def test_picking_a_classifier_keeps_its_settings():
    study = load_study("paper", {"classifiers": ["catboost"]})
    assert list(study.classifiers) == ["catboost"]
    assert study.classifiers["catboost"].params_at("1:9") == {"max_depth": 1, "learning_rate": 0.03}
    assert study.classifiers["catboost"].params_at("1:27") == {"max_depth": 5, "learning_rate": 0.03}


def test_the_paper_has_1500_units_and_no_baseline():
    study = load_study("paper")
    assert len(study.classifiers) * len(study.ratios) * study.iterations * study.folds == 1500
    assert "best_column" not in study.classifiers


def test_the_template_states_the_defaults():
    template = load_study(BUILTIN_FOLDER / "template.toml")
    defaults = Study(name=template.name, home=template.home, datasets=template.datasets)
    assert template == defaults


def test_the_demo_sample_is_small_and_credited():
    ((name, data),) = load_study("demo").datasets.items()
    assert SAMPLES[name].stat().st_size <= 3_000_000
    assert "sample" in data.note
    assert "ODbL" in data.note


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (r'path = "C:\data\claims.csv"', "single quotes"),
        ("label = \u201cy\u201d", "straight quotes"),
        ('label =\N{NO-BREAK SPACE}"y"', "plain spaces"),
    ],
)
def test_a_slip_in_a_study_file_is_named(tmp_path, line, advice):
    (tmp_path / "study.TOML").write_text(f"[data]\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"line 2.*{advice}"):
        load_study(tmp_path / "study.TOML")
