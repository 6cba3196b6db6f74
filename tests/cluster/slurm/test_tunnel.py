"""The tunnel that a run prints, through a login node to the dashboard. One sshd on loopback plays both."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from bokeh.client import pull_session
from studies import plan_of, rare_events, small_study, wait_until

from threshgrid.cluster.pool import Demand
from threshgrid.cluster.slurm.pool import slurm_pool

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
LAPTOP = "127.0.0.2"  # the dashboard itself has the tunnel's port on 127.0.0.1


def listens(host, port):
    with suppress(OSError), socket.create_connection((host, port)):
        return True
    return False


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return process

        yield start


@pytest.fixture
def ssh_config(tmp_path, start):
    """Leads every host name to an sshd of this test's own, which forwards only to loopback."""
    if not (SSHD and shutil.which("ssh")):
        (pytest.fail if os.environ.get("THRESHGRID_REQUIRE_SLURM") else pytest.skip)("needs ssh and sshd")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # root's sshd needs it, and only its service makes it
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "known").write_text(f"site {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "AuthenticationMethods publickey\nPermitOpen 127.0.0.1:*\nStrictModes no\nPidFile none\n"
    )
    (tmp_path / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nHostKeyAlias site\nUserKnownHostsFile {tmp_path}/known\n"
        f"IdentityFile {tmp_path}/user\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
    )
    start(SSHD, "-D", "-f", tmp_path / "sshd_config", "-E", tmp_path / "sshd.log")
    wait_until(lambda: listens("127.0.0.1", port), "sshd", seconds=30)
    return tmp_path / "ssh_config"


def test_the_printed_tunnel_brings_the_live_dashboard(ssh_config, start, stand_ins, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_SUBMIT_HOST", "login1")
    plan = plan_of(small_study(slurm={"interface": "lo"}), tmp_path / "run", rare_events())
    plan.save()
    with slurm_pool(plan.manifest.study.slurm, Demand.of(plan)) as pool:
        ssh, *arguments = shlex.split(pool.tunnel.replace("-L ", f"-L {LAPTOP}:"))
        address = pool.dashboard.replace("127.0.0.1", LAPTOP)
        port = urllib.parse.urlsplit(address).port
        assert not listens(LAPTOP, port)

        tunnel = start(ssh, "-F", ssh_config, *arguments)
        wait_until(lambda: listens(LAPTOP, port) or tunnel.poll() is not None, "the tunnel")
        assert b"Bokeh" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
        with pull_session(url=address) as session:  # the page's plots come over a WebSocket
            assert session.document.roots
    assert (tmp_path / "sshd.log").read_text().count(f"Accepted publickey for {getpass.getuser()}") == 2
