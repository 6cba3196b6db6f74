"""No command destroys a file that is not its own."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from studies import ROOT, command, rare_events, run_here, small_study, write_study

from threshgrid import run
from threshgrid.deploy import model_folder
from threshgrid.deploy.model_folder import ModelFolder
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.imports import import_class, version_of
from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.folder import RunFolder

STUDY = small_study(techniques=["f_measure"])
PREDICT, EXPORT = ("predict", "model", "new.csv", "--out"), ("export", "run", "--out")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs the right to give a file to any group")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained")
    run_here(write_study(path, STUDY), path / "run", write_outputs=True)
    command("fit", path / "run", "--ratio", "1:1", "--out", path / "model")
    command("fit", path / "run", "--ratio", "original", "--out", path / "other")
    rare_events(20, 4, seed=1).to_csv(path / "new.csv", index=False)
    return path


@pytest.fixture(autouse=True)
def here(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "here"))
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def refused(message, *arguments):
    before = contents()
    with pytest.raises(InputError, match=message) as caught:
        command(*arguments)
    assert contents() == before
    return str(caught.value)


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize(("own", "other"), [(PREDICT, EXPORT), (EXPORT, PREDICT)])
def test_only_an_empty_file_or_an_earlier_output_is_replaced_unasked(own, other, suffix):
    out = write(f"out.{suffix}", "")
    command(*own, out)
    command(*own, out)
    refused("did not write it", *other, out)
    write(out)
    refused("--force", *own, out)
    command(*own, out, "--force")
    assert out.stat().st_size > 100


def test_a_queue_in_which_a_decision_was_corrected_is_the_users():
    command(*PREDICT, "queue.csv")
    write("queue.csv", Path("queue.csv").read_text().replace(",0,\n", ",1,\n", 1))
    refused("changed since", *PREDICT, "queue.csv")
    command(*PREDICT, "queue.csv", "--force")
    command(*PREDICT, "queue.csv")


def test_a_daily_job_leaves_one_receipt():
    for day in range(3):
        rare_events(20, 4, seed=day).to_csv("new.csv", index=False)
        command(*PREDICT, "out/queue.csv")
    assert len(list(Path("out/.threshgrid").iterdir())) == 1


def test_a_queue_that_is_saved_while_predict_runs_is_kept(monkeypatch):
    command(*PREDICT, "queue.csv")
    monkeypatch.setattr("threshgrid.deploy.predict.RowBatch.refuse_faults", lambda _: write("queue.csv"))
    with pytest.raises(InputError, match="changed since"):
        command(*PREDICT, "queue.csv")
    assert Path("queue.csv").read_text() == "mine"


@pytest.mark.parametrize("has_receipts", [True, False])
def test_a_report_keeps_what_was_edited_and_writes_its_own_beside_it(caplog, has_receipts):
    command("report", "run")
    names = ("tables/manuscript/methods.tex", "tables/ranking.csv")
    before = [Path("run", name).read_text() for name in names]
    edited = [write(f"run/{name}") for name in names]
    if not has_receipts:  # as in a folder of an earlier release, a minute after it was written
        shutil.rmtree("run/.threshgrid")
        for path in edited:
            os.utime(path, (path.stat().st_mtime + 60,) * 2)
    command("report", "run")
    fresh = [path.with_stem(f"{path.stem}.new") for path in edited]
    assert [path.read_text() for path in (*edited, *fresh)] == ["mine", "mine", *before]
    assert "methods.tex was edited, so it is kept" in caplog.text
    assert sorted(Path("run").rglob("*.new.*")) == fresh
    command("report", "run", "--force")
    assert ([path.read_text() for path in edited], list(Path("run").rglob("*.new.*"))) == (before, [])


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("name", ["new.csv", "data.csv", "model/card.json", "model/model.skops"])
def test_force_never_replaces_what_predict_rests_on(name, link):
    link(name, "out.csv")
    refused("would destroy it", *PREDICT, "out.csv", "--force")


def test_the_training_file_is_known_after_it_has_changed():
    run_here("study.toml", "again")
    command("fit", "again", "--out", "model", "--force")
    write("data.csv", Path("data.csv").read_text() + "0,0,0,0,0\n")
    refused("training data", *PREDICT, "data.csv", "--force")
    refused("an input", "export", "again", "--out", "data.csv", "--force")
    assert str(Path.cwd()) not in Path("model/card.json").read_text()


@pytest.mark.parametrize("name", ["units.parquet", "results.parquet", "tables/ranking.csv", "packs/new.csv"])
def test_no_part_of_any_run_folder_is_replaced(name):
    shutil.copytree("run", "second")
    for arguments in (PREDICT, EXPORT):
        refused("part of the run folder", *arguments, f"second/{name}", "--force")


def test_other_names_in_a_run_folder_are_free_and_its_own_are_not():
    for name in ("run/held-out.csv", "run/tables/held-out.csv") * 2:
        command(*EXPORT, name)
    command("fit", "run", "--out", "run/model")
    refused("part of the run folder", "fit", "run", "--out", "run/figures")
    refused("part of the run folder", "init", "--out", "run/driver.json")


def test_a_links_target_is_written():
    Path("queue.csv").symlink_to("elsewhere/today.csv")
    Path("current").symlink_to("model")
    command("fit", "run", "--ratio", "original", "--out", "current", "--force")
    command(*PREDICT, "queue.csv")
    assert Path("queue.csv").is_symlink() and Path("current").is_symlink()
    assert len(pd.read_csv("elsewhere/today.csv")) == 20
    assert ModelFolder("model").read_card().ratio == "original"


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_rows_go_through_a_pipe_and_the_summary_beside_it(name):
    command(*EXPORT, "rows.csv")
    piped = command(*EXPORT, name)
    assert piped.stdout == Path("rows.csv").read_text()
    assert "Wrote 600" in piped.stderr


@pytest.mark.parametrize(
    "name",
    ["run.json", "driver.json", "journal/a.zip", "tables/a.csv", ".outputs", ".lock", "slurm/keys/a", "data"],
)
@pytest.mark.parametrize("text", ["mine", '{"format_version": 1, "data": []}'])
def test_a_foreign_folder_is_refused_untouched(name, text):
    write(f"theirs/{name}", text)
    before = contents()
    with pytest.raises(InputError, match="not a run folder"):
        run("study.toml", "theirs")
    assert contents() == before
    for reader in ("report", "status"):
        assert "Delete" not in refused("not a run folder", reader, "theirs")


def test_names_that_only_resemble_a_runs_do_not_make_a_run_folder():
    write("theirs/packs/0123456789abcdef.zip")
    write("theirs/data/vectors-0123456789abcdef.npy")
    with pytest.raises(InputError, match="not a run folder"):
        run("study.toml", "theirs")


@pytest.mark.parametrize("lost", ["data", "packs"])
def test_a_run_folder_is_known_without_its_manifest(lost):
    Path("run/run.json").unlink()
    shutil.rmtree(f"run/{lost}")
    assert RunFolder("run").is_run_folder()


def test_a_run_shares_a_folder_with_unrelated_files():
    names = (".x.partial", "data/claims.csv", "slurm/job.sh", "sub/.0123456789ab.partial", "notes.txt")
    for name in names:
        write(f"project/{name}")
    RunFolder("project").refuse_if_unusable()
    run_here("study.toml", "project")
    kept, ours = write("project/journal/mine.zip"), write("project/packs/.0123456789ab.partial")
    assert run("study.toml", "project").complete
    assert all(Path("project", name).read_text() == "mine" for name in names)
    assert (kept.exists(), ours.exists()) == (True, False)


def test_a_run_does_not_replace_its_own_data():
    with pytest.raises(InputError, match="is an input"):
        run(small_study(data={"label": "degenerate", "path": "run/results.parquet"}), "run")


@pytest.mark.parametrize(
    "name", ["mine/model.pickle", "mine/card.json", "model/model.pickle", "model/model.skops"]
)
def test_fit_replaces_only_a_whole_model(name):
    refused("another name", "fit", "run", "--out", write(name).parent, "--force")


def test_a_swapped_estimator_is_refused(monkeypatch):
    monkeypatch.setattr(model_folder, "RETRY_SECONDS", ())
    shutil.copy("other/model.skops", "model")
    refused("not the file that was saved", *PREDICT, "out.csv")


@pytest.mark.parametrize("old", ["model", ROOT / "tests/stored/format-1/model"])
def test_a_model_that_is_replaced_while_it_loads_comes_whole(monkeypatch, old):
    shutil.copytree(old, "live")
    card, estimator = ModelFolder("other").load()
    live, swaps = ModelFolder("live"), [card]

    def read_card():
        found = ModelFolder("live").read_card()
        if swaps:
            ModelFolder("live").save(swaps.pop(), estimator, force=True)
        return found

    monkeypatch.setattr(live, "read_card", read_card)
    loaded_card, loaded = live.load()
    assert (loaded_card.threshold, loaded.intercept_) == (card.threshold, estimator.intercept_)


def test_an_interrupted_swap_leaves_the_old_model(monkeypatch):
    before, rename = contents(), Path.rename
    interruptions = [KeyboardInterrupt]

    def interrupted(path, target):
        if target.name == "model" and interruptions:
            raise interruptions.pop()
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ModelFolder("model").save(*ModelFolder("other").load(), force=True)
    assert contents() == before


def test_fit_refuses_an_edited_estimator(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    source = "from sklearn.naive_bayes import GaussianNB\nclass Own(GaussianNB):\n    shift = {}\n"
    write("edited_later.py", source.format(1))
    run_here(small_study(classifiers=["edited_later.Own"]), "own", rare_events())
    write("edited_later.py", source.format(200))
    monkeypatch.delitem(sys.modules, "edited_later")
    import_class.cache_clear()
    version_of.cache_clear()
    with pytest.raises(InputError, match="edited after the run"):
        command("fit", "own", "--out", "edited")
    assert not Path("edited").exists()


def test_fit_goes_on_under_a_newer_library_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr("threshgrid.deploy.fit.version_of", lambda _: "sklearn 99")
    command("fit", "run", "--out", "newer")
    assert "this fit uses sklearn 99" in caplog.text


def test_copies_of_the_data_are_for_their_owner_alone():
    run_here("study.toml", "made", write_outputs=True)
    command("fit", "made", "--out", "made/model")
    command("export", "made", "--out", "rows.csv")
    command(*PREDICT, "scores.csv")
    assert {mode(f"made/{name}") for name in ("data", "journal", "packs")} == {0o700}
    assert {mode(path) for path in (*Path("made/data").iterdir(), "rows.csv", "scores.csv")} == {0o600}
    assert {mode(f"made/{name}") for name in ("run.json", "report.html", "model/card.json")} == {0o644}


def test_a_model_that_may_hold_rows_is_for_its_owner_alone():
    run_here(small_study(classifiers=["sklearn.neighbors.KNeighborsClassifier"]), "own", rare_events())
    command("fit", "own", "--out", "neighbours")
    assert (mode("neighbours"), mode("model")) == (0o700, 0o755)


def test_a_report_closes_an_open_folder_but_not_the_users_files_in_it():
    copies = list(Path("run/data").iterdir())
    for path in (Path("run/packs"), Path("run/data"), *copies):
        path.chmod(0o755)
    write("run/data/mine.csv")
    command("report", "run")
    assert {mode(path) for path in ("run/packs", *copies)} == {0o700}
    assert (mode("run/data"), mode("run/data/mine.csv")) == (0o755, 0o644)


@pytest.mark.parametrize(("replaced", "expected"), [(None, 0o600), (0o640, 0o640)])
def test_a_private_file_has_its_mode_before_its_first_byte(replaced, expected):
    if replaced:
        write("out").chmod(replaced)
    with atomic(Path("out"), private=True) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == expected
    assert mode("out") == expected


@as_root
def test_a_replaced_model_keeps_its_modes_and_group():
    paths = [Path("model"), *Path("model").iterdir()]
    for path in paths:
        os.chown(path, -1, 4321)
        path.chmod(0o750 if path.is_dir() else 0o640)
    command("fit", "run", "--out", "model", "--force")
    assert [(mode(path), path.stat().st_gid) for path in paths] == [(0o750, 4321), *[(0o640, 4321)] * 3]


@pytest.mark.parametrize(
    ("event", "status", "words"),
    [
        (f"os.kill(os.getpid(), {int(signal.SIGTERM)})", 130, "SIGTERM"),
        ("raise MemoryError", 1, "memory"),
        ("raise OSError(30, 'Read-only file system')", 2, "rows.csv: Read-only"),
    ],
)
def test_a_write_that_is_cut_short_ends_in_one_line_and_leaves_nothing(event, status, words):
    command(*EXPORT, "rows.csv")
    before = contents()
    script = (
        f"import os, pandas\ndef cut_short(frame, file, **_):\n    file.write(b'half')\n    {event}\n"
        "pandas.DataFrame.to_csv = cut_short\nfrom threshgrid.cli.main import main\nmain()"
    )
    done = subprocess.run([sys.executable, "-c", script, *EXPORT, "rows.csv"], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, words in line) == (status, True)
    assert contents() == before


def test_a_read_only_place_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, wanted: not wanted & os.W_OK)
    for arguments in (PREDICT, EXPORT, ("fit", "run", "--out"), ("init", "--out")):
        refused("read-only", *arguments, "out.csv")
