"""What the driver needs from a place to run: a Dask client, and answers about its workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import dask
from distributed import Client, LocalCluster

from threshgrid.cluster.worker import KEEP_RESTARTING
from threshgrid.tasks.store.heartbeat import SlurmJob


class Death(NamedTuple):
    """Why a worker vanished."""

    reason: str  # a clause about the unit that it ran
    is_blamed: bool  # whether it uses up one of the unit's attempts


class Pool:
    """Any Dask client, taken as it is. Subclasses own their workers and know more about them."""

    one_machine = False  # whether a core that one worker leaves idle can serve another

    def __init__(self, client: Client) -> None:
        self.client = client

    @property
    def dashboard(self) -> str | None:
        return str(self.client.dashboard_link) or None

    @property
    def tunnel(self) -> str | None:
        """The command that brings the dashboard to the user's own machine, if it is elsewhere."""
        return None

    def jobs(self) -> list[SlurmJob]:
        return []

    def cores(self) -> int:
        """How many tasks the present workers can run at once."""
        return int(sum(self.client.nthreads().values()))

    def rescale(self, tasks: int) -> None:
        """Asks for workers for that many unfinished tasks, or gives some back. Called about once a second."""

    def explain(self, worker: str) -> Death | None:
        """Why the worker at that address vanished, or None to be asked again shortly."""
        return Death("its worker died, most likely from a crash or for lack of memory", is_blamed=True)

    def tasks_on(self, worker: str) -> int:
        """How many tasks, ours or not, a worker held when it vanished."""
        events = (event for _, event in self.client.get_events(worker) if isinstance(event, dict))
        return max((len(event.get("processing-tasks", ())) for event in events), default=1)


@contextmanager
def borrowed(client: Client) -> Iterator[Pool]:
    """A user's own client. If its cluster is local, the workers that our units kill keep being restarted."""
    with dask.config.set(KEEP_RESTARTING if isinstance(client.cluster, LocalCluster) else {}):
        yield Pool(client)
