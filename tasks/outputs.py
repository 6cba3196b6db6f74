"""The steps that follow the units. Each reads the folder and writes to it, and none minds missing units."""

import pandas as pd

from tasks.store.files import atomic, write_text
from tasks.store.folder import RunFolder
from tasks.tables.gather import gather_results, gather_units
from tasks.tables.means import ranking_means, threshold_means


def gather(folder: RunFolder) -> RunFolder:
    folder.stamp_path.unlink(missing_ok=True)
    manifest = folder.read_manifest()
    for path, collect in ((folder.results_path, gather_results), (folder.units_path, gather_units)):
        with atomic(path) as partial, partial.open("wb") as file:
            collect(folder, manifest).to_parquet(file, index=False)
    return folder


def reduce(folder: RunFolder) -> RunFolder:
    results = pd.read_parquet(folder.results_path)
    write_text(folder.tables_path / "thresholds.csv", threshold_means(results).to_csv(index=False))
    write_text(folder.tables_path / "ranking.csv", ranking_means(results).to_csv(index=False))
    return folder


def stamp(folder: RunFolder) -> RunFolder:
    write_text(folder.stamp_path, folder.state_key())
    return folder


STEPS = (gather, reduce, stamp)


def write_all(folder: RunFolder) -> None:
    for step in STEPS:
        step(folder)


def are_current(folder: RunFolder) -> bool:
    """Whether the outputs were all written, and since the last change to the study or its units."""
    paths = (folder.stamp_path, folder.results_path, folder.units_path, folder.tables_path / "thresholds.csv")
    return all(path.exists() for path in paths) and folder.stamp_path.read_text() == folder.state_key()
