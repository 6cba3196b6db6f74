"""The steps that follow the units. Each takes what the one before returns, and none minds missing units."""

from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.gather import gather_results, gather_units
from threshgrid.tasks.tables.reduction import Tables


def gather(folder: RunFolder) -> RunFolder:
    """Writes results.parquet and units.parquet."""
    folder.stamp_path.unlink(missing_ok=True)
    manifest = folder.read_manifest()
    for path, collect in ((folder.results_path, gather_results), (folder.units_path, gather_units)):
        with folder.create(path) as file:
            collect(folder, manifest).to_parquet(file, index=False)
    return folder


def reduce(folder: RunFolder) -> None:
    """Writes the mean tables."""
    Tables.read(folder).write()
