"""A study checked against its data and its folder. Planning writes nothing but a large table's parts."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

from threshgrid import threshold
from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.imports import without_pickles
from threshgrid.tasks.intake.pieces import OpenWorkers
from threshgrid.tasks.intake.steps import BYTES_PER_CELL
from threshgrid.tasks.planning.backlog import Backlog
from threshgrid.tasks.planning.design import design_splits
from threshgrid.tasks.planning.grid import Grid, entered, lineup_of
from threshgrid.tasks.planning.lineup import lineups
from threshgrid.tasks.planning.reading import describe_faults, outdated_copies, read_dataset
from threshgrid.tasks.store.folder import PACK_BYTES, RunFolder
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, DataRecord, Design, Manifest
from threshgrid.tasks.store.upgrade import with_folders_defaults
from threshgrid.tasks.study import learners
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.versions import installed_version
from threshgrid.tasks.words import amount, size

LIBRARIES = (
    *("threshgrid", "numpy", "scipy", "pandas", "pyarrow", "dask", "distributed"),
    *("scikit-learn", "imbalanced-learn", *learners.LIBRARIES, "scikit-learn-intelex"),
)
BYTES_FOR_OUTPUTS = 2**20

MANY_ROWS = 20_000

MAX_DIFFERENCES = 6
MAX_SHOWN = 120  # characters of a value
WORDING = {
    "data.content.features": "the values in the data",
    "data.content.labels": "the labels, or which class is positive",
    "data.content.levels": "the names of the categories",
    "data.content.weights": "the row weights",
    "data.content.groups": "the groups",
    "data.content.times": "the time order",
    "learner.device": "the device that fits it, a GPU or the CPU (see --gpus)",
    "data.content.is_test": "the test rows",
}


@dataclass(frozen=True)
class Plan:
    """What a run will do: its manifest, its data, and the units that are still owed."""

    folder: RunFolder
    manifest: Manifest
    datasets: dict[str, Dataset]
    ledger: Ledger
    backlog: Backlog
    own_data: bool = False  # whether a folder's copies may stand in for the files

    def disk_bytes(self) -> float:
        """What the run will add to the folder."""
        records = self.manifest.data
        unsaved = [data for name, data in self.datasets.items() if not self.folder.has_dataset(records[name])]
        to_take_in = (one for one in records.values() if one.is_large and not one.parts)
        parts = sum(one.rows * len(one.columns.features) * BYTES_PER_CELL for one in to_take_in)
        return (
            self.backlog.disk_bytes()
            + sum(data.features.nbytes for data in unsaved)
            + parts
            + BYTES_FOR_OUTPUTS
        )

    def judging_bytes(self) -> float:
        return max(map(self.backlog.costs.judging_bytes, self.manifest.data))

    def refuse_if_memory_is_short(self, available: int) -> None:
        """Refuses what would take more of a large table than a machine with that much memory can hold."""
        has = f"of memory, and a machine of this run has {size(available)}"
        for arm in (
            queue.arm for queue in self.backlog.queues if self.manifest.data[queue.arm.dataset].is_large
        ):
            if (needed := self.backlog.costs.memory_bytes(arm)) > available:
                raise InputError(
                    f"{arm.title} would train on {arm.fitted_rows:,} rows of {arm.dataset}. That takes about "
                    f"{size(needed)} {has}. Leave out that ratio, as in --ratios 1:1,1:9, or use xgboost, "
                    "which can train from disk."
                )
        if (needed := self.judging_bytes()) > available:
            raise InputError(
                f"Choosing thresholds on this many rows takes about {size(needed)} {has}. Use a machine with "
                "more, or a sample of the rows with `prevalence`."
            )

    def refuse_if_disk_is_short(self) -> None:
        # While a pack is written, its units are on disk twice.
        needed = self.disk_bytes() + min(self.backlog.disk_bytes(), PACK_BYTES)
        if needed > (free := self.folder.free_bytes()):
            raise InputError(
                f"{self.folder.path} needs about {size(needed)} of disk, but only {size(free)} is free. "
                "Free some space, choose another --out, or set keep_scores = false (--no-keep-scores)."
            )

    def save(self) -> None:
        """Writes the manifest and the data, and mends the damaged bundles."""
        self.folder.write_manifest(self.manifest)
        for name, dataset in self.datasets.items():
            self.folder.save_dataset(self.manifest.data[name], dataset)
        self.folder.clear_intake()
        for path in self.ledger.damaged:
            self.folder.mend(path)

    def notices(self) -> Iterator[str]:
        """Where the run differs from a plain reading of the study."""
        study, arms = self.manifest.study, self.manifest.arms
        if self.own_data:
            yield from outdated_copies(self.manifest)
        for path in self.folder.damaged_data(self.manifest):
            yield f"{path} is damaged, so the data is read again."
        for path in self.ledger.damaged:
            yield f"{path} is damaged, so the results that it lost are computed again."
        for name, record in self.manifest.data.items():
            if record.is_large and not record.parts:
                yield f"The counts for {name} are estimates from a few of its parts. `run` checks them all."
        yield from self.manifest.cap_notices
        yield from self.manifest.skip_notices
        for name, design in self.manifest.designs.items():
            asked = study.datasets[name].folds or study.folds
            if design.splits.kind != "fixed" and design.splits.folds < asked:
                yield (
                    f"{name} can be split into only {amount(design.splits.folds, 'fold')} for testing, not "
                    f"{asked}."
                )
        for name in dict.fromkeys(arm.classifier for arm in arms if not arm.probabilities):
            if {"prior", "default"} & set(study.techniques):
                yield (
                    f"{name} gives no probabilities, so `default` uses a threshold of 0 and `prior` is left "
                    "out."
                )
        for name in study.techniques:
            if threshold.parse(name).needs_holdout and study.tune_on != ("holdout",):
                yield (
                    f"The guarantee `{name}` needs rows that the model never saw. A separate model is "
                    "trained for it, with some rows set aside for choosing the threshold."
                )
        if refits := self.backlog.refits:
            yield f"{amount(refits, 'finished unit')} must be trained again, for scores that were not stored."
        if outside := self._units_outside_grid():
            yield (
                f"The folder keeps {amount(outside, 'finished unit')} that this study no longer asks for. "
                "The tables leave that work out."
            )

    def _units_outside_grid(self) -> int:
        recipes, iterations = {arm.recipe.key for arm in self.manifest.arms}, self.manifest.study.iterations
        finished = self.ledger.finished_units
        return sum(unit.recipe not in recipes or unit.iteration >= iterations for unit in finished)


def make_plan(
    study: Study,
    folder: RunFolder,
    frames: Mapping[str, object] | None = None,
    *,
    own_data: bool = False,
    already_read: Mapping[str, tuple[DataRecord, Dataset]] | None = None,
    workers: OpenWorkers | None = None,
) -> Plan:
    """Reads and checks the data, and finds the units that the folder still lacks. A race is at its start.

    `frames` stand in for data files, by data set. With `own_data`, the folder's copies do. Data sets that are
    `already_read` are not read again. Large tables are taken in by the `workers` or, without them, estimated.
    """
    earlier = folder.read_manifest() if folder.exists() else None
    study = with_folders_defaults(study, earlier)
    states_iterations = "iterations" in study.model_fields_set
    grid = Grid(study := with_default_arms(study))
    records, datasets, designs, left_out = {}, {}, {}, {}
    arms: list[Arm] = []
    for name in study.datasets:
        try:
            if already_read and name in already_read:
                record, dataset = already_read[name]
            else:
                frame = (frames or {}).get(name)
                record, dataset = read_dataset(
                    study, name, folder, earlier, frame, own_data=own_data, workers=workers
                )
            design, counts = design_splits(study, name, dataset, record)
        except InputError as fault:
            left_out[name] = str(fault)
            continue
        before = earlier.designs.get(name) if earlier else None
        if before and before.splits == design.splits and not design.periods:  # the folder's copy has no dates
            design = design.model_copy(update={"periods": before.periods})
        records[name], datasets[name], designs[name] = record, dataset, design
        arms += lineup_of(study, list(grid.arms(name, record, design, counts)), record.columns.width)
    if not records:
        raise InputError(describe_faults(left_out, len(study.datasets)))

    if not states_iterations and one_iteration_serves(study, records, designs):
        study = study.model_copy(update={"iterations": 1})

    ledger = folder.survey()
    finished = arms_with_units(earlier, ledger)
    refuse_changes(folder.path, finished, arms)
    present = {arm.coordinates for arm in arms}
    manifest = Manifest(
        study=study,
        data=records,
        designs=designs,
        arms=tuple(arms),
        earlier_arms=tuple(arm for arm in finished if arm.coordinates not in present),
        versions=library_versions(),
        left_out=left_out,
    )
    _refuse_empty(manifest := entered(manifest))
    for comparison in study.compare:
        lineups(manifest, comparison)  # refuses one that cannot be made
    return Plan(folder, manifest, datasets, ledger, Backlog(manifest, ledger), own_data)


def _refuse_empty(manifest: Manifest) -> None:
    if not manifest.runnable_arms:
        raise InputError(
            f"No arm can run. {manifest.skip_notices[0]} Use a ratio with fewer negatives, the ratio "
            '"original", or another classifier or sampler.'
        )
    for arm in manifest.runnable_arms:
        if not manifest.questions(arm):
            raise InputError(
                f"{arm.classifier} gives no probabilities, so `prior` means nothing for it. Add a technique."
            )


def library_versions() -> dict[str, str]:
    found = {library: version for library in LIBRARIES if (version := installed_version(library))}
    return {"python": platform.python_version()} | found


def with_default_arms(study: Study) -> Study:
    """The study with its classifiers, blend, iterations and effort settled."""
    stated, effort = study.model_fields_set, study.planned_effort
    defaults: dict[str, Any] = {"iterations": effort.iterations} if study.effort else {}
    if "classifiers" not in stated:
        defaults = {"classifiers": Study.tables_of(effort.classifiers), "blend": True, "iterations": 1}
        if study.samplers.keys() == {"undersample"}:
            defaults["ratios"] = effort.ratios
    # Whoever lists arms or data sets wants to see them all compared. Any other study goes by its effort.
    if not (stated & {"classifiers", "samplers", "ratios"} or len(study.datasets) > 1):
        defaults["effort"] = "normal"
    return study.model_copy(update={key: value for key, value in defaults.items() if key not in stated})


def one_iteration_serves(
    study: Study, records: Mapping[str, DataRecord], designs: Mapping[str, Design]
) -> bool:
    """Whether more would only test the same rows again, or a race has rows enough."""
    has_one_partition = not any(design.splits.is_random for design in designs.values())
    return has_one_partition or (study.races and all(one.rows >= MANY_ROWS for one in records.values()))


def arms_with_units(earlier: Manifest | None, ledger: Ledger) -> list[Arm]:
    """The folder's arms that have finished a unit. The others' settings may be mended in place."""
    finished = {unit.recipe for unit in ledger.finished_units}
    arms = (*earlier.arms, *earlier.earlier_arms) if earlier else ()
    return [arm for arm in arms if arm.recipe.key in finished]


def refuse_changes(folder: Path, finished: Sequence[Arm], wanted: Sequence[Arm]) -> None:
    """Refuses a study that gives a finished arm or data set other settings under the same name.

    One name must mean one thing within a folder, or its tables could not be told apart later.
    """
    by_coordinates = {arm.coordinates: arm for arm in finished}
    by_dataset = {arm.dataset: arm for arm in finished}
    for arm in wanted:
        if (same_arm := by_coordinates.get(arm.coordinates)) and same_arm.recipe.key != arm.recipe.key:
            raise _changed(folder, f"{arm.title} on {arm.dataset}", _fields(same_arm), _fields(arm))
        if (sibling := by_dataset.get(arm.dataset)) and _shared(sibling) != _shared(arm):
            raise _changed(folder, arm.dataset, _shared(sibling), _shared(arm))

    renamed = any(old.recipe.data == new.recipe.data for old in by_dataset.values() for new in wanted)
    if finished and not renamed and by_dataset.keys().isdisjoint(arm.dataset for arm in wanted):
        raise _changed(folder, finished[0].dataset, _shared(finished[0]), _shared(wanted[0]))


def _fields(arm: Arm) -> dict[str, Any]:
    return dict(without_pickles(arm.recipe.model_dump(mode="json")))


def _shared(arm: Arm) -> dict[str, Any]:
    """What all arms of a data set have in common, which is what makes them comparable."""
    return arm.recipe.model_dump(mode="json", exclude={"learner", "sampler", "ratio"})


def _changed(folder: Path, subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> InputError:
    differences = list(_differences(old, new))[:MAX_DIFFERENCES]
    only_learner = all(line.startswith("learner.params") for line in differences)
    return InputError(
        "\n".join(
            [
                f"{folder} already holds results for {subject}, and this study differs from that run in:",
                *(f"  {line}" for line in differences),
                "Nothing was changed. Give this study a folder of its own with --out, or undo the change."
                + " To compare both settings here, add the new one under another name." * only_learner,
            ]
        )
    )


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        before, after, place = old.get(key), new.get(key), prefix + key
        if before == after:
            continue
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(before, after, f"{place}.")
        elif place in WORDING:
            yield WORDING[place]
        elif place == "data.features" and before and after:
            changed = sorted(set(before) ^ set(after))[:MAX_DIFFERENCES]
            yield f"the features: {', '.join(changed) or 'their order'}"
        else:
            yield f"{place}: was {_shown(before)}, is now {_shown(after)}"


def _shown(value: object) -> str:
    return "unset" if value is None else shorten(repr(value), MAX_SHOWN, placeholder=" ...")
