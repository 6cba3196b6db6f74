import numpy as np
import pytest

from threshgrid.tasks.data.encode import encode, id_columns
from threshgrid.tasks.data.formats.files import read_table
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.errors import InputError

EUROPEAN = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "index": False}


@pytest.fixture
def table(tmp_path):
    def table(text, **settings):
        (tmp_path / "new.csv").write_bytes(text.encode())
        return read_table(tmp_path / "new.csv", FileSettings(**settings))

    return table


def test_each_row_alone_reads_as_it_did_in_training(load, claims, table):
    dataset = load(claims.to_csv(**EUROPEAN))
    for row in range(12):
        new = table(claims.iloc[[row], -2::-1].to_csv(**EUROPEAN))
        np.testing.assert_array_equal(encode(dataset.schema, new), dataset.features[[row]])
        assert id_columns(dataset.schema, new).claim_id.tolist() == [claims.claim_id[row]]


def test_categories(column, table):
    schema = column("01234", "90210", "01234", "x", missing="x", drop="other").schema
    new = table("X,y\n90210,1\n1234,1\n555,1\nx,1\n")
    np.testing.assert_array_equal(encode(schema, new), [[1], [0], [-1], [np.nan]])
    assert encode(schema, table("x\n90210\n")).tolist() == [[1]]


@pytest.mark.parametrize(
    ("row", "message", "mend"),
    [
        ("12/31/2024;1,5", "row 2, column 'filed'", {"date_format": "%m/%d/%Y"}),
        ("31/12/2024;1.5", "row 2, column 'amount'", {"decimal": "."}),
    ],
)
def test_other_conventions_need_a_setting(load, claims, table, row, message, mend):
    schema = load(claims.to_csv(**EUROPEAN), features=["filed", "amount"]).schema
    with pytest.raises(InputError, match=message):
        encode(schema, table(f"filed;amount\n{row}"))
    assert encode(schema, table(f"filed;amount\n{row}", **mend)).tolist() == [[20088, 12, 1, 1.5]]


def test_missing_columns_are_named(load, claims, table):
    with pytest.raises(InputError, match="lacks the columns 'age', 'city'"):
        encode(load(claims).schema, table(claims.drop(columns=["age", "city"]).to_csv(index=False)))


def test_without_a_header_the_label_may_be_absent(load, table):
    schema = load("0,1.5,7\n1,2.5,3\n0,0.5,7\n", header=False, label="first").schema
    assert encode(schema, table("4.5,6\n", header=False)).tolist() == [[4.5, 6]]
    assert encode(schema, table("1,4.5,6\n", header=False)).tolist() == [[4.5, 6]]
    with pytest.raises(InputError, match="has 4 columns"):
        encode(schema, table("1,4.5,6,7\n", header=False))
