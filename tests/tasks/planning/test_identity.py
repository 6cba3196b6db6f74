"""A run folder must go on under another version of pandas, so these identities hold for all of them."""

import numpy as np
import pandas as pd
import pytest
from studies import plan_of, small_study

from threshgrid.tasks.digest import digest

ROWS = pd.Series(np.arange(120))
FRAME = pd.DataFrame(
    {
        "claim": ROWS.map("C-{:04d}".format).mask(ROWS == 5).sample(frac=1, random_state=0).to_numpy(object),
        "amount": (ROWS * 37 % 101 / 4).mask(ROWS % 11 == 0),
        "region": (ROWS * 7 % 3).map({0: "north", 1: "south", 2: "east"}).mask(ROWS % 13 == 0),
        "filed": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS * 53 % 97, unit="D"),
        "y": (ROWS % 6 == 1).astype(int),
    }
)
DATA = {"label": "y", "ids": "claim", "report_by": "region", "auto_split": False}


@pytest.mark.parametrize(
    ("text", "time"),
    [(object, "datetime64[ns]"), ("string[python]", "datetime64[us]"), ("string[pyarrow]", "datetime64[s]")],
)
def test_the_identity_does_not_depend_on_how_pandas_holds_text_and_times(tmp_path, text, time):
    frame = FRAME.astype({"claim": text, "region": text, "filed": time})
    record = plan_of(small_study(data=DATA), tmp_path, frame).manifest.data["data"]
    assert (digest(record.identity.model_dump(mode="json")), digest(record.extras)) == (
        "b02226e1ccbee41f",
        "7abe6b603fe52d50",
    )
