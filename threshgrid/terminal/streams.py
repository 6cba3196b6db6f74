"""Results go to standard output, and all else to standard error. Users' text is never read as markup."""

import logging

from rich.console import Console

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_stderr(text: str = "", style: str | None = None) -> None:
    stderr.print(text, style=style, soft_wrap=True)


def print_stdout(text: str, style: str | None = None) -> None:
    stdout.print(text, style=style, soft_wrap=True)


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_stderr(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


def print_log() -> None:
    """From now on, prints what the lower layers log, such as the state of SLURM jobs."""
    log = logging.getLogger("threshgrid")
    if not log.handlers:
        log.addHandler(_LogPrinter())
        log.setLevel(logging.INFO)
