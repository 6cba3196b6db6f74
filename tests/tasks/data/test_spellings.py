"""Dates and amounts as people write them: read alike in training and in new rows, or refused with advice."""

import re
import subprocess
import sys
import tomllib
import uuid
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from babel.dates import format_date

from threshgrid.tasks.data import dates
from threshgrid.tasks.data.encode import NewRows, RecordReader
from threshgrid.tasks.data.formats.files import frame_table
from threshgrid.tasks.data.schema import DAY, Column, Timeline
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.shifts import unit_faults
from threshgrid.tasks.errors import InputError
from threshgrid.threshold import daily

NAN = np.nan
RANDOM = np.random.default_rng(0)
MOMENTS = pd.Timestamp("2023-01-01") + pd.to_timedelta(RANDOM.integers(0, 700 * 1440, 120), "min")
DAYS = MOMENTS.normalize()
AMOUNTS = RANDOM.lognormal(6, 1.5, 120).round(2)
WHOLE = RANDOM.integers(10**3, 10**6, 120)
HEAPED = np.random.default_rng(1).gamma(2, 3000, 120).astype(int)


def days(stamps):
    return np.asarray((pd.DatetimeIndex(stamps) - pd.Timestamp(0)) / pd.Timedelta(days=1))


def frame_of(cells, **others):
    rows = np.arange(len(cells))
    return pd.DataFrame({"x": cells, **others, "other": np.sin(rows), "fraud": rows % 9 == 0})


def new_rows(schema, cells, **settings):
    return NewRows.of(schema, frame_table(frame_of(cells), FileSettings(**settings)))


def assert_read(load, cells, expected, **settings):
    """In a file and a frame, in training, and in new rows: together, alone and as a record."""
    for data in (frame_of(cells).to_csv(index=False), frame_of(cells)):
        dataset = load(data, **settings)
        np.testing.assert_allclose(dataset.features[:, 0], expected, rtol=1e-12)
    schema = type(dataset.schema).model_validate_json(dataset.schema.model_dump_json())
    np.testing.assert_array_equal(new_rows(schema, cells).encode()[0], dataset.features)
    for row in range(min(len(cells), 8)):
        alone = new_rows(schema, cells[row : row + 1]).encode()[0]
        np.testing.assert_array_equal(alone[0, :-1], dataset.features[row, :-1])
        if (quick := RecordReader(schema).read({"x": cells[row], "other": 0.0})) is not None:
            np.testing.assert_array_equal(quick, alone)
    return dataset


@pytest.mark.parametrize(
    ("form", "hours_ahead"),
    [
        ("%Y-%m-%d %H:%M:%S UTC", 0),
        ("%Y-%m-%d %I:%M %p", 0),
        ("%d%b%Y:%H:%M:%S", 0),
        ("%d%b%y:%H:%M:%S", 0),
        ("%Y-%m-%d-%H.%M.%S.%f", 0),
        ("%d-%b-%y %I.%M.%S.%f %p", 0),
        ("%a %b %d %H:%M:%S UTC %Y", 0),
        ("%Y-%m-%d %H:%M:%S EST", -5),
        ("%Y-%m-%d %H:%M:%S PDT", -7),
        ("%Y-%m-%d %H:%M:%S JST", 9),
        ("%Y-%m-%d %H:%M:%S Asia/Tokyo", 9),
        ("%Y-%m-%d %H:%M:%S +0530 IST", 5.5),
        ("%d/%m/%Y %Hh%M", 0),
        ("%d/%b/%Y:%H:%M:%S +0100", 1),
        ("%a %b %d %Y %H:%M:%S GMT-0300 (Brasilia Standard Time)", -3),
        ("%A, %B %d, %Y at %I:%M %p", 0),
        ("%d.%m.%Y %H:%M Uhr", 0),
        ("%Y年%m月%d日 %H時%M分", 0),
        ("%Y%m%dT%H%M%SZ", 0),
        ("%Y%m%d%H%M%S", 0),
        ("%Y%m%d %H:%M", 0),
    ],
)
def test_times(load, form, hours_ahead):
    assert_read(load, [one.strftime(form) for one in MOMENTS], days(MOMENTS) - hours_ahead / 24)


@pytest.mark.parametrize(("morning", "evening"), [("上午", "下午"), ("오전", "오후")])
def test_halves_of_the_day_in_other_languages(load, morning, evening):
    cells = [f"{one:%Y/%m/%d} {morning if one.hour < 12 else evening} {one:%I:%M}" for one in MOMENTS]
    assert_read(load, cells, days(MOMENTS))


@pytest.mark.parametrize(
    "language",
    ["de", "es", "fr", "pt", "pl", "hr", "cs", "ru", "tr", "fi", "hu", "zh", "ja", "ko", "vi", "ar"],
)
@pytest.mark.parametrize("form", ["long", "full", "dd-MMM-yy"])
def test_dates_in_many_languages(load, language, form):
    if form == "dd-MMM-yy" and language in ("zh", "ja", "ko", "vi"):
        form = "medium"
    assert_read(load, [format_date(day, form, language) for day in DAYS], days(DAYS))


def test_a_month_that_training_never_saw_is_read_in_its_language(load):
    for trained, cell, meant in [
        (["4. Jan 2023", "5. Feb 2023", "6. Apr 2023"], "7. Mrz 2024", "2024-03-07"),
        (["4 sty 2023", "5 lut 2023", "6 kwi 2023"], "7 lis 2024", "2024-11-07"),
        (["4 sij 2023", "5 velj 2023", "6 tra 2023"], "7 lis 2024", "2024-10-07"),
    ]:
        assert new_rows(load(frame_of(trained)).schema, [cell]).encode()[0][0, 0] == days([meant])[0]
    with pytest.raises(InputError, match="is not a date"):
        new_rows(load(frame_of(["4 Jan 2023", "5 Feb 2023"])).schema, ["7 lis 2024"]).encode()


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%d-%m", "%Y:%m:%d", "%Y-%j"]
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p"])
def test_a_stored_format_reads_its_days_with_any_time(form, clock):
    table = frame_table(frame_of(MOMENTS.strftime(form + clock)), FileSettings())
    column = Column(name="x", kind="date", date_format=form, parts=("days",))
    np.testing.assert_allclose(dates.read_new_dates(table, "x", column)[0], days(MOMENTS if clock else DAYS))


@pytest.mark.parametrize("form", ["%Y%m%d", "%d%m%y", "%m%d%y", "%Y%m", "%m%Y"])
def test_numbers_are_dates_by_their_values(load, form):
    written = DAYS.strftime(form)
    assert_read(load, [*map(float, written), NAN], [*days(pd.to_datetime(written, format=form)), NAN])


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.integers(10_100, 13_200, 120),
        RANDOM.integers(40_100, 43_100, 120),
        np.r_[RANDOM.integers(10_115, 13_000, 60), RANDOM.integers(80_331, 81_929, 60)],
        RANDOM.choice([12_000, 32_000, 52_000, 72_000, 102_000], 120),
        100 * RANDOM.integers(101, 132, 120),
    ],
)
def test_numbers_that_only_happen_to_be_dates_are_not(load, values):
    assert load(frame_of(values).rename(columns={"x": "date"})).schema.columns[0].kind == "numeric"


def test_a_spreadsheets_day_numbers_are_dates_on_request(load):
    assert_read(load, list(days(MOMENTS) + 25_569), days(MOMENTS), dates="x")
    assert_read(load, [11_000, 40_101, 42_001], [-14_569, 14_532, 16_432], dates="x")
    assert_read(load, list(np.rint(86_400 * days(MOMENTS))), days(MOMENTS), dates="x")
    assert "day numbers" in load(frame_of(days(DAYS) + 25_569), time="x").schema.notes[0]
    for counter in (np.arange(731), np.arange(0, 172_793, 8)):
        assert not dates.numbers_are_dates(frame_table(frame_of(counter), FileSettings()), "x", is_time=True)


@pytest.mark.parametrize("zero", ["0000-00-00", "0000-00-00 00:00:00", "0001-01-01T00:00:00"])
def test_a_date_of_zeros_is_missing(load, zero):
    assert_read(load, [zero, *DAYS.strftime("%Y-%m-%d")], [NAN, *days(DAYS)])


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%Y%m%d", "%Y-%m-%d %H:%M:%S", "%d %b %Y"])
def test_no_end_is_no_date_but_is_told_apart(load, form):
    never, written = datetime(9999, 12, 31).strftime(form), list(DAYS.strftime(form))
    dataset = assert_read(load, [never, None, *written], [NAN, NAN, *days(DAYS)])
    assert dataset.schema.features[-2].name == "x (no end)"
    np.testing.assert_array_equal(dataset.features[:3, -2], [1, NAN, 0])
    assert_read(load, [never, *written], [NAN, *days(DAYS)], missing=[never])
    first_seen = new_rows(load(frame_of(written)).schema, [never]).encode()[0]
    assert first_seen[0, 0] == days(DAYS).max() + 1


def test_typed_dates_have_no_end_and_markers_too(load, tmp_path):
    stamps = pa.array([datetime(9999, 12, 31), datetime(1900, 1, 1), *DAYS], pa.timestamp("us"))
    pq.write_table(pa.table({"x": stamps, "fraud": np.arange(122) % 9 == 0}), tmp_path / "in.parquet")
    dataset = load(tmp_path / "in.parquet", missing="1900-01-01")
    np.testing.assert_array_equal(dataset.features[:, 0], [NAN, NAN, *days(DAYS)])
    np.testing.assert_array_equal(dataset.features[:3, -1], [1, NAN, 0])
    assert RecordReader(dataset.schema).read({"x": datetime(1900, 1, 1)}) is None


def test_an_older_model_reads_a_far_date_as_it_learned_it():
    table = frame_table(frame_of(["9999-12-31"]), FileSettings())
    assert dates.read_new_dates(table, "x", Column(name="x", kind="date", parts=("days",))) == [2_932_896]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%H:%M"])
@pytest.mark.parametrize("word", ["today", "now", "Now"])
def test_no_word_is_the_moment_of_the_run(load, form, word):
    with pytest.raises(InputError, match=f"'{word}' is not a date"):
        load(frame_of([*MOMENTS.strftime(form), word]))


@pytest.mark.parametrize(
    ("form", "cell"), [("%Y-%m-%dT%H:%M", "2023-02-30T10:30"), ("%d.%m.%Y", "31.04.2023")]
)
def test_a_day_that_does_not_exist(load, form, cell):
    with pytest.raises(InputError, match="there is no such day"):
        load(frame_of([*MOMENTS.strftime(form), cell]))


def european(amount):
    return f"{amount:,.2f}".translate(str.maketrans(".,", ",."))


@pytest.mark.parametrize(
    "form",
    ["R$ {}", "S/ {}", "{} zł", "{} Kč", "CHF {}", "{} EUR", "₩{}", "Rs. {}", "R {}", "US${}", "${} USD"],
)
@pytest.mark.parametrize("write", [european, "{:,.2f}".format])
def test_currencies(load, form, write):
    cells = [form.format(write(amount)) for amount in AMOUNTS]
    schema = assert_read(load, [f"-{cells[0]}", *cells[1:]], [-AMOUNTS[0], *AMOUNTS[1:]]).schema
    for cell, is_fault in ((cells[1], False), ("£5", True)):
        new = new_rows(schema, [cell])
        assert bool(list(unit_faults(new, new.encode()[0]))) == is_fault


@pytest.mark.parametrize("form", ["Rs.{}", "Rs. {:,}/-", "{}/=", "RM{}", "KSh {}", "~{}", "≈ {}"])
def test_whole_amounts(load, form):
    assert_read(load, [form.format(amount) for amount in HEAPED], HEAPED, decimal=".")


def test_a_rough_number_is_that_number(load):
    assert_read(load, ["~12.4", "3.5", "~ -2"], [12.4, 3.5, -2])


def test_durations_in_several_units(load):
    assert_read(load, ["5h 40m", "45m", "1d 2h", "2 hrs 5 mins", "3m20s"], [20_400, 2700, 93_600, 7500, 200])
    assert_read(load, ["2 minutes 5 seconds", "1 hour 1 second", "40 seconds"], [125, 3601, 40])


def test_the_dates_of_dot_net(load):
    cells = [f"/Date({one.value // 10**6})/" for one in MOMENTS]
    assert_read(load, ["/Date(-86400000+0100)/", "/Date(0)/", *cells], [-1, 0, *days(MOMENTS)])


@pytest.mark.parametrize(
    "form", ["{:02}:00-{:02}:00", "{:02}:00 - {:02}:00", "{}:30-{}:30", "Mon {}:00-{}:00"]
)
def test_a_shift_is_a_category(load, form):
    cells = [form.format(start, (start + hours) % 24) for start in range(24) for hours in (4, 8)]
    assert set(load(frame_of(cells * 3)).schema.columns[0].levels) == set(cells)


def test_a_time_of_day_with_seconds_may_have_an_offset(load):
    assert_read(load, ["07:00:00-05:00", "09:00:00-05:00"], days(["1900-01-01 12:00", "1900-01-01 14:00"]))


@pytest.mark.parametrize(
    ("form", "stated"),
    [
        ("%F %T-05:00", None),
        ("%F %T EST", None),
        ("%d/%b/%Y:%T -0500", None),
        ("%m/%d/%Y %I:%M %p America/New_York", None),
        ("%d.%m.%Y %R", None),
        ("%a %b %d %T PST %Y", None),
        ("%a %b %d %Y %T GMT-0800 (Pacific Standard Time)", None),
        ("%d/%m/%Y %T -0800", "%d/%m/%Y %H:%M:%S %z"),
        ("%d/%m/%Y %T Asia/Tokyo", "%d/%m/%Y %H:%M:%S %Z"),
        ("%R-%d-%m-%Y", "%H:%M-%d-%m-%Y"),
        ("%d %b %Y %T GMT", "%d %b %Y %H:%M:%S GMT"),
        ("%R %^b %d %Y", "%H:%M %b %d %Y"),
        ("%FT%T-05:00[America/New_York]", None),
        ("%Y%m%dT%H%M%S-0500", "%Y%m%dT%H%M%S%z"),
    ],
)
def test_a_rows_day_is_that_of_its_own_clock_in_any_format(load, form, stated):
    cells = [one.strftime(form) for one in MOMENTS]
    schema = load(frame_of(cells), date_format=stated).schema
    timeline = Timeline(column=schema.columns[0], ticks=DAY, has_days=True)
    new = new_rows(schema.model_copy(update={"timeline": timeline}), cells, date_format=stated)
    np.testing.assert_array_equal(new.keys(daily.DAYS), days(DAYS))


def test_a_minus_sign_may_follow(load):
    assert_read(load, ["288,04-", "1.200,50", "3,00-"], [-288.04, 1200.5, -3])
    assert_read(load, ["kr 50,-", "kr 1.200,50", "kr 3,-"], [50, 1200.5, 3])


def test_full_width_digits(load):
    wide = {code: code + 0xFEE0 for code in b"0123456789./"}
    assert_read(load, [f"{one:.2f}".translate(wide) for one in AMOUNTS], AMOUNTS)
    assert_read(load, [day.translate(wide) for day in DAYS.strftime("%Y/%m/%d")], days(DAYS))


def test_hours_beyond_a_day_are_durations(load):
    assert_read(load, ["1:00:00", "125:00:01", "0:30:00"], [3600, 450_001, 1800])


def test_a_result_beyond_a_limit_lies_just_beyond_it(load):
    assert_read(load, ["<0.5", "0.5", "> 60", "8.8", "<=2", "1"], [0.495, 0.5, 60.6, 8.8, 2, 1])
    assert_read(load, ["<0,5"] * 30 + list("123456"), [0.495] * 30 + [1, 2, 3, 4, 5, 6])
    assert load(frame_of(["<30", ">30", "NO"] * 9)).schema.columns[0].kind == "categorical"


def test_a_marker_is_found_in_float32(load):
    dataset = assert_read(load, np.float32([1.5, -999.9, 2.5]), [1.5, NAN, 2.5], missing=-999.9)
    assert RecordReader(dataset.schema).read({"x": float(np.float32(-999.9)), "other": 1}) is None


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"C-{n:06d}",
        lambda n: f"2024-{n:06d}",
        lambda n: f"INV {n}",
        lambda n: f"INV-2024-{n % 997}",
        lambda n: f"SR{n}",
        lambda n: f"CAD-{n}",
        lambda n: f"{n:06d}{'AB'[n % 2]}",
        lambda n: f"SET-{n % 90 + 10}",
        lambda n: f"2024-03-{n % 28 + 1:02d}-{n:06d}",
        lambda n: str(uuid.UUID(int=n**6)),
        lambda n: f"+1 (415) {n % 900 + 100}-{n % 9973:04d}",
        lambda n: f"06 {n % 89 + 10} {n % 13 + 10} {n % 31 + 10} {n % 71 + 10}",
        lambda n: f"10.{n % 12 + 1}.{n % 28 + 1}.{n % 251}",
        lambda n: f"10.0.{n % 28}.{n % 251}:80",
        lambda n: f"00:1A:{n % 89 + 10}:{n % 59:02d}:{n % 23:02d}:5E",
        lambda n: f"anna{n % 9973}@example.org",
        lambda n: f"SW{n % 19} {n % 9}AB",
        lambda n: f"{n % 8999 + 1000} {'ABCDEFG'[n % 7]}K",
        lambda n: f"{n % 89999 + 10000}-{n % 9973:04d}",
        lambda n: f"{n % 4 + 1}.{n % 11 + 1}.{n % 23}",
        lambda n: f"v{n % 4}.{n % 23 + 10}",
        lambda n: f"R{n % 5 + 1}.{n % 12 + 1:02d}.{n % 19 + 10}",
        lambda n: f"K{n % 89 + 10}.{n % 97:02d}",
        lambda n: f"INV-2023-{n % 12 + 1:02d}-{n % 28 + 1:02d}-{n % 23:02d}",
        lambda n: f"ORD-2023{n % 12 + 1:02d}{n % 28 + 1:02d}-{n % 23:02d}{n % 59:02d}00",
        lambda n: f"2023{n % 12 + 1:02d}{n % 28 + 1:02d}-{n % 47:06d}",
        lambda n: f"10.{n % 12 + 1}.{n % 19}.{n % 47 + 10}",
        lambda n: f"2023-{n % 999 + 1:03d}",
        lambda n: f"{n % 5 + 1}-{n % 9 + 1}-{n % 7 + 1}",
        lambda n: f"{n % 397 + 1} {('Main St', 'High St', 'Oak Ave')[n % 3]}",
        lambda n: f"{n % 397 + 1} Main St",
        lambda n: f"{n % 397 + 1} rue Hugo",
        lambda n: f"{10**6 // (n % 997 + 9)} {('Broadway', 'Kingsway')[n % 2]}",
        lambda n: f"user{10**6 // (n % 997 + 9)}",
        lambda n: f"{n % 31 + 1} Main Street, Flat {n % 11 + 1}",
        lambda n: f"Called back on 2024-03-{n % 28 + 1:02d} at 10:{n % 59:02d} and paid ${n % 97}.50",
    ],
)
def test_ids_and_free_text_are_neither_refused_nor_read_as_numbers(load, spell):
    cells = [spell(int(number)) for number in WHOLE]
    for repeats in (1, 4):
        kinds = {column.name: column.kind for column in load(frame_of(cells * repeats)).schema.columns}
        has_words = any("Oak Ave" in cell for cell in cells)  # the others differ only in their numbers
        assert kinds.get("x") in ("text" if has_words else None, "categorical")


@pytest.mark.parametrize("form", ["SR{}", "RM{}", "INV {}", "KSh {}", "No.{}", "{}GB", "2023-{:03d}"])
@pytest.mark.parametrize("first", [1, 950])
def test_a_counter_is_an_id_whatever_stands_beside_it(load, form, first):
    assert load(frame_of([form.format(first + row) for row in range(120)])).schema.ids == ("x",)


@pytest.mark.parametrize("form", ["Store {}", "SR{}", "{}A"])
def test_codes_of_which_the_first_are_the_commonest_are_categories(load, form):
    cells = [form.format(rank) for rank in range(1, 150) for _ in range(600 // rank)]
    assert load(frame_of(cells)).schema.columns[0].kind == "categorical"


def test_plain_files_do_not_load_the_languages(tmp_path):
    texts = {"a": DAYS.strftime("%d %b %Y"), "b": [f"C-{n}" for n in WHOLE], "c": [f"${n}" for n in AMOUNTS]}
    frame_of(MOMENTS.strftime("%m/%d/%Y %I:%M %p"), **texts).to_csv(tmp_path / "in.csv", index=False)
    code = (
        "import sys; from threshgrid.tasks.data.prepare import DataSettings, prepare;"
        "prepare(DataSettings(path=sys.argv[1], label='fraud')); assert 'babel' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "in.csv"], check=True)


ISO = list(DAYS.strftime("%Y-%m-%d"))
UNKNOWN = list(MOMENTS.strftime("%H:%M %d.%m.%Y"))
KILOS = [f"{number} kg" for number in range(40, 80)] * 3
DOUBTFUL = ["01/02/2024", "03/04/2024", "05/04/2024"]
LEVELS = "levels"


@pytest.mark.parametrize(
    ("cells", "settings", "key", "expected"),
    [
        (["1", "2", "12a", "4"], {"missing": [2]}, "missing", [1, NAN, NAN, 4]),
        (["1", "2", "x" * 90, "4"], {}, "missing", [1, 2, NAN, 4]),
        (["1", "2", "12a", "4"], {}, "categorical", LEVELS),
        (["1", "2", "12a", "4"], {"numeric": ["X", "other"]}, "categorical", LEVELS),
        (["1", "2", "12a", "4"], {"drop": ["spare"]}, "drop", None),
        (["1", "2", "inf"], {}, "missing", [1, 2, NAN]),
        ([1, 2, np.inf], {}, "missing", [1, 2, NAN]),
        (np.float32([1, 2, 3.4028235e38]), {}, "missing", [1, 2, NAN]),
        (["2 days", "1 day", "3 days", "soon"], {}, "missing", [172_800, 86_400, 259_200, NAN]),
        ([[1], [], [2]], {}, "drop", None),
        (["1,234", "5,678", "9"], {}, "decimal", [1234, 5678, 9]),
        (["1.234", "5.678", "2,5"], {"decimal": "."}, "decimal", [1234, 5678, 2.5]),
        (KILOS, {}, "numeric", list(range(40, 80)) * 3),
        ([f"R{one:.2f}" for one in AMOUNTS], {}, "numeric", AMOUNTS),
        ([f"{one}GB" for one in HEAPED], {}, "numeric", HEAPED),
        ([f"{one}GB" for one in WHOLE], {}, "numeric", WHOLE),
        ([f"Kshs {one}" for one in HEAPED], {}, "numeric", HEAPED),
        ([f"{one} Sq Ft" for one in HEAPED], {}, "numeric", HEAPED),
        (KILOS, {}, "categorical", LEVELS),
        ([f"Fr. {european(one)}" for one in AMOUNTS], {}, "numeric", AMOUNTS),
        ([f"{one:.2f} {'CR' if one > 400 else 'DR'}" for one in AMOUNTS], {}, "ids", None),
        ([f"{('USD', 'EUR', 'GBP', 'CHF')[n % 4]} {n / 100:.2f}" for n in WHOLE], {}, "ids", None),
        (UNKNOWN, {"ids": ["spare"]}, "ids", None),
        (UNKNOWN, {}, "categorical", LEVELS),
        (DOUBTFUL, {}, "date_format", days(["2024-01-02", "2024-03-04", "2024-05-04"])),
        (DOUBTFUL, {"date_format": "%Y-%j"}, "date_format", days(["2024-01-02", "2024-03-04", "2024-05-04"])),
        (list(DAYS.strftime("%m/%d/%Y")), {"date_format": "%d/%m/%Y"}, "date_format", days(DAYS)),
        ([*ISO, "2023-02-30"], {}, "missing", [*days(DAYS), NAN]),
        ([*ISO, "today"], {}, "missing", [*days(DAYS), NAN]),
        ([*ISO, "today"], {"dates": "x"}, "categorical", LEVELS),
    ],
)
def test_the_advice_of_a_refusal_works(load, cells, settings, key, expected):
    frame = frame_of(cells, spare=np.cos(np.arange(len(cells))))
    with pytest.raises(InputError, match="column 'x'") as refusal:
        load(frame, **settings)
    advised = re.search(rf"`{key} = [^`]+`( and `[^`]+`)*", str(refusal.value))[0]
    dataset = load(frame, **settings | tomllib.loads("\n".join(re.findall("`([^`]+)`", advised))))
    first = dataset.schema.columns[0]
    if expected is None:
        assert first.name == ("other" if settings else "spare")
    elif expected is LEVELS:
        assert (first.name, set(first.levels)) == ("x", set(cells))
    else:
        np.testing.assert_array_equal(dataset.features[:, 0], expected)


@pytest.mark.parametrize(
    "form",
    [
        "%b %d %H:%M:%S",
        "%Y%m%d_%H%M%S",
        "[%d/%b/%Y:%H:%M:%S %z]",
        "%Y_%m_%d",
        "%d/%m/%Y %I %p",
        "%b %y",
        "%Y%m%d-%H%M%S",
        "%Y-%j",
        "%G-W%V-%u",
        "%Y-%m-%d-%H",
        "%y%m%d %H:%M",
        "dt=%Y_%m_%d",
    ],
)
def test_an_unknown_spelling_is_refused_until_it_is_given(load, form):
    written = MOMENTS[MOMENTS.strftime("%m%d") != "0229"].tz_localize("UTC").strftime(form)
    with pytest.raises(InputError, match=r"column 'x'.*looks like a date.*`date_format`"):
        load(frame_of(written))
    meant = pd.to_datetime(written, format=form).tz_localize(None)
    assert_read(load, list(written), days(meant), date_format=form)


def test_the_days_of_part_of_a_year_are_no_counter(load):
    with pytest.raises(InputError, match="looks like a date"):
        load(frame_of([f"2023-{day:03d}" for day in range(1, 90)] * 3))


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: f"令和{day.year - 2018}年{day.month}月{day.day}日",
        lambda day: f"{day.year - 1911}/{day:%m/%d}",
        lambda day: f"{day.year - 1911}/{day.month}/{day.day}",
        lambda day: day.strftime(("%m/%d/%Y", "%b %d, %Y", "%d %B %Y")[day.day % 3]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 4])
def test_dates_that_no_format_reads_are_refused_until_they_are_rewritten(load, spell, repeats):
    with pytest.raises(InputError, match=r"column 'x'.*looks like a date.*rewrite its dates as 2024-12-31"):
        load(frame_of([spell(day) for day in DAYS] * repeats))
    assert_read(load, ISO, days(DAYS))


def test_an_amount_in_two_units_is_refused(load):
    with pytest.raises(InputError, match=r"column 'x'.*Rewrite the cells as plain numbers in one unit"):
        load(frame_of([f"{n % 13 + 7} st {n % 14} lb" for n in WHOLE]))


@pytest.mark.parametrize(
    ("trained", "cell", "expected"),
    [
        (AMOUNTS, "unknown", NAN),
        (AMOUNTS, "1e60", NAN),
        ([0.5, 20.25, 9000.5], "1,234", 1234),
        (ISO, "01/02/2024", days(["2024-01-02"])[0]),
        (DAYS.strftime("%d/%m/%Y"), "12/31/2024", days(["2024-12-31"])[0]),
        (DAYS.strftime("%d/%m/%Y"), "30/02/2024", NAN),
    ],
)
def test_the_advice_on_a_new_row_works(load, trained, cell, expected):
    schema = load(frame_of(trained)).schema
    with pytest.raises(InputError, match="column 'x'") as refusal:
        new_rows(schema, [cell]).encode()
    advised = tomllib.loads(re.search(r"`(\w+ = [^`]+)`", str(refusal.value))[1])
    np.testing.assert_array_equal(new_rows(schema, [cell], **advised).encode()[0][0, 0], expected)


def test_two_unknown_spellings_can_both_be_given(load):
    frame = frame_of(UNKNOWN, y=DAYS.strftime("paid %Y/%d/%m"))
    with pytest.raises(InputError, match=r"(?s)'x'.*`date_format`.*Put \| between.*'y'.*`date_format`"):
        load(frame)
    dataset = load(frame, date_format="%H:%M %d.%m.%Y|paid %Y/%d/%m")
    np.testing.assert_allclose(dataset.features[:, [0, 5]].T, [days(MOMENTS), days(DAYS)])


def test_a_stated_decimal_mark_leaves_a_column_that_plainly_has_the_other(load):
    frame = frame_of(["1,234", "5,678", "9"], a=["1,5", "2,25", "3"], b=["1.5", "2.25", "3"])
    assert load(frame, decimal=",").features[0, :3].tolist() == [1.234, 1.5, 1.5]
