"""The address on which the driver waits for its workers, and room for their connections."""

import socket
from collections.abc import Iterable

import psutil

from threshgrid.cluster.slurm.queue import Node, remedy_for
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.slurm import SlurmSettings
from threshgrid.tasks.words import listed


def addresses() -> dict[str, str]:
    """This machine's IPv4 address on each of its interfaces."""
    return {
        name: each.address
        for name, found in psutil.net_if_addrs().items()
        for each in reversed(found)
        if each.family == socket.AF_INET
    }


def scheduler_host(settings: SlurmSettings) -> str:
    """The address to listen on: that of `interface` or else of this machine's name, which nodes know."""
    try:
        if settings.interface:
            return addresses()[settings.interface]
        return socket.gethostbyname(socket.gethostname())
    except KeyError:
        raise _no_address(f"{settings.interface!r} is not a valid network interface there") from None
    except OSError as error:
        raise _no_address(str(error)) from None


def are_elsewhere(nodes: Iterable[Node]) -> bool:
    """Whether any of these nodes is another machine than this one."""
    host = socket.gethostname()
    own = {*addresses().values(), "localhost", host, host.partition(".")[0]}
    return any(
        not (own & {node.address, node.address.partition(".")[0]} or _is_loopback(node.address))
        for node in nodes
    )


def refuse_loopback(settings: SlurmSettings, nodes: Iterable[Node]) -> None:
    """Refuses an address that these nodes cannot reach. Debian gives a host's own name 127.0.1.1."""
    if _is_loopback(host := scheduler_host(settings)) and are_elsewhere(nodes):
        source = f"the interface {settings.interface}" if settings.interface else "its name"
        raise _no_address(f"{source} stands for {host}, which no other machine can reach")


def _is_loopback(address: str) -> bool:
    return address.startswith("127.")


def _no_address(why: str) -> InputError:
    usable = [f"{name} ({address})" for name, address in addresses().items() if not _is_loopback(address)]
    return InputError(
        f"The driver has no usable network address on {socket.gethostname()}: {why}. "
        f"{remedy_for('interface')} This machine has {listed(usable) or 'only loopback'}."
    )
