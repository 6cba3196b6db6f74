"""Made-up rows whose true risk is known."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression


def known_risk(rows, seed):
    """The rows, of which about 5% are positive, and each one's risk. `a`, `b` and `kind` drive it."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(4), columns=["a", "b", "noise"])
    frame["kind"] = random.choice(["glass", "theft", "water", "fire"], rows)
    frame["amount"] = random.lognormal(4.5, 1.2, rows).round(2)
    risk = expit(-4.2 + 1.3 * frame["a"] - 0.7 * frame["b"] + 1.2 * (frame["kind"] == "theft")).to_numpy()
    return frame.assign(y=(random.random(rows) < risk).astype(int)), risk


def risk_by_score(scores, risk):
    """The true risk of the rows with each score: the most that any calibration of these scores can know."""
    return IsotonicRegression().fit_transform(scores, risk)
