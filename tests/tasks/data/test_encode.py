import numpy as np
import pandas as pd
import pyreadstat
import pytest

from threshgrid.tasks.data.encode import NewRows
from threshgrid.tasks.data.formats.files import read_table
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.errors import InputError

EUROPEAN = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "index": False}


def encode(schema, table):
    return NewRows.of(schema, table).encode()[0]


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
        assert NewRows.of(dataset.schema, new).ids().claim_id.tolist() == [claims.claim_id[row]]


def test_categories(column, table):
    schema = column("01234", "90210", "01234", "x", missing="x", drop="other").schema
    new = table("X,y\n90210,1\n1234,1\n555,1\nx,1\n")
    np.testing.assert_array_equal(encode(schema, new), [[1], [0], [-1], [np.nan]])
    assert encode(schema, table("x\n90210\n")).tolist() == [[1]]
    cities = column("Lyon", "Nice", "Lyon", drop="other").schema
    assert encode(cities, table("x,y\nNice.,1\n\uff2cyon,1\n")).tolist() == [[1], [0]]


def test_another_order_of_day_and_month_needs_a_setting(load, claims, table):
    schema = load(claims.to_csv(**EUROPEAN), features=["filed", "amount"]).schema
    text = "filed;amount\n12/31/2024;1,5"
    with pytest.raises(InputError, match="row 2, column 'filed'"):
        encode(schema, table(text))
    assert encode(schema, table(text, date_format="%m/%d/%Y")).tolist() == [[20088, 12, 1, 1.5]]


SMALL, WIDE, WHOLE = [0.5, 1.75, 3.25], [0.5, 20.25, 9000.5], [7, 950, 12000]


@pytest.mark.parametrize(
    ("trained_on", "values", "text", "expected"),
    [
        (";", SMALL, "x,z\n1.125,a", 1.125),
        (";", SMALL, "x;z\n1.5;a", 1.5),
        (";", WIDE, "x;z\n1.125;a", None),
        (";", ["0,5", "20,25", "9.000,5"], "x;z\n1.125;a", 1125),
        (";", WIDE, "x;z\n1.125;a\n0.5;a", 1.125),
        (";", ["0,5", "20,25", "9.000,5"], "x;z\n1.125;a\n0.5;a", None),
        (";", SMALL, "x;z\n1.125;a", None),
        (";", SMALL, "x;z\n1.125;a\n0.5;a", 1.125),
        (",", WIDE, 'x,z\n"1,234",a', None),
        (",", WIDE, "x;z\n1,234;a", 1.234),
        (None, SMALL, "x;z\n1,234;a", 1.234),
        (None, WIDE, "x;z\n1,234;a", 1.234),
        (None, WIDE, "x\tz\n1,234\ta", None),
        (None, WHOLE, "x\tz\n1,234\ta", 1234),
        (None, WHOLE, "x;z\n1.234;a", 1234),
        (None, WHOLE, "x;z\n1,234;a", None),
    ],
)
def test_a_number_with_two_readings_gets_the_right_one_or_none(
    load, table, trained_on, values, text, expected
):
    frame = pd.DataFrame({"x": values, "fraud": [0, 1, 0]})
    decimal = "," if trained_on == ";" else "."
    schema = load(frame.to_csv(sep=trained_on, decimal=decimal, index=False) if trained_on else frame).schema
    if expected is None:
        with pytest.raises(InputError, match=r"row 2, column 'x'.*`decimal = "):
            encode(schema, table(text))
    else:
        assert encode(schema, table(text))[0, 0] == expected


@pytest.mark.parametrize("trained", [["True", "False"], ["1", "0"], ["yes", "no"]])
@pytest.mark.parametrize("new", [["TRUE", "false"], ["1", "0"], ["1.0", "0.0"], ["Yes", "No"]])
def test_true_and_false_in_any_spelling(column, table, trained, new):
    dataset = column(*trained, *trained, drop="other")
    text = "x,z\n" + "".join(f"{cell},a\n" for cell in new)
    np.testing.assert_array_equal(encode(dataset.schema, table(text)), dataset.features[:2])


@pytest.mark.parametrize("absent", ["first", "last", "A"])
def test_no_other_column_stands_in_for_an_absent_one(load, table, absent):
    frame = pd.DataFrame(
        {"a": [1, 2, 4], "A": [3, 1, 2], "first": [5, 1, 2], "last": [9, 7, 3], "fraud": [0, 1, 0]}
    )
    with pytest.raises(InputError, match=f"lacks the column '{absent}'.*--allow {absent}"):
        encode(load(frame).schema, table(frame.drop(columns=absent).to_csv(index=False)))


def test_missing_columns_are_named(load, claims, table):
    with pytest.raises(InputError, match="lacks the columns 'age', 'city'"):
        encode(load(claims).schema, table(claims.drop(columns=["age", "city"]).to_csv(index=False)))


def test_without_a_header_the_label_may_be_absent(load, table):
    schema = load("0,1.5,7\n1,2.5,3\n0,0.5,7\n", header=False, label="first").schema
    assert encode(schema, table("4.5,6\n", header=False)).tolist() == [[4.5, 6]]
    assert encode(schema, table("1,4.5,6\n", header=False)).tolist() == [[4.5, 6]]
    with pytest.raises(InputError, match="has 4 columns"):
        encode(schema, table("1,4.5,6,7\n", header=False))


def test_labels_that_look_like_other_codes(load, table, tmp_path):
    kids = pd.DataFrame({"kids": [1, 2, 3, 1.0], "fraud": [0, 1, 0, 0]})
    pyreadstat.write_sav(kids, tmp_path / "in.sav", variable_value_labels={"kids": {1: "0", 2: "1", 3: "2+"}})
    labelled, bare = load(tmp_path / "in.sav"), load(kids, categorical="kids")
    for text in ("kids\n1\n2\n3\n1\n", "kids\n0\n1\n2+\n0\n"):
        new = table(text, header_row=1)
        np.testing.assert_array_equal(encode(labelled.schema, new), labelled.features)
    np.testing.assert_array_equal(
        encode(bare.schema, read_table(tmp_path / "in.sav", FileSettings())), bare.features
    )
    with pytest.raises(InputError, match="could be one value's code or another value's label"):
        encode(labelled.schema, table("kids\n1\n", header_row=1))


def test_dates_in_the_other_order_are_not_set_aside_one_by_one(load, claims, table):
    schema = load(claims.to_csv(**EUROPEAN), features=["filed"]).schema
    with pytest.raises(InputError, match="%m/%d/%Y"):
        NewRows.of(schema, table("filed,z\n12/31/2024,a\n01/02/2024,a")).encode(skip_bad_rows=True)
