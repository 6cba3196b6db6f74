import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from threshgrid.tasks.data.formats.files import frame_table
from threshgrid.tasks.data.labels import label_column
from threshgrid.tasks.data.numbers import numeric_column
from threshgrid.tasks.data.settings import DataSettings, FileSettings
from threshgrid.tasks.errors import InputError


def labelled(*labels):
    return "x,fraud\n" + "".join(f"{row % 2}.5,{label}\n" for row, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "settings", "spellings", "expected"),
    [
        (["-1", "1", "1"], {}, ("-1", "1"), [1, 0, 0]),
        (["0.", "1.", "0"], {"positive": 1}, ("1.", "0."), [0, 1, 0]),
        (["TRUE", "FALSE", "TRUE"], {"positive": True}, ("TRUE", "FALSE"), [1, 0, 1]),
        (["no", "yes", "yes"], {"positive": 1}, ("yes", "no"), [0, 1, 1]),
        (["0.0e+00", "1.0e+00", "1.0e+00"], {"positive": "1"}, ("1.0e+00", "0.0e+00"), [0, 1, 1]),
        (["1", "0"], {}, ("1", "0"), [1, 0]),
        (["yes", "no", "yes"], {"prevalence": 0.01}, ("yes", "no"), [1, 0, 1]),
        (["bad", *["ok"] * 4], {"prevalence": 0.01}, ("bad", "ok"), [1, 0, 0, 0, 0]),
        (["a", "b", "c"], {"negative": ["a", "c"]}, ("b", "not b"), [0, 1, 0]),
        (["0", "1", "?", "0"], {"skip_unlabelled": True}, ("1", "0"), [0, 1, 0]),
    ],
)
def test_labels(load, labels, settings, spellings, expected):
    dataset = load(labelled(*labels), **settings)
    assert (dataset.schema.positive, dataset.schema.negative) == spellings
    assert dataset.labels.tolist() == expected


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (["0", "0"], {}, "'0' in every row"),
        (["0", "1", "", "0"], {}, "row 4, column 'fraud': an empty cell.*skip_unlabelled"),
        (["0", "1", "NA", "0"], {"positive": 1}, "row 4"),
        (["no", "yes", "no", "yes", "no", "yse"], {}, "row 7.*'yse' is a third value.*`negative = "),
        (["no", "yes", "no", "maybe"], {"positive": "yes"}, "row 5"),
        (["no", "yes", "no"], {"positive": "yess"}, "Did you mean 'yes'"),
        (["cat", "dog"], {}, "equally common.*positive"),
        (["bad", "ok", "bad"], {"prevalence": 0.01}, "were sampled.*--positive"),
        (["no", *["yes"] * 4], {"prevalence": 0.01}, "were sampled.*--positive"),
        (["a", "b", "b"], {"positive": "a", "negative": "a"}, "includes the positive"),
    ],
)
def test_bad_labels(load, labels, settings, message):
    with pytest.raises(InputError, match=message):
        load(labelled(*labels), **settings)


def test_labels_and_scores_from_any_table():
    table = frame_table(pd.DataFrame({"Y": [0, 1, 0], "s": [1, 2, 3], "t": [0.1, np.nan, 1]}), FileSettings())
    assert label_column(table, "y").values.tolist() == [False, True, False]
    assert numeric_column(table, "S").tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="row 1, column 't'"):
        numeric_column(table, "t")


def test_columns_with_a_role_are_no_features(load, claims):
    claims = claims.assign(side=["train", "Test"] * 30, cost=np.arange(60) % 4)
    dataset = load(claims, weight="age", group="City", time="filed", test_column="side")
    assert [feature.name for feature in dataset.schema.features] == ["amount", "insured", "cost"]
    assert dataset.weights.tolist() == claims.age.tolist()
    assert dataset.groups.tolist() == pd.factorize(claims.city)[0].tolist()
    assert dataset.times.tolist() == (claims.filed.rank(method="dense") - 1).tolist()
    assert dataset.is_test.tolist() == [False, True] * 30
    listed = load(claims, weight="age", features=["city", "age"])
    assert [feature.name for feature in listed.schema.features] == ["age", "city"]


def test_extras(load, claims, tmp_path):
    text = claims.to_csv(index=False)
    dataset = load(text, ids="Claim_ID", drop="age", report_by=["AMOUNT", "city"], cost_columns=["Age"])
    dataset.extras.to_parquet(tmp_path / "extras.parquet")
    expected = {
        "Claim_ID": claims.claim_id,
        "AMOUNT": claims.amount,
        "city": claims.city,
        "Age": claims.age * 1.0,
    }
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "extras.parquet"), pd.DataFrame(expected))
    assert {"amount", "city"} < {feature.name for feature in dataset.schema.features}


def test_a_test_file_is_appended(load, claims, tmp_path):
    test = claims[40:].drop(columns="age").iloc[:, ::-1]
    test.to_csv(tmp_path / "test.csv", index=False)
    claims[:40].to_parquet(tmp_path / "train.parquet")
    dataset = load(tmp_path / "train.parquet", test_path=tmp_path / "test.csv", drop="age")
    np.testing.assert_array_equal(dataset.features, load(claims, drop="age").features)
    assert dataset.is_test.tolist() == [False] * 40 + [True] * 20
    with pytest.raises(InputError, match=r"test\.csv has no column 'age'"):
        load(tmp_path / "train.parquet", test_path=tmp_path / "test.csv")
    test.assign(fraud=["no", None] * 10).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match=r"test\.csv, row 3"):
        load(tmp_path / "train.parquet", test_path=tmp_path / "test.csv", drop="age")


def test_identical_rows_join_their_groups(load):
    text = "x,g,fraud\n1,a,0\n2,a,0\n2,b,1\n0,c,0\n-0.0,d,0\n,e,1\nNaN,f,0\n5,g,0\n"
    assert load(text, drop="g", group_identical=True).groups.tolist() == [0, 1, 1, 2, 2, 3, 3, 4]
    assert load(text, group="g", group_identical=True).groups.tolist() == [0, 0, 0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight": "amount"}, "row 6, column 'amount'"),
        ({"weight": "debt"}, "row 2.*negative"),
        ({"weight": "honest"}, "0 for all positives or for all negatives"),
        ({"cost_columns": ["debt"]}, "row 2.*negative"),
        ({"cost_columns": ["amount"]}, "row 6"),
        ({"group": "amount"}, "row 6.*`group`"),
        ({"time": "closed"}, "row 2.*`time`"),
        ({"time": "city"}, "row 2.*not a date"),
        ({"group": "fraud"}, "`group` and `label`"),
        ({"test_column": "city"}, "`test_value`"),
        ({"report_by": {"city": [1, 2]}}, "row 2.*not a number"),
        ({"standardize": ["amout"]}, "`standardize`.*Did you mean 'amount'"),
        ({"features": ["fraud"]}, "cannot be a feature"),
        ({"features": ["debt"]}, "no column left"),
    ],
)
def test_bad_designs(load, claims, settings, message):
    text = claims.assign(debt=-1, closed=claims.filed[40:], honest=1 * (claims.fraud == "no")).to_csv(
        index=False
    )
    with pytest.raises(InputError, match=message):
        load(text, **settings)


@pytest.mark.parametrize(
    "settings", [{"separator": ";;"}, {"report_by": {"age": [5, 1]}}, {"test_column": "a", "test_path": "b"}]
)
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        DataSettings(label="y", **settings)
