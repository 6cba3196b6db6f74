"""Run folders that release 0.1.0 began. They keep their own rows, features and splits."""

from dataclasses import dataclass

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.reshape import as_ids
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.fitting.recipe import DataIdentity
from threshgrid.tasks.planning.design import tested_rows
from threshgrid.tasks.screening.findings import Findings
from threshgrid.tasks.screening.leaks import find_leaks
from threshgrid.tasks.screening.screen import screen
from threshgrid.tasks.screening.split import choose_split, stated_split
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Manifest


@dataclass(frozen=True)
class Begun:
    """What release 0.1.0 made of a data set, where later releases decide otherwise."""

    identity: DataIdentity
    ids: tuple[str, ...] = ()
    positive: str | None = None

    def pin(self, settings: DataSettings) -> DataSettings:
        """Settings that choose the same positive class."""
        same_label = settings.label.strip().casefold() in (self.identity.label.casefold(), "first", "last")
        if settings.positive is None and same_label:
            return settings.model_copy(update={"positive": self.positive})
        return settings

    def screen(self, dataset: Dataset, settings: DataSettings) -> tuple[Dataset, Findings]:
        kept = {
            name
            for given in (*settings.numeric, *(settings.features or ()))
            if (name := dataset.schema.match(given))
        }
        dataset = as_ids(dataset, set(self.ids) - kept)
        return dataset, _findings(dataset, settings)


def begun_by_release_1(earlier: Manifest, name: str, file_sha256: str | None) -> Begun | None:
    """The data set is known by its name or, if it was renamed, by its file."""
    same_file = [one for one in earlier.data.values() if file_sha256 and one.file_sha256 == file_sha256]
    if record := earlier.data.get(name) or next(iter(same_file), None):
        is_old = record.recipe_version == 1
        return Begun(record.identity, record.columns.ids, record.columns.positive) if is_old else None
    recipes = (arm.recipe for arm in earlier.earlier_arms if arm.dataset == name)
    return next((Begun(recipe.data) for recipe in recipes if recipe.recipe_version == 1), None)


def read_upgraded(folder: RunFolder) -> Manifest:
    """The folder's manifest, with what format 1 did not store found from its copy of the data."""
    manifest = folder.read_manifest()
    if manifest.format_version > 1:
        return manifest
    records, designs = dict(manifest.data), dict(manifest.designs)
    for name, record in manifest.data.items():
        stated = manifest.study.datasets[name]
        # Format 1 wrote false where nothing was stated, and had no way to say that `paper` keeps its design.
        update = {
            "group_identical": stated.group_identical or None,
            "auto_split": manifest.study.name != "paper",
        }
        settings = stated.model_copy(update=update)
        findings = Findings(split=stated_split(settings))
        if folder.has_dataset(record):
            dataset = folder.load_dataset(record)
            findings = _findings(dataset, settings)
            designs[name] = designs[name].model_copy(
                update={"tested": tested_rows(dataset, designs[name].splits)}
            )
        records[name] = record.model_copy(update={"findings": findings})
    return manifest.model_copy(update={"data": records, "designs": designs})


def _findings(dataset: Dataset, settings: DataSettings) -> Findings:
    _, findings = screen(dataset, settings.model_copy(update={"auto_split": False}))
    resplit, newer = choose_split(dataset, settings)
    # One customer's rows can look like a leak until they are known to be one customer's.
    cleared = {column.name for column in resplit.schema.columns} - {one.column for one in find_leaks(resplit)}
    leaks = tuple(leak for leak in findings.leaks if leak.column not in cleared)
    return findings.model_copy(update={"leaks": leaks, "newer_split": newer if newer.is_inferred else None})
