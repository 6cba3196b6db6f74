from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from threshgrid.tasks.errors import InputError

SHARED = Path(__file__).parents[5] / "shared" / "data"


def assert_same(found, expected):
    assert _folded(found) == _folded(expected)
    assert found.features.tobytes() == expected.features.tobytes()
    assert found.labels.tolist() == expected.labels.tolist()
    assert found.extras.to_dict("list") == expected.extras.to_dict("list")


def _folded(dataset):
    return str(dataset.schema.features).casefold()


def test_a_frame_gives_the_values_that_it_holds(load, claims):
    dataset = load(claims)
    expected = {
        "filed (days)": (claims.filed - pd.Timestamp("1970-01-01")).dt.days,
        "filed (month)": claims.filed.dt.month,
        "filed (weekday)": claims.filed.dt.day_of_week,
        "amount": claims.amount,
        "age": claims.age,
        "city": claims.city.map({"Lyon": 0, "New York": 1, "Zürich": 2}),
        "insured": claims.insured,
    }
    assert [feature.name for feature in dataset.schema.features] == list(expected)
    np.testing.assert_array_equal(dataset.features, pd.DataFrame(expected).to_numpy(float))
    assert dataset.features.flags.f_contiguous
    assert dataset.labels.tolist() == (claims.fraud == "yes").tolist()
    assert dataset.extras.claim_id.tolist() == claims.claim_id.tolist()


@pytest.mark.parametrize(
    "ending", ["csv", "CSV", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "parquet", "xlsx"]
)
def test_every_format_gives_the_same_arrays(load, claims, tmp_path, ending):
    path = tmp_path / f"claims.{ending}"
    {"parquet": claims.to_parquet, "xlsx": claims.to_excel}.get(ending, claims.to_csv)(path, index=False)
    assert_same(load(path), load(claims))


def test_zstandard(load, claims, tmp_path):
    with pa.output_stream(tmp_path / "claims.csv.zst") as file:
        file.write(claims.to_csv(index=False).encode())
    assert_same(load(tmp_path / "claims.csv.zst"), load(claims))


@pytest.mark.parametrize(
    "options",
    [
        {"sep": "\t"},
        {"sep": "|", "quoting": 1},
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"},
        {"decimal": ",", "date_format": "%d/%m/%Y"},
        {"lineterminator": "\r\n", "na_rep": "N/A", "date_format": "%b %d, %Y"},
        {"lineterminator": "\r", "date_format": "%m/%d/%y"},
    ],
)
def test_dialects(load, claims, options):
    assert_same(load(claims.to_csv(index=False, **options)), load(claims))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: "Claims, as of 2024\n\n" + text,
        lambda text: "Claims,,,,,,\n,,,,,,\n" + text + ",,,,,,\n\n",
        lambda text: "Case,Case,Money,Person,Person,,\n" + text,
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("\n", "\n \n"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("Lyon", "LYON", 1).replace("yes", "Yes", 1).replace("fraud", "Fraud "),
    ],
)
def test_untidy_files(load, claims, change):
    found, expected = load(change(claims.to_csv(index=False))), load(claims)
    assert found.features.tobytes() == expected.features.tobytes()
    assert found.labels.tolist() == expected.labels.tolist()


def test_floats_are_rounded_correctly(column):
    values = np.random.default_rng(1).normal(size=300) * 10.0 ** np.arange(-270, 30)
    assert column(*map(repr, values.tolist())).features[:, 0].tolist() == values.tolist()


def test_text_far_below_long_fractions_is_still_judged(column):
    cells = [f"{row % 7}.123456789" for row in range(400)]
    assert np.isnan(column(*cells, "?").features[-1, 0])
    with pytest.raises(InputError, match="row 402, column 'x': 'oops'"):
        column(*cells, "oops")


def test_rows_are_numbered_as_in_the_file(load):
    with pytest.raises(InputError, match="row 8, column 'a': 'x'"):
        load("Title\n\na,fraud\n1,0\n\n  \n2,1\nx,0\n3,0\n")


def test_a_file_without_a_header(load):
    text = "1.5,7,0\n2.5,3,1\n0.5,7,0\n"
    with pytest.raises(InputError, match=r"row 1 looks like data.*--no-header"):
        load(text, label="last")
    dataset = load(text, label="last", header=False)
    assert dataset.schema.label == "column_3"
    assert dataset.features.tolist() == [[1.5, 7], [2.5, 3], [0.5, 7]]


def test_numbers_as_column_names(load):
    assert len(load("0,1,2,fraud\n5,6,7,0\n1,1,1,1\n5,6,7,0\n").labels) == 3
    assert len(load("450,700,fraud\n5,6,0\n1,1,1\n5,6,0\n", header_row=1).labels) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('fraud,a\n0,x\n1,y\n0,"z\n1,x\n0,y\n', "row 4.*opens a quote that swallows the rows"),
        ("a,a,fraud\n1,2,0\n", "2 columns named 'a'"),
        ("a,b,fraud\n1,2,0\n1,2,5,1\n3,4,0\n", "row 3 has 4 cells"),
        ("a,b,fraud\n1,5,2,0\n1,2,5,1\n", "3 column names, but rows of 4"),
        ("a:b:fraud\n1:2:0\n", "one column.*`separator`"),
        ("a,frawd\n1,0\n", "Did you mean 'frawd'"),
        ('a,b,fraud\n1,2,0\n3,"4,1\n5,6,0\n7,8,1\n', "row 3"),
    ],
)
def test_broken_files(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "csv.gz", "csv.xz", "csv.bz2", "zip", "xls", "arff"])
def test_a_file_that_is_not_what_its_name_says(load, ending):
    with pytest.raises(InputError, match=rf"claims\.{ending}"):
        load("a,fraud\n1,0\n", name=f"claims.{ending}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_not_guessed(load, claims, tmp_path, encoding):
    claims.to_csv(tmp_path / "claims.csv", index=False, encoding=encoding)
    with pytest.raises(InputError, match=f'encoding = "{encoding}"'):
        load(tmp_path / "claims.csv")
    assert_same(load(tmp_path / "claims.csv", encoding=encoding), load(claims))


def test_sheets(load, claims, tmp_path):
    path = tmp_path / "claims.xlsx"
    with pd.ExcelWriter(path) as book:
        claims[:9].to_excel(book, sheet_name="Old", index=False)
        claims.to_excel(book, sheet_name="2024", index=False, startrow=3, startcol=2)
    with pytest.raises(InputError, match=r"several sheets.*`sheet = "):
        load(path)
    assert_same(load(path, sheet=2024), load(claims))


def test_arff(load):
    dataset = load(
        "% comment\n@RELATION r\n@ATTRIBUTE 'net pay' NUMERIC\n@attribute grade {1,2}\n"
        "@attribute town string\n@attribute fraud {no,yes}\n@DATA\n"
        "1.5, 2, 'Bath, UK', no\n\n?,1,\"L'Aquila\",yes\n3,?,'L\\'Aquila',no\n",
        name="claims.arff",
    )
    levels = {feature.name: feature.levels for feature in dataset.schema.features}
    assert levels == {"net pay": None, "grade": ("1", "2"), "town": ("Bath, UK", "L'Aquila")}
    np.testing.assert_array_equal(dataset.features, [[1.5, 1, 0], [np.nan, 0, 1], [3, np.nan, 1]])


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
@pytest.mark.parametrize(
    ("name", "settings", "shape", "positives"),
    [
        ("bank-additional.csv", {"label": "y"}, (4119, 20), 451),
        ("sick.arff", {"label": "Class"}, (3772, 27), 231),
        ("eighthr.data", {"label": "last", "header": False, "time": "first"}, (2534, 72), 160),
    ],
)
def test_real_files(load, name, settings, shape, positives):
    dataset = load(SHARED / name, **settings)
    assert (dataset.features.shape, dataset.labels.sum()) == (shape, positives)
