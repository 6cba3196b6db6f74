"""Running a command while watching its time and memory, and printing a finding beside its target."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
THRESHGRID = str(Path(sys.executable).with_name("threshgrid"))
WATCH_EVERY_SECONDS = 0.5


@dataclass
class Usage:
    seconds: float = 0.0
    core_seconds: float = 0.0  # of the command and all that it started
    driver_memory: int = 0
    worker_memory: int = 0  # the most that any one child held by itself, not counting mapped files
    memory: int = 0  # the most that all processes held together, with each shared page counted once
    own_memory: int = 0  # the same, without mapped files


def measure(*command: object, sums_memory: bool = False) -> Usage:
    usage, cpu_before, started = Usage(), _cpu_of_children(), time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), cwd=ROOT, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                usage.driver_memory = max(usage.driver_memory, process.memory_info().rss)
                children = process.children(recursive=True)
                for child in (child.memory_info() for child in children):
                    usage.worker_memory = max(usage.worker_memory, child.rss - child.shared)
                if sums_memory:
                    together, own = map(sum, zip(*map(_shares, (process, *children)), strict=True))
                    usage.memory, usage.own_memory = max(usage.memory, together), max(usage.own_memory, own)
            with suppress(psutil.TimeoutExpired):
                process.wait(WATCH_EVERY_SECONDS)
        usage.seconds, usage.core_seconds = time.perf_counter() - started, _cpu_of_children() - cpu_before
        if process.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read()}")
    return usage


def finding(what: str, measured: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else f"  [{'met' if met else 'MISSED'}: {target}]"
    print(f"  {what}: {measured}{verdict}", flush=True)


def _shares(process: psutil.Process) -> list[int]:
    """Its share of all the pages that it holds, and of those that belong to no file."""
    sizes = dict(
        line.split()[:2] for line in Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    )
    return [1024 * int(sizes.get(name, 0)) for name in ("Pss:", "Pss_Anon:")]


def _cpu_of_children() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system
