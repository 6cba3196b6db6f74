"""What the verdict says of a race: which arms were dropped, and when."""

from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount, listed

MAX_NAMED = 6  # classifiers
UNDECIDED = "Unfinished run: the race is not decided, so its arms have no results yet. Run it again to go on."


def race_remark(tables: Tables, dataset: str) -> str:
    """Sentences on the arms that the data set's race dropped, or nothing if it dropped none."""
    manifest = tables.manifest
    entrants = [arm for arm in manifest.entrants if arm.dataset == dataset]
    if not (dropped := [arm for arm in entrants if arm.stage == "dropped"]):
        return ""
    heat = amount(len(manifest.designs[dataset].heat), "fold")
    return (
        f"Of {len(entrants):,} arms, {len(dropped):,} {'was' if len(dropped) == 1 else 'were'} dropped "
        f"after a first round of {heat}, judged by {manifest.study.techniques[0]}: "
        f"{_by_classifier(dropped)}. All other figures are from the final, which the rest ran."
    )


def _by_classifier(arms: list[Arm]) -> str:
    """The arms as "a (1:1, 1:9) and b (1:1)", or some of them if they are many."""
    samplings: dict[str, list[str]] = {}
    for arm in arms:
        samplings.setdefault(arm.classifier, []).append(arm.title.removeprefix(f"{arm.classifier} "))
    names = [f"{name} ({', '.join(own)})" for name, own in samplings.items()]
    return listed(names) if len(names) <= MAX_NAMED else "tables/race.csv names them"
