"""`export`, `fit` and `predict`: from a run to rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cluster.commands.options import FileOption, NoHeaderOption, RunArgument, comma_list, file_settings
from cluster.terminal import say, tell
from tasks.words import amount

if TYPE_CHECKING:
    from tasks.deploy.card import Card

ARM = "Which arm (the best, for all that you leave out)"
Dataset = Annotated[str | None, Option(metavar="NAME", help="If the study has several.", rich_help_panel=ARM)]
Name = Annotated[str | None, Option(metavar="NAME", rich_help_panel=ARM)]
Ratio = Annotated[str | None, Option(metavar="1:N", rich_help_panel=ARM)]
Technique = Annotated[
    str | None, Option(metavar="T", help="By default the study's first.", rich_help_panel=ARM)
]
RowsFile = Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")]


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
    from tasks.deploy.choice import Wishes, choose
    from tasks.deploy.export import held_out_rows
    from tasks.deploy.rows import check_destination, write_rows
    from tasks.store.folder import RunFolder

    folder = RunFolder(directory)
    sources = folder.read_manifest().study.datasets.values()
    check_destination(
        out, folder.results_path, *(path for data in sources for path in (data.path, data.test_path))
    )
    choice = choose(folder, Wishes(dataset, classifier, sampler, ratio, technique, tune_on))
    rows = held_out_rows(folder, choice)
    write_rows(rows, out)
    tell(f"Wrote {amount(len(rows), 'held-out row')} to {out}: {choice.describe()}.")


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

    from tasks.deploy.choice import Wishes, choose
    from tasks.deploy.fit import fit_model, refuse_leaks
    from tasks.deploy.model_folder import ModelFolder
    from tasks.store.folder import RunFolder

    folder, model = RunFolder(directory), ModelFolder(out)
    model.refuse_to_overwrite(force)
    choice = choose(folder, Wishes(dataset, classifier, sampler, ratio, technique, tune_on))
    refuse_leaks(choice, comma_list(known) or ())
    tell(f"Fitting {choice.describe()}.")
    card, estimator = fit_model(folder, choice, threads=CPU_COUNT)
    model.save(card, estimator)
    _describe(card)
    tell(f"Saved to {out}; its card.json has the details.")


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder that fit saved.")],
    data: Annotated[Path, Argument(metavar="DATAFILE", help="The rows to score.")],
    out: RowsFile,
    ids: Annotated[str | None, Option(metavar="A,B", help="More columns to copy to the output.")] = None,
    no_header: NoHeaderOption = False,
    settings: FileOption = None,
    trust: Annotated[bool, Option("--trust", help="Load a pickled model, which can run any code.")] = False,
) -> None:
    """Write a score and a decision for each new row."""
    from tasks.data.files import read_table
    from tasks.deploy import predict as predicting
    from tasks.deploy.model_folder import ModelFolder
    from tasks.deploy.rows import check_destination, write_rows

    check_destination(out, data)
    saved = ModelFolder(model)
    card = saved.read_card()
    estimator = saved.load_estimator(card, trust=trust)
    table = read_table(data, file_settings(settings, no_header, card.file))
    prediction = predicting.predict(card, estimator, table, comma_list(ids) or ())
    write_rows(prediction.rows, out)
    for notice in (*prediction.notices, card.about_scores):
        say(notice)
    total = amount(len(prediction.rows), "row")
    tell(f"Wrote {total} to {out}: {prediction.flagged:,} flagged as {card.columns.positive!r}.")


def _describe(card: "Card") -> None:
    from tasks.analysis.wording import number, percent

    expected, means = card.expected, card.expected.means
    folds = amount(expected.folds - expected.folds_without_threshold, "test fold")
    likely = f" ({' to '.join(map(percent, expected.recall_interval))})" if expected.recall_interval else ""
    tell(f"Threshold: {card.threshold:.6g}. {card.about_scores}")
    tell(
        f"Going by {folds}, of 100 positives it catches {percent(means['tpr'])}{likely}, "
        f"at {number(expected.false_alarms_in_10000_rows, 2)} false alarms in 10,000 rows."
    )
    if expected.constraints_met_in_folds is not None:
        tell(f"The constraint held on {expected.constraints_met_in_folds} of those folds.")
    if card.split:
        tell(card.split)
    if card.tuned_threshold is not None:
        tell(f"The threshold moved from {card.tuned_threshold:.6g}, as the refit scores on another scale.")
    if card.flags != "some rows":
        tell(f"This model flags {card.flags}.", style="yellow")
    if not expected.beats_chance:
        tell("It does not beat chance.", style="yellow")
    if card.runs_code_on_loading:
        tell("This estimator is saved as a pickle, which can run code on loading: predict needs --trust.")
