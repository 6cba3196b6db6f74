"""What the verdict says of a race: which arms were dropped, and when."""

from threshgrid.analysis.wording import arm_phrase, some
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount

MAX_NAMED = 3  # arms; the page and tables/race.csv name them all


def race_remark(tables: Tables, dataset: str, technique: str) -> str:
    """Sentences on the arms that the data set's race left behind, or nothing if it left none."""
    manifest, sentences = tables.manifest, []
    entrants = [arm for arm in manifest.entrants if arm.dataset == dataset]
    judge = manifest.study.techniques[0]
    if dropped := [arm for arm in entrants if arm.stage == "dropped"]:
        sentences.append(
            f"Of {len(entrants):,} models, {len(dropped):,} {'was' if len(dropped) == 1 else 'were'} dropped "
            f"after a first round of {amount(manifest.designs[dataset].splits.folds, 'test')}: "
            f"{some(map(arm_phrase, dropped), MAX_NAMED)}."
        )
        if technique != judge:
            sentences.append(
                f"That round was judged by `{judge}`, so one of them may suit `{technique}` better. To find "
                "out, run the study with that technique first."
            )
    return " ".join(sentences)
