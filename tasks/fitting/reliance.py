"""Which columns a fitted model relies on. No label plays a part."""

import numpy as np

from threshgrid.tasks.data.dataset import Dataset, Floats
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.splits import Rows

TOP_SHARE = 0.05  # of the rows: those that stand for the alerts
MAX_DRAWS = 200  # for each column
MIN_DRAWS = 20
MAX_CELLS = 5_000_000


def reliance(model: FittedModel, dataset: Dataset, rows: Rows, scores: Floats) -> dict[str, float] | None:
    """By column, how far the highest of the rows' scores fall when it takes another row's value.

    It is None for a table so wide that this would take long.
    """
    owners = np.array([feature.column for feature in dataset.schema.features])
    columns = list(dict.fromkeys(owners.tolist()))
    if (draws := min(MAX_DRAWS, MAX_CELLS // (len(columns) * dataset.schema.width))) < MIN_DRAWS:
        return None
    random = np.random.RandomState(0)
    highest = np.argsort(-scores, kind="stable")[: max(int(TOP_SHARE * len(rows)), 1)]
    drawn = np.resize(random.permutation(highest), draws)
    own, others = dataset.features[rows[drawn]], dataset.features[random.choice(rows, draws)]
    mixed = np.concatenate([np.where(owners == column, others, own) for column in columns])
    after = model.score(mixed, np.arange(len(mixed))).reshape(len(columns), draws)
    return dict(zip(columns, (scores[drawn] - after).mean(axis=1).tolist(), strict=True))
