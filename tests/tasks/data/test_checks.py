import numpy as np
import pandas as pd
import pytest

from tasks.data.checks import advice
from tasks.data.prepare import prepare
from tasks.data.settings import DataSettings

ROWS = np.arange(1000)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 1000)
    shop = rng.choice([f"shop {number}" for number in range(300)], 1000)
    return pd.DataFrame(
        {"x": rng.normal(size=1000), "age": age, "shop": shop, "y": age + rng.normal(0, 12, 1000) > 80}
    ).astype({"shop": "category"})


def advise(frame, folds=5, **settings):
    settings = DataSettings(label="y", **settings)
    return advice(prepare(settings, frame=frame), settings, folds)


def test_sound_data_gets_no_advice(frame):
    assert advise(frame) == []


def test_identical_rows(frame):
    doubled = pd.concat([frame, frame[:7]])
    (line,) = advise(doubled)
    assert line.startswith("7 of the rows")
    assert "group_identical = true" in line
    assert advise(doubled, group_identical=True) == []
    (line,) = advise(doubled.assign(side=["train"] * 500 + ["test"] * 507), test_column="side")
    assert line.startswith("7 of the test rows")


@pytest.mark.parametrize(
    "leak",
    [
        lambda frame: frame.x - 9 * frame.y,
        lambda frame: frame.x.where(frame.y),
        lambda frame: np.where(frame.y, "b", np.where(frame.x > 0, "a", "c")),
    ],
)
def test_a_likely_leak(frame, leak):
    (line,) = advise(frame.assign(refund=leak))
    assert line.startswith("Likely leak: 'refund'")
    assert 'drop = ["refund"]' in line


def test_a_clock(frame):
    (line,) = advise(frame.assign(seconds=ROWS // 3))
    assert 'time = "seconds"' in line
    assert advise(frame.assign(seconds=ROWS // 3), time="seconds") == []


@pytest.mark.parametrize("name", ["customer_id", "batch"])
def test_a_group_id(frame, name):
    rng = np.random.default_rng(1)
    owners = rng.integers(0, 200, 1000)
    frame = frame.assign(**{name: owners}, y=(rng.random(200) < 0.2)[owners])
    (line,) = advise(frame)
    assert f'group = "{name}"' in line
    assert advise(frame, group=name) == []


def test_few_positives(frame):
    (line,) = advise(frame.assign(y=ROWS < 65))
    assert "about 13 positives" in line
    assert "folds = 3" in line
    assert advise(frame.assign(y=ROWS < 65), folds=3) == []
