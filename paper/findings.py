"""Measures what docs/reproduction.md says about settings and rules that the paper leaves unclear.

python paper/findings.py RUN_DIR
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from threshgrid import threshold
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import sets_for
from threshgrid.tasks.tables.results import MEASURES
from threshgrid.tasks.units.scoring import Scorer

HERE = Path(__file__).parent
PUBLISHED = pd.read_csv(HERE / "thresholds.csv")
SEARCHED = [name for name in PUBLISHED.technique.unique() if name not in ("prior", "default")]
UNIT = ["classifier", "ratio", "iteration", "fold"]


def library_defaults(folder):
    """The first unit at the original ratio, as the study fits it and with one setting left to its library."""
    manifest, ledger = folder.read_manifest(), folder.read_ledger()
    (record,) = manifest.data.values()
    for classifier, setting in (("xgboost", "base_score"), ("catboost", "learning_rate")):
        (arm,) = (arm for arm in manifest.arms if (arm.classifier, arm.ratio) == (classifier, "original"))
        unit, learner = manifest.units(arm)[0], arm.recipe.learner
        unset = learner.model_copy(update={"params": learner.params | {setting: None}})
        scorer = Scorer(
            folder.load_dataset(record), arm.recipe.model_copy(update={"learner": unset}), 0, 0, 0
        )
        names = frozenset({"test", "training_fold"})
        stored = {name: folder.read_scores(unit, name, ledger[unit].kept) for name in names}
        for how, scores in ((learner.params[setting], stored), ("unset", scorer.compute(names))):
            test, training = scores["test"], scores["training_fold"]
            point = threshold.optimize(training.labels, training.values, "g_mean")
            auc = threshold.Curve(test.labels, test.values).auc
            print(
                f"{classifier}, {setting} {how}: test AUC {auc:.3f}; "
                f"G-mean threshold {point.threshold:.4f}, with training G-mean {point.g_mean:.3f}"
            )


def search_roc(scores, *, thinned, highest_tie):
    """The paper's searched techniques, along scikit-learn's ROC curve."""
    fpr, tpr, cuts = (part[1:] for part in roc_curve(scores.labels, scores.values, drop_intermediate=thinned))
    positives, negatives = scores.labels.sum(), (~scores.labels).sum()
    tp, fp = np.rint(tpr * positives), np.rint(fpr * negatives)
    counts = threshold.Counts(tp, fp, positives - tp, negatives - fp)
    for technique in SEARCHED:
        objective, _, constraint = technique.partition(" if ")
        values = threshold.MEASURES[objective](counts)
        if constraint:
            values = np.where(tp * negatives >= counts.tn * positives, values, -np.inf)
        tied = np.flatnonzero(values >= values.max() - 1e-12)
        yield technique, cuts[tied[0 if highest_tie else np.argmax(tp[tied])]]


def other_searches(folder):
    """How well the tables agree if thresholds are searched for in another way, on the same scores."""
    manifest, ledger = folder.read_manifest(), folder.read_ledger()
    results = pd.read_parquet(folder.results_path).query("tune_on == 'fitted'")
    ways = {
        "highest of tied thresholds": {"thinned": False, "highest_tie": True},
        "thinned ROC curve": {"thinned": True, "highest_tie": False},
    }
    rows = {way: [] for way in ways}
    for arm in manifest.arms:
        for unit in manifest.units(arm):
            names = sets_for(arm.recipe, "fitted")
            fitted, test = (folder.read_scores(unit, name, ledger[unit].kept) for name in names)
            curve, place = threshold.Curve(test.labels, test.values), (arm.classifier, arm.ratio, *unit[1:])
            for way, rule in ways.items():
                for technique, cut in search_roc(fitted, **rule):
                    point = curve.point(cut)
                    rows[way].append((*place, technique, cut, *(getattr(point, name) for name in MEASURES)))
    for way in ways:
        searched = pd.DataFrame(rows[way], columns=[*UNIT, "technique", "threshold", *MEASURES])
        table = pd.concat([results[~results.technique.isin(SEARCHED)], searched.assign(tune_on="fitted")])
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            table.to_parquet(file.name)
            check = [sys.executable, HERE.parent / "tools/check-paper", file.name]
            print(f"{way}:", subprocess.run(check, capture_output=True, text=True).stdout, sep="\n")


if __name__ == "__main__":
    for finding in (other_searches, library_defaults):
        finding(RunFolder(sys.argv[1]))
