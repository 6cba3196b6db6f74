"""The `[slurm]` table of a study file."""

from pydantic import Field

from tasks.settings import Settings


class SlurmSettings(Settings):
    nodes: int = Field(default=4, ge=1)
    cores: int = Field(default=16, ge=1)
