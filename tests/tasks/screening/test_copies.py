import numpy as np
import pairs
import pandas as pd
import pytest

from threshgrid.tasks.data.dataset import POSITION
from threshgrid.tasks.errors import InputError

ONCE = pairs.pair(pairs.copied_rows)[0].drop_duplicates()


def categories(rows, columns, levels, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(0, levels, (rows, columns))
    frame = pd.DataFrame(np.array(list("pqrstu"))[codes]).rename(columns="c{}".format)
    return frame.assign(y=codes[:, :3].sum(axis=1) + random.normal(size=rows) > 2 * levels - 1)


@pytest.mark.parametrize("frame", [ONCE, categories(2500, 8, 4)], ids=["numbers", "categories"])
@pytest.mark.parametrize("share", [0.3, 1])
def test_copies_share_a_group_and_each_still_counts(screened, frame, share):
    copied = pd.concat([frame, frame.sample(frac=share, random_state=0)]).sample(frac=1, random_state=0)
    dataset, findings = screened(copied.assign(row_id=np.arange(len(copied))))
    assert (pd.Series(dataset.groups).groupby(copied.index.to_numpy()).nunique() == 1).all()
    assert (len(dataset.labels), findings.split.oversampled) == (len(copied), 0)


@pytest.mark.parametrize("extra", [100, 1200, 2600])
def test_oversampled_positives_count_once_even_if_they_became_the_commoner_class(screened, extra):
    frame = pd.concat([ONCE[ONCE.y == 1].sample(extra, replace=True, random_state=0), ONCE])
    with pytest.raises(
        InputError, match=rf"(?s){extra:,} of the .* rows that are '1'.*--copies real.*--copies drop"
    ):
        screened(frame)
    dataset, findings = screened(frame, copies="drop")
    assert (len(dataset.labels), dataset.labels.sum()) == (len(ONCE), ONCE.y.sum())
    assert (dataset.schema.positive, findings.split.oversampled) == ("1", extra)
    np.testing.assert_array_equal(dataset.features[:, 0], frame.a.iloc[dataset.extras[POSITION]])


BURSTS = pairs.pair(pairs.oversampled)[0]
SERIAL = np.random.default_rng(0).permutation(len(BURSTS)) + 10**6


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"transaction_id": SERIAL}, {}),
        ({"c9": SERIAL}, {}),
        ({"c9": [f"T{one:x}" for one in SERIAL]}, {}),
        ({"c9": SERIAL}, {"drop": "c9"}),
        ({"c9": SERIAL}, {"copies": "drop"}),
        ({}, {"copies": "real"}),
    ],
)
def test_real_repeats_are_all_kept_and_stay_together(screened, columns, settings):
    dataset, _ = screened(BURSTS.assign(**columns), **settings)
    assert len(dataset.labels) == len(BURSTS)
    assert (pd.Series(dataset.groups).groupby(BURSTS.index.to_numpy()).nunique() == 1).all()


@pytest.mark.parametrize("settings", [{}, {"time": "at"}])
def test_rows_at_different_times_are_no_copies(screened, settings):
    frame = BURSTS.sort_index().assign(
        at=lambda rows: pd.to_datetime(1.7e9 + 999 * np.arange(len(rows)), unit="s")
    )
    assert len(screened(frame, **settings)[0].labels) == len(frame)


def test_an_id_that_was_copied_with_its_row_or_a_programs_index_settles_nothing(screened, tmp_path):
    BURSTS.reset_index(drop=True).to_csv(tmp_path / "indexed.csv")
    for data in (BURSTS.assign(claim_id=BURSTS.index), tmp_path / "indexed.csv"):
        with pytest.raises(InputError, match="oversampled"):
            screened(data)


def test_both_questions_are_asked_at_once(screened):
    with pytest.raises(InputError, match=r"(?s)--copies drop.*--label-delay 0"):
        screened(pairs.crossed(["copies", "late"])[0])


def test_oversampling_is_seen_under_a_stated_split_too(screened):
    frame = ONCE.assign(day=np.arange(len(ONCE)) // 10)
    frame = pd.concat([frame, *[frame[frame.y == 1]] * 3])
    assert screened(frame, time="day", copies="drop")[0].labels.sum() == ONCE.y.sum()


@pytest.mark.parametrize(("columns", "levels"), [(3, 2), (5, 3), (6, 4), (12, 2)])
def test_rows_that_coincide_are_no_copies(screened, columns, levels):
    dataset, findings = screened(categories(3000, columns, levels))
    assert (len(dataset.labels), dataset.groups, findings.split.is_inferred) == (3000, None, False)


def test_a_stated_setting_wins(screened):
    frame = pairs.pair(pairs.oversampled)[0]
    assert screened(frame, group_identical=False)[0].groups is None
    assert len(screened(frame, group_identical=True)[0].labels) == len(frame)


@pytest.mark.parametrize(("columns", "levels"), [(3, 3), (6, 4)])
def test_one_hot_columns_that_coincide_are_no_copies(screened, columns, levels):
    assert not screened(pd.get_dummies(categories(3000, columns, levels)))[1].split.is_inferred


def test_a_commonplace_row_is_no_copy(screened):
    frame = ONCE.copy()
    frame.loc[(frame.y == 1) & (frame.b > 0), list("abcdef")] = 0
    assert not screened(frame)[1].split.is_inferred


@pytest.mark.parametrize(("columns", "levels"), [(5, 3), (6, 4)])
def test_oversampling_is_seen_in_coarse_columns(screened, columns, levels):
    frame = categories(3000, columns, levels)
    dataset, _ = screened(pd.concat([frame, *[frame[frame.y]] * 2]), positive=True, copies="drop")
    assert dataset.labels.sum() == pytest.approx(frame.y.sum(), rel=0.1)


def test_oversampled_rows_count_once_across_a_fixed_split(screened):
    frame = pairs.pair(pairs.oversampled)[0]
    dataset, _ = screened(
        frame.assign(side=["train", "test"] * (len(frame) // 2)), test_column="side", copies="drop"
    )
    assert dataset.labels.sum() == ONCE.y.sum()
