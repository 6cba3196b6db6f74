"""What the verdict says of a race: which arms were dropped, and when."""

from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount, listed

MAX_NAMED = 6  # classifiers
UNDECIDED = "Unfinished run: the race is not decided, so its arms have no results yet. Run it again to go on."


def race_remark(tables: Tables, dataset: str, technique: str) -> str:
    """Sentences on the arms that the data set's race left behind, or nothing if it left none."""
    manifest, sentences = tables.manifest, []
    entrants = [arm for arm in manifest.entrants if arm.dataset == dataset]
    heat, judge = amount(len(manifest.designs[dataset].heat), "fold"), manifest.study.techniques[0]
    if dropped := [arm for arm in entrants if arm.stage == "dropped"]:
        sentences.append(
            f"Of {len(entrants):,} arms, {len(dropped):,} {'was' if len(dropped) == 1 else 'were'} dropped "
            f"after a first round of {heat}, judged by {judge}: {_by_classifier(dropped)}."
        )
        sentences.append(
            "The other figures are from the final."
            if technique == judge
            else f"One of them may suit {technique} better. To race for it, run the study with it first."
        )
    if failed := [arm for arm in entrants if arm.stage == "failed"]:
        sentences.append(f"{amount(len(failed), 'arm')} failed in the first round: {_by_classifier(failed)}.")
    return " ".join(sentences)


def _by_classifier(arms: list[Arm]) -> str:
    """The arms as "a (1:1, 1:9) and b (1:1)", or some of them if they are many."""
    samplings: dict[str, list[str]] = {}
    for arm in arms:
        samplings.setdefault(arm.classifier, []).append(arm.title.removeprefix(f"{arm.classifier} "))
    names = [f"{name} ({', '.join(own)})" for name, own in samplings.items()]
    return listed(names) if len(names) <= MAX_NAMED else "tables/race.csv names them"
