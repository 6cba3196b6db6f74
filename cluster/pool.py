"""What the driver needs from a place to run: a Dask client, and answers about its workers."""

from collections.abc import Collection
from typing import NamedTuple

from distributed import Client

from threshgrid.tasks.store.heartbeat import SlurmJob


class Death(NamedTuple):
    reason: str
    blamed: bool  # whether it uses up one of the unit's attempts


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

    def workers(self) -> dict[str, int]:
        """The threads of each worker that may be given work, by address."""
        return dict(self.client.nthreads())

    def rescale(self, waiting: int, busy: Collection[str]) -> None:
        """Called about once a second, with how many units have not started and which workers have work."""

    def explain(self, worker: str, seconds: float) -> Death | None:
        """Why a worker vanished `seconds` into a batch, or None to be asked again shortly."""
        return Death("its worker died, most likely from a crash or for lack of memory", blamed=True)
