"""Results go to standard output, and all else to standard error. Users' text is never read as markup."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

from threshgrid.tasks.words import printable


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
