"""What the driver needs from a place to run: a Dask client, and answers about its workers."""

from typing import NamedTuple

from distributed import Client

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
