"""The steps that follow the units. None of them minds missing units."""

from collections.abc import Sequence

import pyarrow as pa

from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.model import most_trusted
from threshgrid.tasks.tables.gather import gather_results, gather_units
from threshgrid.tasks.tables.reduction import MEAN_TABLES, Reduced, Tables
from threshgrid.tasks.tables.selection import select


def gather(folder: RunFolder, judged: Sequence[pa.Table] | None = None) -> RunFolder:
    """Writes results.parquet and units.parquet. Unless the judge's answers are given, it finds them."""
    folder.refuse_damaged_data()
    manifest = folder.read_manifest()
    # Both come first, so that a damaged pack leaves the earlier outputs as they were.
    results, units = gather_results(folder, manifest, judged), gather_units(folder, manifest)
    folder.stamp_path.unlink(missing_ok=True)
    for path, table in ((folder.results_path, results), (folder.units_path, units)):
        with atomic(path) as file:
            table.to_parquet(file, index=False)
    return folder


def reduce(folder: RunFolder) -> Reduced:
    """Writes the mean tables, and finds each data set's winner with its threshold and its promise."""
    tables = Tables.read(folder)
    tables.write()
    study = tables.manifest.study
    for name in tables.manifest.data:
        select(tables, name, most_trusted(study.tune_on), study.techniques[0])
    names = (*MEAN_TABLES, "subgroups_with_totals", "ranked", "selections")
    return {name: getattr(tables, name) for name in names}
