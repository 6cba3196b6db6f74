"""A pattern of files as data sets, and what becomes of those that cannot be used."""

import pytest
from studies import command, plan_of, rare_events, run_here, small_study
from typer.testing import CliRunner

from threshgrid import open_run
from threshgrid.cli.main import app
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.load import load_study

KNN = "sklearn.neighbors.KNeighborsClassifier"
QUICK = ("--classifiers", "best_column", "--ratios", "original", "--iterations", 1, "--folds", 3)


@pytest.fixture
def sets(tmp_path):
    folder = tmp_path / "old [2]" / "sets"  # the folder's own name is no pattern
    folder.mkdir(parents=True)
    for seed, name in enumerate(["a10.csv", "a2.csv", ".hidden.csv", "b.csv.gz"]):
        rare_events(200, 30, seed).to_csv(folder / name, index=False)
    return folder


@pytest.fixture
def flawed(sets):
    (sets / "empty.csv").touch()
    rare_events(200, 2).to_csv(sets / "thin.csv", index=False)
    return sets


def test_each_matching_file_is_a_data_set_with_what_they_share(sets):
    (sets.parent / "study.toml").write_text(
        '[data]\npath = "sets/*.csv*"\nlabel = "y"\nfolds = 4\n'
        '[datasets.a10]\nfolds = 2\n[datasets.other]\npath = "other.csv"\nlabel = "z"\n'
    )
    datasets = load_study(sets.parent / "study.toml", {}, {"drop": ["d"]}).datasets
    assert [(name, data.path.name, data.label, data.folds, data.drop) for name, data in datasets.items()] == [
        ("a2", "a2.csv", "y", 4, ("d",)),
        ("a10", "a10.csv", "y", 2, ("d",)),
        ("b", "b.csv.gz", "y", 4, ("d",)),
        ("other", "other.csv", "z", 4, ("d",)),
    ]


def test_a_pattern_is_a_study_named_after_its_folder(sets):
    study = load_study(str(sets.parent / "**/a*.csv"), {}, {"label": "y"})
    assert (study.name, list(study.datasets)) == ("old [2]", ["a2", "a10"])


def test_a_file_named_like_a_pattern_is_that_file(sets):
    (sets / "b.csv.gz").rename(sets / "a[2].csv")
    assert list(load_study(sets / "a[2].csv", {}, {"label": "y"}).datasets) == ["a[2]"]


def test_mistakes_with_patterns_are_named_once(sets):
    study = small_study(data={"path": sets / "a*", "label": "y"})
    with pytest.raises(InputError, match=r"\[datasets.a20\] has no path.*Did you mean"):
        load_study(study | {"datasets": {"a20": {"folds": 2}}})
    with pytest.raises(InputError) as refusal:
        load_study(study, {}, {"postive": 1})
    assert str(refusal.value).count("data: unknown key 'postive'") == 1
    (sets / "a2.parquet").touch()
    with pytest.raises(InputError, match="would both be the data set 'a2'"):
        load_study(study)


def test_faulty_files_are_left_out_and_the_exit_status_says_so(flawed, tmp_path, no_dask):
    out = tmp_path / "run"
    arguments = ("run", *sorted(flawed.glob("[a-z]*.csv")), "--label", "y", *QUICK, "--out", out)
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 1, done.stderr
    assert "empty.csv is empty" in done.stderr
    assert "thin: There are too few positive rows" in done.stderr
    run = open_run(out)
    assert (run.complete, run.tally.done, list(run.left_out)) == (False, 6, ["empty", "thin"])
    assert "empty.csv is empty" in run.folder.report_path.read_text()


def test_no_data_set_takes_the_name_of_all_together(sets, tmp_path):
    (sets / "a10.csv").rename(sets / "(all).csv")
    plan = plan_of(small_study(data={"path": sets / "*.csv", "label": "y"}), tmp_path / "run", None)
    assert list(plan.manifest.left_out) == ["(all)"]


def test_a_mended_file_joins_the_run(flawed, tmp_path):
    study = small_study(data={"path": flawed / "[at]*", "label": "y"})
    run_here(study, tmp_path / "run")
    rare_events(200, 20).to_csv(flawed / "thin.csv", index=False)
    plan = plan_of(study, tmp_path / "run", None)
    assert not plan.manifest.left_out
    assert {queue.arm.dataset for queue in plan.backlog.queues} == {"thin"}


@pytest.mark.parametrize(("pattern", "count"), [("*.csv", "2 of 4"), ("[et]*", "2 of 2")])
def test_plan_lists_every_fault(flawed, tmp_path, pattern, count):
    with pytest.raises(
        InputError, match=f"(?s){count} data sets.*empty: .*is empty.*thin: There are too few positive"
    ):
        command("plan", flawed / pattern, "--label", "y", *QUICK, "--out", tmp_path / "run")


def test_all_the_faults_of_each_file_are_listed_once(tmp_path):
    rows = rare_events(200, 30).assign(w=1, when=range(200)).astype(object)
    rows.drop(columns=["w", "when"]).to_csv(tmp_path / "columns.csv", index=False)
    rows.loc[3, ["y", "w", "d"]] = [None, -1, "inf"]
    rows.to_csv(tmp_path / "cells.csv", index=False)
    study = small_study(data={"path": tmp_path / "*.csv", "label": "y", "weight": "w", "time": "when"})
    with pytest.raises(InputError) as refusal:
        plan_of(study, tmp_path / "run", None)
    faults = [
        "'y': an empty cell",
        "'w': '-1' is negative",
        "'d': 'inf'",
        "no column 'w'",
        "no column 'when'",
    ]
    for fault, line in zip(faults, str(refusal.value).splitlines()[1:], strict=True):
        assert fault in line


@pytest.mark.parametrize(
    ("changes", "own", "reason"),
    [
        ({"classifiers": [KNN], "ratios": ["original"]}, {"weight": "w"}, "takes no row weights"),
        ({"classifiers": [KNN], "ratios": ["1:1"]}, {}, "needs 5 rows, but would sometimes get only 4"),
        ({"samplers": ["imblearn.over_sampling.SMOTE"], "ratios": ["1:1"]}, {}, "needs 6 positives"),
    ],
)
def test_an_arm_that_one_data_set_cannot_run_is_skipped_there_alone(tmp_path, changes, own, reason):
    for name, positives in (("few", 6), ("many", 30)):
        rare_events(200, positives).assign(w=1).to_csv(tmp_path / f"{name}.csv", index=False)
    study = small_study(
        data={"path": tmp_path / "*.csv", "label": "y"}, tune_on="out_of_fold", inner_folds=3, **changes
    )
    results = run_here(study | {"datasets": {"few": own}}, tmp_path / "run")
    assert set(results["dataset"]) == {"many"}
    (notice,) = open_run(tmp_path / "run").folder.read_manifest().skip_notices
    assert reason in notice
