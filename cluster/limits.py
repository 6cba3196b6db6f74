"""The cores and memory that this process is granted.

Dask misses a limit on a control group above the process, which is where SLURM and systemd put theirs.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path, PurePosixPath

from dask.system import CPU_COUNT

MEMBERSHIPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def granted_cores() -> int:
    quotas = [*_settings("cpu", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([CPU_COUNT, *(ceil(quota / period) for quota, period in quotas)])


def granted_memory() -> int:
    """In bytes."""
    from distributed.system import MEMORY_LIMIT  # slow to import, and `predict` needs only the cores

    files = ("memory.max", "memory.high", "memory.limit_in_bytes")
    return min([MEMORY_LIMIT, *(limit for file in files for (limit,) in _settings("memory", file))])


def _settings(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in those files, for each group around this process that sets a limit there."""
    for group in _groups(controller):
        with suppress(OSError, ValueError):  # no limit reads "max", or -1
            numbers = [int(word) for file in files for word in (group / file).read_text().split()]
            if min(numbers) > 0:
                yield numbers


def _groups(controller: str) -> Iterator[Path]:
    with suppress(OSError):  # only Linux has them
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names none
                own = PurePosixPath(path.lstrip("/"))
                yield from (GROUPS / controllers / group for group in (own, *own.parents))
