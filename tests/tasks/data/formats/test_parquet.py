import hashlib
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from threshgrid.tasks.data.formats import files
from threshgrid.tasks.data.formats.files import read_pieces
from threshgrid.tasks.data.formats.paths import fingerprint
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.errors import InputError


@pytest.fixture
def folder(tmp_path):
    """A folder of parts. Each has one row, whose column a holds the part's place among the names."""

    def folder(*names):
        for place, name in enumerate(names):
            (path := tmp_path / "table" / name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table({"a": [place]}), path)
        return tmp_path / "table"

    return folder


def test_sparks_dates_do_not_wrap_round(read, tmp_path):
    days = [datetime(2024, 3, 1, 16, 5), datetime(9999, 12, 31), datetime(1, 1, 1)]
    table = pa.table({"valid_to": days})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for path in (tmp_path / "a.parquet", tmp_path):
        assert read(path).columns["valid_to"].to_pylist() == days


def test_parts_without_an_ending(read, cells, folder):
    table = folder("000000_0", "20240301_120000_00007_abcde_1f", "part-2.c000", "part-10.c000", "old.bak")
    (table / "README").write_text("Claims")
    (table / "000001_0").touch()
    assert cells(read(table)) == {"a": ["0", "1", "2", "3"]}


@pytest.mark.parametrize("name", ["b.parquet", "b"])
def test_a_damaged_part_is_not_passed_over(read, folder, name):
    part = folder("a.parquet", name) / name
    part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(InputError, match="table cannot be read"):
        read(part.parent)


def test_partitions_are_text_in_the_order_of_their_folders(read, cells, folder, monkeypatch):
    table = folder("_zip=02/on=a%2Fb/p.pq", "_zip=10/on=__HIVE_DEFAULT_PARTITION__/p.pq", "_tmp/p.pq")
    expected = {"a": ["0", "1"], "_zip": ["02", "10"], "on": ["a/b", None]}
    assert list(cells(read(table)).items()) == list(expected.items())
    assert cells(read(table / "_zip=02")) == {"a": ["0"], "on": ["a/b"]}
    monkeypatch.chdir(table)
    assert cells(read(table.relative_to(table))) == expected


def test_a_parts_own_column_goes_before_its_folders(read, cells, folder):
    assert cells(read(folder("a=7/p.pq", "a=8/p.pq"))) == {"a": ["0", "1"]}


def test_a_file_beside_the_partitions_is_refused(read, folder):
    with pytest.raises(InputError, match="only one has the column 'year'"):
        read(folder("all.pq", "year=2024/p.pq"))


def test_pieces_go_on_counting_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PIECE_CELLS", 1)
    pd.DataFrame({"a": range(2500)}).to_parquet(tmp_path / "1.pq")
    pd.DataFrame({"a": [2500.0]}).to_parquet(tmp_path / "2.pq")
    pieces = list(read_pieces(tmp_path, FileSettings(), ["a"]))
    assert list(map(len, pieces)) == [1000, 1000, 501]
    assert all(piece.columns["a"].to_pylist() == list(piece.rows - 1) for piece in pieces)


@pytest.mark.parametrize("named", ["", "table", "table/data"])
@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Iceberg", "metadata/00001-9f2c.gz.metadata.json"),
    ],
)
def test_a_table_with_stale_files_is_refused(read, folder, tmp_path, kind, log, named):
    log = folder("data/old.parquet", "data/new.parquet") / log
    log.parent.mkdir()
    log.touch()
    with pytest.raises(InputError, match=f"table is an? {kind} table.*deleted.*export its current rows"):
        read(tmp_path / named)


def test_a_folders_fingerprint_is_the_one_that_run_folders_hold(folder):
    names = ["k=1/part-2.parquet", "k=1/part-10.PQ"]
    table = folder(*names, "_metadata", ".hidden.parquet", "k=1/part-2.parquet.bak")
    (table / "LICENSE").write_text("MIT")
    (table / "latest").symlink_to(table / "k=1")
    parts = [(name, hashlib.sha256((table / name).read_bytes()).hexdigest()) for name in names]
    assert fingerprint(table) == hashlib.sha256(ascii(parts).encode()).hexdigest()
