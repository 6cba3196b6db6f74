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
from threshgrid.tasks.words import listed

if TYPE_CHECKING:
    from threshgrid.deploy.choice import ArmNames
    from threshgrid.request import RunRequest
    from threshgrid.tasks.data.settings import FileSettings
    from threshgrid.tasks.planning.time_limit import TimeLimit

RunArgument = Annotated[
    Path, Argument(metavar="DIR", help="Read the run in this folder, such as runs/claims.")
]
NO_HEADER = "Read the first row as data. By default it holds the names of the columns."
NoHeaderOption = Annotated[bool, Option("--no-header", help=NO_HEADER)]
FileOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Say how to read the file, as in --set decimal=, or --set encoding=cp1252. You can repeat this "
        "option. By default the file's layout is detected.",
    ),
]
RowsFile = Annotated[
    Path,
    Option(
        metavar="FILE",
        help="Write to this .csv, .tsv or .parquet file. Give - to write CSV to standard output.",
    ),
]
Force = Annotated[
    bool,
    Option(
        "--force",
        help="Replace any file at --out. By default only this command's untouched output is replaced.",
    ),
]


def _in_section(title: str) -> Callable[..., Any]:
    """A function that makes the options of one section of the help."""
    return lambda metavar, text, *names: Option(*names, help=text, metavar=metavar, rich_help_panel=title)


_arm = _in_section("Which model (by default, the best one that the run found)")
_data = _in_section("Your data")
_grid = _in_section("What to try (each option replaces the study file's setting)")
_slurm = _in_section("SLURM (each option needs --slurm, and replaces the study file's setting)")

Dataset = Annotated[
    str | None,
    _arm(
        "NAME",
        "Use this data set. If the run has only one, that is the default. Otherwise you must name one.",
    ),
]
Classifier = Annotated[str | None, _arm("NAME", "Use this classifier. By default the best one is used.")]
Sampler = Annotated[
    str | None,
    _arm("NAME", "Use this sampler, such as undersample or none. By default the best one is used."),
]
Ratio = Annotated[
    str | None,
    _arm(
        "1:N",
        "Use this ratio of positives to negatives, such as 1:9 or original. By default the best one is used.",
    ),
]
Technique = Annotated[
    str | None,
    _arm(
        "RULE",
        "Choose the threshold by this rule, which must be one of the run's. The default is the run's first.",
    ),
]
TuneOn = Annotated[
    str | None,
    _arm(
        "ROWS",
        "Choose the threshold on these rows. The default is the first that the run has of out_of_fold, "
        "holdout, training_fold and fitted.",
    ),
]


@dataclass(frozen=True)
class StudyOptions:
    source: Annotated[
        str,
        Argument(
            metavar="STUDY",
            help="This is your data file, a pattern that matches several files, or a study file (.toml) that "
            "holds all the settings. Give a run's folder to go on with that run. The names demo and paper "
            "stand for the two built-in studies.",
            envvar="THRESHGRID_STUDY",  # how launch.sh names its default
        ),
    ]
    more_files: Annotated[
        list[Path] | None,
        Argument(metavar="FILES", help="Each further file is one more data set. By default there are none."),
    ] = None
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Keep the run in this folder. The default is runs/NAME, named after the data or study file.",
        ),
    ] = None
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            metavar="N",
            help="Use N processes, and N cores, on this machine. The default is one process a core, as far "
            "as memory allows.",
        ),
    ] = None
    slurm: Annotated[
        bool, Option("--slurm", help="Do the work in SLURM jobs. By default it is done on this machine.")
    ] = False
    gpus: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Fit XGBoost and CatBoost on N GPUs of this machine or, with --slurm, of each job. By "
            "default no GPU is used.",
        ),
    ] = None
    time_limit: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="Give the best answer that can be had in this time, such as 90s, 10m or 2h. Running again "
            "goes on from there. By default there is no limit.",
        ),
    ] = None
    no_keep_scores: Annotated[
        bool,
        Option(
            "--no-keep-scores",
            help="Save disk space by not storing each row's score. By default the scores are stored, so that "
            "`export` works and a new --technique needs no new training.",
        ),
    ] = False

    label: Annotated[
        str | None,
        _data(
            "COLUMN",
            "Predict this column. There is no default, so you need this unless a study file names the label.",
        ),
    ] = None
    positive: Annotated[
        str | None,
        _data(
            "VALUE",
            "Rows with this label have the event, and are called positives. The default is the rarer label.",
        ),
    ] = None
    drop: Annotated[
        str | None,
        _data(
            "A,B", "Do not let the models use these columns. By default they get every column that is usable."
        ),
    ] = None
    ids: Annotated[
        str | None,
        _data(
            "A,B",
            "These columns identify a row. They are copied to outputs, and the models do not use them. By "
            "default such columns are detected.",
        ),
    ] = None
    known: Annotated[
        str | None,
        _data(
            "A,B",
            "Confirm that these columns are known when the decision is made. By default a column that seems "
            "to give the label away stops `fit`.",
        ),
    ] = None
    baseline: Annotated[
        str | None,
        _data(
            "COLUMN",
            "Compare the models with this column, which holds the score or flag of the rule that you use "
            "today. By default there is no such column.",
        ),
    ] = None
    group: Annotated[
        str | None,
        _data(
            "COLUMN",
            "Never test a model on rows that share this column's value with its training rows, such as rows "
            "of the same customer. By default such a column is detected.",
        ),
    ] = None
    time: Annotated[
        str | None,
        _data(
            "COLUMN",
            "Order the rows by this column, train on earlier rows and test on later ones. Give none if no "
            "column says when a row happened. By default such a column is detected.",
        ),
    ] = None
    label_delay: Annotated[
        str | None,
        _data(
            "TIME",
            "Labels take this long to arrive, such as 36h, 30d or 4w, so newer rows count only as history. "
            "Give 0 if all are in. By default the run asks if the newest rows have hardly any positives.",
        ),
    ] = None
    copies: Annotated[
        str | None,
        _data(
            "ANSWER",
            "Say whether repeated rows are real cases (real) or copies to leave out (drop). By default the "
            "run asks if the file may have been oversampled.",
        ),
    ] = None
    weight: Annotated[
        str | None, _data("COLUMN", "Weight each row by this column. By default all rows count the same.")
    ] = None
    prevalence: Annotated[
        float | None,
        _data(
            "SHARE",
            "If the file is a sample, give the real share of positives, such as 0.002. The default is their "
            "share in the file.",
        ),
    ] = None
    report_by: Annotated[
        str | None,
        _data(
            "A,B",
            "Also report the results for each value of these columns. By default there are no subgroups.",
        ),
    ] = None
    data: Annotated[
        Path | None,
        _data("FILE", "Read the data from this file or pattern. The default is the path in the study file."),
    ] = None
    no_header: Annotated[bool, _data(None, NO_HEADER, "--no-header")] = False
    settings: Annotated[
        list[str] | None,
        _data(
            "KEY=VALUE",
            "Set any other key of a study file's [data] table, as in --set encoding=cp1252. You can repeat "
            "this option. docs/data.md and docs/files.md list the keys and their defaults.",
            "--set",
        ),
    ] = None

    technique: Annotated[
        list[str] | None,
        _grid(
            "RULE",
            "Choose the threshold by this rule, such as 'precision if recall >= 0.9'. You can repeat this "
            "option, and the first rule picks the best model. With a run's folder, the rule goes before the "
            "run's own rules. The defaults are f_measure, g_mean, mcc, prior and default.",
        ),
    ] = None
    effort: Annotated[
        str | None,
        _grid(
            "LEVEL",
            "Say how much to try: quick, normal or thorough. The default is normal. `threshgrid plan` shows "
            "how long each takes.",
        ),
    ] = None
    race: Annotated[
        bool | None,
        _grid(
            None,
            "A race drops the weaker models after the first iteration. By default a run races if you set "
            "--effort, or search many settings.",
            "--race/--no-race",
        ),
    ] = None
    blend: Annotated[
        bool | None,
        _grid(
            None,
            "Also test a weighted blend of the classifiers. By default a run does so if you name none.",
            "--blend/--no-blend",
        ),
    ] = None
    classifiers: Annotated[
        str | None,
        _grid(
            "A,B",
            "Try these classifiers. Give built-in names (logistic_regression, random_forest, extra_trees, "
            "xgboost, catboost, lightgbm), names from the study file, or import paths. By default "
            "--effort picks them.",
        ),
    ] = None
    samplers: Annotated[
        str | None,
        _grid(
            "A,B",
            "Rebalance the training rows in these ways: undersample, oversample, smote or class_weight. The "
            "default is undersample.",
        ),
    ] = None
    ratios: Annotated[
        str | None,
        _grid(
            "A,B",
            "Rebalance to these ratios of positives to negatives. The ratio original leaves the rows as they "
            "are. The default is 1:1,1:9,original.",
        ),
    ] = None
    folds: Annotated[
        int | None,
        _grid(
            "N",
            "Split the rows into N parts, called folds, and hold back each in turn for testing. The "
            "default is 5.",
        ),
    ] = None
    iterations: Annotated[
        int | None,
        _grid(
            "N",
            "Repeat the whole test N times, each time with new folds. The default is 1 to 3, depending on "
            "the effort and the data.",
        ),
    ] = None
    seed: Annotated[
        int | None, _grid("N", "Start all random choices from this number. The default is 0.")
    ] = None
    tune_on: Annotated[
        str | None,
        _grid(
            "A,B",
            "Choose thresholds on these rows: out_of_fold, holdout, training_fold or fitted. The default is "
            "out_of_fold, in which each training row is scored by a model that did not see it.",
        ),
    ] = None

    nodes: Annotated[
        int | None, _slurm("N", "Run at most N worker jobs at once, each on one node. The default is 4.")
    ] = None
    cores: Annotated[int | None, _slurm("N", "Ask for N cores for each job. The default is 16.")] = None
    processes: Annotated[
        int | None,
        _slurm(
            "N", "Start N processes in each job. The default is one for each core, as far as memory allows."
        ),
    ] = None
    memory: Annotated[
        str | None,
        _slurm("SIZE", "Ask for this much memory for each job, such as 30G. The default is 1750M a core."),
    ] = None
    walltime: Annotated[
        str | None, _slurm("TIME", "Give each job this time limit. The default is 2:00:00.")
    ] = None
    cluster: Annotated[
        str | None,
        _slurm(
            "NAME",
            "Submit to this cluster, if the site has several. The default is SLURM_CLUSTERS, if that is set.",
        ),
    ] = None
    partition: Annotated[
        str | None,
        _slurm(
            "NAME",
            "Run the jobs in this partition. The default is that of launch.sh's job, or else the site's.",
        ),
    ] = None
    account: Annotated[
        str | None,
        _slurm(
            "NAME",
            "Charge the jobs to this account. The default is that of launch.sh's job, or else the site's.",
        ),
    ] = None
    qos: Annotated[
        str | None,
        _slurm(
            "NAME",
            "Ask for this quality of service. The default is that of launch.sh's job, or else the site's.",
        ),
    ] = None
    interface: Annotated[
        str | None,
        _slurm(
            "NAME",
            "Connect the nodes over this network interface, such as ib0. By default the address of this "
            "machine's host name is used.",
        ),
    ] = None
    setup: Annotated[
        list[str] | None,
        _slurm(
            "LINE",
            "Run this shell line at the start of each job. You can repeat this option. There is no default.",
        ),
    ] = None
    directive: Annotated[
        list[str] | None,
        _slurm(
            "OPTION",
            "Pass one more option to sbatch, as in --directive=--constraint=avx2. You can repeat this "
            "option. There is no default.",
        ),
    ] = None
    skip_directive: Annotated[
        list[str] | None,
        _slurm(
            "NAME",
            "Leave out one of the usual sbatch options, such as mem. You can repeat this option. By default "
            "none is left out.",
        ),
    ] = None

    def request(self) -> "RunRequest":
        from threshgrid.request import request_run
        from threshgrid.tasks.study.load import files_study

        options = {
            "effort": self.effort,
            "race": self.race,
            "blend": self.blend,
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
            "label_delay": self.label_delay,
            "copies": self.copies,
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
        return request_run(source, self.out, options, data_options, slurm_changes=self._slurm_changes())

    def limit(self, started_at: float) -> "TimeLimit | None":
        from threshgrid.tasks.planning.time_limit import TimeLimit

        return None if self.time_limit is None else TimeLimit.parse(self.time_limit, started_at)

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
            raise InputError(f"Only a run on SLURM uses {listed(list(changes))}. Add --slurm.")
        return changes | _given({"gpus": self.gpus})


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
