"""How far a run has come, by classifier."""

from dataclasses import dataclass, field
from operator import sub

from threshgrid.tasks.store.duties import duties
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import OUT_OF_TIME, Arm, Manifest, Unit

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
    tallies = {
        arm.classifier: Tally() for arm in manifest.arms if not (arm.is_blend or arm.skipped == OUT_OF_TIME)
    }
    for arm in manifest.fitted_arms:
        tally, owed = tallies[arm.classifier], duties(manifest, arm)
        for unit in manifest.units(arm):
            state = ledger[unit]
            if state.is_done(owed[unit.fold], manifest.study.keep_scores):
                tally.done += 1
            elif state.error:
                tally.failures.append(Failure(arm, unit, state.error))
            elif arm.has_results:
                tally.left += 1
    if manifest.is_racing:
        final = manifest.after_race(manifest.entrants)
        units = (sum(map(len, map(one.units, one.fitted_arms))) for one in (final, manifest))
        tallies[FINAL] = Tally(left=max(sub(*units), 1))
    return tallies


def tally_all(manifest: Manifest, ledger: Ledger) -> Tally:
    return sum(tally_by_classifier(manifest, ledger).values(), Tally())
