"""Showing how far the units have come: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

import rich.progress

from threshgrid.cluster.execution import Progress
from threshgrid.tasks.words import amount, duration
from threshgrid.terminal.streams import print_stderr, stderr

LINE_EVERY_SECONDS = 30
BAR_WIDTH = 20
MIN_ESTIMATE = 5  # seconds; below that, the work around the units outweighs them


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

    def __call__(self, now: Progress) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + LINE_EVERY_SECONDS
            print_stderr(f"{time.strftime('%H:%M:%S')}  {_describe(now)}")


def _describe(now: Progress) -> str:
    failed = f", {now.failed:,} failed" if now.failed else ""
    return f"{now.done:,}/{now.total:,} units done{failed}, {_outlook(now)}"


def _outlook(now: Progress) -> str:
    if now.done + now.failed == now.total:
        return "choosing the thresholds"
    if now.seconds_left is None:
        return "waiting for workers"
    if not now.done:  # until a unit has been timed, only the order of magnitude is known
        return f"timing the first on {amount(now.cores, 'core')}"
    left = f"about {duration(now.seconds_left)}" if now.seconds_left >= MIN_ESTIMATE else "a few seconds"
    return f"{left} left on {amount(now.cores, 'core')}"
