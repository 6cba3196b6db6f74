import subprocess
import sys

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

from threshgrid.tasks.errors import InputError
from threshgrid.threshold import ThresholdClassifier, optimize, parse

ROWS = np.arange(200)
Y = ROWS >= 180
X = np.random.default_rng(0).normal(size=(200, 2)) + 2 * Y[:, None]
TWO_HOLD_POSITIVES, ONE_HOLDS_POSITIVES = ROWS // 10, ROWS // 20
GUARANTEE = "guarantee(fpr <= 0.3)"


class NeverFitted(GaussianNB):
    def fit(self, X, y, sample_weight=None):
        pytest.fail("it was fitted before its folds were checked")


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"groups": TWO_HOLD_POSITIVES}, "class True are in 2 group.*5 folds. Set cv=2"),
        ({}, {"groups": ONE_HOLDS_POSITIVES}, "in 1 group"),
        ({"technique": GUARANTEE}, {"groups": ONE_HOLDS_POSITIVES}, "in 1 group.*holdout"),
        ({"technique": GUARANTEE, "holdout": 0.01}, {}, "for tuning would have no row of the class True"),
        ({"technique": GUARANTEE, "holdout": 0.001}, {}, "cannot be split"),
        ({"technique": GUARANTEE, "holdout": "half"}, {}, "holdout must be a share"),
        ({"cv": KFold(5)}, {}, "training rows of split 5 of 5 would have no row of the class True"),
        ({"cv": TimeSeriesSplit(2)}, {}, "training rows of split 1 of 2"),
        ({"cv": [(ROWS[50:], ROWS[:50])]}, {}, "for tuning would have no row of the class True"),
        ({"cv": [(ROWS, ROWS[::2])]}, {}, r"100 row\(s\) are on both sides"),
        ({"cv": [(ROWS[::2], ROWS[1::2])]}, {"groups": ROWS // 2}, r"100 group\(s\) are on both sides"),
        ({"cv": GroupKFold(3)}, {}, "cannot be split.*groups"),
        ({"cv": []}, {}, "no split"),
        ({"cv": 1}, {}, "at least 2"),
        ({"cv": "five"}, {}, "cannot be split"),
        ({}, {"sample_weight": ROWS <= 180}, "class True has 1 sample"),
        ({}, {"groups": ROWS[1:]}, "each of 200 rows"),
        ({}, {"groups": np.array([None, *"a" * 199])}, "groups has a missing value"),
        ({}, {"y": Y[1:]}, "inconsistent numbers of samples"),
        ({}, {"y": np.where(ROWS == 0, np.nan, Y)}, "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_bad_folds_are_refused_before_any_fit(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        ThresholdClassifier(NeverFitted(), **settings).fit(X, **{"y": Y} | arguments)


@pytest.mark.parametrize("settings", [{"cv": 2}, {"technique": GUARANTEE, "holdout": 0.5}])
def test_few_groups_are_enough_whatever_the_seed(settings):
    for seed in range(10):
        model = ThresholdClassifier(GaussianNB(), random_state=seed, **settings)
        point = model.fit(X, Y, groups=TWO_HOLD_POSITIVES).point_
        assert point.tp + point.fn == (20 if "cv" in settings else 10)


def test_a_test_fold_may_lack_a_class_since_the_folds_are_pooled():
    model = ThresholdClassifier(GaussianNB(), cv=LeaveOneGroupOut()).fit(X, Y, groups=TWO_HOLD_POSITIVES)
    assert sum(model.point_.counts) == 200


@pytest.mark.parametrize(
    "call",
    [
        lambda: parse("f_mesure"),
        lambda: optimize([0, 1], [0.1]),
        lambda: optimize(Y, X[:, 0], lambda counts: [[1]]),
    ],
)
def test_all_bad_input_is_an_input_error(call):
    with pytest.raises(InputError):
        call()


def test_the_package_loads_numpy_alone():
    script = "import sys; from threshgrid import threshold; threshold.InputError; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"scipy", "pandas", "sklearn", "pydantic", "threshgrid.tasks"}.isdisjoint(loaded.split())
