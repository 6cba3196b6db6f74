"""From a `[[compare]]` table to its methods, and the arms and techniques that each one stands for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from threshgrid import threshold
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.store.records import AREAS
from threshgrid.tasks.study.classifiers import ORIGINAL
from threshgrid.tasks.study.model import UNSAMPLED, CompareSettings, Factor, most_trusted
from threshgrid.tasks.words import slug
from threshgrid.threshold.objectives import Cost

FACTORS: tuple[Factor, ...] = ("classifier", "sampler", "ratio", "technique")
SAMPLING: tuple[Factor, ...] = ("sampler", "ratio")
UNTUNED = "default"
OVER_ALL = "(all)"  # in a table, the data set of a row that covers them all


class Entry(NamedTuple):
    """An arm under one technique, on whichever data set."""

    classifier: str
    sampler: str
    ratio: str
    technique: str


@dataclass(frozen=True)
class Lineup:
    """The methods of one comparison. A method's value is the mean of its entries."""

    topic: str  # "tuning", "sampling", or the factors that are compared
    settings: CompareSettings
    by: tuple[Factor, ...]
    tune_on: str
    entries: list[Entry]
    control: Entry | None = None  # an entry of the method that the others are meant to be set against

    @property
    def name(self) -> str:
        """What tells its files and rows from those of other comparisons."""
        given = self.settings.model_dump(exclude={"by", "measure"}, exclude_defaults=True)
        # The keys are in it, since a measure and a technique may have one name.
        narrowed = (
            " ".join([key, *([value] if isinstance(value, str) else value)]) for key, value in given.items()
        )
        return slug(self.topic, *filter(None, [self.settings.measure]), *narrowed)

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(map(self.method, self.entries)))

    def levels(self, factor: Factor) -> list[str]:
        return list(dict.fromkeys(getattr(entry, factor) for entry in self.entries))

    def uncompared(self) -> dict[str, list[str]]:
        """The levels of the other factors. A sampler with its ratio is one "sampling"."""
        levels: dict[str, list[str]] = {name: self.levels(name) for name in FACTORS if name not in self.by}
        if levels.keys() >= {*SAMPLING}:
            del levels["sampler"], levels["ratio"]
            pairs = (f"{one.sampler} {one.ratio}".removesuffix(f" {ORIGINAL}") for one in self.entries)
            levels["sampling"] = list(dict.fromkeys(pairs))
        for name in levels.keys() & {*SAMPLING}:  # with no sampling, they play no part
            levels[name] = [level for level in levels[name] if level not in (UNSAMPLED, ORIGINAL)]
        return levels

    def method(self, entry: Entry) -> str:
        """The name of the method that the entry belongs to, such as "smote 1:1, at 0.5"."""
        sampling = " ".join(getattr(entry, factor) for factor in SAMPLING if factor in self.by)
        if entry.sampler == UNSAMPLED and "sampler" in self.by:
            sampling = "no sampling"
        tuned = "tuned" if self.topic == "tuning" else entry.technique
        parts = {
            "classifier": entry.classifier,
            "sampler" if "sampler" in self.by else "ratio": sampling,
            "technique": "at 0.5" if entry.technique == UNTUNED else tuned,
        }
        return ", ".join(part for factor, part in parts.items() if factor in self.by)


def lineups(manifest: Manifest, settings: CompareSettings) -> list[Lineup]:
    """The comparison that `settings` asks for or, without `by`, the usual ones that the study allows."""
    _refuse_unknown(manifest, settings)
    if settings.by:
        found = [_lineup(manifest, settings, " ".join(settings.by), settings.by)]
    else:
        found = [
            _tuning(manifest, settings),
            _lineup(manifest, settings, "sampling", SAMPLING),
            _lineup(manifest, settings, "classifier", ("classifier",)),
        ]
    found = [lineup for lineup in found if len(lineup.methods) > 1]
    if not found and settings != CompareSettings():
        raise InputError(
            "That comparison has fewer than two methods. Compare something that this study varies."
        )
    if settings.measure == "cost":
        _refuse_unlike_costs({name for lineup in found for name in lineup.levels("technique")})
    return _against(found, settings.against) if settings.against else found


def rivals_of_untuned(techniques: Sequence[str]) -> list[str]:
    """The techniques that can be set against 0.5: under a constraint or a cost, its score would not count."""
    rules = map(threshold.parse, techniques if UNTUNED in techniques else ())
    return [one.name for one in rules if one.objective_name not in (None, "cost") and not one.constraints]


def _tuning(manifest: Manifest, settings: CompareSettings) -> Lineup:
    """A tuned threshold with no sampling, against every sampling at 0.5."""
    rivals = [] if settings.measure in (*AREAS, "cost") else rivals_of_untuned(manifest.study.techniques)
    tuned = _leading([name for name in rivals if name in (settings.technique or rivals)], settings)
    whole = _lineup(manifest, settings, "tuning", (*SAMPLING, "technique"), [*tuned, UNTUNED])
    controls = [one for one in whole.entries if one.sampler == UNSAMPLED and one.technique != UNTUNED]
    untuned = [one for one in whole.entries if one.technique == UNTUNED and controls]
    return replace(whole, entries=controls + untuned, control=next(iter(controls), None))


def _lineup(
    manifest: Manifest,
    settings: CompareSettings,
    topic: str,
    by: tuple[Factor, ...],
    techniques: Sequence[str] = (),
) -> Lineup:
    study = manifest.study
    every = study.techniques if "technique" in by else _leading(study.techniques, settings)
    arms = [arm for arm in manifest.arms if arm.classifier in (settings.classifier or [arm.classifier])]
    if "classifier" not in by and not settings.classifier:  # the baseline would only dilute a mean
        arms = [arm for arm in arms if not arm.is_baseline] or arms

    # Samplers at one ratio, and the ratios of one sampler, are compared with no sampling too.
    compares_sampling = bool({*SAMPLING} & {*by})
    for factor, unsampled in zip(SAMPLING, (UNSAMPLED, ORIGINAL), strict=True):
        if wanted := getattr(settings, factor):
            if compares_sampling and factor not in by:
                wanted = (*wanted, unsampled)
            arms = [arm for arm in arms if getattr(arm, factor) in wanted]

    arms = _crossed(arms, by)
    entries = dict.fromkeys(
        Entry(arm.classifier, arm.sampler, arm.ratio, technique)
        for technique in techniques or settings.technique or every
        for arm in arms
    )
    control = next((one for one in entries if one.sampler == UNSAMPLED and {*by} <= {*SAMPLING}), None)
    tune_on = most_trusted(settings.tune_on or study.tune_on)
    return Lineup(topic, settings, by, tune_on, list(entries), control)


def _crossed(arms: list[Arm], by: tuple[Factor, ...]) -> list[Arm]:
    """The arms, less those that would tilt a mean: not every classifier may have every sampling.

    Samplings are then compared on the classifiers that have them all, and classifiers on the samplings that
    they all have.
    """
    if ("classifier" in by) == bool({*SAMPLING} & {*by}):
        return arms
    pairs = [(arm.classifier, (arm.sampler, arm.ratio))[:: 1 if "classifier" in by else -1] for arm in arms]
    methods, counts = len({method for method, _ in pairs}), Counter(level for _, level in set(pairs))
    return [arm for arm, (_, level) in zip(arms, pairs, strict=True) if counts[level] == methods] or arms


def _leading(techniques: Sequence[str], settings: CompareSettings) -> list[str]:
    """The technique that tunes for the chosen measure or, failing that, the first."""
    return [name for name in techniques if name == settings.measure] or list(techniques[:1])


def _against(found: list[Lineup], method: str) -> list[Lineup]:
    """The lineups that have that method, with it as their control."""
    if having := [lineup for lineup in found if method in lineup.methods]:
        return [replace(one, control={one.method(e): e for e in one.entries}[method]) for one in having]
    methods = [name for lineup in found for name in lineup.methods]
    raise InputError(f"There is no method {method!r} to compare against. {suggest(method, methods)}")


def _refuse_unlike_costs(techniques: set[str]) -> None:
    """Each technique is charged its own prices, so the one with the lowest would win."""
    objectives = [threshold.parse(name).objective for name in techniques]
    prices = {(one.fp, one.fn) if isinstance(one, Cost) else None for one in objectives}
    if None in prices:
        raise InputError("Only a cost technique has a cost. Use --technique to name the ones to compare.")
    if len(prices) > 1:
        raise InputError("Costs at different prices cannot be compared. Choose another --measure.")


def _refuse_unknown(manifest: Manifest, settings: CompareSettings) -> None:
    known: dict[str, Sequence[str]] = {
        factor: [getattr(arm, factor) for arm in manifest.arms] for factor in FACTORS[:-1]
    }
    known |= {"technique": manifest.study.techniques, "tune_on": manifest.study.tune_on}
    for key, present in known.items():
        for name in (name for name in getattr(settings, key) if name not in present):
            raise InputError(f"This study has no {key} {name!r} to compare. {suggest(name, present)}")
    if settings.measure in AREAS and "technique" in settings.by:
        raise InputError(
            f"{settings.measure} does not depend on the threshold. Compare techniques by another measure."
        )
