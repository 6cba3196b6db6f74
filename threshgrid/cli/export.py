from typing import TYPE_CHECKING

from threshgrid.cli.options import Dataset, Name, Ratio, RowsFile, RunArgument, Technique
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_stdout

if TYPE_CHECKING:
    pass


def export(
    directory: RunArgument,
    out: RowsFile,
    dataset: Dataset = None,
    classifier: Name = None,
    sampler: Name = None,
    ratio: Ratio = None,
    technique: Technique = None,
    tune_on: Name = None,
) -> None:
    """Write one arm's held-out scores and decisions, row by row."""
    from threshgrid.deploy.choice import ArmFilter, choose
    from threshgrid.deploy.export import held_out_rows
    from threshgrid.deploy.rows import check_destination, write_rows
    from threshgrid.tasks.store.folder import RunFolder

    folder = RunFolder(directory)
    sources = folder.read_manifest().study.datasets.values()
    check_destination(
        out, folder.results_path, *(path for data in sources for path in (data.path, data.test_path))
    )
    choice = choose(folder, ArmFilter(dataset, classifier, sampler, ratio, technique, tune_on))
    rows = held_out_rows(folder, choice)
    write_rows(rows, out)
    print_stdout(f"Wrote {amount(len(rows), 'held-out row')} to {out}: {choice.describe()}.")
