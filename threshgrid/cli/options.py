"""The options that commands share."""

import inspect
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from threshgrid.tasks.errors import InputError

if TYPE_CHECKING:
    from threshgrid.deploy.choice import ArmNames
    from threshgrid.request import RunRequest
    from threshgrid.tasks.data.settings import FileSettings

RunArgument = Annotated[Path, Argument(metavar="DIR", help="The run folder.")]
NoHeaderOption = Annotated[bool, Option("--no-header", help="The first row is data.")]
FileOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="How to read the file, such as decimal=','.")
]

ARM = "Which arm (the best, for all that you leave out)"
Dataset = Annotated[str | None, Option(metavar="NAME", help="If the study has several.", rich_help_panel=ARM)]
Name = Annotated[str | None, Option(metavar="NAME", rich_help_panel=ARM)]
Ratio = Annotated[str | None, Option(metavar="1:N", rich_help_panel=ARM)]
Technique = Annotated[
    str | None, Option(metavar="T", help="By default the study's first.", rich_help_panel=ARM)
]
RowsFile = Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv or .parquet file, or - for a pipe.")]
Force = Annotated[bool, Option("--force", help="Replace a file that this command did not write.")]


def _grid(text: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel="Grid (replaces the study's own)")


def _data(text: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel="Data")


def _slurm(text: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel="SLURM (replaces the study's own)")


@dataclass(frozen=True)
class StudyOptions:
    source: Annotated[
        str,
        Argument(
            metavar="STUDY",
            help="demo, paper, a study file (.toml), data files or a pattern, or a run folder to go on with.",
            envvar="THRESHGRID_STUDY",  # how launch.sh names its default
            show_envvar=False,
        ),
    ]
    more_files: Annotated[
        list[Path] | None, Argument(metavar="FILES", help="More data files, each a data set.")
    ] = None
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder.", show_default="runs/<study>")
    ] = None
    workers: Annotated[
        int | None,
        Option(min=1, max=1024, metavar="N", help="Local worker processes.", show_default="one a core"),
    ] = None
    slurm: Annotated[bool, Option("--slurm", help="Run the units in SLURM jobs.")] = False
    no_keep_scores: Annotated[
        bool, Option("--no-keep-scores", help="Save disk; a new technique then needs new fits.")
    ] = False

    effort: Annotated[
        str | None,
        _grid("How much to try: quick, normal or thorough. `plan` gives each one's cost.", "LEVEL"),
    ] = None
    race: Annotated[
        bool | None,
        _grid(
            "Drop the losing arms after a few cheap folds, or run every arm in full.", "", "--race/--no-race"
        ),
    ] = None
    classifiers: Annotated[str | None, _grid("Built-in names, the study's, or import paths.", "A,B")] = None
    samplers: Annotated[str | None, _grid("undersample, oversample, smote, class_weight.", "A,B")] = None
    ratios: Annotated[str | None, _grid("Such as 1:1,1:9,original.", "A,B")] = None
    iterations: Annotated[int | None, _grid("Repeats of the cross-validation.", "N")] = None
    folds: Annotated[int | None, _grid("Folds in each.", "N")] = None
    seed: Annotated[int | None, _grid("Decides folds, samples and models.", "N")] = None
    technique: Annotated[
        list[str] | None, _grid("Such as 'precision if recall >= 0.9'. Repeatable.", "T")
    ] = None
    tune_on: Annotated[str | None, _grid("out_of_fold, training_fold, fitted, holdout.", "A,B")] = None

    data: Annotated[Path | None, _data("The data file or a pattern, in place of the study's.", "FILE")] = None
    label: Annotated[str | None, _data("The column to predict.", "COLUMN")] = None
    positive: Annotated[str | None, _data("The label to detect; otherwise the rarer.", "VALUE")] = None
    drop: Annotated[str | None, _data("Columns that must not be features.", "A,B")] = None
    ids: Annotated[str | None, _data("Columns that name a row; copied to exports.", "A,B")] = None
    known: Annotated[str | None, _data("Likely leaks that are known at decision time.", "A,B")] = None
    baseline: Annotated[str | None, _data("Today's score or flag, as a rival to beat.", "COLUMN")] = None
    group: Annotated[str | None, _data("Keep each group on one side of every split.", "COLUMN")] = None
    time: Annotated[str | None, _data("Train on the past, test on the future.", "COLUMN")] = None
    weight: Annotated[str | None, _data("Each row's weight.", "COLUMN")] = None
    prevalence: Annotated[float | None, _data("The positives' real share, for a sample.", "SHARE")] = None
    report_by: Annotated[str | None, _data("Columns whose subgroups get results of their own.", "A,B")] = None
    no_header: Annotated[
        bool, Option("--no-header", help="The first row is data.", rich_help_panel="Data")
    ] = False
    settings: Annotated[
        list[str] | None, _data("Any other data setting. Repeatable.", "KEY=VALUE", "--set")
    ] = None

    nodes: Annotated[int | None, _slurm("The most worker jobs at once, one node each.", "N")] = None
    cores: Annotated[int | None, _slurm("Cores a job.", "N")] = None
    processes: Annotated[int | None, _slurm("Worker processes a job; otherwise one a core.", "N")] = None
    memory: Annotated[str | None, _slurm("Memory a job, such as 30G.", "SIZE")] = None
    walltime: Annotated[str | None, _slurm("A job's time limit, such as 2:00:00.", "TIME")] = None
    cluster: Annotated[str | None, _slurm("For a site that has several.", "NAME")] = None
    partition: Annotated[str | None, _slurm("Where worker jobs run.", "NAME")] = None
    account: Annotated[str | None, _slurm("Who pays for them.", "NAME")] = None
    qos: Annotated[str | None, _slurm("Their quality of service.", "NAME")] = None
    interface: Annotated[str | None, _slurm("The network between nodes, such as ib0.", "NAME")] = None
    setup: Annotated[list[str] | None, _slurm("A shell line to run first. Repeatable.", "LINE")] = None
    directive: Annotated[list[str] | None, _slurm("Another sbatch option. Repeatable.", "OPTION")] = None
    skip_directive: Annotated[list[str] | None, _slurm("One to leave out, such as mem.", "NAME")] = None

    def request(self) -> "RunRequest":
        from threshgrid.request import request_run
        from threshgrid.tasks.study.load import files_study

        options = {
            "effort": self.effort,
            "race": self.race,
            "classifiers": comma_list(self.classifiers),
            "samplers": comma_list(self.samplers),
            "ratios": comma_list(self.ratios),
            "iterations": self.iterations,
            "folds": self.folds,
            "seed": self.seed,
            "techniques": self.technique or None,
            "tune_on": comma_list(self.tune_on),
            "keep_scores": False if self.no_keep_scores else None,
        }
        data_options = {
            "path": [self.data, *self.more_files] if self.data and self.more_files else self.data,
            "label": self.label,
            "positive": self.positive,
            "drop": comma_list(self.drop),
            "ids": comma_list(self.ids),
            "known": comma_list(self.known),
            "baseline": self.baseline,
            "group": self.group,
            "time": self.time,
            "weight": self.weight,
            "prevalence": self.prevalence,
            "report_by": comma_list(self.report_by),
            "header": False if self.no_header else None,
        }
        options, data_options = _given(options), _given(data_options) | parse_settings(self.settings)
        source = (
            files_study([Path(self.source), *self.more_files])
            if self.more_files and not self.data
            else self.source
        )
        request = request_run(source, self.out, options, data_options)
        if changes := self._slurm_changes():
            table = request.study.slurm.model_dump(exclude_unset=True) | changes
            return request_run(source, self.out, options | {"slurm": table}, data_options)
        return request

    def _slurm_changes(self) -> dict[str, Any]:
        keys = (
            "nodes",
            "cores",
            "processes",
            "memory",
            "walltime",
            "cluster",
            "partition",
            "account",
            "qos",
            "interface",
        )
        lists = {"setup": self.setup, "directives": self.directive, "skip_directives": self.skip_directive}
        changes = _given({key: getattr(self, key) for key in keys} | lists)
        if changes and not self.slurm:
            raise InputError(f"Setting {', '.join(changes)} means nothing on this machine. Add --slurm.")
        return changes


def with_study_options(command: Callable[[StudyOptions], None]) -> Callable[..., None]:
    """Shows Typer the fields of `StudyOptions` as the command's own parameters."""

    @wraps(command)
    def wrapper(**given: Any) -> None:
        command(StudyOptions(**given))

    wrapper.__signature__ = inspect.signature(StudyOptions)  # type: ignore[attr-defined]
    wrapper.__annotations__ = StudyOptions.__annotations__
    return wrapper


def arm_names(
    dataset: str | None,
    classifier: str | None,
    sampler: str | None,
    ratio: str | None,
    technique: str | None,
    tune_on: str | None,
) -> "ArmNames":
    return {
        "dataset": dataset,
        "classifier": classifier,
        "sampler": sampler,
        "ratio": ratio,
        "technique": technique,
        "tune_on": tune_on,
    }


def file_settings(pairs: list[str] | None, no_header: bool) -> "FileSettings":
    from threshgrid.tasks.data.settings import FileSettings

    return FileSettings.from_table({"header": not no_header} | parse_settings(pairs), "--set")


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """The settings of `--set KEY=VALUE`. Values are as in a study file, but plain text needs no quotes."""
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {pair!r}.")
        try:
            settings[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key.strip()] = value.strip() or value
    return settings


def comma_list(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",") if item.strip()]


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}
