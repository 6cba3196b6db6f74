"""`predict` reads a row as training would have, or stops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import command, run_here, small_study

from threshgrid import load_model
from threshgrid.tasks.errors import InputError

ROWS = 400


def claims():
    random = np.random.default_rng(0)
    fraud = random.permutation(ROWS) < 60
    return pd.DataFrame(
        {
            "claim_id": [f"C{number:04d}" for number in range(ROWS)],
            "ratio": (random.random(ROWS) + fraud / 2).round(3) + 1,
            "amount": random.lognormal(6, 1, ROWS).round(2),
            "visits": np.where(random.random(ROWS) < 0.1, np.nan, random.poisson(3, ROWS)),
            "share": random.integers(1, 60, ROWS) / 100,
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 15_000, ROWS), "D"),
            "city": random.choice(["Zürich", "São Paulo", "Lyon, Rhône", None], ROWS),
            "zip": random.choice(["01234", "00501", "90210"], ROWS),
            "insured": random.random(ROWS) < 0.5,
            "y": np.where(fraud, "fraud", "fine"),
        }
    )


CLAIMS = claims()
AS_TYPED = CLAIMS.assign(share=(100 * CLAIMS.share).round().astype(int).astype(str) + "%")
EUROPEAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "index": False}
WRITERS = {
    "european.csv": lambda rows, path: AS_TYPED.loc[rows.index].to_csv(path, **EUROPEAN),
    "plain.csv": lambda rows, path: rows.to_csv(path, index=False),
    "indexed.csv.gz": lambda rows, path: rows.to_csv(path),
    "tabs.tsv": lambda rows, path: rows.to_csv(path, sep="\t", index=False),
    "rows.parquet": lambda rows, path: rows.to_parquet(path),
    "rows.xlsx": lambda rows, path: rows.to_excel(path, index=False),
    "rows.ods": lambda rows, path: rows.to_excel(path, index=False),
    "rows.feather": lambda rows, path: rows.reset_index(drop=True).to_feather(path),
    "rows.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
    "rows.dta": lambda rows, path: rows.fillna({"city": ""}).to_stata(path, write_index=False, version=118),
}


def predict(model, path, *options):
    out = path.with_name("scored.parquet")
    said = command("predict", model, path, "--out", out, *options).output
    return pd.read_parquet(out), " ".join(said.split())


def predict_rows(model, rows, *options):
    rows.to_csv(model.with_name("new.csv"), index=False)
    return predict(model, model.with_name("new.csv"), *options)


def fitted(folder, name, **data):
    study = small_study(ratios="original", data={"path": folder / name, "label": "y"} | data)
    run_here(study, folder / "run")
    command("fit", folder / "run", "--out", folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("european")
    AS_TYPED.to_csv(folder / "train.csv", encoding="cp1252", **EUROPEAN)
    return fitted(folder, "train.csv", encoding="cp1252")


@pytest.fixture(scope="module")
def whole(model):
    return predict(model, model.with_name("train.csv"), "--set", "encoding=cp1252")[0]


@pytest.fixture(scope="module")
def loaded(model, tmp_path_factory):
    """The model of the European file, and one of a sheet."""
    folder = tmp_path_factory.mktemp("typed")
    CLAIMS.to_excel(folder / "train.xlsx", index=False)
    return load_model(model), load_model(fitted(folder, "train.xlsx"))


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(st.integers(0, ROWS - 1), min_size=1, max_size=12, unique=True))
def test_any_rows_in_any_format_get_the_scores_that_they_got_in_the_whole(model, loaded, whole, name, rows):
    WRITERS[name](CLAIMS.iloc[rows], model.with_name(name))
    for one in loaded:
        scored = one.predict(model.with_name(name))
        np.testing.assert_allclose(scored.score, whole.score[rows], rtol=1e-9)
        assert list(scored.claim_id) == list(CLAIMS.claim_id[rows])


def test_text_in_one_cell_of_a_sheet_changes_no_other(model, whole):
    rows = CLAIMS[:40].astype({"ratio": object})
    rows.loc[0, "ratio"] = "n/a"
    rows.to_excel(model.with_name("mixed.xlsx"), index=False)
    np.testing.assert_allclose(predict(model, model.with_name("mixed.xlsx"))[0].score[1:], whole.score[1:40])


@pytest.mark.parametrize(
    ("column", "rows", "message"),
    [
        ("share", CLAIMS[:1].assign(share=5), "'5' in row 2, where training had %"),
        ("visits", CLAIMS[:1].assign(visits="5%"), "'5%' in row 2, where training had no unit"),
        ("amount", CLAIMS.assign(amount=CLAIMS.amount * 100), "another scale"),
        ("amount", CLAIMS[:50].assign(amount=CLAIMS.amount / 1000), "another scale"),
        ("amount", CLAIMS.assign(amount=CLAIMS.amount * 10), "another scale"),
        ("amount", CLAIMS.assign(amount=0), "is 0 in 400 of 400 rows"),
        ("ratio", CLAIMS[:5].assign(ratio=None), "empty in 5 of 5 rows"),
        ("visits", CLAIMS.assign(visits=CLAIMS.visits[::2]), "empty in"),
        ("born", CLAIMS.assign(born=None), "empty in"),
        ("zip", CLAIMS.drop(columns="zip"), "lacks the column"),
    ],
)
def test_a_column_that_is_not_what_it_was_stops_it_until_it_is_allowed(model, column, rows, message):
    with pytest.raises(InputError, match=f"{message}.*--allow {column}\\."):
        predict_rows(model, rows)
    assert predict_rows(model, rows, "--allow", column.upper())[0].score.notna().all()


@pytest.mark.parametrize(
    "rows",
    [
        CLAIMS[:1].assign(ratio=None),
        CLAIMS[:1].assign(amount=1e7),
        CLAIMS.assign(ratio=CLAIMS.ratio[3:]),
        CLAIMS.assign(amount=CLAIMS.amount * 1.5),
        CLAIMS.nlargest(20, "amount"),
        CLAIMS.nsmallest(20, "amount"),
    ],
)
def test_gaps_outliers_and_drift_are_scored(model, rows):
    assert predict_rows(model, rows)[0].score.notna().all()


def test_a_row_with_only_its_id_gets_no_decision(model, whole):
    scored, said = predict_rows(model, pd.concat([CLAIMS[:50], pd.DataFrame({"claim_id": list("abcdefgh")})]))
    assert list(scored.decision[:50]) == list(whole.decision[:50])
    assert scored[50:][["score", "decision"]].isna().all(axis=None)
    assert "no decision for 8 rows with none of the model's columns filled. The first is row 52" in said


def test_a_bad_cell_stops_it_unless_such_rows_are_set_aside(model, whole):
    rows = CLAIMS.astype({"amount": object})
    rows.loc[7, "amount"] = "unknown"
    with pytest.raises(InputError, match=r"row 9, column 'amount': 'unknown'.*--skip-bad-rows"):
        predict_rows(model, rows)
    scored, said = predict_rows(model, rows, "--skip-bad-rows")
    np.testing.assert_allclose(scored.score, whole.score.mask(whole.row == 7))
    assert "no decision for 1 row with a cell that cannot be read" in said


def test_a_batch_with_no_rows_gives_an_empty_output(model):
    scored, _ = predict_rows(model, CLAIMS[:0])
    assert (list(scored), len(scored)) == (
        ["claim_id", "row", "score", "probability", "decision", "caution"],
        0,
    )


def test_a_batch_without_its_id_column_says_so(model):
    assert "lacks the id column 'claim_id'" in predict_rows(model, CLAIMS.drop(columns="claim_id"))[1]


def test_the_training_files_encoding_is_not_assumed(model):
    with pytest.raises(InputError, match=r'not utf-8.*encoding = "cp1252"'):
        predict(model, model.with_name("train.csv"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: [lines[0], f"{lines[1]},1"], "10 column names, but rows of 11 cells"),
        (lambda lines: [lines[0], ",unknown,pending,,,,,,,", *lines[1:]], "row 2, column 'ratio'"),
    ],
)
def test_an_odd_first_row_neither_shifts_the_columns_nor_vanishes(model, change, message):
    model.with_name("odd.csv").write_text("\n".join(change(CLAIMS[:30].to_csv(index=False).splitlines())))
    with pytest.raises(InputError, match=message):
        predict(model, model.with_name("odd.csv"))
