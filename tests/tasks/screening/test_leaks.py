import shutil

import numpy as np
import pandas as pd
import pytest
from studies import SHARED, rare_events

FRAME = rare_events(2000, 160)
SOME = (FRAME.y == 1) & (FRAME.d > 0.8)  # a fifth of the positives
REAL_FILES = sorted([*SHARED.glob("data/suite/*"), *SHARED.glob("data/keel/*")])


@pytest.mark.parametrize(
    "leak",
    [
        FRAME.d - 9 * FRAME.y,
        np.where(FRAME.y, "b", np.where(FRAME.d > 0, "a", "c")),
        FRAME.d.where(SOME),
        FRAME.d.where(SOME | (FRAME.index == 0), 0),
        FRAME.c.mask(SOME),
        SOME,
        FRAME.c.mask((FRAME.y == 1) & (FRAME.d > 0), -1),
        np.where((FRAME.y == 1) & (FRAME.d > 0), "chargeback", FRAME.index.map(lambda row: f"s{row % 40}")),
        np.where(SOME, "reversed", np.where(FRAME.c > 0, "open", "paid")),
        np.where(SOME, 9, FRAME.index % 3),
        np.where(SOME, 3 + FRAME.index % 2, FRAME.index % 3),
        pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(FRAME.index % 300, "D")).where(SOME),
    ],
)
def test_a_likely_leak(screened, leak):
    assert [one.column for one in screened(FRAME.assign(refund=leak))[1].leaks] == ["refund"]


def test_a_few_stray_negatives_do_not_hide_a_leak_in_a_very_rare_class(screened):
    frame = rare_events(20_000, 130)
    filled = ((frame.y == 1) & (frame.d > -0.8)) | (frame.index < 25)
    assert [one.column for one in screened(frame.assign(refund=frame.c.where(filled)))[1].leaks] == ["refund"]


def test_one_small_level_that_happens_to_be_all_positive_is_no_leak(screened):
    level = np.where(FRAME.index.isin(FRAME.index[SOME][:7]), 4, FRAME.index % 4)
    assert screened(FRAME.assign(x=level))[1].leaks == ()


def test_every_leak_is_named(screened):
    modes = {f"mode_{mode}": (FRAME.y == 1) & (FRAME.index % 6 == mode) for mode in range(6)}
    assert [one.column for one in screened(FRAME.assign(**modes))[1].leaks] == list(modes)


@pytest.mark.parametrize(
    "honest",
    [
        (FRAME.d + 2.8 * FRAME.y).round(),
        FRAME.d + 2.8 * FRAME.y,
        FRAME.a + FRAME.b > 3,
        FRAME.index.isin(FRAME.index[SOME][:2]),
    ],
)
def test_a_strong_feature_or_a_lucky_one_is_none(screened, honest):
    assert screened(FRAME.assign(x=honest))[1].leaks == ()


def looked_into(seed=0):
    """Hours that are logged once a case is suspected, and the cases with them."""
    random = np.random.default_rng(seed)
    is_suspected = random.random(len(FRAME)) < np.where(FRAME.y, 0.95, 0.035)
    return pd.Series(is_suspected * random.gamma(2, 3, len(FRAME)).round(1))


@pytest.mark.parametrize(
    "near",
    [
        {"c9": looked_into()},
        {"c9": looked_into().mask(lambda hours: hours == 0)},
        {"c9": looked_into().mask(lambda hours: hours > 0).add(FRAME.d)},
        {"c9": np.where(looked_into(), "opened", "")},
        {"c9": looked_into() > 0},
        {"c8": looked_into(), "c9": looked_into(1)},
        {"c8": looked_into() * (FRAME.d > 0), "c9": looked_into() * (FRAME.d <= 0)},
    ],
)
def test_a_column_that_does_far_better_than_all_others_by_being_set(screened, near):
    assert [one.column for one in screened(FRAME.assign(**near))[1].leaks] == list(near)


def test_a_strong_flag_is_none_if_the_other_columns_do_about_as_well(screened):
    assert screened(FRAME.assign(c9=looked_into(), x=FRAME.d + 2.5 * FRAME.y))[1].leaks == ()


@pytest.mark.parametrize(
    "spell",
    [
        lambda grade: grade,
        lambda grade: 9 - grade,
        "ABCD".__getitem__,
        ["none", "mild", "bad", "grave"].__getitem__,
    ],
)
@pytest.mark.parametrize("risks", [(0.04, 0.37, 0.85, 0.95), (0.01, 0.5, 0.7, 0.98)])
def test_a_grade_along_which_the_risk_climbs_is_none(screened, spell, risks):
    random = np.random.default_rng(0)
    grade = random.choice(4, 4000, p=[0.89, 0.06, 0.025, 0.025])
    frame = pd.DataFrame({"a": random.random(4000), "c2": map(spell, grade)})
    assert screened(frame.assign(y=random.random(4000) < np.take(risks, grade)))[1].leaks == ()


def test_an_amount_along_which_the_risk_climbs_is_none(screened):
    random = np.random.default_rng(0)
    overdue = (random.random(6000) < 0.1) * random.gamma(2, 30, 6000).round()
    label = 0.07 * overdue + random.logistic(size=6000) > 4
    assert screened(pd.DataFrame({"a": random.random(6000), "c2": overdue, "y": label}))[1].leaks == ()


@pytest.mark.skipif(not REAL_FILES, reason="needs the real data files")
@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.stem)
def test_no_real_file_is_stopped_or_loses_a_row(screened, tmp_path, path):
    if path.suffix == ".dat":
        path = shutil.copy(path, tmp_path / f"{path.stem}.arff")
    _, findings = screened(path, label="last")
    assert (findings.leaks, findings.split.oversampled, bool(findings.split.clock)) == (
        (),
        0,
        path.stem == "claims",  # its risky months differ from year to year
    )
    assert path.stem != "flare-F" or not findings.split.is_inferred


def test_test_rows_that_repeat_training_rows_get_a_line(screened):
    doubled = pd.concat([FRAME, FRAME[:7]]).assign(side=["train"] * 500 + ["test"] * 1507)
    assert (
        "holds 7 rows copied from the training rows"
        in screened(doubled, test_column="side")[1].split.describe()
    )


def test_few_positives_are_not_answered_with_fewer_folds(screened):
    (line,) = screened(rare_events())[1].advice
    assert "60 positives" in line
    assert "folds" not in line
    assert screened(FRAME)[1].advice == ()
