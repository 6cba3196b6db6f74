import bz2
import gzip
import lzma
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from threshgrid.tasks.data import limits
from threshgrid.tasks.errors import InputError

PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture
def free_bytes(monkeypatch):
    return lambda free: monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))


@pytest.mark.parametrize("ending", PACKERS)
def test_a_small_file_that_would_fill_the_disk_is_refused_from_its_start(read, tmp_path, free_bytes, ending):
    free_bytes(5_000_000)
    path = tmp_path / f"rows.csv.{ending}"
    path.write_bytes(PACKERS[ending](b"0" * 2**20) * 100 + b"a damaged end that is never reached")
    with pytest.raises(InputError, match="unpacks to more than 5 MB"):
        read(path)


def test_rows_that_pack_as_usual_need_no_disk(read, tmp_path, free_bytes):
    free_bytes(0)
    np.savetxt(tmp_path / "rows.csv.gz", np.random.default_rng(0).random((60_000, 2)), header="a y")
    assert len(read(tmp_path / "rows.csv.gz")) == 60_000


@pytest.mark.parametrize(
    ("head", "row"),
    [
        (b"a,b,y\n", b'1,"x\nx",0\r\n'),
        (b"@attribute a real\n@attribute b real\n@attribute y real\n@data\n", b"1,1,0\n"),
        (b"", b'{"a":1,"b":1,"y":0}\n'),
        (b"", b"0 1:1 2:1\n"),
    ],
)
def test_counting_rows_stops_at_the_limit(read, tmp_path, monkeypatch, head, row):
    monkeypatch.setattr(limits, "MAX_CELLS", 400_000)
    (path := tmp_path / "rows.gz").write_bytes(gzip.compress(head + row * 1_000_000 + b"\xff is no text"))
    with pytest.raises(InputError, match=r"at least [23]\d\d,\d+ rows.*the limit is 400,000 cells"):
        read(path, label="y")
