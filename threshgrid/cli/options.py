"""The options that commands share."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from threshgrid.tasks.data.settings import DataSettings, FileSettings
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.settings import Setting, Settings
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST, Study
from threshgrid.tasks.study.slurm import SlurmSettings
from threshgrid.tasks.words import listed

if TYPE_CHECKING:
    from threshgrid.request import RunRequest
    from threshgrid.tasks.planning.time_limit import TimeLimit

RunArgument = Annotated[
    Path, Argument(metavar="DIR", help="Read the run in this folder, such as runs/claims.")
]
NoHeaderOption = Annotated[
    bool,
    Option("--no-header", help="Read the first row as data. By default it holds the names of the columns."),
]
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


ARM_SECTION = "Which model (by default, the best one that the run found)"
ARM_OPTIONS = {
    "dataset": (
        "NAME",
        "Use this data set. You must name one if the run has several, as there is no default.",
    ),
    "classifier": ("NAME", "Use this classifier. By default the best one is used."),
    "sampler": ("NAME", "Use this sampler, such as undersample or none. By default the best one is used."),
    "ratio": (
        "1:N",
        "Use this ratio of positives to negatives, such as 1:9 or original. By default the best one is used.",
    ),
    "technique": (
        "RULE",
        "Choose the threshold by this rule, which must be one of the run's. The default is the run's first.",
    ),
    "tune_on": (
        "ROWS",
        "Choose the threshold on these rows. The default is the first that the run has of "
        f"{listed(MOST_TRUSTED_FIRST)}.",
    ),
}
SECTIONS: dict[type[Settings], str] = {
    DataSettings: "Your data",
    Study: "What to try (each option replaces the study file's setting)",
    SlurmSettings: "GPUs and SLURM (each option but --gpus needs --slurm)",
}
VALUE_TYPES = {"N": int, "SHARE": float, "FILE": Path}  # by an option's placeholder; any other takes text


@dataclass(frozen=True)
class StudyOptions:
    """What `run` and `plan` were given. `changes` has the options that stand for a study's keys, by table."""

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
    time_limit: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="Give the best answer that can be had in this time, such as 90s, 10m or 2h. Running again "
            "goes on from there. By default there is no limit.",
        ),
    ] = None
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Set any key of a study file's [data] table, as in --set encoding=cp1252. You can repeat "
            "this option. docs/settings.md lists the keys and their defaults.",
        ),
    ] = None
    changes: Mapping[type[Settings], Mapping[str, Any]] = field(default_factory=dict)

    def request(self) -> "RunRequest":
        from threshgrid.request import request_run
        from threshgrid.tasks.study.load import files_study

        data, study, slurm = (dict(self.changes.get(table, {})) for table in SECTIONS)
        if not self.slurm and (unused := [key for key in slurm if key != "gpus"]):
            raise InputError(f"Only a run on SLURM uses {listed(unused)}. Add --slurm.")
        source: str | Mapping[str, Any] = self.source
        if self.more_files and "path" in data:
            data["path"] = [data["path"], *self.more_files]
        elif self.more_files:
            source = files_study([Path(self.source), *self.more_files])
        return request_run(source, self.out, study, data | parse_settings(self.settings), slurm_changes=slurm)

    def limit(self, started_at: float) -> "TimeLimit | None":
        from threshgrid.tasks.planning.time_limit import TimeLimit

        return None if self.time_limit is None else TimeLimit.parse(self.time_limit, started_at)


def with_study_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `run`, which it gets as its first argument, a `StudyOptions`."""
    *plain, _ = signature(StudyOptions).parameters.values()
    keys = {
        f"{table.__name__}_{setting.key}": (table, setting)
        for table in SECTIONS
        for setting in table.reference()
        if setting.option
    }

    def gather(**given: Any) -> StudyOptions:
        changes: dict[type[Settings], dict[str, Any]] = {table: {} for table in SECTIONS}
        for name, (table, setting) in keys.items():
            if (value := given.pop(name)) is not None:
                changes[table][setting.key] = comma_list(value) if setting.option.endswith("A,B") else value
        return StudyOptions(**given, changes=changes)

    return _with_options(command, [*plain, *(_parameter(name, *key) for name, key in keys.items())], gather)


def with_arm_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options that name an arm, which it gets as its first argument, an `ArmNames`."""
    options = [
        _optional(name, str, Option(metavar=metavar, help=text, rich_help_panel=ARM_SECTION))
        for name, (metavar, text) in ARM_OPTIONS.items()
    ]
    return _with_options(command, options, dict)


def _with_options(
    command: Callable[..., None], options: list[Parameter], gather: Callable[..., object]
) -> Callable[..., None]:
    """Shows Typer the `options` in place of the command's first parameter, which `gather` makes of them."""
    _, *own = signature(command).parameters.values()

    @wraps(command)
    def wrapper(**given: Any) -> None:
        gathered = gather(**{one.name: given.pop(one.name) for one in options})
        command(gathered, **given)

    parameters = [one.replace(kind=Parameter.KEYWORD_ONLY) for one in (*options, *own)]
    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {one.name: one.annotation for one in parameters}
    return wrapper


def data_option(key: str) -> Any:
    """The option of `run` for that key of `[data]`, for another command in which it means the same."""
    return _option(next(setting for setting in DataSettings.reference() if setting.key == key))


def _parameter(name: str, table: type[Settings], setting: Setting) -> Parameter:
    option = _option(setting, SECTIONS[table])
    kind: Any = VALUE_TYPES.get(option.metavar, str) if option.metavar else bool
    return _optional(name, list[kind] if setting.option.endswith("...") else kind, option)


def _option(setting: Setting, section: str | None = None) -> Any:
    spelling, _, metavar = setting.option.removesuffix(" ...").partition(" ")
    sentences = [setting.meaning.replace("`", "")]
    if setting.option.endswith("..."):
        sentences.append("You can repeat this option.")
    default = setting.unset or setting.default_text
    sentences.append(f"The default is {default}." if default else "There is no default.")
    return Option(spelling, metavar=metavar or None, help=" ".join(sentences), rich_help_panel=section)


def _optional(name: str, kind: Any, option: Any) -> Parameter:
    """An option whose value is None unless it is given."""
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])


def file_settings(pairs: list[str] | None, no_header: bool) -> FileSettings:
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
