"""Showing how far the units have come: a bar on a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn

from cluster.dispatch import Dispatcher
from cluster.terminal import messages, say
from tasks.words import amount, duration

LINE_EVERY_SECONDS = 30
LINES_A_RUN = 10


@contextmanager
def progress_display(dispatcher: Dispatcher, total: int) -> Iterator[Callable[[], None]]:
    """Yields the function that brings the display up to date."""
    if not messages.is_terminal:
        yield _LogLines(dispatcher, total)
        return
    with Progress(BarColumn(30), TextColumn("{task.description}"), console=messages, transient=True) as bar:
        task = bar.add_task(_describe(dispatcher, total), total=total)
        yield lambda: bar.update(
            task, completed=dispatcher.done + dispatcher.failed, description=_describe(dispatcher, total)
        )


class _LogLines:
    def __init__(self, dispatcher: Dispatcher, total: int) -> None:
        self._dispatcher, self._total = dispatcher, total
        self._due = 0.0
        self._step = -1

    def __call__(self) -> None:
        step = self._dispatcher.done * LINES_A_RUN // self._total
        if step > self._step or time.monotonic() >= self._due:
            self._step, self._due = step, time.monotonic() + LINE_EVERY_SECONDS
            say(f"{time.strftime('%H:%M:%S')}  {_describe(self._dispatcher, self._total)}")


def _describe(dispatcher: Dispatcher, total: int) -> str:
    failed = f", {dispatcher.failed:,} failed" if dispatcher.failed else ""
    seconds = dispatcher.seconds_left()
    outlook = (
        "waiting for workers"
        if seconds is None
        else f"about {duration(seconds)} left on {amount(dispatcher.cores, 'core')}"
    )
    return f"{dispatcher.done:,}/{total:,} units done{failed}, {outlook}"
