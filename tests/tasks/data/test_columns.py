from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.screening.leaks import separation

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["1,234.5", "2,000", "-3"], {}, [1234.5, 2000, -3]),
        (["1.234,5", "2.000", "-3"], {}, [1234.5, 2000, -3]),
        (["1 234,5", "2'000", "\N{MINUS SIGN}3"], {}, [1234.5, 2000, -3]),
        (["$1,200.50", "($3.00)", "-$4"], {}, [1200.5, -3, -4]),
        (["12.5%", "7 %", "-", "0"], {}, [0.125, 0.07, NAN, 0]),
        (["1e+05", "+2", "n/a", "?", " ", "None"], {}, [1e5, 2, NAN, NAN, NAN, NAN]),
        (["1,234", "5,678", "9"], {"decimal": ","}, [1.234, 5.678, 9]),
        (["1,234", "5,678", "9"], {"decimal": "."}, [1234, 5678, 9]),
        (["1", "-999.0", "Unknown", "2"], {"missing": [-999, "unknown"]}, [1, NAN, NAN, 2]),
        (
            ["5 days 12:00:01", "1 day, 0:00:02", "-1 days +23:00:00", "2 days"],
            {},
            [475201, 86402, -3600, 172800],
        ),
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
        (["5.668", "254", "1.020"], {}, "row 2.*`decimal = "),
        (["1", "1e60", "3"], {}, "row 3, column 'x': '1e60' is too large"),
        (["24/12/21", "23/11/22", "24/01/15"], {}, "two different dates.*date_format"),
        (["01022024", "03042024", "05062024"], {}, "two different dates.*date_format"),
        (["$1", "$2", "€3"], {}, "row 4"),
        (["1", "2", "3%"], {}, "row 4"),
        (["unknown"] * 30 + list(range(9)), {}, "row 2.*missing"),
        ([f"{weight} kg" for weight in range(30)] * 3, {}, "row 2.*unit"),
        (["01/02/2024", "03/04/2024", "05/04/2024"], {}, "row 2.*two different dates.*date_format"),
        (["2024-01-02", "2024-02-30", "2024-03-01"], {}, "row 3.*not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "row 4.*not a date"),
        (["a", "b", "c"], {"date_format": "%Q"}, "not a strptime format"),
        (["a", "b", "c"], {"numeric": "x", "dates": "x"}, "is in more than one of"),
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
        (["02JAN2024:18:00:00", "13JAN2024:00:00:00", ""], {}, ["2024-01-02 18:00", "2024-01-13", None]),
        (
            ["1/2/2024, 6:00:00 PM", "1/13/2024 01:00:00 +0100", ""],
            {},
            ["2024-01-02 18:00", "2024-01-13", None],
        ),
        (["2 Jan 2024 18:00:00 UTC", "13 Jan 2024", ""], {}, ["2024-01-02 18:00", "2024-01-13", None]),
        (["02-JAN-24", "13-Jan-24", ""], {}, ["2024-01-02", "2024-01-13", None]),
        (["01/02/2024", "03/04/2024", ""], {"date_format": "%d/%m/%Y"}, ["2024-02-01", "2024-04-03", None]),
        (["20240102", "20240113", ""], {"dates": "x"}, ["2024-01-02", "2024-01-13", None]),
    ],
)
def test_dates(column, cells, settings, expected):
    days = (pd.to_datetime(expected, format="ISO8601") - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_array_equal(column(*cells, **settings).features[:, 0], days)


DAYS = pd.date_range("2019-11-01", "2021-03-31", freq="3D")[np.random.default_rng(0).permutation(173)]


@pytest.mark.parametrize(
    "form",
    ["%m.%Y", "%y.%m.%d", "%d.%m.%y", "%y/%m/%d", "%d/%m/%y", "%d%m%Y", "%m%d%Y", "%Y%m%d", "%m%Y", "%d%m%y"],
)
@pytest.mark.parametrize("as_numbers", [False, True])
def test_time_is_in_order_and_says_how_it_was_read(load, form, as_numbers):
    written = pd.Series(DAYS.strftime(form))
    if as_numbers and "/" not in form and form.count(".") < 2:
        written = pd.to_numeric(written)
    frame = pd.DataFrame({"t": written, "x": np.sin(np.arange(173)), "fraud": np.arange(173) % 9 == 0})
    dataset = load(frame.to_csv(index=False), time="t")
    meant = pd.to_datetime(DAYS.strftime(form), format=form)
    np.testing.assert_array_equal(dataset.times, np.unique(meant, return_inverse=True)[1])
    assert dataset.schema.describe()[0].startswith(f"Dates in t are read as {form}: '")


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("dob", 1935, 2005),
        ("x", 1935, 2005),
        ("born", 1940, 1965),
        ("x", 2015, 2024),
        ("due", 2020, 2056),
        ("x", 1995, 2010),
    ],
)
def test_two_digit_years_land_in_their_century(load, name, first, last):
    days = pd.date_range(f"{first}-03-14", f"{last}-03-14", periods=150).normalize()
    frame = pd.DataFrame({name: days.strftime("%m/%d/%y"), "fraud": np.arange(150) % 9 == 0})
    np.testing.assert_array_equal(load(frame).features[:, 0], (days - pd.Timestamp(0)).days)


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


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", ROWS),
        ("n", np.r_[ROWS[:20], ROWS[:180]]),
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


def test_a_counter_that_starts_again_is_an_id_but_one_that_keeps_doing_so_is_a_cycle(load):
    lengths = {"cycle": (90, 60, 50), "n": (30, 55, 45, 70)}  # the names have no say
    runs = {name: np.concatenate(list(map(np.arange, each))) for name, each in lengths.items()}
    assert load(pd.DataFrame(runs | {"h": ROWS % 24, "fraud": ROWS % 9 == 0})).schema.ids == ("cycle",)


def test_no_label_decides_what_is_an_id(load):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sorted": np.sort(rng.choice(10**6, 200)), "runs": ROWS // 4, "n": ROWS})
    for labels in (ROWS < 20, ROWS % 10 == 0):
        assert load(frame.assign(fraud=labels)).schema.ids == ("n",)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("diag_1", [f"{250 + row % 40}.{row % 3}" for row in ROWS], "categorical"),
        ("x", [f"V{row % 7}" if row % 11 == 0 else str(400 + row % 40) for row in ROWS], "categorical"),
        ("x", [f"0{20 + row % 50}xx" for row in ROWS], "categorical"),
        ("x", [str(4 * 10**17 + row % 30) for row in ROWS], "categorical"),
        ("Billing ZIP", 10_000 + 7 * (ROWS % 150), "categorical"),
        ("discharge_type_id", ROWS % 26, "categorical"),
        ("merchant", ROWS % 40, "categorical"),
        ("patient_nbr", 68_000_000 + ROWS % 140, None),
        ("transaction_id", ROWS**2, None),
        ("N° du client", np.random.default_rng(0).integers(7 * 10**8, 8 * 10**8, 200), None),
        ("客户编号", np.random.default_rng(0).integers(10**6, 10**7, 50).repeat(4), None),
        ("邮编", np.resize([10115, 20095, 50667, 80331], 200), "categorical"),
        ("limit", np.resize([10_000, 20_000, 50_000], 200), "numeric"),
        ("balance_cents", np.random.default_rng(0).integers(10**7, 10**8, 200), "numeric"),
        ("number_diagnoses", ROWS % 9, "numeric"),
        ("lines_of_code", ROWS**2 % 97, "numeric"),
        ("age_at_diagnosis", ROWS**2 % 71, "numeric"),
        ("dx", np.sin(ROWS).round(1), "numeric"),
        ("visit_num", ROWS**2 % 97, "numeric"),
        ("mcc", np.sin(ROWS), "numeric"),
    ],
)
def test_codes_ids_and_amounts_are_told_apart(load, name, values, kind):
    frame = pd.DataFrame({name: values, "other": np.sin(ROWS), "fraud": ROWS % 10 == 0})
    for data in (frame, frame.to_csv(index=False)):
        assert {column.name: column.kind for column in load(data).schema.columns}.get(name) == kind


def test_na_can_be_a_level_and_a_group(column):
    assert column("NA", "EU", "APAC", "").schema.features[0].levels == ("APAC", "EU", "NA")
    assert column("NA", "TRUE", "FALSE").schema.features[0].levels == ("FALSE", "TRUE")
    assert column("NA", "north", "south").schema.features[0].levels == ("north", "south")
    assert column("NA", "north", "south", categorical="x").schema.features[0].levels == (
        "NA",
        "north",
        "south",
    )
    assert column("NA", "EU", "APAC", missing="NA").schema.features[0].levels == ("APAC", "EU")
    assert column("NA", "EU", "NA", group="x").groups.tolist() == [0, 1, 0]


def test_a_label_in_single_quotes_is_found(load):
    assert load("a,fraud\n1,'-1'\n2,'1'\n4,'1'\n", positive=1).labels.tolist() == [False, True, True]


def test_rare_levels_are_pooled_within_the_training_rows(load):
    shops = np.r_[np.repeat(np.arange(10), 50), np.arange(10, 2010).repeat(2), [9999] * 300]
    dataset = load(
        pd.DataFrame({"shop": [f"s{one:04d}" for one in shops], "fraud": np.arange(4800) % 9 == 0})
    )
    encoder = Encoder.fit(dataset, np.arange(4500), None)
    assert (encoder.features[0].codes, encoder.name_of(10, dataset)) == ((*range(10),), "shop is a rare one")
    matrix = encoder.transform(dataset.features, np.arange(4800), np.float64, "C")
    np.testing.assert_array_equal(matrix, np.eye(11)[np.minimum(shops, 10)])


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


def test_the_limit_counts_the_files_own_cells(load, claims, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 60 * 6)
    assert load(claims.to_csv(index=False)).schema.width > 6
    monkeypatch.setattr(limits, "MAX_CELLS", 60 * 6 - 1)
    with pytest.raises(InputError, match="60 rows and 6 columns"):
        load(claims.to_csv(index=False))


def test_the_schema_says_how_every_column_was_read(load, claims):
    schema = load(claims.assign(note=None, year=2024, **{"odd\x1b[2J": 1}), drop="AGE").schema
    assert Schema.model_validate_json(schema.model_dump_json()) == schema
    assert schema.describe() == [
        "Dates in filed are stored as dates, such as 18 October 2024.",
        "Label fraud: 'yes' is positive (the rarer class), in 12 of 60 rows (20%); 'no' is negative.",
        "Numeric (1): amount (1 missing)",
        "Categorical (2): city (3 levels), insured (2 levels)",
        "Date (1): filed (as days, month, weekday)",
        "Left out because it is taken for an id or a counter (list it in `numeric`, `categorical` or "
        "`text` to keep it): claim_id",
        "Left out because it is in `drop`: age",
        "Left out because it is empty: note",
        "Left out because each is constant: year, odd [2J",
    ]


def test_a_stored_index_is_no_feature_and_not_the_last_column_but_its_dates_count(load, claims, tmp_path):
    claims.sample(frac=1, random_state=0).to_parquet(tmp_path / "shuffled.parquet")
    schema = load(tmp_path / "shuffled.parquet", label="last").schema
    assert (schema.label, len(schema.ids)) == ("fraud", 2)
    claims.set_index("filed").to_parquet(tmp_path / "dated.parquet")
    assert load(tmp_path / "dated.parquet").schema.columns[-1].kind == "date"


def test_a_frames_index_is_read_if_it_may_decide_the_split(load, claims):
    dated = claims.assign(filed=pd.date_range("2024-01-01", periods=len(claims))).set_index("filed")
    assert load(dated).schema.columns[-1].kind == "date"
    repeated = claims.set_axis(pd.Index(np.arange(len(claims)) // 4, name="holder"))
    assert "holder" in load(repeated).schema.ids
    assert load(claims.sample(frac=1, random_state=0)).schema.ids == load(claims).schema.ids


@pytest.mark.parametrize(("ones", "positive"), [(110, "1"), (120, "1"), (121, "0"), (20, "1")])
def test_a_label_of_one_is_the_event_unless_it_is_far_commoner(load, ones, positive):
    frame = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(size=200), "fraud": 1 * (np.arange(200) < ones)}
    )
    assert load(frame).schema.positive == positive
