from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from threshgrid.cli.options import (
    Dataset,
    Name,
    Ratio,
    RunArgument,
    Technique,
    comma_list,
)
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_stdout

if TYPE_CHECKING:
    from threshgrid.deploy.card import Card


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
    from dask.system import CPU_COUNT

    from threshgrid.deploy.choice import ArmFilter, choose
    from threshgrid.deploy.fit import fit_model, refuse_leaks
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.tasks.store.folder import RunFolder

    folder, model = RunFolder(directory), ModelFolder(out)
    model.check_destination(force=force)
    choice = choose(folder, ArmFilter(dataset, classifier, sampler, ratio, technique, tune_on))
    refuse_leaks(choice, comma_list(known) or ())
    print_stdout(f"Fitting {choice.describe()}.")
    card, estimator = fit_model(folder, choice, threads=CPU_COUNT)
    model.save(card, estimator, folder.sources(), force=force)
    _describe(card)
    print_stdout(f"Saved to {out}; its card.json has the details.")


def _describe(card: "Card") -> None:
    from threshgrid.analysis.wording import number, percent

    expected, means = card.expected, card.expected.means
    folds = amount(expected.folds - expected.folds_without_threshold, "test fold")
    likely = f" ({' to '.join(map(percent, expected.recall_interval))})" if expected.recall_interval else ""
    print_stdout(f"Threshold: {card.threshold:.6g}. {card.about_scores}")
    print_stdout(
        f"Going by {folds}, of 100 positives it catches {percent(means['tpr'])}{likely}, "
        f"at {number(expected.false_alarms_in_10000_rows, 2)} false alarms in 10,000 rows."
    )
    if expected.constraints_met_in_folds is not None:
        print_stdout(f"The constraint held on {expected.constraints_met_in_folds} of those folds.")
    if card.split:
        print_stdout(card.split)
    if card.tuned_threshold is not None:
        print_stdout(
            f"The threshold moved from {card.tuned_threshold:.6g}, as the refit scores on another scale."
        )
    if card.flags != "some rows":
        print_stdout(f"This model flags {card.flags}.", style="yellow")
    if not expected.beats_chance:
        print_stdout("It does not beat chance.", style="yellow")
    if card.runs_code_on_loading:
        print_stdout(
            "This estimator is saved as a pickle, which can run code on loading: predict needs --trust."
        )
