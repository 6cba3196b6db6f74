"""Showing how far the units have come: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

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
    if _in_notebook():
        yield _NotebookBar()
        return
    if not stderr.is_terminal:
        yield _LogLines()
        return
    columns = rich.progress.BarColumn(BAR_WIDTH), rich.progress.TextColumn("{task.description}")
    with rich.progress.Progress(*columns, console=stderr, transient=True) as bar:
        task = bar.add_task("")
        yield lambda now: bar.update(
            task, total=now.total, completed=now.done + now.failed, description=_describe(now)
        )


def intake_display() -> Callable[[int, int], None]:
    """Gives the function that shows how many pieces of a large table the present step has done."""
    print_stderr("The table is large, so workers read and check it in parts.")
    due = time.monotonic() + LINE_EVERY_SECONDS

    def show(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + LINE_EVERY_SECONDS
            print_stderr(f"{time.strftime('%H:%M:%S')}  {done:,}/{total:,} parts done in this pass")

    return show


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class _NotebookBar:
    """A progress bar in plain HTML, which needs no widget extension."""

    def __init__(self) -> None:
        self._output = import_module("IPython.display").display({"text/plain": ""}, raw=True, display_id=True)

    def __call__(self, now: Progress) -> None:
        bar = f'<progress value="{now.done + now.failed}" max="{now.total}"></progress> {_describe(now)}'
        self._output.update({"text/html": bar, "text/plain": _describe(now)}, raw=True)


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
    if now.done + now.failed == now.total:
        return f"{now.done:,}/{now.total:,} units done{failed}"
    outlook = (
        "waiting for workers"
        if now.seconds_left is None
        else f"about {duration(now.seconds_left)} left on {amount(now.cores, 'core')}"
    )
    return f"{now.done:,}/{now.total:,} units done{failed}, {outlook}"
