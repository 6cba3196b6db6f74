"""What a unit needs of its process: one thread in each library, and its warnings kept apart.

Both are settings of the whole process, and a worker may run several units at once. So the first unit to start
changes them, and the last to end puts them back.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_caught: dict[int, list[str]] = {}  # by the thread of each unit under way
_changes = ExitStack()
_limited: set[ThreadpoolController] = set()


@contextmanager
def isolated(pools: ThreadpoolController) -> Iterator[list[str]]:
    """Runs the block with one thread in each library, and yields a list of its warnings' first lines."""
    thread = threading.get_ident()
    with _lock:
        if not _caught:
            _catch_warnings()
        caught = _caught[thread] = []
        if pools not in _limited:  # threaded sums come out in any order
            _limited.add(pools)
            _changes.enter_context(pools.select(user_api="blas").limit(limits=1))
    try:
        with pools.select(user_api="openmp").limit(limits=1):  # this one is a setting of the thread
            yield caught
    finally:
        with _lock:
            del _caught[thread]
            if not _caught:
                _limited.clear()
                _changes.close()


def _catch_warnings() -> None:
    _changes.enter_context(warnings.catch_warnings())
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if (caught := _caught.get(threading.get_ident())) is None:
            show(message, category, *place, **more)
        else:
            caught.append(f"{category.__name__}: {message}".strip().splitlines()[0])

    warnings.showwarning = route
