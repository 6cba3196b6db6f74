"""`driver.json`: what a live driver tells `status`, and the last that a dead one said."""

from typing import Literal

from pydantic import BaseModel, ValidationError

from threshgrid.tasks.store.files import write_text
from threshgrid.tasks.store.folder import RunFolder

ENDED = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "FORGOTTEN"),
)


class SlurmJob(BaseModel):
    """A SLURM job, in squeue's words."""

    id: str
    name: str
    role: Literal["driver", "worker"] = "worker"
    state: str
    reason: str = ""
    node: str = ""
    cluster: str | None = None

    @property
    def is_live(self) -> bool:
        return self.state not in ENDED


class Heartbeat(BaseModel):
    host: str
    pid: int
    written_at: float
    dashboard: str | None
    cores: int
    running: int
    seconds_left: float | None
    tunnel: str | None = None
    jobs: list[SlurmJob] = []


def write_heartbeat(folder: RunFolder, heartbeat: Heartbeat) -> None:
    write_text(folder.driver_path, heartbeat.model_dump_json(indent=1))


def read_heartbeat(folder: RunFolder) -> Heartbeat | None:
    try:
        return Heartbeat.model_validate_json(folder.driver_path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
