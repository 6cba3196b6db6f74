"""One arm's held-out scores and decisions, row by row, from what its units stored."""

import numpy as np
import pandas as pd

from threshgrid.deploy.choice import Choice
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.data.dataset import POSITION
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Unit
from threshgrid.tasks.units.scoring import sets_for


def held_out_rows(folder: RunFolder, choice: Choice) -> pd.DataFrame:
    """Each row's held-out score and decision, once an iteration.

    A fold with no threshold has no decisions.
    """
    arm, ledger = choice.selection.arm, folder.read_ledger()
    record = choice.manifest.data[arm.dataset]
    names = np.array([record.columns.negative, record.columns.positive], dtype=object)
    _, test_set = sets_for(arm.recipe, choice.selection.tune_on)

    parts = []
    for iteration, fold, cut in choice.selection.folds[["iteration", "fold", "threshold"]].itertuples(
        index=False
    ):
        unit = Unit(arm.recipe.key, iteration, fold)
        scores = folder.read_scores(unit, test_set, ledger[unit].kept)
        if scores is None:
            raise InputError(
                f"{folder.path} does not hold this arm's scores. Run the study again with keep_scores = true."
            )
        part = {"row": scores.rows, "iteration": iteration, "fold": fold}
        part |= {"label": names[scores.labels.astype(int)], "score": scores.values, "threshold": cut}
        decision = None if np.isnan(cut) else names[(scores.values >= cut).astype(int)]
        parts.append(pd.DataFrame(part | {"decision": decision}))

    rows = pd.concat(parts).sort_values(["iteration", "row"], ignore_index=True)
    if not record.extras:
        return rows
    extras = folder.load_dataset(record).extras.iloc[rows["row"]].reset_index(drop=True)
    if POSITION in extras:
        rows["row"] = extras[POSITION]
    return with_ids(rows, extras[list(record.columns.ids)])
