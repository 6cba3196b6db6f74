"""What a unit used: seconds and peak memory."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil


class Meter:
    """Measures from the moment that it is made."""

    def __init__(self) -> None:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # Linux starts the peak afresh
        self._started, self._cpu_started = time.perf_counter(), time.process_time()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def cpu_seconds(self) -> float:
        return time.process_time() - self._cpu_started

    @property
    def peak_memory(self) -> int:
        """The whole process's peak in bytes or, where the system keeps none, its present size."""
        with suppress(OSError):
            if peak := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
                return int(peak[1]) * 1024
        return psutil.Process().memory_info().rss
