"""Printing: results go to standard output and all else to standard error, in the caller's terms."""

import json
import logging
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.words import printable

SWITCHES = {
    "force": "force=True",
    "queue": "queue=True",
    "anyway": "anyway=True",
    "no-labels": "no_labels=True",
    "verbose": "verbose=True",
    "trust": "trust=True",
    "slurm": "slurm=True",
    "skip-bad-rows": "skip_bad_rows=True",
    "blend": "blend=True",
    "no-race": "race=False",
    "no-header": "header=False",
    "no-keep-scores": "keep_scores=False",
}
WITH_VALUES = (
    "allow|classifiers?|copies|data|dataset|drop|effort|folds|gpus|group|history|ids|iterations|known|label-delay|label|out"
    "|positive|prevalence|ratios?|reasons|samplers?|technique|time-limit|time|top|tune-on|weight|workers"
)
VALUE = r"\d+(?:\.\d+)?[hdw]?|[A-Z]{3,}|training_fold|real|drop|none"
# The user's quoted text stays, as does a whole command. A setting's option in brackets would say it twice.
OPTION = re.compile(
    r"""(?<!\w)'[^']*'(?!\w)|`threshgrid [^`]*`|(?P<repeat>(?<=`) \(--[\w-]+[^)]*\))"""
    rf"""|--allow (?P<columns>(?:'[^']*'|"'"|[^\s'])+?)(?=\.?(?:\s|$))"""
    rf"|(?<![\w-])--(?P<name>{'|'.join(SWITCHES)}|{WITH_VALUES})(?![\w=-])(?: (?P<value>{VALUE})\b)?"
)

_on_command_line = ContextVar("on_command_line", default=False)


class Line(NamedTuple):
    text: str = ""
    style: str | None = None


class _PlainConsole(Console):
    """Drops control characters from all that it prints. Styles and cursor moves are not text, and stay."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=printable(segment.text))


stdout = _PlainConsole(markup=False, highlight=False, emoji=False, force_jupyter=False)
stderr = _PlainConsole(markup=False, highlight=False, emoji=False, force_jupyter=False, stderr=True)


def print_stderr(text: str = "", style: str | None = None) -> None:
    stderr.print(text, style=style, soft_wrap=True)


def print_stdout(text: str, style: str | None = None) -> None:
    stdout.print(text, style=style, soft_wrap=True)


def print_lines(lines: Iterable[Line]) -> None:
    for line in lines:
        print_stdout(*line)


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_stderr(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


def print_log() -> None:
    """From now on, prints what the lower layers log, such as the state of SLURM jobs."""
    log = logging.getLogger("threshgrid")
    if not log.handlers:
        log.addHandler(_LogPrinter())
        log.setLevel(logging.INFO)


@contextmanager
def command_line() -> Iterator[None]:
    """Marks the caller as the command line, so that messages keep their options within the block."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def in_callers_terms(text: str) -> str:
    """The message with its options as keyword arguments, unless the caller is the command line."""
    return text if _on_command_line.get() else OPTION.sub(_keyword, text)


@contextmanager
def errors_in_callers_terms() -> Iterator[None]:
    """Rewords the errors that pass through. It also serves as a decorator."""
    try:
        yield
    except (InputError, RunStopped) as error:
        error.args = (in_callers_terms(str(error)),)
        raise


def _keyword(found: re.Match[str]) -> str:
    if found["columns"]:
        return f"`allow={json.dumps(shlex.split(found['columns'])[0].split(','), ensure_ascii=False)}`"
    if not found["name"]:
        return "" if found["repeat"] else found[0]
    name, value = found["name"].replace("-", "_"), found["value"]
    if found["name"] in SWITCHES:
        return f"`{SWITCHES[found['name']]}`{f' {value}' if value else ''}"
    return f"`{name}={value if value.isdecimal() else json.dumps(value)}`" if value else f"`{name}`"
