"""A large table must come out of intake as it would if it were read whole."""

import errno
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from claims import as_file, as_folder, claims
from logs import payments
from studies import plan_of, small_study

from threshgrid.request import RunRequest
from threshgrid.tasks.data import limits
from threshgrid.tasks.data.formats import files
from threshgrid.tasks.data.history import history_features
from threshgrid.tasks.data.parts import Side, as_stored
from threshgrid.tasks.data.prepare import prepare
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.fitting.splits import Splitter
from threshgrid.tasks.intake.pieces import in_turn
from threshgrid.tasks.screening.clocks import file_rows
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study


def study_of(path, **data):
    return small_study(data={"path": path, "label": "y", **data})


def taken(path, out, **data):
    """The record, the sample, and all rows."""
    plan = plan_of(study_of(path, **data), out, None)
    plan.save()
    (record,) = plan.manifest.data.values()
    sample = plan.folder.load_dataset(record)
    return record, sample, sample.parts.take(np.arange(record.rows))


def planned(path, out, run=None, **data):
    request = RunRequest(load_study(study_of(path, **data)), RunFolder(out))
    return request.plan(run and (lambda: nullcontext(run)))


@pytest.mark.parametrize("name", ["folder", "a.parquet", "a.csv", "a.csv.gz", "a.jsonl", "a.feather"])
def test_every_row_is_stored_as_a_whole_reading_gives_it(tmp_path, name):
    frame = claims().round(9)
    path = (as_file if "." in name else as_folder)(frame, tmp_path / name)
    record, sample, rows = taken(path, tmp_path / "run")
    whole = prepare(load_study(study_of(path)).datasets[path.name.partition(".")[0]])

    assert len(record.parts) > 1 and len(sample.labels) < len(frame) / 3
    assert (record.rows, record.positives) == (len(frame), frame["y"].sum())
    assert rows.schema.features == whole.schema.features
    assert [one.missing for one in rows.schema.columns] == [one.missing for one in whole.schema.columns]
    np.testing.assert_array_equal(rows.features, whole.features)
    np.testing.assert_array_equal(rows.labels, whole.labels)
    assert sample.parts.extras["claim_id"].tolist() == frame["claim_id"].tolist()
    assert not RunFolder(tmp_path / "run").intake_folders()


@pytest.mark.parametrize(
    "values", [[0, -128, 127], [0.1, np.nan, 327.68], [2.0**31, 1], [0.125, 1 / 3], [1e300, 0]]
)
def test_a_narrow_type_loses_nothing(tmp_path, values):
    frame = claims().assign(noise=np.resize(np.clip(values, None, 1e30), 20_000))
    _, _, rows = taken(as_folder(frame, tmp_path / "claims"), tmp_path / "run", numeric="noise")
    np.testing.assert_array_equal(rows.features[:, -1], frame["noise"])


def test_amounts_in_cents_take_two_bytes():
    assert as_stored([np.array([1.25, np.nan, 300.07])], {}).nbytes == 6


def test_a_german_file_with_a_title_lines_in_cells_and_a_total(tmp_path):
    frame = claims().assign(region=lambda rows: rows["region"] + "\nof; the\ntown")
    text = frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (path := tmp_path / "a.csv").write_bytes(
        f"Export vom 3. Mai\r\n\r\n{text}\r\nSumme;;;;1,5;;;\r\n".encode()
    )
    _, _, rows = taken(path, tmp_path / "run")
    _, _, plain = taken(as_folder(frame, tmp_path / "plain"), tmp_path / "other")
    np.testing.assert_array_equal(rows.features, plain.features)


def test_the_sample_has_whole_entities_and_most_positives(tmp_path):
    frame = claims().sample(frac=1, random_state=0)
    frame["y"] *= frame["noise"] > 0.7
    record, sample, _ = taken(as_folder(frame, tmp_path / "claims"), tmp_path / "run")
    providers = frame.set_index("claim_id").loc[sample.extras["claim_id"], "provider"]
    assert set(providers.value_counts()) == {10}
    assert sample.labels.sum() == record.positives
    folds = (
        Side.of(
            sample, Splitter(sample, Splits(kind="stratified", folds=3, holdout=0), 0).outer(0, fold).test
        )
        for fold in range(3)
    )
    assert np.ptp([sample.parts.class_sizes(side)[0] for side in folds]) <= 2
    assert sample.tally(~sample.labels) == record.rows - record.positives


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        ("charged", "oops", "is not a number"),
        ("y", "2", "third value|neither"),
        ("y", None, "without a label"),
    ],
)
@pytest.mark.parametrize("row", [19_990, 19_991, 19_999])
def test_a_bad_cell_in_the_last_part_is_named(tmp_path, column, cell, problem, row):
    frame = claims().astype({column: str})
    frame.loc[row, column] = cell
    with pytest.raises(
        InputError, match=rf"claims/part-3.parquet, row {row - 14_999}, column '{column}'.*({problem})"
    ):
        taken(as_folder(frame, tmp_path / "claims"), tmp_path / "run")
    with pytest.raises(InputError, match=rf"a.csv, row {row + 2}, column '{column}'.*({problem})"):
        taken(as_file(frame, tmp_path / "a.csv"), tmp_path / "run")
    assert not list((tmp_path / "run/data").iterdir())


def test_a_ragged_row_is_named_by_its_number_in_the_whole_file(tmp_path):
    lines = claims().to_csv(index=False).splitlines()
    lines[15_000] += ",more"
    lines.insert(700, "")
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"a\.csv, row 15002 has 9 cells"):
        taken(path, tmp_path / "run")


def test_a_wrong_name_is_refused_before_any_part_is_read(tmp_path):
    with pytest.raises(InputError, match="no column 'regoin'"):
        planned(as_folder(claims(), tmp_path / "claims"), tmp_path / "run", pytest.fail, group="regoin")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("calls", [3, 40, 55])
def test_intake_goes_on_after_it_was_stopped(tmp_path, monkeypatch, calls):
    path, left = as_folder(claims(), tmp_path / "claims"), iter(range(calls))

    def stopped(function, items):
        return [function(item) if next(left, None) is not None else 1 / 0 for item in items]

    with pytest.raises(ZeroDivisionError):
        planned(path, tmp_path / "run", stopped)
    assert RunFolder(tmp_path / "run").is_run_folder()
    reads, read_span = [], files.read_span
    monkeypatch.setattr(files, "read_span", lambda *how: reads.append(how) or read_span(*how))
    resumed, again = taken(path, tmp_path / "run")[0], len(reads)
    assert resumed == taken(path, tmp_path / "other")[0]
    assert again < len(reads) - again


def test_a_file_that_changes_during_intake_is_refused(tmp_path):
    path = as_file(claims(), tmp_path / "a.csv")

    def while_it_changes(function, items):
        first = in_turn(function, items[:3])
        as_file(claims(seed=1), path)
        return first + in_turn(function, items[3:])

    with pytest.raises(InputError, match=r"a\.csv changed while it was being read"):
        planned(path, tmp_path / "run", while_it_changes)
    assert taken(path, tmp_path / "run")[0].positives == claims(seed=1)["y"].sum()


def test_a_full_disk_stops_intake_and_keeps_its_work(tmp_path, monkeypatch):
    path = as_folder(claims(), tmp_path / "claims")

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunStopped, match="The disk is full"):
        patch.setattr("os.fsync", full)
        taken(path, tmp_path / "run")
    monkeypatch.delattr(files, "read_span")
    assert taken(path, tmp_path / "run")[0].rows == 20_000


def test_too_little_disk_and_too_many_rows_are_refused_unread(tmp_path, monkeypatch):
    path = as_folder(claims(), tmp_path / "claims")
    monkeypatch.setattr(RunFolder, "free_bytes", lambda _: 100_000)
    with pytest.raises(InputError, match=r"needs about .* MB of disk"):
        planned(path, tmp_path / "run", pytest.fail)
    monkeypatch.setattr(limits, "MAX_ROWS", 19_999)
    with pytest.raises(InputError, match=r"about 20,000 rows.*limits are 19,999 rows"):
        planned(path, tmp_path / "run", pytest.fail)


def test_a_plan_estimates_and_writes_nothing(tmp_path):
    frame = claims(60_000)
    plan = planned(as_file(frame, tmp_path / "a.csv"), tmp_path / "run")
    record = plan.manifest.data["a"]
    assert record.rows == pytest.approx(60_000, rel=0.15)
    assert record.positives == pytest.approx(frame["y"].sum(), rel=0.25)
    assert "estimates" in next(plan.notices()) and not (tmp_path / "run").exists()


def test_a_damaged_part_is_read_again(tmp_path):
    path = as_folder(claims(), tmp_path / "claims")
    record, _, rows = taken(path, tmp_path / "run")
    part = tmp_path / f"run/data/part-{record.parts[1].content}.arrow"
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 1
    part.unlink()
    part.write_bytes(content)
    assert not RunFolder(tmp_path / "run").has_dataset(record)
    np.testing.assert_array_equal(taken(path, tmp_path / "run")[2].features, rows.features)


def test_a_category_with_too_many_levels_is_an_id(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVELS", 1_500)
    record, _, _ = taken(as_folder(claims(), tmp_path / "claims"), tmp_path / "run")
    assert "provider" in record.columns.ids and "procedure" in record.columns.sources


def test_a_mark_that_is_pure_only_in_the_sample_is_no_leak(tmp_path):
    frame, random = claims(200_000).drop(columns="provider"), np.random.default_rng(1)
    frame["y"] *= random.random(len(frame)) < 0.1
    frame["flag"] = random.random(len(frame)) < np.where(frame["y"], 0.5, 0.005)
    frame["closed"] = np.where(frame["y"] * (random.random(len(frame)) < 0.6), 1.0, np.nan)
    plan = plan_of(small_study(), tmp_path / "run", frame)
    assert [leak.column for leak in plan.manifest.data["data"].findings.leaks] == ["closed"]


def test_history_comes_from_all_earlier_rows(tmp_path):
    log = payments(rows=30_000)
    path = as_folder(log, tmp_path / "log")
    record, sample, rows = taken(path, tmp_path / "run", label_delay="7d", history=True)
    history = record.columns.history
    whole = prepare(load_study(study_of(path)).datasets["log"])
    everything = file_rows(type(whole)(**vars(whole) | {"schema": record.columns})).log("y")
    kept = sample.parts.extras[" position"].to_numpy()

    is_late = log.iloc[:, 0] > log.iloc[:, 0].max() - pd.Timedelta(days=7)
    assert history.uses_labels and not is_late[kept].any()
    assert (
        record.findings.split.clock.unlabelled
        == len(log) - record.rows
        == pytest.approx(is_late.sum(), abs=40)
    )
    np.testing.assert_array_equal(
        rows.features[:, -len(history.features) :], history_features(history, everything, kept)
    )
    assert np.isnan(sample.log[sample.log[:, 0] > everything[kept, 0].max(), -1]).all()
    assert sample.log[:, 0].max() == everything[:, 0].max()
