"""Showing how far the units have come: a bar on a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress

from threshgrid.cluster.progress import Progress
from threshgrid.tasks.words import amount, duration
from threshgrid.terminal.streams import print_stderr, stderr

LINE_EVERY_SECONDS = 30
LINES_PER_RUN = 10
BAR_WIDTH = 30


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """Yields the function that brings the display up to date."""
    if not stderr.is_terminal:
        yield _LogLines()
        return
    columns = rich.progress.BarColumn(BAR_WIDTH), rich.progress.TextColumn("{task.description}")
    with rich.progress.Progress(*columns, console=stderr, transient=True) as bar:
        task = bar.add_task("")
        yield lambda now: bar.update(
            task, total=now.total, completed=now.done + now.failed, description=_describe(now)
        )


class _LogLines:
    def __init__(self) -> None:
        self._due = 0.0
        self._step = -1

    def __call__(self, now: Progress) -> None:
        step = now.done * LINES_PER_RUN // now.total
        if step > self._step or time.monotonic() >= self._due:
            self._step, self._due = step, time.monotonic() + LINE_EVERY_SECONDS
            print_stderr(f"{time.strftime('%H:%M:%S')}  {_describe(now)}")


def _describe(now: Progress) -> str:
    failed = f", {now.failed:,} failed" if now.failed else ""
    outlook = (
        "waiting for workers"
        if now.seconds_left is None
        else f"about {duration(now.seconds_left)} left on {amount(now.cores, 'core')}"
    )
    return f"{now.done:,}/{now.total:,} units done{failed}, {outlook}"
