from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.identifiers import separation
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.errors import InputError

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["1,234.5", "2,000", "-3"], {}, [1234.5, 2000, -3]),
        (["1.234,5", "2.000", "-3"], {}, [1234.5, 2000, -3]),
        (["1 234,5", "2'000", "\N{MINUS SIGN}3"], {}, [1234.5, 2000, -3]),
        (["$1,200.50", "($3.00)", "-$4"], {}, [1200.5, -3, -4]),
        (["12.5%", "7 %", "-"], {}, [0.125, 0.07, NAN]),
        (["1e+05", "+2", "n/a", "?", " ", "None"], {}, [1e5, 2, NAN, NAN, NAN, NAN]),
        (["1,234", "5,678", "9"], {"decimal": ","}, [1.234, 5.678, 9]),
        (["1,234", "5,678", "9"], {"decimal": "."}, [1234, 5678, 9]),
        (["1", "-999.0", "Unknown", "2"], {"missing": [-999, "unknown"]}, [1, NAN, NAN, 2]),
        (["01", "02", "11"], {"numeric": "X"}, [1, 2, 11]),
    ],
)
def test_numbers(column, cells, settings, expected):
    np.testing.assert_array_equal(column(*cells, **settings).features[:, 0], expected)


def test_other_columns_settle_the_decimal_mark(load):
    dataset = load("a;b;fraud\n1.200;0,5;0\n3.400;1,25;1\n900;2;0\n")
    assert dataset.features.tolist() == [[1200, 0.5], [3400, 1.25], [900, 2]]


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["1", "2", "12a", "4"], {}, r"row 4, column 'x': '12a'.*missing = \[\"12a\"\].*categorical"),
        (["1", "2", "inf"], {}, "row 4.*not a finite number"),
        (["1.5", "2.25", "3,5"], {}, "row 4.*decimal mark"),
        (["1,234", "5,678", "9"], {}, "row 2.*`decimal = "),
        (["1.234", "5.678", "9"], {"separator": ";"}, "row 2.*`decimal = "),
        (["$1", "$2", "€3"], {}, "row 4"),
        (["1", "2", "3%"], {}, "row 4"),
        (["unknown"] * 30 + list(range(9)), {}, "row 2.*missing"),
        ([f"{weight} kg" for weight in range(30)] * 3, {}, "row 2.*unit"),
        (["01/02/2024", "03/04/2024", "05/04/2024"], {}, "row 2.*two different dates.*date_format"),
        (["2024-01-02", "2024-02-30", "2024-03-01"], {}, "row 3.*not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "row 4.*not a date"),
        (["a", "b", "c"], {"date_format": "%Q"}, "not a strptime format"),
        (["a", "b", "c"], {"numeric": "x", "dates": "x"}, "just one of"),
    ],
)
def test_doubtful_cells_are_refused(column, cells, settings, message):
    with pytest.raises(InputError, match=message):
        column(*cells, **settings)


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["2/1/2024", "13/1/2024 18:00", ""], {}, ["2024-01-02", "2024-01-13 18:00", None]),
        (["1/2/2024 6:00 PM", "1/13/2024", "?"], {}, ["2024-01-02 18:00", "2024-01-13", None]),
        (["2024-01-02T01:00+02:00", "2024-01-13T00:00Z", ""], {}, ["2024-01-01 23:00", "2024-01-13", None]),
        (["02-JAN-24", "13-Jan-24", ""], {}, ["2024-01-02", "2024-01-13", None]),
        (["01/02/2024", "03/04/2024", ""], {"date_format": "%d/%m/%Y"}, ["2024-02-01", "2024-04-03", None]),
        (["20240102", "20240113", ""], {"dates": "x"}, ["2024-01-02", "2024-01-13", None]),
    ],
)
def test_dates(column, cells, settings, expected):
    days = (pd.to_datetime(expected, format="ISO8601") - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_array_equal(column(*cells, **settings).features[:, 0], days)


def test_codes_are_categories(column):
    assert column("01234", "90210", "01234").schema.features[0].levels == ("01234", "90210")
    assert column("3", "1.0", "1", "1", categorical="x").schema.features[0].levels == ("1", "3")


def test_the_types_of_a_frame(load):
    frame = pd.DataFrame(
        {
            "mixed": [1, "2.5", None],
            "nullable": pd.array([1, None, 3], dtype="Int64"),
            "exact": [Decimal("0.1"), Decimal("0.3"), None],
            "wait": pd.to_timedelta([1, 2, None], "min"),
            "grade": pd.Categorical([7, 5, None]),
            "day": [date(1970, 1, 1), date(1970, 1, 8), None],
            "nothing": None,
            "clock": [time(9), time(17, 30), None],
            "fraud": [False, True, False],
        }
    )
    dataset = load(frame)
    expected = [[1, 1, 0.1, 60, 1, 0], [2.5, NAN, 0.3, 120, 0, 7], [NAN, 3, NAN, NAN, NAN, NAN]]
    np.testing.assert_array_equal(dataset.features[:, :6], expected)
    np.testing.assert_array_equal(dataset.features[:, -1], [9, 17, NAN])
    with pytest.raises(InputError, match=r"'tags' holds list.*drop"):
        load(frame.assign(tags=[[1], [], [2]]))


ROWS = np.arange(200)
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", ROWS),
        ("n", np.r_[ROWS[:20], ROWS[:180]]),
        ("n", np.sort(RNG.choice(10**6, 200, replace=False))),
        ("n", [f"C-{row}" for row in ROWS]),
        ("CustomerID", ROWS // 4),
        ("userid", ROWS // 4),
        ("patient", [f"p{row // 4}" for row in ROWS]),
        ("claim_no", [*map(str, ROWS[1:]), "7b"]),
    ],
)
def test_an_id_that_gives_the_label_away_is_no_feature(load, name, values, shuffled):
    frame = pd.DataFrame({name: values, "x": np.sin(ROWS), "fraud": ROWS < 20})
    dataset = load(frame.sample(frac=1, random_state=0) if shuffled else frame)
    assert [feature.name for feature in dataset.schema.features] == ["x"]
    assert dataset.schema.ids == (name,)


def test_a_repeating_counter_in_a_file_sorted_by_class_is_no_feature(load):
    assert load(pd.DataFrame({"n": ROWS // 4, "x": np.sin(ROWS), "fraud": ROWS < 20})).schema.ids == ("n",)


def test_measurements_are_not_taken_for_ids(load):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(
        {
            "age": np.sort(rng.integers(18, 90, 200)),
            "salary": rng.choice(np.arange(20_000, 200_000), 200, replace=False),
            "paid": rng.integers(0, 500, 200),
            "type_id": rng.integers(0, 5, 200),
            "risk_index": rng.random(200),
            "fraud": ROWS % 10 == 0,
        }
    )
    assert load(frame).schema.ids == ()
    assert load(frame.assign(n=ROWS), numeric="n").schema.features[-1].name == "n"


def test_separation_is_the_auc():
    rng = np.random.default_rng(3)
    labels = rng.random(300) < 0.2
    values = np.where(rng.random(300) < 0.2, NAN, rng.integers(0, 9, 300) + 2 * labels)
    areas = [roc_auc_score(labels, np.nan_to_num(values, nan=end)) for end in (-99, 99)]
    assert separation(values, labels) == pytest.approx(max(*areas, *(1 - area for area in areas)))


def test_limits(load, claims, monkeypatch):
    shops = pd.DataFrame({"shop": [f"s{row % 1001}x" for row in range(4000)], "fraud": np.arange(4000) < 99})
    with pytest.raises(InputError, match="'shop' has 1,001 categories, and the limit is 1,000"):
        load(shops)
    monkeypatch.setattr(limits, "MAX_CELLS", 60 * 9)
    with pytest.raises(InputError, match="60 rows and 10 columns after one-hot coding"):
        load(claims)


def test_the_schema_says_how_every_column_was_read(load, claims):
    schema = load(claims.assign(note=None, year=2024, **{"odd\x1b[2J": 1}), drop="AGE").schema
    assert Schema.model_validate_json(schema.model_dump_json()) == schema
    assert schema.describe() == [
        "Label fraud: 'yes' is positive (the rarer class), in 12 of 60 rows (20%); 'no' is negative.",
        "Numeric (1): amount (1 missing)",
        "Categorical (2): city (3 levels), insured (2 levels)",
        "Date (1): filed (ISO 8601 as days, month, weekday)",
        "Left out, taken for an id, a counter or free text (list it in `numeric` or `categorical` to keep "
        "it): claim_id",
        "Left out, in `drop`: age",
        "Left out, empty: note",
        "Left out, constant: year, odd [2J",
    ]
