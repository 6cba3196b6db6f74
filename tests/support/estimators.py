"""Classifiers that misbehave on cue. Files in `cues` steer them, so their parameters never change."""

import ctypes
import os
import signal
import time
from pathlib import Path
from uuid import uuid4

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression


class Cued(ClassifierMixin, BaseEstimator):
    """Logistic regression that leaves a file in `cues`/fits for each fit, and obeys these files in `cues`:

    hold           fits wait while it exists, once as many as the number in it have begun
    hold-gil       the same, but they never return and never release the GIL
    raise, kill    the fit whose seed is written in it raises, or kills its process
    """

    def __init__(self, cues="", seconds=0.0, random_state=None):
        self.cues = cues
        self.seconds = seconds
        self.random_state = random_state

    def fit(self, X, y):
        cues = Path(self.cues)
        (cues / "fits").mkdir(parents=True, exist_ok=True)
        (cues / "fits" / f"{self.random_state}-{len(y)}-{os.getpid()}-{uuid4().hex}").touch()
        begun = len(list((cues / "fits").iterdir()))
        while begun > _number(cues / "hold"):
            time.sleep(0.05)
        if begun > _number(cues / "hold-gil"):
            ctypes.PyDLL(None).sleep(600)
        if self.random_state == _number(cues / "raise"):
            raise ArithmeticError("cued to fail")
        if self.random_state == _number(cues / "kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(self.seconds)
        self.model_ = LogisticRegression().fit(X, y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


class Shrinking(ClassifierMixin, BaseEstimator):
    """Logistic regression whose scores shrink as its rows grow."""

    def fit(self, X, y):
        self.model_, self.rows_ = LogisticRegression().fit(X, y), len(y)
        return self

    def decision_function(self, X):
        return self.model_.predict_proba(X)[:, 1] * (100 / self.rows_) ** 4


class OneColumn(ClassifierMixin, BaseEstimator):
    """Scores each row by one column, and learns nothing."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        return self

    def decision_function(self, X):
        return X[:, self.column]


class WeighedColumn(OneColumn):
    """OneColumn for rows that have weights."""

    def fit(self, X, y, sample_weight=None):
        return self


def _number(path):
    try:
        return int(path.read_text() or 0)
    except FileNotFoundError:
        return float("inf")
