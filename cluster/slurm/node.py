"""What a worker job runs: `python -P -m threshgrid.cluster.slurm.node KEYS PROCESSES GPUS [INTERFACE]`."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import dask
from distributed.cli import dask_worker
from distributed.comm.addressing import get_address_host_port

from threshgrid.cluster.access import Keys
from threshgrid.cluster.slurm.network import addresses
from threshgrid.cluster.worker import DASK_SETTINGS, GPU_COUNT, allow_many_connections
from threshgrid.tasks.store.files import comes_true

CONNECT_SECONDS = 20


def main(keys_path: str, processes: str, gpus: str, interface: str | None = None) -> None:
    keys, node = Keys(Path(keys_path)), os.environ["SLURMD_NODENAME"]
    if interface and interface not in addresses():  # names differ between kinds of node
        print(
            f"{node} has no interface {interface}, so it uses the one that leads to the driver.", flush=True
        )
        interface = None
    address = _reachable_scheduler(keys, node)
    allow_many_connections()
    dask.config.set(DASK_SETTINGS | {"distributed.comm.require-encryption": True, GPU_COUNT: int(gpus)})
    with tempfile.TemporaryDirectory(prefix="threshgrid-") as scratch:
        # It tells the driver which job a worker is from. Dask numbers the workers only if there are several.
        name = f"{os.environ['SLURM_JOB_ID']}-{node}" + "-0" * (processes == "1")
        options = {
            "name": name,
            "nworkers": processes,
            "nthreads": 1,
            "memory-limit": 0,  # Dask would count the mapped data once for each worker
            "local-directory": scratch,
            "preload": "threshgrid.cluster.worker",
            "dashboard-address": "127.0.0.1:0",  # there is an HTTP server even with no dashboard
            "tls-ca-file": keys.certificate_path,
            "tls-cert": keys.certificate_path,
            "tls-key": keys.key_path,
            **({"interface": interface} if interface else {}),
        }
        dask_worker.main([address, "--no-dashboard", *(f"--{key}={value}" for key, value in options.items())])


def _reachable_scheduler(keys: Keys, node: str) -> str:
    """The scheduler's address. If it cannot be reached, the job ends with the reason.

    Dask would retry for a while and end with a traceback. The driver shows these lines to the user.
    """
    try:
        comes_true(keys.address_path.exists, keys.address_path)
        address = keys.address_path.read_text()
    except OSError:
        sys.exit(f"{node} cannot see {keys.path}. Give --out a folder that all nodes share.")
    try:
        socket.create_connection(get_address_host_port(address), CONNECT_SECONDS).close()
    except (ValueError, OSError) as error:
        sys.exit(
            f"{node} cannot reach the driver at {address}: {error}.\n"
            "Set interface under [slurm] to a network that both are on; `ip -brief address` lists them."
        )
    return address


if __name__ == "__main__":
    main(*sys.argv[1:])
