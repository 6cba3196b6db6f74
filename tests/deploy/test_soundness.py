"""A model is whole and sound or is refused, and so is a batch that it cannot understand."""

import json

import numpy as np
import pandas as pd
import pytest
from risks import known_risk
from sklearn.linear_model import LogisticRegression
from studies import batches_of, command, plan_of, run_here, small_study

import threshgrid
from threshgrid.deploy import model_folder
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.units.work import run_batch

TRAIN, NEW = known_risk(3000, 0)[0], known_risk(1000, 1)[0]
STUDY = small_study(ratios=["original"], tune_on=["out_of_fold"])


def fitted(out, frame=TRAIN, **data):
    run_here(STUDY | {"data": {"label": "y", **data}}, out, frame)
    return threshgrid.open_run(out).fit()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("run"))


@pytest.fixture
def saved(model, tmp_path, monkeypatch):
    monkeypatch.setattr(model_folder, "RETRY_SECONDS", ())
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("threshold", value) for value in (np.nan, "NaN", np.inf, None, 35, -1)),
        ("technique", "best"),
        ("prior", 2),
        ("calibration", {"knots": [0, 1], "log_odds": [1, 0], "padding": None}),
        ("calibration", {"knots": [0, 1], "log_odds": [0, np.nan], "padding": None}),
        ("details_sha256", None),
        ("format_version", "3"),
    ],
)
def test_a_card_that_makes_no_sense_is_refused(saved, key, value):
    card = json.loads((saved / "card.json").read_text())
    (saved / "card.json").write_text(json.dumps(card | {key: value}))
    with pytest.raises(InputError, match=r"[Rr]estore"):
        threshgrid.load_model(saved)


def test_a_threshold_that_was_set_by_hand_is_used(saved):
    card = json.loads((saved / "card.json").read_text())
    (saved / "card.json").write_text(json.dumps(card | {"threshold": 0.5}))
    scored = threshgrid.load_model(saved).predict(NEW)
    assert scored.decision.equals((scored.score >= 0.5).astype(int))


def test_changed_details_are_refused(saved):
    details = saved / "details.json"
    details.write_text(details.read_text().replace("theft", "fraud"))
    with pytest.raises(InputError, match="not the file that was saved"):
        threshgrid.load_model(saved)


def test_a_library_that_scores_otherwise_is_named(saved, monkeypatch):
    own = LogisticRegression.predict_proba
    monkeypatch.setattr("threshgrid.deploy.model_folder.library_versions", lambda: {"scikit-learn": "99"})
    assert threshgrid.load_model(saved).predict(NEW).score.notna().all()
    monkeypatch.setattr(LogisticRegression, "predict_proba", lambda self, rows: own(self, rows) * 0.99)
    with pytest.raises(InputError, match=r"does not give the scores.*scikit-learn \d"):
        threshgrid.load_model(saved)


def test_a_run_of_noise_saves_a_model_only_anyway(tmp_path):
    run_here(STUDY, tmp_path / "run", TRAIN[["noise", "amount", "y"]])
    with pytest.raises(InputError, match=r"beats chance.*--anyway"):
        command("fit", tmp_path / "run", "--out", tmp_path / "model", "--force")
    with pytest.raises(InputError, match="anyway=True"):
        threshgrid.open_run(tmp_path / "run").fit()
    assert (
        "not beat chance" in command("fit", tmp_path / "run", "--out", tmp_path / "model", "--anyway").output
    )


def test_an_interrupted_run_saves_a_model_only_anyway(tmp_path):
    plan = plan_of(STUDY | {"iterations": 2}, tmp_path / "run", TRAIN)
    plan.save()
    for batch in batches_of(plan)[:-1]:
        run_batch(batch)
    with pytest.raises(InputError, match=r"unfinished, with 1 test to go"):
        command("fit", tmp_path / "run", "--out", tmp_path / "model", "--force")
    assert not (tmp_path / "model").exists()
    command("fit", tmp_path / "run", "--out", tmp_path / "model", "--anyway")


@pytest.mark.parametrize("kinds", [NEW.kind.str[0], NEW.kind.replace("theft", "T")], ids=["all", "one"])
def test_a_recoded_category_stops_predict(model, kinds):
    with pytest.raises(InputError, match=r"column 'kind' has a value.*allow="):
        model.predict(NEW.assign(kind=kinds))
    assert model.predict(NEW.assign(kind=kinds), allow="kind").score.notna().all()


def test_a_new_kind_beside_the_old_ones_stops_nothing(model):
    for rows in (NEW.assign(kind=NEW.kind.mask(NEW.index % 5 == 0, "hail")), NEW[:3].assign(kind="hail")):
        with pytest.warns(UserWarning, match="never saw"):
            assert model.predict(rows).score.notna().all()


@pytest.mark.parametrize("rows_a_level", [2, 100], ids=["seldom repeated", "one after another"])
def test_new_levels_stop_nothing_where_they_were_usual(tmp_path, rows_a_level):
    lots = "lot " + (TRAIN.index // rows_a_level).astype(str)
    model = fitted(tmp_path, TRAIN.assign(lot=lots), categorical="lot", auto_split=False)
    assert model.predict(NEW.assign(lot="lot 9999")).score.notna().all()


def test_one_record_in_cents_is_marked(model):
    record = {"a": 0.1, "b": 0.2, "noise": 0.0, "kind": "fire", "amount": 249.9}
    assert model.predict(record).caution.isna().all()
    for rows in (
        record | {"amount": 24990},
        pd.concat([pd.DataFrame([record | {"amount": 24990}]), NEW[:9]]),
    ):
        with pytest.warns(UserWarning, match="amount is far out of range in 1 row"):
            assert model.predict(rows).caution.dropna().tolist() == ["Far out of range: amount"]
    assert model.predict(TRAIN).caution.isna().all()
