"""The steps of intake on a pool: each is one Dask task for every piece of the table."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from distributed import KilledWorker

from threshgrid.cluster.execution import LOOK_SECONDS, MAX_ATTEMPTS, TICK_SECONDS
from threshgrid.cluster.pool import Pool
from threshgrid.tasks.errors import RunStopped

if TYPE_CHECKING:
    from distributed import Future

Item = TypeVar("Item")
Result = TypeVar("Result")


class PoolMap:
    """Calls a function on each item, on the pool's workers. `show` gets the tasks that are done, and all."""

    def __init__(self, pool: Pool, show: Callable[[int, int], None]) -> None:
        self._pool, self._show = pool, show
        self._ticked_at = 0.0

    def __call__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in order. Of several errors the first item's is raised, as a lone process would."""
        futures = self._pool.client.map(function, items, key=f"intake-{uuid4().hex}", pure=False)
        results: list[Result] = []
        deaths = Counter[int]()
        try:
            while len(results) < len(futures):
                for place, future in enumerate(futures[len(results) :], len(results)):
                    deaths[place] += self._retry(future, deaths[place])
                first = futures[len(results)]
                if first.status == "cancelled":
                    raise RunStopped("The Dask cluster has closed. Start the run again to go on.")
                with suppress(
                    TimeoutError, KilledWorker
                ):  # its worker may go before it hands the result over
                    results.append(first.result(TICK_SECONDS))
                    first.release()
                self._tick(sum(not future.done() for future in futures[len(results) :]), len(futures))
        finally:
            for future in futures:
                future.release()
        return results

    def _retry(self, future: "Future[Any]", deaths: int) -> bool:
        """Runs a task again if its worker died, and says whether the task may be to blame."""
        if future.status != "error" or not isinstance(error := future.exception(), KilledWorker):
            return False
        if (death := self._pool.explain(error.last_worker.address)) is None:
            time.sleep(LOOK_SECONDS)
            return False
        if death.is_blamed and deaths + 1 >= MAX_ATTEMPTS:
            raise RunStopped(
                f"A part of the table was tried {MAX_ATTEMPTS} times, and {death.reason}. Give the run more "
                "memory or fewer --workers, and start it again. The parts that were read are kept."
            )
        future.retry()
        return death.is_blamed

    def _tick(self, pending: int, total: int) -> None:
        if time.monotonic() - self._ticked_at >= TICK_SECONDS:
            self._ticked_at = time.monotonic()
            self._pool.rescale(total)  # the next step will need the same workers
            self._show(total - pending, total)
