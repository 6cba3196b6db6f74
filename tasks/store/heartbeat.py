"""`driver.json`: what a live driver tells `status`, and the last that a dead one said."""

from pydantic import BaseModel, ValidationError

from tasks.store.files import write_text
from tasks.store.folder import RunFolder


class Heartbeat(BaseModel):
    host: str
    pid: int
    written_at: float
    dashboard: str | None
    cores: int
    running: int
    seconds_left: float | None


def write_heartbeat(folder: RunFolder, heartbeat: Heartbeat) -> None:
    write_text(folder.driver_path, heartbeat.model_dump_json(indent=1))


def read_heartbeat(folder: RunFolder) -> Heartbeat | None:
    try:
        return Heartbeat.model_validate_json(folder.driver_path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
