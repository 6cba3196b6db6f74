"""`threshgrid fit`: a saved model from a run."""

from pathlib import Path
from typing import Annotated

from typer import Option

from threshgrid.cli.options import (
    Dataset,
    Name,
    Ratio,
    RunArgument,
    Technique,
    arm_names,
    comma_list,
)
from threshgrid.terminal.streams import print_lines, print_stdout


def fit(
    directory: RunArgument,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    force: Annotated[bool, Option("--force", help="Replace a model that is already there.")] = False,
    known: Annotated[
        str | None, Option(metavar="A,B", help="Likely leaks that are known when the decision is made.")
    ] = None,
    dataset: Dataset = None,
    classifier: Name = None,
    sampler: Name = None,
    ratio: Ratio = None,
    technique: Technique = None,
    tune_on: Name = None,
) -> None:
    """Refit an arm on all the data, and save it with its threshold."""
    from threshgrid.api.results import open_run
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.terminal.model import model_lines

    ModelFolder(out).check_destination(force=force)
    run, arm = open_run(directory), arm_names(dataset, classifier, sampler, ratio, technique, tune_on)
    print_stdout(f"Fitting {run.choose(**arm).describe()}.")
    model = run.fit(known=comma_list(known) or (), **arm)
    model.save(out, force=force)
    print_lines(model_lines(model.card))
    print_stdout(f"Saved to {out}; its card.json has the details.")
