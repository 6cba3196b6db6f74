"""What to ask SLURM for: the nearest request to the user's that the site accepts."""

import logging
import os
from collections.abc import Iterator
from typing import NamedTuple

from threshgrid.cluster.local import worker_count
from threshgrid.cluster.slurm.network import refuse_loopback, scheduler_host
from threshgrid.cluster.slurm.queue import LOGIN_NODE, Node, Queue, explain_refusal, is_transient
from threshgrid.cluster.slurm.script import asks_for_memory, placements, worker_script
from threshgrid.cluster.slurm.shell import SlurmError, own_cluster, own_job
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.slurm import MEGABYTES_PER_CORE, SlurmSettings
from threshgrid.tasks.words import amount, listed

log = logging.getLogger(__name__)


class Request(NamedTuple):
    settings: SlurmSettings
    nodes: list[Node]  # on which its jobs may run; none if SLURM does not say
    setback: SlurmError | None = None  # the cap or outage that kept SLURM from judging it


def processes_per_job(settings: SlurmSettings, worker_memory: float) -> int:
    return settings.processes or worker_count(worker_memory, settings.cores, settings.megabytes * 2**20)


def jobs_for(units: int, settings: SlurmSettings, processes: int, on_gpus: int = 0) -> int:
    """How many jobs those units can fill, if some of them are `on_gpus`."""
    return min(settings.nodes, max(-(-units // processes), -(-on_gpus // (settings.gpus or processes))))


def checked(settings: SlurmSettings, folder: RunFolder) -> SlurmSettings:
    """The request that this cluster can grant. SLURM's refusal comes here, before the data is read."""
    scheduler_host(settings)
    request = negotiate(settings, folder)
    refuse_loopback(settings, request.nodes)
    return _beside_driver(request) if own_job() else request.settings


def negotiate(settings: SlurmSettings, folder: RunFolder) -> Request:
    """The first request that `sbatch --test-only` accepts. It varies only what the user did not set."""
    refusals: list[str] = []
    for placed, left_out in placements(settings):
        without = f"Without the {listed(left_out)} of the driver's job"
        try:
            request = _accepted(placed, folder)
        except SlurmError as error:
            if not any(explain_refusal(error) in earlier for earlier in refusals):
                refusals[1:] = [f"{without}, " * bool(refusals) + explain_refusal(error)]
            continue
        if left_out:
            log.warning(
                f"SLURM takes worker jobs only {without.lower()}, so they get the site's default. "
                "To choose, set partition, qos or directives under [slurm]."
            )
        return request
    raise InputError("\n".join(refusals))


def _accepted(settings: SlurmSettings, folder: RunFolder) -> Request:
    """The request in a wording that SLURM accepts. If there is none, raises the plainest one's refusal."""
    try:
        return _tested(settings, folder)
    except SlurmError as refusal:
        if not settings.cluster and own_cluster() and "cluster" in str(refusal).lower():
            try:
                return _accepted(settings.model_copy(update={"cluster": own_cluster()}), folder)
            except SlurmError as error:
                raise refusal if "database" in str(error) else error from None
        for reworded, notice in _other_ways_to_ask_for_memory(settings, refusal):
            try:
                request = _tested(reworded, folder)
            except SlurmError:
                continue
            log.warning(f"This site refuses --mem, so worker jobs {notice}.")
            return request
        raise


def _other_ways_to_ask_for_memory(
    settings: SlurmSettings, refusal: SlurmError
) -> Iterator[tuple[SlurmSettings, str]]:
    if not asks_for_memory(settings) or "mem" not in str(refusal).lower():
        return
    per_core = f"--mem-per-cpu={max(1, settings.megabytes // settings.cores)}M"
    yield settings.model_copy(update={"directives": (*settings.directives, per_core)}), f"ask for {per_core}"
    # A site that does not share out memory lists its nodes as having 1 MB. Elsewhere the amount is at fault.
    sizes = [node.megabytes for node in Queue(settings.cluster).nodes_in(settings.partition)]
    if not settings.memory and not 1 < max(sizes, default=1) < settings.megabytes:
        yield (
            settings.model_copy(update={"skip_directives": (*settings.skip_directives, "--mem")}),
            f"ask for no memory, and count on {MEGABYTES_PER_CORE}M a core",
        )


def _tested(settings: SlurmSettings, folder: RunFolder) -> Request:
    queue = Queue(settings.cluster)
    try:
        partition = queue.test(worker_script(settings, folder, processes=1))
    except SlurmError as error:
        if not is_transient(error):
            raise
        return Request(settings, queue.nodes_in(settings.partition), error)
    several = "," in (settings.partition or "")
    return Request(
        settings, queue.nodes_in(settings.partition if several else partition or settings.partition)
    )


def _beside_driver(request: Request) -> SlurmSettings:
    """The settings, cut down to fit beside the driver if only its node can hold a worker job."""
    settings = request.settings
    fitting = [
        node
        for node in request.nodes
        if node.cores >= settings.cores and node.megabytes >= settings.megabytes
    ]
    if {node.name for node in fitting} != {os.getenv("SLURMD_NODENAME")}:
        return settings

    node, held_cores = fitting[0], int(os.getenv("SLURM_CPUS_ON_NODE", "1"))
    held_megabytes = int(
        os.getenv("SLURM_MEM_PER_NODE") or int(os.getenv("SLURM_MEM_PER_CPU", "0")) * held_cores
    )
    cores = min(settings.cores, node.cores - held_cores)
    megabytes = min(settings.megabytes, node.megabytes - held_megabytes)
    if cores < 1 or megabytes < 1:
        raise InputError(f"The driver's job fills {node.name}, the only node for workers. {LOGIN_NODE}")
    if (cores, megabytes) == (settings.cores, settings.megabytes):
        return settings
    log.info(
        f"Workers share {node.name} with the driver, so they get {amount(cores, 'core')} and {megabytes}M."
    )
    processes = settings.processes and min(settings.processes, cores)
    return settings.model_copy(update={"cores": cores, "memory": f"{megabytes}M", "processes": processes})
