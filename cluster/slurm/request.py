"""What to ask SLURM for, and the checks that can be made before asking."""

import logging
import os
import socket

from distributed.utils import get_ip_interface

from threshgrid.cluster.local import worker_count
from threshgrid.cluster.slurm import advice, queue
from threshgrid.cluster.slurm.script import placement, worker_script
from threshgrid.cluster.slurm.shell import SlurmError, call, own_job
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.planning.backlog import Backlog
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.slurm import SlurmSettings
from threshgrid.tasks.words import amount

log = logging.getLogger(__name__)


def processes_per_job(settings: SlurmSettings, backlog: Backlog) -> int:
    return settings.processes or worker_count(backlog, settings.cores, settings.megabytes * 2**20)


def jobs_for(units: int, settings: SlurmSettings, processes: int) -> int:
    return min(settings.nodes, -(-units // processes))


def scheduler_host(settings: SlurmSettings) -> str:
    """By default the address of this machine's name, which is how a cluster's nodes know each other."""
    try:
        if settings.interface:
            return str(get_ip_interface(settings.interface))
        return socket.gethostbyname(socket.gethostname())
    except (ValueError, OSError) as error:
        raise InputError(
            f"The driver has no address on {socket.gethostname()}: {error}. {advice.remedy('interface')}"
        ) from None


def checked(settings: SlurmSettings, folder: RunFolder) -> SlurmSettings:
    """The request that this cluster can grant. SLURM's refusal comes here, before the data is read."""
    scheduler_host(settings)
    try:
        settings = _beside_driver(settings) if own_job() else settings
        call("sbatch", "--test-only", script=worker_script(settings, folder, processes=1))
    except SlurmError as error:
        if not advice.is_transient(str(error)):
            raise InputError(advice.refusal(str(error))) from None
    return settings


def _beside_driver(settings: SlurmSettings) -> SlurmSettings:
    """If only the driver's node can hold a worker job, one that asked for all of it would never start."""
    nodes = queue.nodes_in(placement(settings)["--partition"])
    fitting = [
        node for node in nodes if node.cores >= settings.cores and node.megabytes >= settings.megabytes
    ]
    if [node.name for node in fitting] != [os.getenv("SLURMD_NODENAME")]:
        return settings

    node, held_cores = fitting[0], int(os.getenv("SLURM_CPUS_ON_NODE", "1"))
    held_megabytes = int(
        os.getenv("SLURM_MEM_PER_NODE") or int(os.getenv("SLURM_MEM_PER_CPU", "0")) * held_cores
    )
    cores = min(settings.cores, node.cores - held_cores)
    megabytes = min(settings.megabytes, node.megabytes - held_megabytes)
    if cores < 1 or megabytes < 1:
        raise InputError(
            f"The driver's job fills {node.name}, the only node for workers. "
            "Start the run from a login node instead: threshgrid run --slurm"
        )
    if (cores, megabytes) == (settings.cores, settings.megabytes):
        return settings
    log.info(
        f"Workers share {node.name} with the driver, so they get {amount(cores, 'core')} and {megabytes}M."
    )
    processes = settings.processes and min(settings.processes, cores)
    return settings.model_copy(update={"cores": cores, "memory": f"{megabytes}M", "processes": processes})
