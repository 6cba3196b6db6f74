"""A log, from the run to the daily job."""

import io
import json
import weakref

import logs
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from studies import command, plan_of, run_here, run_round

import threshgrid
from threshgrid import InputError
from threshgrid.deploy.predict import RowBatch
from threshgrid.tasks.data.formats.files import frame_table
from threshgrid.tasks.fitting.splits import ALL_ROWS, Splitter
from threshgrid.tasks.judge.scorebook import Scorebook

LOG = logs.payments()
TRAIN, NEW = logs.before_and_after(LOG)
WEEK = pd.Timedelta(days=7)
DAILY = "top_per_day(3, by=card_id)"
TREES = {"trees": {"estimator": "lightgbm", "form": "plain", "params": {"n_estimators": 40, "num_leaves": 8}}}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def study(techniques=("f_measure",), **data):
    arms = {"classifiers": TREES, "ratios": ["original"], "iterations": 1, "techniques": list(techniques)}
    return arms | {"data": {"label": "y", "label_delay": "7d"} | data}


def dataset_of(tmp_path, frame, **data):
    return plan_of(study(**data), tmp_path, frame).datasets["data"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run_here(study(["f_measure", DAILY, "top_per_day(5)"]), path := tmp_path_factory.mktemp("run"), TRAIN)
    return threshgrid.open_run(path)


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("job")
    run.fit().save(path / "model")
    run.fit(technique=DAILY).save(path / "daily")
    LOG.to_csv(path / "log.csv", index=False)
    NEW.to_csv(path / "new.csv", index=False)
    return path


@pytest.fixture(scope="module")
def model(folder):
    return threshgrid.load_model(folder / "model")


@pytest.fixture(scope="module")
def scores(model):
    return model.predict(NEW, history=TRAIN).score


@pytest.fixture(scope="module")
def dataset(run):
    return run.folder.load_dataset(run.folder.read_manifest().data["data"])


def test_history_finds_what_no_single_row_shows(tmp_path, model, scores):
    assert {"earlier labels of shop", "earlier amount of card_id"} <= {
        track.name for track in model.card.columns.history.tracks
    }
    run_here(study(history=False), tmp_path, TRAIN)
    without = threshgrid.open_run(tmp_path).fit(anyway=True).predict(NEW).score
    assert average_precision_score(NEW.y, scores) > 2 * average_precision_score(NEW.y, without)


def test_a_row_gets_the_very_features_that_the_run_built(dataset, model):
    rows = np.arange(len(dataset.labels))
    expected = model._predictor.model.score(dataset.features, rows)
    np.testing.assert_array_equal(model.predict(TRAIN).score[: len(rows)], expected)


def test_day_by_day_equals_at_once_with_or_without_overlap_and_order(model, scores):
    for number, (day, today) in enumerate(NEW.groupby(NEW.paid_at.dt.floor("D"))):
        log = LOG[LOG.paid_at < day + pd.Timedelta(hours=12 * (number % 3))]
        log = log.assign(
            y=log.y.mask(log.paid_at > day + pd.Timedelta(days=1) - WEEK, [0, np.nan][number % 2])
        )
        found = model.predict(today.drop(columns="y")[::-1], history=log.sample(frac=1, random_state=0))
        np.testing.assert_array_equal(found.score[::-1], scores[today.index])


def test_other_zones_spellings_and_pieces_give_the_same_scores(folder, scores, tmp_path, monkeypatch):
    monkeypatch.setattr("threshgrid.tasks.data.formats.files.PIECE_CELLS", 2000)
    local = LOG.paid_at.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    LOG.assign(paid_at=local, card_id=" " + LOG.card_id.str.lower()).to_csv(
        tmp_path / "log.csv", sep=";", index=False
    )
    NEW[::-1].to_parquet(tmp_path / "new.parquet", index=False)
    command(
        "predict",
        folder / "model",
        tmp_path / "new.parquet",
        "--history",
        tmp_path / "log.csv",
        "--out",
        tmp_path / "out.parquet",
    )
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out.parquet").score[::-1], scores)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("threshgrid.tasks.data.formats.files.PIECE_CELLS", 2000)
    monkeypatch.setattr("threshgrid.cluster.limits.granted_cores", lambda: 2)


def test_a_file_is_not_held_and_a_pipe_gives_the_same_scores(model, folder, small_pieces, monkeypatch):
    batch, cells = RowBatch(model._predictor, folder / "log.csv", {}), []
    read = batch.read

    def watched():
        for table in read():
            cells.append(weakref.ref(table.rows))
            assert sum(one() is not None for one in cells) < 10
            yield table

    batch.read, expected = watched, model.predict(LOG).score
    np.testing.assert_array_equal(np.concatenate([piece.scores.score for piece in batch.pieces()]), expected)
    assert len(cells) > 20
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO((folder / "log.csv").read_bytes())))
    np.testing.assert_array_equal(model.predict("-").score, expected)


@pytest.mark.parametrize("ends", [(100, 200), (100, 200, 301), (100, 200, 300, 400)])
def test_a_file_that_changes_between_its_two_readings_is_refused(model, ends):
    readings = iter([(100, 200, 300), ends])

    def changing():
        ends = next(readings)
        for start, end in zip((0, *ends), ends, strict=False):
            yield frame_table(LOG[start:end], model.card.file)

    batch = RowBatch(model._predictor, LOG, {})
    batch.read = changing
    with pytest.raises(InputError, match="changed while it was read"):
        list(batch.pieces())


def test_faults_are_named_alike_in_a_file_that_is_read_twice(model, tmp_path, small_pieces):
    path = tmp_path / "log.csv"
    LOG.assign(shop=LOG.shop.mask(LOG.index % 2 == 0)).to_csv(path, index=False)
    with pytest.raises(InputError, match="'shop' is empty in 6,000 of 12,000 rows"):
        model.predict(path)
    path.write_text(
        LOG.assign(amount=LOG.amount.astype(str).mask(LOG.index == 5, "x")).to_csv(index=False)
        + "1,2,3,4,5,6\n" * 99
    )
    with pytest.raises(InputError, match="row 12002 has 6 cells"):
        model.predict(path)


def test_a_service_scores_one_payment_at_a_time_and_adds_labels_as_they_come(model, scores, monkeypatch):
    monkeypatch.setattr("threshgrid.deploy.past.MAX_ADDED", 50)
    is_in = TRAIN.paid_at < NEW.paid_at[0] - WEEK
    history = model.history(TRAIN.assign(y=TRAIN.y.where(is_in)))
    waiting = TRAIN[~is_in].to_dict("records")
    for place, payment in enumerate(NEW[:150].drop(columns="y").to_dict("records")):
        while waiting[0]["paid_at"] < payment["paid_at"] - WEEK:
            history.add(waiting.pop(0))
        assert model.predict(payment, history=history).score.item() == scores[place]
        history.add(payment)


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        (None, "labels between"),
        (TRAIN[:-200], "rows between"),
        (TRAIN.drop(TRAIN.index[-700:-450]), "rows between"),
        (TRAIN.drop(columns="y"), "labels between"),
        (TRAIN.assign(card_id=TRAIN.card_id.str[1:]), "'card_id' are in no earlier row"),
        (TRAIN.assign(shop=TRAIN.shop.mask(TRAIN.index % 2 == 0)), "'shop' is empty in 50%"),
        (TRAIN.assign(amount=100 * TRAIN.amount), "'amount' is on another scale"),
        (TRAIN.assign(y=0), "labels is positive"),
        (TRAIN.drop(columns="shop"), "lacks the column 'shop'"),
    ],
)
def test_a_history_with_a_gap_stops_predict(model, history, problem):
    with pytest.raises(InputError, match=problem):
        model.predict(NEW, history=history)


def test_without_a_delay_no_label_is_used_and_the_answer_says_what_they_would_add(tmp_path):
    run_here(study(label_delay=None), tmp_path, TRAIN)
    run = threshgrid.open_run(tmp_path)
    assert "labels of shop raised the average precision" in (
        first := " ".join(str(run.verdict).split())[:300]
    )
    assert "7d" in first
    model = run.fit()
    assert not model.card.columns.history.uses_labels
    scores = model.predict(NEW.drop(columns="y")).score  # the end of the training log is enough
    assert scores.equals(model.predict(NEW, history=LOG.assign(y=1)).score)
    with pytest.raises(InputError, match=r"looks back on rows between .* `history`"):
        model.predict(NEW[500:])
    assert model.predict(NEW[500:], allow="paid_at").score.notna().all()
    with pytest.raises(InputError, match="'card_id' is empty"):
        model.predict(NEW.assign(card_id=None))


@pytest.mark.parametrize("seed", range(3))
def test_a_log_whose_history_says_nothing_needs_none(tmp_path, seed):
    random, log = np.random.default_rng(seed), logs.payments(seed, 6000)
    log = log.assign(amount=random.lognormal(3, 1, len(log)).round(2))
    risk = np.where(log.amount > 80, 0.4, 0.02) * np.where(log.shop < "S2", 2, 1)
    run_here(study(), tmp_path, log.assign(y=1 * (random.random(len(log)) < risk)))
    model = threshgrid.open_run(tmp_path).fit()
    assert model.card.columns.history is None and model.predict(NEW[900:]).score.notna().all()


def test_the_newest_labels_may_be_empty_or_0_but_no_older_one(tmp_path):
    is_new = TRAIN.paid_at > TRAIN.paid_at.max() - WEEK
    empty, zero = (dataset_of(tmp_path, TRAIN.assign(y=TRAIN.y.mask(is_new, gap))) for gap in (np.nan, 0))
    np.testing.assert_array_equal(empty.features, zero.features)
    np.testing.assert_array_equal(empty.log, zero.log)
    assert len(empty.labels) == (~is_new).sum()
    with pytest.raises(InputError, match=r"row 5.*older than the `label_delay`"):
        dataset_of(tmp_path, TRAIN.assign(y=TRAIN.y.mask(is_new | (TRAIN.index == 5))))


@pytest.mark.parametrize("changes", [{}, {"inner_folds": 2}, {"techniques": ["guarantee(fpr <= 0.1)"]}])
def test_no_period_is_judged_with_a_label_that_had_not_arrived(tmp_path, changes):
    arms = {"classifiers": TREES | {"logistic_regression": {}}, "blend": True} | changes
    plan = plan_of(study(history=True) | arms, tmp_path, TRAIN)
    plan.save()
    run_round(plan)
    book, times, blend = Scorebook(plan.folder, plan.manifest), TRAIN.paid_at, plan.manifest.blends["data"]
    splitter = Splitter(plan.datasets["data"], blend.recipe.splits, blend.recipe.seed)
    for fold in range(splitter.splits.folds):
        train, test = splitter.outer(0, fold)
        tuning = book.read(blend, 0, fold, "out_of_fold").rows
        assert times[test].min() - WEEK - pd.Timedelta(days=1) < times[train].max() < times[test].min() - WEEK
        assert times[tuning].max() < times[test].min() - WEEK
    rows = splitter.outer(0, ALL_ROWS).train
    for known, tested in (*splitter.crossed(rows), *splitter.inner(rows), splitter.holdout(rows)):
        assert not len(known) or times[known].max() < times[tested].min() - WEEK


def test_settings_name_the_entities_or_keep_a_column_out(tmp_path):
    def followed(**data):
        history = dataset_of(tmp_path, TRAIN, **data).schema.history
        return history and {name for track in history.tracks for name in track.entities}

    assert followed(entities="SHOP") == {"shop"} and followed(drop="shop") == {"card_id"}
    assert followed(features="amount", time="paid_at") is None and followed(history=False) is None
    with pytest.raises(InputError, match="--time"):
        dataset_of(tmp_path, TRAIN.drop(columns="paid_at"), label_delay=None, history=True)


@pytest.mark.parametrize(("unit", "delay"), [("1s", "7d"), ("1h", "168")])
def test_a_time_in_numbers_gives_a_history_too(tmp_path, unit, delay):
    start = pd.Timestamp("1970-01-01") if unit == "1s" else logs.START
    log = LOG.assign(paid_at=(LOG.paid_at - start) // pd.Timedelta(unit))
    run_here(study(time="paid_at", label_delay=delay), tmp_path, log[: len(TRAIN)])
    model, new = threshgrid.open_run(tmp_path).fit(), log[len(TRAIN) :]
    assert average_precision_score(NEW.y, model.predict(new, history=log).score) > 0.45
    assert model.predict(new, history=log, reasons=1, top=100).reason_1.notna().all()
    ticks = WEEK // pd.Timedelta(unit)  # `check` takes a delay in the column's own unit, as the run does
    old_enough = (new.paid_at <= new.paid_at.max() - ticks).sum()
    assert model.check(new, history=log, label_delay=ticks).labelled_rows == old_enough


def test_a_reason_counts_the_shops_labelled_rows(model):
    out = model.predict(NEW, history=TRAIN, reasons=1, top=60)
    told = out.reason_1.str.extract(
        r"shop: (\d+) of its (\d+) rows? in the (\d+) days? before (.*) w"
    ).dropna()
    assert len(told) > 5
    for row, (hits, count, days, date) in told.iterrows():
        end = NEW.paid_at[row] - WEEK
        own = LOG[(LOG.shop == NEW.shop[row]) & LOG.paid_at.between(end - pd.Timedelta(days=int(days)), end)]
        assert (own.y.sum(), len(own), end.floor("D")) == (int(hits), int(count), pd.Timestamp(date))


def test_the_model_keeps_no_id_and_is_for_its_owner_alone(folder):
    assert (folder / "model").stat().st_mode & 0o077 == 0
    assert not any(b'"K12"' in path.read_bytes() for path in (folder / "model").iterdir())
    assert json.loads((folder / "model/card.json").read_text())["columns"]["history"].get("start", 0) == 0


def test_check_leaves_out_the_rows_that_are_too_new_for_a_label(model):
    is_old = NEW.paid_at <= NEW.paid_at.max() - WEEK
    found = model.check(NEW.assign(y=NEW.y * is_old), history=TRAIN)
    assert found.labelled_rows == is_old.sum() and not found.broken
    assert f"leaves out the {(~is_old).sum():,} rows" in found.notices[-1]
    assert model.check(NEW, history=TRAIN, label_delay=0).labelled_rows == len(NEW)
    assert model.check(NEW[:300], history=LOG).labelled_rows == 300
    with pytest.raises(InputError, match="too new"):
        model.check(NEW[:300], history=TRAIN)
    with pytest.raises(InputError, match="takes a unit"):
        model.check(NEW, history=TRAIN, label_delay=7)


def test_the_daily_queue_has_each_days_most_urgent_cards(folder, scores):
    job = (folder / "daily", folder / "new.csv", "--history", folder / "log.csv")
    command("predict", *job, "--queue", "--reasons", 1, "--out", folder / "queue.csv")
    queue = pd.read_csv(folder / "queue.csv")
    cards = scores.groupby([NEW.paid_at.dt.strftime("%Y-%m-%d"), NEW.card_id]).max()
    expected = cards.groupby(level=0, group_keys=False).nlargest(3)
    np.testing.assert_allclose(queue.score, expected)
    assert list(queue.day) == list(expected.index.get_level_values(0))
    assert (
        list(queue["rank"]) == [1, 2, 3] * queue.day.nunique()
        and not queue.duplicated(["day", "card_id"]).any()
    )
    found = json.loads(command("check", *job, "--json").stdout)
    assert found["counted"] == "case" and not found["broken"]


def test_the_answer_gives_a_daily_rules_precision_and_recall(run, folder):
    daily = threshgrid.load_model(folder / "daily")
    assert "Each day, review the 3 values of card_id" in repr(daily) and "On a usual day" in repr(daily)
    assert 0.2 < daily.card.expected.means["precision"] < 1 and 0.2 < daily.card.expected.means["tpr"] < 1
    results = run.results.query("technique == 'top_per_day(5)'")
    tested_days = results[["tp", "fp", "fn", "tn"]].sum(axis=None) / len(TRAIN) * 88
    assert (results.tp + results.fp).sum() == pytest.approx(5 * tested_days, rel=0.05)
    assert daily.predict(NEW.iloc[0].to_dict(), history=TRAIN).decision.isna().all()
    command("report", run.path)
    command("export", run.path, "--technique", DAILY, "--out", folder / "tested.csv")


@pytest.mark.parametrize("history", [TRAIN.drop(columns="shop"), TRAIN.assign(amount="much")])
def test_a_fault_in_the_history_suggests_no_option_that_would_not_help(model, history):
    with pytest.raises(InputError, match="Correct the history") as refusal:
        model.predict(NEW, history=history)
    assert "allow" not in str(refusal.value) and "skip_bad_rows" not in str(refusal.value)


def test_a_skipped_row_has_no_day_and_no_rank(folder):
    rows = NEW.assign(paid_at=NEW.paid_at.mask(NEW.index == NEW.index[5]))
    out = threshgrid.load_model(folder / "daily").predict(rows, history=TRAIN, skip_bad_rows=True)
    assert list(out.day.isna()) == list(out["rank"].isna()) == list(rows.paid_at.isna())
    assert list(out.day.dropna()) == list(rows.paid_at.dropna().dt.strftime("%Y-%m-%d"))


def test_a_daily_rule_needs_dates(tmp_path):
    with pytest.raises(InputError, match="each row's date"):
        plan_of(study([DAILY], label_delay=None), tmp_path, TRAIN.drop(columns="paid_at"))


def model_of(path, frame, **data):
    run_here(study(**data), path, frame)
    return threshgrid.open_run(path).fit()


def test_a_log_of_business_days_may_lack_a_weekend_or_an_old_holiday_but_not_yesterday(tmp_path):
    log = LOG.assign(paid_at=LOG.paid_at.dt.floor("D")).query("paid_at.dt.weekday < 5")
    model, days = model_of(tmp_path, log[log.paid_at < "2025-05-28"]), log.paid_at
    for today in ("2025-06-16", "2025-06-17"):  # a Monday and a Tuesday
        history = log[(days < today) & (days != "2025-05-29")]
        assert model.predict(log[days == today], history=history).score.notna().all()
        with pytest.raises(InputError, match="looks back on rows"):
            model.predict(log[days == today], history=history[history.paid_at < history.paid_at.max()])


def test_rows_are_known_by_their_ids_where_the_log_has_them(tmp_path):
    log = LOG.assign(ref=[f"P{7919 * row % 100_003}" for row in LOG.index])
    train, new = log[: len(TRAIN)], log[len(TRAIN) :][:200]
    model = model_of(tmp_path, train)
    expected = model.predict(new, history=train).score
    rounded = new.assign(paid_at=new.paid_at.dt.floor("h"), amount=new.amount.round())
    assert model.predict(new, history=pd.concat([train, train[-900:], rounded])).score.equals(expected)

    history, twins = model.history(train), train[-1:].iloc[[0] * 3].assign(ref=["X1", "X2", "X3"])
    corrected = train.assign(y=train.y * (train.shop < "S5"))
    for twin in twins.to_dict("records"):
        history.add(twin)
    history.add(corrected[corrected.y != train.y])
    whole = model.predict(new, history=pd.concat([corrected, twins])).score
    assert model.predict(new, history=history).score.equals(whole) and not whole.equals(expected)


@pytest.mark.parametrize("data", [{"prevalence": 0.004}, {"weight": "w"}])
def test_a_sample_gets_no_history_as_its_rows_would_tell_of_their_labels(tmp_path, data):
    sample = TRAIN[(TRAIN.y == 1) | (TRAIN.index % 5 == 0)].assign(w=lambda rows: 5 - 4 * rows.y)
    assert dataset_of(tmp_path, sample, **data).schema.history is None


def test_an_id_that_is_followed_is_checked_for_leaks(tmp_path):
    batch = np.where(TRAIN.y & (TRAIN.index % 2), "VOID", "B" + (TRAIN.index % 200).astype(str))
    plan = plan_of(study(ids="batch"), tmp_path, TRAIN.assign(batch=batch))
    assert [leak.column for leak in plan.manifest.open_leaks("data")] == ["batch"]


def test_a_mistyped_year_changes_nothing_else(tmp_path, model):
    def with_year(log, year):
        return pd.concat([log, log[-1:].assign(paid_at=pd.Timestamp(year, 6, 1), y=0)], ignore_index=True)

    checks = (model.check(NEW, history=log).labelled_rows for log in (LOG, with_year(LOG, 2052)))
    assert len(set(checks)) == 1
    assert (
        dataset_of(tmp_path, with_year(TRAIN, 2015)).schema.history.start == model.card.columns.history.start
    )


@pytest.mark.parametrize("spell", [str, lambda time: time])
def test_a_day_is_that_of_the_files_own_clock(folder, spell):
    local = LOG.paid_at.dt.tz_localize("UTC").dt.tz_convert("America/Los_Angeles")
    log = LOG.assign(paid_at=local.map(spell))
    today = log[local.dt.strftime("%F") == "2025-06-10"]
    queue = threshgrid.load_model(folder / "daily").predict(today, history=log, queue=True)
    assert list(queue.day) == ["2025-06-10"] * 3


def test_a_spreadsheets_day_numbers_are_not_taken_for_dates_in_2045(model):
    with pytest.raises(InputError, match="'45805' is not a date"):
        model.predict(NEW[:20].assign(paid_at=45805), history=TRAIN)
