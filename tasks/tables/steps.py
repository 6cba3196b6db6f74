"""The steps that follow the units. Each takes what the one before returns, and none minds missing units."""

from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.gather import gather_results, gather_units
from threshgrid.tasks.tables.reduction import Tables


def gather(folder: RunFolder) -> RunFolder:
    """Writes results.parquet and units.parquet."""
    folder.refuse_damaged_data()
    manifest = folder.read_manifest()
    # Both come first, so that a damaged pack leaves the earlier outputs as they were.
    results, units = gather_results(folder, manifest), gather_units(folder, manifest)
    folder.stamp_path.unlink(missing_ok=True)
    for path, table in ((folder.results_path, results), (folder.units_path, units)):
        with folder.create(path) as file:
            table.to_parquet(file, index=False)
    return folder


def reduce(folder: RunFolder) -> None:
    """Writes the mean tables."""
    Tables.read(folder).write()
