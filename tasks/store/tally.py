"""How far a run has come, by classifier."""

from dataclasses import dataclass, field

from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit

FINAL = "(the final)"


@dataclass(frozen=True)
class Failure:
    arm: Arm
    unit: Unit
    error: str


@dataclass
class Tally:
    """How many units are done, failed and left."""

    done: int = 0
    left: int = 0
    failures: list[Failure] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def total(self) -> int:
        return self.done + self.failed + self.left

    @property
    def complete(self) -> bool:
        return self.done == self.total

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.done + other.done, self.left + other.left, self.failures + other.failures)


def tally_by_classifier(manifest: Manifest, ledger: Ledger) -> dict[str, Tally]:
    """The units that each classifier owes at its stage. An open race's final has an entry of its own."""
    tallies = {arm.classifier: Tally() for arm in manifest.arms}
    for arm in manifest.runnable_arms:
        tally, (units, asked) = tallies[arm.classifier], manifest.owed(arm)
        questions = frozenset(question.key for question in asked)
        for unit in units:
            state = ledger[unit]
            if state.is_done(questions, manifest.study.keep_scores):
                tally.done += 1
            elif state.error:
                tally.failures.append(Failure(arm, unit, state.error))
            else:
                tally.left += 1
    if finalists := manifest.finalists_among(manifest.entrants):
        tallies[FINAL] = Tally(left=sum(len(manifest.units(arm)) for arm in finalists))
    return tallies


def tally_all(manifest: Manifest, ledger: Ledger) -> Tally:
    return sum(tally_by_classifier(manifest, ledger).values(), Tally())
