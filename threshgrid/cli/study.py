"""The commands for a study: `init`, `fetch`, `plan`, `run`, `status` and `report`."""

import json
import shlex
import signal
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit

from threshgrid.cli.options import (
    AsJson,
    RunArgument,
    StudyOptions,
    argument,
    comma_list,
    option,
    option_for,
    with_study_options,
)
from threshgrid.cluster.slurm import LAUNCHER
from threshgrid.cluster.slurm.signals import heeding_slurm
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.model import CompareSettings
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_lines, print_stderr, stdout

if TYPE_CHECKING:
    from threshgrid.api.results import Run

Verbose = Annotated[
    bool,
    option(
        "--verbose",
        "Also print how each column was read, the reasons for the answer, and every technique. By "
        "default the answer fits one screen, and the report has the rest.",
    ),
]


def init(
    study: Annotated[
        Literal["paper"] | None,
        argument(
            "paper",
            "Start from the study of the paper that threshgrid reproduces. By default you get a template.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        option("--out FILE", "Write to this file. The default is study.toml, or paper.toml for the paper."),
    ] = None,
    slurm: Annotated[
        bool, option("--slurm", "Also write launch.sh, the script that runs a study on SLURM.")
    ] = False,
) -> None:
    """Write a study file for you to edit.

    A study file holds the settings of a run, so that you can keep them and run them again. Comments in the
    file explain the settings. The command never replaces a file.

    Examples:
      threshgrid init --out claims.toml
      threshgrid init paper --slurm
    """
    from threshgrid.tasks.study.load import BUILTIN_FOLDER

    path = out or Path(f"{study or 'study'}.toml")
    launcher = path.with_name(LAUNCHER.name)
    if slurm:
        _write_new(launcher, LAUNCHER, "Use that script, or move it away and run this command again.")
        print_stderr(f"Wrote {launcher}.")
    command = shlex.join(["sbatch", str(launcher), str(path)] if slurm else ["threshgrid", "run", str(path)])
    if slurm and path.exists():
        print_stderr(f"{path} already exists, and was left as it is. To run it: {command}")
    else:
        _write_new(
            path,
            BUILTIN_FOLDER / f"{study or 'template'}.toml",
            "Move it, or choose another name with --out.",
        )
        print_stderr(f"Wrote {path}. Edit it, and then run: {command}")


def _write_new(path: Path, source: Path, remedy: str) -> None:
    from threshgrid.tasks.store.files import write_text
    from threshgrid.tasks.store.layout import Protected, check_destination

    target = check_destination(path, Protected(), lambda _: f"already exists. {remedy}")
    write_text(target, source.read_text(encoding="utf-8"))


def fetch(
    name: Annotated[
        Literal["creditcard"], argument("NAME", "Download this data set. The only choice is creditcard.")
    ],
) -> None:
    """Download the credit card data that `threshgrid run paper` uses.

    The command checks the file (151 MB) and prints its path. `run` downloads the file too, so you need this
    command only if the run will have no internet, as on many clusters. To choose the folder, set the
    environment variable THRESHGRID_DATA.

    Example:
      threshgrid fetch creditcard
    """
    from threshgrid.tasks.study import load

    download = load.DOWNLOADS[name]
    print_stderr(f"{download.file_name}: {download.credit}")
    print(load.fetch(download))


@with_study_options
def plan(options: StudyOptions) -> None:
    """Show what `run` would do, and how long it would take.

    The command takes the same options as `run`. It shows how your data would be read and split, and
    estimates the time, memory and disk space. It writes nothing. With --slurm, it also
    checks that SLURM would accept the jobs, and prints the job script.

    Examples:
      threshgrid plan claims.csv --label fraud
      threshgrid plan paper --slurm
    """
    limit, request = options.limit(time.monotonic()), options.request()
    from threshgrid.api.running import forecast
    from threshgrid.tasks.planning.reading import describe_faults

    if faults := forecast(request, options.workers, options.slurm, limit).left_out:
        raise InputError(describe_faults(faults, len(request.study.datasets)))


@with_study_options
def run(options: StudyOptions, verbose: Verbose = False) -> None:
    """Test many models on your data, and say which one to use.

    The command trains each classifier with each way of sampling, chooses its threshold, and tests it on rows
    that were held back. It prints its answer, and writes report.html and tables to the run's folder. If a run
    is interrupted, the same command goes on from where it stopped.

    Examples:
      threshgrid run demo
      threshgrid run claims.csv --label fraud
      threshgrid run claims.csv --label fraud --technique "recall if flagged <= 0.01"
    """
    try:
        finished = _run(options, verbose)
    except KeyboardInterrupt:
        print_stderr("The run was interrupted. Its finished work is kept, so repeat the command to go on.")
        raise Exit(130) from None
    print_lines(finished.verdict.lines(stdout.width))
    print_stderr(f"Report: {finished.folder.report_path}")
    if not finished.tally.complete:
        missing = amount(finished.tally.total - finished.tally.done, "unit")
        print_stderr(
            f"{missing} failed. To see why: threshgrid status {shlex.quote(str(finished.folder.path))}",
            style="red",
        )
    if finished.leaks or not finished.complete:
        raise Exit(1)


def _run(options: StudyOptions, verbose: bool) -> "Run":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` ends it as tidily as Ctrl-C
    with heeding_slurm() if options.slurm else nullcontext():
        limit, request = options.limit(time.monotonic()), options.request()
        from threshgrid.api.running import run_request

        if options.slurm and options.workers:
            print_stderr(
                "--workers is ignored on SLURM. Use --nodes and --processes instead.", style="yellow"
            )
        return run_request(
            request, workers=options.workers, slurm=options.slurm, limit=limit, verbose=verbose
        )


def status(directory: RunArgument, as_json: AsJson = False) -> None:
    """Show how far a run has come, and why any of its work failed.

    The command works during a run and after it. Its exit status is 0 if the run is complete, and 1 if not.

    Example:
      threshgrid status runs/claims
    """
    from threshgrid.tasks.store.folder import RunFolder
    from threshgrid.terminal.status import read_status, show_status

    found = read_status(RunFolder(directory))
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2))  # in ASCII, so with no control character
    else:
        show_status(found)
    raise Exit(0 if found.state == "complete" else 1)


def _comparing(key: str, usage: str) -> Any:
    return option_for(CompareSettings, key, usage, "Making a comparison of your own")


def report(
    directory: RunArgument,
    every_dataset: Annotated[
        bool,
        option(
            "--all",
            "If the run has several data sets, also write tables and figures for each one. By default "
            "only those across all data sets are written.",
        ),
    ] = False,
    force: Annotated[
        bool, option("--force", "Also replace the files that you have edited. By default they are kept.")
    ] = False,
    compare: Annotated[str | None, _comparing("by", "--compare A,B")] = None,
    measure: Annotated[str | None, _comparing("measure", "--measure NAME")] = None,
    against: Annotated[str | None, _comparing("against", "--against METHOD")] = None,
    classifier: Annotated[str | None, _comparing("classifier", "--classifier A,B")] = None,
    sampler: Annotated[str | None, _comparing("sampler", "--sampler A,B")] = None,
    ratio: Annotated[str | None, _comparing("ratio", "--ratio A,B")] = None,
    technique: Annotated[list[str] | None, _comparing("technique", "--technique RULE ...")] = None,
    tune_on: Annotated[str | None, _comparing("tune_on", "--tune-on ROWS")] = None,
) -> None:
    """Rebuild a run's report, and write tables and figures for a paper.

    The command works from the run's stored results, and trains nothing. While a run is still going, it writes
    only report.html, with the results so far.

    Examples:
      threshgrid report runs/claims
      threshgrid report runs/claims --compare classifier --measure auprc
    """
    from threshgrid import outputs
    from threshgrid.analysis.summary import Summary
    from threshgrid.tasks.planning.lineup import lineups
    from threshgrid.tasks.store.folder import RunFolder
    from threshgrid.tasks.tables.reduction import Tables
    from threshgrid.terminal.verdict import show_verdict, summary_lines

    lists = {"by": compare, "classifier": classifier, "sampler": sampler, "ratio": ratio}
    given = {key: comma_list(text) for key, text in lists.items()}
    chosen = given | {"measure": measure, "against": against, "technique": technique, "tune_on": tune_on}
    settings = CompareSettings.from_table(
        {key: chosen[key] for key in chosen if chosen[key]}, "The comparison"
    )
    asked = [settings] if settings.model_fields_set else []

    def summaries(tables: Tables) -> list[Summary]:
        return list(map(Summary, tables.compare(*asked)))

    def show(tables: Tables) -> None:
        if asked:
            print_lines(summary_lines(tables, summaries(tables), stdout.width))
        else:
            show_verdict(tables)
        print_stderr(f"Report: {folder.report_path}")

    folder = RunFolder(directory, replaces_edits=force)
    # This refuses what is not a run folder, before the lock would create it, and what cannot be compared.
    lineups(folder.read_manifest(), settings)
    if folder.is_in_use():
        tables = outputs.write_preview(folder)
        if folder.is_in_use():  # if not, the run has just ended and a whole report is due
            show(tables)
            print_stderr("The run is still going, so only report.html was written.")
            return
    with folder.lock():
        print_stderr("Rebuilding the tables.")
        tables = outputs.write_tables(folder)
        print_stderr(f"Drawing the report and the figures{' of every data set' * every_dataset}.")
        outputs.write_report(tables, summaries(tables), every_dataset=every_dataset)
    show(tables)
    print_stderr(
        f"The tables for a manuscript are in {outputs.manuscript_path(folder)}, and the figures are in "
        f"{folder.figures_path}"
    )
    if len(tables.manifest.data) > 1 and not every_dataset:
        print_stderr("To add each data set's own tables and figures, give --all.")
