"""The options that commands share."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.settings import Setting, Settings
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST, Study
from threshgrid.tasks.study.slurm import SlurmSettings
from threshgrid.tasks.words import listed

if TYPE_CHECKING:
    from threshgrid.request import RunRequest
    from threshgrid.tasks.planning.time_limit import TimeLimit


def argument(metavar: str, text: str, **details: Any) -> Any:
    return Argument(metavar=metavar, help=text, **details)


def option(usage: str, text: str, section: str | None = None, **limits: Any) -> Any:
    """An option by its usage, as a setting's field gives it: "--top N", or "--force" for a flag."""
    spelling, _, metavar = usage.partition(" ")
    return Option(spelling, metavar=metavar or None, help=text, rich_help_panel=section, **limits)


def option_for(table: type[Settings], key: str, usage: str = "", section: str | None = None) -> Any:
    """The option for a setting, with its field's description, and its field's usage unless one is given."""
    setting = next(one for one in table.reference() if one.key == key)
    usage, sentences = usage or setting.option, [setting.meaning.replace("`", "")]
    if usage.endswith("..."):
        sentences.append("You can repeat this option.")
    default = setting.unset or setting.default_text
    sentences.append(f"The default is {default}." if default else "There is no default.")
    return option(usage.removesuffix(" ..."), " ".join(sentences), section)


RunArgument = Annotated[Path, argument("DIR", "Read the run in this folder, such as runs/claims.")]
AsJson = Annotated[bool, option("--json", "Print the result as JSON. By default it is printed as text.")]

ARM_SECTION = "Which model (by default, the best one that the run found)"
ARM_OPTIONS = {
    "--dataset NAME": "Use this data set. You must name one if the run has several, as there is no default.",
    "--classifier NAME": "Use this classifier. By default the best one is used.",
    "--sampler NAME": "Use this sampler, such as undersample or none. By default the best one is used.",
    "--ratio 1:N": "Use this ratio of positives to negatives, such as 1:9 or original. By default the best "
    "one is used.",
    "--technique RULE": "Choose the threshold by this rule, which must be one of the run's. The default is "
    "the run's first.",
    "--tune-on ROWS": "Choose the threshold on these rows. The default is the first that the run has of "
    f"{listed(MOST_TRUSTED_FIRST)}.",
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
        argument(
            "STUDY",
            "This is your data file, a pattern that matches several files, or a study file (.toml) that "
            "holds all the settings. Give a run's folder to go on with that run. The names demo and paper "
            "stand for the two built-in studies.",
            envvar="THRESHGRID_STUDY",  # how launch.sh names its default
        ),
    ]
    more_files: Annotated[
        list[Path] | None,
        argument("FILES", "Each further file is one more data set. By default there are none."),
    ] = None
    out: Annotated[
        Path | None,
        option(
            "--out DIR",
            "Keep the run in this folder. The default is runs/NAME, named after the data or study file.",
        ),
    ] = None
    workers: Annotated[
        int | None,
        option(
            "--workers N",
            "Use N processes, and N cores, on this machine. The default is one process a core, as far "
            "as memory allows.",
            min=1,
            max=1024,
        ),
    ] = None
    slurm: Annotated[
        bool, option("--slurm", "Do the work in SLURM jobs. By default it is done on this machine.")
    ] = False
    time_limit: Annotated[
        str | None,
        option(
            "--time-limit TIME",
            "Give the best answer that can be had in this time, such as 90s, 10m or 2h. Running again "
            "goes on from there. By default there is no limit.",
        ),
    ] = None
    settings: Annotated[
        list[str] | None,
        option(
            "--set KEY=VALUE",
            "Set any key of a study file's [data] table, as in --set encoding=cp1252. You can repeat "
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
        _optional(usage.split()[0][2:].replace("-", "_"), str, option(usage, text, ARM_SECTION))
        for usage, text in ARM_OPTIONS.items()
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


def _parameter(name: str, table: type[Settings], setting: Setting) -> Parameter:
    shown = option_for(table, setting.key, section=SECTIONS[table])
    kind: Any = VALUE_TYPES.get(shown.metavar, str) if shown.metavar else bool
    return _optional(name, list[kind] if setting.option.endswith("...") else kind, shown)


def _optional(name: str, kind: Any, shown: Any) -> Parameter:
    """An option whose value is None unless it is given."""
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, shown])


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


def comma_list(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]
