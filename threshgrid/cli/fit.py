"""`threshgrid fit`: a saved model from a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from threshgrid.cli.options import RunArgument, comma_list, with_arm_options
from threshgrid.terminal.streams import print_lines, print_stdout

if TYPE_CHECKING:
    from threshgrid.deploy.choice import ArmNames


@with_arm_options
def fit(
    arm: "ArmNames",
    directory: RunArgument,
    out: Annotated[Path, Option(metavar="MODEL", help="Save the model in this folder.")],
    force: Annotated[bool, Option("--force", help="Replace a model that is already at --out.")] = False,
    anyway: Annotated[
        bool,
        Option(
            "--anyway",
            help="Save a model even if the run is unfinished, or if no model beats chance. By default either "
            "stops the command.",
        ),
    ] = False,
    known: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Confirm that these columns are known when the decision is made. By default a column that "
            "seems to give the label away stops the command.",
        ),
    ] = None,
) -> None:
    """Train a run's best model on all the rows, and save it with its threshold.

    The command prints the threshold, and what to expect of the model on new rows. Give the saved folder to
    `predict` and `check`.

    Examples:
      threshgrid fit runs/claims --out model
      threshgrid fit runs/claims --out simple --classifier best_column
    """
    from threshgrid.api.results import open_run
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.terminal.model import model_lines

    ModelFolder(out).check_destination(force=force)
    run = open_run(directory)
    print_stdout(f"Fitting {run.choose(**arm).describe()}.")
    model = run.fit(known=comma_list(known) or (), anyway=anyway, **arm)
    model.save(out, force=force)
    print_lines(model_lines(model.card))
    print_stdout(f"Saved to {out}; its card.json has the details.")
