import datetime
import hashlib
import io
import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlwt

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.formats import jsonlines
from threshgrid.tasks.data.formats.files import frame_table
from threshgrid.tasks.data.formats.paths import fingerprint
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.load import load_study

KEEL = Path(__file__).parents[5] / "shared" / "data" / "keel"


def to_xls(frame, path):
    book = xlwt.Workbook()
    sheet, day = book.add_sheet("rows"), xlwt.easyxf(num_format_str="YYYY-MM-DD")
    for row, values in enumerate([frame.columns, *frame.astype(object).to_numpy()]):
        for column, value in enumerate(values):
            if not pd.isna(value):
                sheet.write(row, column, value, *[day] * isinstance(value, pd.Timestamp))
    book.save(path)


def to_parts(frame, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for part, start in enumerate(range(0, len(frame), 5)):
        frame[start : start + 5].to_parquet(path / f"part-{part}.parquet", index=False)


def to_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write(table)


WRITERS = {
    "xls": to_xls,
    "ods": lambda frame, path: frame.to_excel(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "feather": pd.DataFrame.to_feather,
    "arrows": to_stream,
    "pq": pd.DataFrame.to_parquet,
    "parquet": to_parts,
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2, date_format="iso"),
    "dat": lambda frame, path: frame.to_csv(path, sep=" ", index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
}


@pytest.fixture
def save(tmp_path):
    def save(frame, ending):
        WRITERS[ending](frame, tmp_path / f"claims.{ending}")
        return tmp_path / f"claims.{ending}"

    return save


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_frames_values(load, claims, save, ending):
    claims = claims.assign(insured=claims.insured.astype(int))
    found, expected = load(save(claims, ending)), load(claims)
    assert found.schema.features == expected.schema.features
    np.testing.assert_array_equal(found.features, expected.features)
    assert found.labels.tolist() == expected.labels.tolist()
    assert found.extras.claim_id.tolist() == claims.claim_id.tolist()


@pytest.mark.parametrize("ending", [ending for ending in WRITERS if ending != "parquet"])
def test_no_rows_in_any_format(read, save, ending):
    path = save(pd.DataFrame({"a": [0.5], "b": [1.5]})[:0], ending)
    table = read(path, expected=["a", "b"])
    assert (len(table), list(table.columns)) == (0, ["a", "b"])


@pytest.mark.parametrize("ending", [ending for ending in WRITERS if ending not in ("parquet", "dat")])
def test_a_file_that_was_cut_short(read, claims, save, ending):
    path = save(claims, ending)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 3])
    with pytest.raises(InputError, match=path.name):
        read(path)


@pytest.mark.parametrize("ending", WRITERS)
def test_the_size_limit_counts_what_may_become_a_feature(read, save, monkeypatch, ending):
    path = save(pd.DataFrame(np.random.default_rng(0).random((100, 4)), columns=[*"abcy"]), ending)
    monkeypatch.setattr(limits, "MAX_CELLS", 280)
    with pytest.raises(InputError, match="3 columns, and the limit is 280 cells"):
        read(path, label="y")
    assert len(read(path, label="y", drop="a")) == len(read(path, label="y", features="a")) == 100


def test_too_large_a_file_is_refused_unread(read, save, monkeypatch):
    frame = pd.DataFrame({"a": range(300), "y": 1})
    paths = [save(frame, ending) for ending in ("pq", "parquet", "csv.gz")]
    monkeypatch.setattr(limits, "MAX_CELLS", 299)
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    monkeypatch.delattr(pa.csv, "read_csv")
    for path in paths:
        with pytest.raises(InputError, match="300 rows"):
            read(path, label="y")


@pytest.mark.parametrize(
    "error", [pa.ArrowMemoryError("malloc failed"), OSError(12, "Cannot allocate memory")]
)
def test_too_little_memory_is_not_damage(read, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(pa.csv, "read_csv", fail)
    with pytest.raises(MemoryError, match=r"rows\.csv"):
        read("a,y\n1,0\n")


def test_keel(read, cells):
    table = read(
        "@relation t\n@attribute id integer [1, 2]\n@attribute a real[-5.0,5.0]\n@attribute b{x,z}\n"
        "@attribute y {positive, negative}\n@inputs a, b\n@outputs y\n@data\n1, <null>, x, positive\n"
        "2, 0.5, <null>, negative\n",
        name="t.dat",
    )
    assert cells(table) == {
        "id": ["1", "2"],
        "a": [None, "0.5"],
        "b": ["x", None],
        "y": ["positive", "negative"],
    }
    assert table.row_names == ("id",)


@pytest.mark.skipif(not KEEL.is_dir(), reason="needs ../shared")
def test_the_published_keel_files(load):
    paths = sorted(KEEL.glob("*.dat"))
    assert len(paths) == 12
    for path in paths:
        rows = path.read_text().partition("@data")[2].strip().splitlines()
        assert load(path, label="Class").labels.tolist() == ["positive" in row for row in rows]


@pytest.mark.parametrize("name", ["a.svm", "a1a", "a.txt"])
def test_libsvm(read, cells, name):
    table = read("\ufeff# made up\r\n+1 qid:7 0:2 30:0.5 # first\r\n\r\n-1 qid:8\r\n", name=name)
    assert cells(table) == {
        "label": ["1", "-1"],
        "qid": ["7", "8"],
        "feature_0": ["2", "0"],
        "feature_30": ["0.5", "0"],
    }
    assert (table.rows.tolist(), table.row_names) == ([2, 4], ("qid",))


@pytest.mark.parametrize(("line", "second"), [("0 2:5 9:1\n", "5"), ("0\n", "0")])
def test_a_libsvm_batch_has_the_models_columns(read, cells, line, second):
    table = read(line, name="new.txt", expected=["feature_1", "feature_2"])
    assert cells(table) == {"label": ["0"], "feature_1": ["0"], "feature_2": [second]}


def test_a_bad_libsvm_line_is_named(read):
    with pytest.raises(InputError, match=r"row 3 is not LIBSVM.*'0 2:1 1:1'"):
        read("1 1:1\n\n0 2:1 1:1\n1 1:2\n", name="a.svm")


@pytest.mark.parametrize("batch_rows", [1, 2, 100])
def test_json_records_may_differ(read, cells, monkeypatch, batch_rows):
    monkeypatch.setattr(jsonlines, "BATCH_ROWS", batch_rows)
    records = [{"a": 1.125, "b": 1}, {"a": "n/a", "payer": {"age": 3}}, {"b": 0.5, "a": 2, "id": 10**20}]
    table = read("\n".join(map(json.dumps, records)), name="rows.txt", expected=["a", "b", "c"])
    assert cells(table) == {
        "a": ["1.125", None, "2"],
        "b": ["1", None, "0.5"],
        "payer.age": [None, "3", None],
        "id": [None, None, str(10**20)],
        "c": [None] * 3,
    }
    assert table.exact["a"].to_pylist() == [1.125, None, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": }\n', "line 2 is not JSON"),
        ("[1]", "not a record"),
        ('{"a": {"0": 1}}', "holds columns"),
    ],
)
def test_json_of_another_shape(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name="rows.json")


def test_a_sheets_cells_keep_their_spelling(read, tmp_path):
    book = openpyxl.Workbook()
    rows = [
        ["amount", "code", "flag", "day", 2024],
        [1.125, 1, True, datetime.date(2024, 3, 1), 123456789012345],
        ["n/a", "#DIV/0!", False, "unknown", None],
        [],
        ["Total", 1],
    ]
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "rows.xlsx")
    table = read(tmp_path / "rows.xlsx")
    assert {name: table.written(name).to_pylist() for name in table.columns} == {
        "amount": ["1.125", "n/a"],
        "code": ["1", "#DIV/0!"],
        "flag": ["True", "False"],
        "day": ["2024-03-01 00:00:00", "unknown"],
        "2024": ["123456789012345", ""],
    }
    assert table.exact["amount"].to_pylist() == [1.125, None]
    assert "starting with row 5" in table.notes[0]


def test_a_stray_cell_far_from_the_table_is_named(read, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "rows.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        read(tmp_path / "rows.xlsx")


def test_stata_labels_and_missing_values(read, cells, tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"y": [1, 2, "a"], "x": [0.5, 1, 2]}),
        tmp_path / "rows.dta",
        variable_value_labels={"y": {1: "well", 2: "sick", "a": "refused"}},
        missing_user_values={"y": ["a"]},
    )
    table = read(tmp_path / "rows.dta")
    assert cells(table)["y"] == ["1", "2", None]
    assert table.value_labels == {"y": {"1": "well", "2": "sick"}}


def test_spss_labels_and_missing_values(read, cells, tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"y": [1, 2, 9], "id": [12345678901234, 2, 3], "sex": ["m", "f", "x"]}),
        tmp_path / "rows.sav",
        variable_value_labels={"y": {1: "well", 2: "sick"}, "sex": {"m": "male"}},
        missing_ranges={"y": [9], "sex": ["x"]},
    )
    table = read(tmp_path / "rows.sav")
    assert cells(table) == {
        "y": ["1", "2", None],
        "id": ["12345678901234", "2", "3"],
        "sex": ["m", "f", None],
    }
    assert table.value_labels == {"y": {"1": "well", "2": "sick"}, "sex": {"m": "male"}}


@pytest.mark.parametrize(("name", "stored"), [(None, "__index_level_0__"), ("customer", "customer")])
def test_a_stored_index_names_the_rows(read, save, name, stored):
    frame = pd.DataFrame({"a": [1, 2, 3]}, index=pd.Index([7, 2, 5], name=name))
    assert read(save(frame, "pq")).row_names == read(save(frame, "feather")).row_names == (stored,)
    assert frame_table(pa.table(frame), FileSettings()).row_names == (stored,)


def test_periods_and_intervals(read, cells, save):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2023-06", None, "2024-01"], freq="M"),
            "band": pd.cut([1, 20, 5], [0, 10, 30]),
            "gaps": pd.cut([1, 99, 20], [0, 10, 30]),
            "share": pd.qcut([0.1, 0.25, 0.7], 2),
            "span": pd.interval_range(0, 3),
        }
    )
    written = cells(read(frame.to_csv(index=False)))
    stored = frame.astype(dict.fromkeys(["band", "share"], "interval"))
    for table in (
        frame_table(frame, FileSettings()),
        frame_table(pa.table(frame), FileSettings()),
        read(save(stored.drop(columns="gaps"), "pq")),
    ):
        months = table.columns["month"].to_pylist()
        assert months == [datetime.datetime(2023, 6, 1), None, datetime.datetime(2024, 1, 1)]
        for name in list(table.columns)[1:]:
            assert pa.types.is_dictionary(table.columns[name].type)
            assert cells(table)[name] == written[name]


def test_polars_and_arrow(cells, claims):
    claims = claims.astype({"city": "category"})
    expected = cells(frame_table(claims, FileSettings()))
    for frame in (pl.from_pandas(claims), pa.table(claims)):
        table = frame_table(frame, FileSettings())
        assert cells(table) == expected
        assert pa.types.is_dictionary(table.columns["city"].type)
    with pytest.raises(InputError, match="LazyFrame"):
        frame_table(pl.from_pandas(claims).lazy(), FileSettings())


def test_a_partitioned_folder(read, cells, tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "zip": ["01234", "a/b", None]})
    frame.to_parquet(tmp_path / "claims.2024", partition_cols=["zip"], index=False)
    found = cells(read(tmp_path / "claims.2024"))
    assert dict(zip(found["a"], found["zip"], strict=True)) == {"1": "01234", "2": "a/b", "3": None}
    assert list(load_study(tmp_path / "claims.2024", {}, {"label": "a"}).datasets) == ["claims.2024"]


def test_a_folder_that_is_not_one_table(read, tmp_path):
    with pytest.raises(InputError, match="without Parquet files"):
        load_study(tmp_path)
    for name in "ab":
        pd.DataFrame({name: [1], "y": 0}).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(InputError, match="only one has the column 'a'"):
        read(tmp_path)


def test_fingerprints(claims, save, tmp_path):
    file, folder = save(claims, "pq"), save(claims, "parquet")
    assert fingerprint(file) == hashlib.sha256(file.read_bytes()).hexdigest()
    before = fingerprint(folder)
    (folder / "_SUCCESS").unlink()
    folder = folder.rename(tmp_path / "moved")
    assert fingerprint(folder) == before
    (folder / "part-0.parquet").rename(folder / "part-00.parquet")
    renamed = fingerprint(folder)
    claims.to_parquet(folder / "part-3.parquet")
    assert len({before, renamed, fingerprint(folder)}) == 3


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_the_standard_input(read, cells, monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a;y\n1,5;0\n")))
    assert cells(read(Path(name))) == {"a": ["1,5"], "y": ["0"]}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once_and_no_study_takes_it(read, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    for refuse in (fingerprint, load_study, lambda path: load_study({"data": {"path": path}})):
        with pytest.raises(InputError, match="is a pipe"):
            refuse(pipe)
    threading.Thread(target=pipe.write_text, args=["a,y\n" + "1,0\n" * 50_000], daemon=True).start()
    assert len(read(pipe)) == 50_000


DAY, MOMENT = datetime.datetime(2022, 8, 8), datetime.datetime(2022, 8, 8, 16, 5)
STATA_DAY, SPSS_DAY = 22865, (DAY - datetime.datetime(1582, 10, 14)).total_seconds()
STATA_SECOND = 86400 * STATA_DAY + 57900


@pytest.mark.parametrize(
    ("ending", "form", "stored", "meant"),
    [
        ("dta", "%tdnn/dd/CCYY", STATA_DAY, DAY),
        ("dta", "%-td", 2936549, datetime.datetime(9999, 12, 31)),
        ("dta", "%dM_d,_CY", STATA_DAY, DAY),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 1000 * STATA_SECOND, MOMENT),
        ("dta", "%tcHH:MM", 57_900_000, MOMENT.time()),
        ("dta", "%tw", 62 * 52 + 1, datetime.datetime(2022, 1, 8)),
        ("dta", "%tmMon_CCYY", 62 * 12 + 7, datetime.datetime(2022, 8, 1)),
        ("dta", "%tq", -1, datetime.datetime(1959, 10, 1)),
        ("dta", "%th", 125, datetime.datetime(2022, 7, 1)),
        ("dta", "%td", 1e12, 10**12),
        ("dta", "%9.0g", STATA_DAY, STATA_DAY),
        ("sav", "MOYR8", SPSS_DAY, DAY),
        ("sav", "DATETIME20", SPSS_DAY + 57900, MOMENT),
        ("sav", "TIME8", 57900, MOMENT.time()),
        ("sav", "WKDAY3", 2, 2),
        ("xpt", "MONYY7.", STATA_DAY, DAY),
        ("sas7bdat", "WORDDATE18.", STATA_DAY, DAY),
        ("sas7bdat", "DTDATE9.", STATA_SECOND, MOMENT),
        ("sas7bdat", "E8601DZ25.", STATA_SECOND, MOMENT),
        ("sas7bdat", "YEARGRP.", 3, 3),
    ],
)
def test_a_display_format_makes_a_date(read, tmp_path, ending, form, stored, meant):
    write = getattr(pyreadstat, f"write_{ending.replace('xpt', 'xport')}")
    frame = pd.DataFrame({"on": [stored, np.nan], "y": [0, 1]})
    write(frame, path := tmp_path / f"rows.{ending}", variable_format={"on": form})
    assert read(path).columns["on"].to_pylist() == [meant, None]


@pytest.mark.parametrize(
    ("row", "values"),
    [
        ("1,x,no % checked, it's fine", ["1", "x", "no"]),
        ("1,x,0%checked", ["1", "x", "0"]),
        ("1\tNew York\t\tno\t% checked", ["1", "New York", "no"]),
        ("1\t,\t'a\t% b',\t'no'% 'checked'", ["1", "a\t% b", "no"]),
        ("5%,O'Neil,7% % it's so", ["5%", "O'Neil", "7%"]),
        (",,no", [None, None, "no"]),
    ],
)
def test_comments_and_tabs_in_arff(read, cells, row, values):
    head = "".join(f"@attribute {name} string % remark\n" for name in "aby")
    assert cells(read(f"{head}@data % rows\n{row}\n")) == {n: [v] for n, v in zip("aby", values, strict=True)}
