"""The `[slurm]` table of a study file."""

import datetime
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from threshgrid.tasks.errors import suggest
from threshgrid.tasks.settings import Names, OneOrMore, Settings, described

MEGABYTES_PER_CORE = 1750  # a node sold with 2 GB a core offers a little less to jobs
MEGABYTES = {"M": 1, "G": 2**10, "T": 2**20}
SKIPPABLE = ("--nodes", "--ntasks", "--cpus-per-task", "--mem", "--time", "--partition", "--account", "--qos")
RESERVED = {
    ("--job-name", "-J"): "the run finds its jobs by their name",
    ("--output", "-o", "--error", "-e"): "the run reads its jobs' logs from the run folder",
    ("--array", "-a", "--nodes", "-N"): "set `nodes` instead",
    ("--cpus-per-task", "-c"): "set `cores` instead",
    ("--wait", "-W"): "it would block the run",
}


def _name(given: Any) -> str:
    if not re.fullmatch(r"[\w.,:@+/-]+", str(given)):
        raise ValueError(f"{given!r} is not a name. Give one word, with no space or quote.")
    return str(given)


def _memory(given: Any) -> str:
    """An amount of memory in SLURM's spelling, and in its sense: G, GB and GiB are all 1024 M."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([MGT])(?:I?B)?", str(given).strip().upper())
    megabytes = round(float(found[1]) * MEGABYTES[found[2]]) if found else 0
    if not megabytes:
        raise ValueError(f'{given!r} is not an amount of memory. Give it with a unit, as in "30G".')
    return f"{megabytes}M" if megabytes % MEGABYTES["G"] else f"{megabytes // MEGABYTES['G']}G"


def _walltime(given: Any) -> str:
    text = given.strftime("%H:%M:%S") if isinstance(given, datetime.time) else str(given).strip()
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", text):
        raise ValueError(
            f'{given!r} is not a SLURM time. Write "2:00:00" for two hours, or "1-00" for a day.'
        )
    return text


def minutes(walltime: str) -> float:
    """The length of a time in SLURM's format, in which 5 is minutes, 5:00 too, and 1-5 a day and 5 hours."""
    days, _, clock = walltime.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    scales = (60, 1, 1 / 60) if days or len(parts) == 3 else (1, 1 / 60)
    return int(days or 0) * 24 * 60 + sum(part * scale for part, scale in zip(parts, scales, strict=False))


def _directive(given: str) -> str:
    text = given.strip().removeprefix("#SBATCH").strip()
    option = re.match(r"--[\w-]+|-\w", text)
    if not option or not text.isprintable():
        raise ValueError(f'{given!r} is not an sbatch option on one line, such as "--constraint=avx2".')
    for spellings, why in RESERVED.items():
        if option[0] in spellings:
            raise ValueError(f"{option[0]} cannot be set here: {why}.")
    return text


def _skippable(given: str) -> str:
    option = "--" + given.strip(" -=")
    if option not in SKIPPABLE:
        raise ValueError(f"{given!r} is not a directive that can be skipped. {suggest(option, SKIPPABLE)}")
    return option


Name = Annotated[str, BeforeValidator(_name)]
INHERITED = "that of launch.sh's job, or the site's"


class SlurmSettings(Settings):
    """What to ask SLURM for. Each worker job is one node, and all but `nodes` describes one job."""

    nodes: int = described(4, "The most worker jobs that run at once.", "--nodes N", ge=1, le=1000)
    cores: int = described(16, "The cores of each job.", "--cores N", ge=1, le=1024)
    processes: int | None = described(
        None,
        "The workers in each job. Further cores serve as their threads.",
        "--processes N",
        unset="one a core, as memory allows",
        ge=1,
    )
    gpus: int = described(
        0,
        "The GPUs that fit XGBoost and CatBoost, in each job or, without SLURM, on this machine.",
        "--gpus N",
        ge=0,
        le=64,
    )
    memory: Annotated[str, BeforeValidator(_memory)] | None = described(
        None,
        "The memory of each job, such as `30G`. A G is 1024M.",
        "--memory SIZE",
        unset=f"{MEGABYTES_PER_CORE}M a core",
    )
    walltime: Annotated[str, BeforeValidator(_walltime)] = described(
        "2:00:00", "Each job's time limit. A bare number means minutes.", "--walltime TIME"
    )

    cluster: Name | None = described(
        None, "The cluster, if the site has several.", "--cluster NAME", unset="SLURM_CLUSTERS"
    )
    partition: Name | None = described(None, "The jobs' partition.", "--partition NAME", unset=INHERITED)
    account: Name | None = described(None, "The account to charge.", "--account NAME", unset=INHERITED)
    qos: Name | None = described(None, "The quality of service.", "--qos NAME", unset=INHERITED)
    interface: Name | None = described(
        None,
        "The network between the nodes, such as `ib0`.",
        "--interface NAME",
        unset="that of the driver's host name",
    )

    setup: Names = described(
        (), "Shell lines that start each job. If one fails, the job ends.", "--setup LINE ..."
    )
    directives: Annotated[tuple[Annotated[str, AfterValidator(_directive)], ...], OneOrMore] = described(
        (), "More sbatch options, as in `--directive=--constraint=avx2`.", "--directive OPTION ..."
    )
    skip_directives: Annotated[tuple[Annotated[str, AfterValidator(_skippable)], ...], OneOrMore] = described(
        (),
        f"The sbatch options to leave out, among {', '.join(name[2:] for name in SKIPPABLE)}.",
        "--skip-directive NAME ...",
    )
    startup_seconds: int = described(300, "How long a job may run before a worker connects.", ge=1)

    @model_validator(mode="after")
    def _one_core_per_process(self) -> Self:
        if self.processes and self.processes > self.cores:
            raise ValueError(
                f"{self.processes} processes do not fit on {self.cores} cores. Lower `processes`."
            )
        if self.gpus > (workers := self.processes or self.cores):
            raise ValueError(
                f"Each of {self.gpus} GPUs needs a process of its own, but a job has at most {workers}. "
                "Lower `gpus`, or raise `processes` and `cores`."
            )
        return self

    @property
    def megabytes(self) -> int:
        if self.memory is None:
            return self.cores * MEGABYTES_PER_CORE
        return int(self.memory[:-1]) * MEGABYTES[self.memory[-1]]
