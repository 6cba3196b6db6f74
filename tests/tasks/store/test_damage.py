"""Damage is repaired or named, and never reaches a figure."""

import json
import shutil
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from studies import ROOT, batches_of, command, plan_of, rare_events, run_here, small_study, write_study

from threshgrid import outputs, run
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.store import arrays
from threshgrid.tasks.store.files import DamagedFile, column_hash
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.units.work import run_batch
from threshgrid.terminal.status import read_status

FRAME = rare_events(240, 40).assign(region=["north", "south", None] * 80, claim_id=range(1000, 1240))
STUDY = small_study(ratios=["1:1"], data={"label": "y", "report_by": ["region"], "ids": ["claim_id"]})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole")
    run_here(write_study(path, STUDY, FRAME), path / "run", write_outputs=True)
    return path


@pytest.fixture
def folder(whole, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(whole, tmp_path / "copy"))
    return RunFolder("run")


def flip(path, place, bits=0xFF):
    content = bytearray(path.read_bytes())
    content[place] ^= bits
    path.write_bytes(content)


def only(folder, pattern):
    (path,) = folder.path.glob(pattern)
    return path


def flip_scores(pack, ending):
    with ZipFile(pack) as bundle:
        member = next(one for one in bundle.infolist() if one.filename.endswith(ending))
    flip(pack, member.header_offset + member.compress_size // 2 + 100)


def stored_scores(folder, ledger):
    return {
        (unit, name): folder.read_scores(unit, name, ledger[unit].kept).values.tobytes()
        for unit in ledger.finished_units
        for name in ledger[unit].kept
    }


def test_any_flipped_byte_of_a_pack_is_named_or_changes_nothing(folder):
    pack = only(folder, "packs/*")
    content, answers = pack.read_bytes(), folder.read_table("answers").to_pandas()
    scores = stored_scores(folder, folder.read_ledger())
    with ZipFile(pack) as bundle:
        headers = [one.header_offset + step for one in bundle.infolist()[::3] for step in range(40)]
        listing = range(bundle.start_dir, len(content), 3)
    random, named = np.random.default_rng(0), 0
    for place in [*headers, *listing, *range(0, len(content), 97)]:
        pack.write_bytes(content)
        flip(pack, place, int(random.integers(1, 256)))
        if (ledger := folder.survey()).damaged:
            assert ledger.damaged == [pack] and len(ledger.finished_units) < 3
            named += 1
        else:
            assert folder.read_table("answers").to_pandas().equals(answers)
            assert stored_scores(folder, ledger) == scores
    assert named > 300


def test_damaged_scores_stop_what_needs_them_and_cost_one_fit(folder, whole):
    pack = only(folder, "packs/*")
    flip_scores(pack, "/1/test.parquet")
    status = read_status(folder)
    assert (status.state, status.damaged, status.units.left) == ("stopped", [f"packs/{pack.name}"], 1)
    for arguments in (["report", "run"], ["export", "run", "--out", "rows.csv"]):
        with pytest.raises(DamagedFile, match=pack.name):
            command(*arguments)
    plan = plan_of("study.toml", "run", None)
    assert len(plan.backlog) == 1
    assert any(pack.name in notice for notice in plan.notices())
    run_here("study.toml", "run", write_outputs=True)
    assert read_status(folder).state == "complete"
    assert (folder.tables_path / "subgroups.csv").read_text() == (
        whole / "run/tables/subgroups.csv"
    ).read_text()


def test_lost_test_scores_are_restored_though_a_later_pack_has_the_answers(folder):
    first = only(folder, "packs/*")
    later = write_study(folder.path.parent, STUDY | {"tune_on": ["out_of_fold"]}, FRAME)
    run_here(later, "run")
    flip_scores(first, "/1/test.parquet")
    run_here(later, "run", write_outputs=True)
    subgroups = pd.read_csv(folder.tables_path / "subgroups.csv")
    assert list(subgroups.groupby("technique").positives.sum()) == [40, 40]


def test_a_pack_without_its_tables_is_not_passed_over(folder):
    pack = only(folder, "packs/*")
    pack.write_bytes(pack.read_bytes()[:-30])
    for arguments in (["report", "run"], ["fit", "run", "--out", "model"]):
        with pytest.raises(DamagedFile, match=pack.name):
            command(*arguments)


@pytest.mark.parametrize("name", ["features", "labels", "extras"])
@pytest.mark.usefixtures("no_dask", "only_results")
def test_damaged_data_is_named_and_read_again(folder, name):
    path = only(folder, f"data/{name}-*")
    content = path.read_bytes()
    flip(path, 200, 0x01)
    assert read_status(folder).damaged == [f"data/{path.name}"]
    for arguments in (["report", "run"], ["fit", "run", "--out", "m"], ["export", "run", "--out", "r.csv"]):
        with pytest.raises(DamagedFile, match=path.name):
            command(*arguments)
    assert run("study.toml", "run").complete
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("old", "new"), [(b"<f8", b"<i8"), (b"<f8", b">f8"), (b"True", b"0   "), (b"(240", b"(140")]
)
def test_an_arrays_header_is_checked_too(folder, old, new):
    path = only(folder, "data/features-*")
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    assert read_status(folder).damaged == [f"data/{path.name}"]


@pytest.mark.filterwarnings("ignore")
def test_any_flipped_byte_of_the_extras_is_named_or_changes_nothing(folder):
    path, record = only(folder, "data/extras-*"), folder.read_manifest().data["data"]
    content, extras = path.read_bytes(), folder.load_dataset(record).extras
    for place in range(0, len(content), 23):
        path.write_bytes(content)
        flip(path, place, 0x04)
        if (fresh := RunFolder("run")).has_dataset(record):
            assert fresh.load_dataset(record).extras.astype(str).equals(extras.astype(str))


def test_a_nan_of_any_sign_has_one_hash():
    assert column_hash(pd.Series([1.0, -np.nan])) == column_hash(pd.Series([1.0, np.nan]))


@pytest.mark.parametrize("pattern", ["data/features-*", "packs/*"])
def test_a_folder_of_format_1_is_checked_and_repaired(tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "stored"))
    folder = RunFolder("run")
    flip(path := only(folder, pattern), 500)
    assert read_status(folder).damaged == [f"{path.parent.name}/{path.name}"]
    results = run_here("study.toml", "run")
    assert read_status(folder).state == "complete"
    np.testing.assert_allclose(results.auc, pd.read_csv("results.csv").auc)


@pytest.mark.usefixtures("no_dask", "only_results")
def test_damaged_results_are_named_and_rebuilt(folder, whole):
    assert outputs.are_current(folder)
    flip(folder.results_path, 300)
    assert read_status(folder).damaged == ["results.parquet"]
    assert run("study.toml", "run").results.equals(pd.read_parquet(whole / "run/results.parquet"))


def test_a_worker_hashes_the_data_once_and_stops_if_it_changes(tmp_path, monkeypatch):
    plan = plan_of(STUDY, tmp_path, FRAME)
    plan.save()
    hashed, array_hash = [], arrays.array_hash
    monkeypatch.setattr(arrays, "array_hash", lambda array: hashed.append(array.ndim) or array_hash(array))
    *first, last = batches_of(plan)
    for batch in first:
        run_batch(batch)
    assert hashed.count(2) == 1
    flip(only(plan.folder, "data/features-*"), 500)
    with pytest.raises(RunStopped, match=r"features-.* is damaged"):
        run_batch(last)


def test_scores_are_found_after_a_live_driver_packs_them(tmp_path):
    plan = plan_of(STUDY, tmp_path, FRAME)
    plan.save()
    folder = plan.folder
    for batch in batches_of(plan):
        run_batch(batch)
    ledger = folder.read_ledger()
    before = stored_scores(folder, ledger)
    folder.pack()
    assert stored_scores(folder, ledger) == before


def test_status_names_damage_without_pandas(folder):
    flip_scores(only(folder, "packs/*"), "test.parquet")
    script = "import atexit, sys; atexit.register(lambda: print('pandas' in sys.modules, file=sys.stderr)); "
    script += "from threshgrid.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "status", "run", "--json"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, len(json.loads(done.stdout)["damaged"])) == (1, "False\n", 1)


def test_a_manifest_that_is_not_text_is_called_damaged(folder):
    flip(folder.manifest_path, 30)
    with pytest.raises(InputError, match=r"run\.json is damaged"):
        read_status(folder)
