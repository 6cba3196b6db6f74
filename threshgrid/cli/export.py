"""`threshgrid export`: an arm's held-out rows."""

from typing import TYPE_CHECKING

from threshgrid.cli.options import Force, RowsFile, RunArgument, with_arm_options
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_stderr, print_stdout

if TYPE_CHECKING:
    from threshgrid.deploy.choice import ArmNames


@with_arm_options
def export(arm: "ArmNames", directory: RunArgument, out: RowsFile, force: Force = False) -> None:
    """Write the score and decision that each row got when a run tested it.

    Each score comes from a model that was not trained on that row. Use the file to look at the rows that were
    caught or missed. A row appears once for each iteration, which is one repeat of the whole test.

    Example:
      threshgrid export runs/claims --out held-out.csv
    """
    from threshgrid.api.results import open_run
    from threshgrid.deploy.export import held_out_rows
    from threshgrid.deploy.rows import rows_destination

    run = open_run(directory)
    folder = run.folder
    destination = rows_destination(out, "export", folder.protected(), force=force)
    choice = run.choose(**arm)
    written = destination.write(held_out_rows(folder, choice))
    summarize = print_stderr if destination.is_stdout else print_stdout
    summarize(f"Wrote {amount(written, 'held-out row')} to {out}. They are from {choice.describe()}.")
