"""Who can reach a local pool, and how large it may be."""

import stat
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest
from bokeh.client import pull_session
from distributed import Client

from threshgrid.cluster import access, limits
from threshgrid.cluster.access import Keys
from threshgrid.cluster.local import local_pool, worker_count

pytestmark = pytest.mark.xdist_group("local")

GIB = 2**30


@pytest.fixture(scope="module")
def pool():
    with local_pool(1) as pool:
        keys = Keys(Path(pool.client.security.tls_client_key).parent)
        yield pool
    assert not keys.path.exists()


def status_of(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status
    except urllib.error.HTTPError as error:
        return error.code


def test_only_the_holder_of_the_keys_can_connect(pool, tmp_path):
    keys = Keys(Path(pool.client.security.tls_client_key).parent)
    assert stat.S_IMODE(keys.path.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys.path.iterdir()} == {0o600}
    secret = keys.key_path.read_text().splitlines()[1]
    assert not any(secret in " ".join(child.cmdline()) for child in psutil.Process().children(recursive=True))

    scheduler = pool.client.scheduler.address
    ((worker, about),) = pool.client.scheduler_info()["workers"].items()
    assert all(address.startswith("tls://127.0.0.1:") for address in (scheduler, worker, about["nanny"]))

    stranger = Keys(tmp_path / "keys").create()
    stranger.tls_ca_file = str(keys.certificate_path)  # trusts the scheduler, which must not trust it
    for address, security in ((scheduler.replace("tls", "tcp"), None), (scheduler, stranger)):
        with pytest.raises(OSError):
            Client(address, security=security, timeout=1, set_as_default=False)
    with Client(scheduler, security=keys.security(), set_as_default=False) as owner:
        assert owner.submit(abs, -3).result() == 3


def test_the_web_pages_show_progress_but_nothing_that_a_task_said(pool):
    failed = pool.client.submit(int, "ann@example.org", key="failing")
    assert "ann@example.org" in str(failed.exception())
    site = pool.dashboard.removesuffix("/status")
    assert status_of(site) == 200
    for page in access.PAGES:
        with pull_session(url=f"{site}/{page}") as session:
            assert session.document.roots
            assert "ann@example.org" not in str(session.document.to_json())

    logs = ("info/main/logs.html", "info/main/exceptions.html", "info/task/failing.html", "json/counts.json")
    others = ("exceptions", "individual-exceptions", "events", "hardware", "profile", "proxy/1/127.0.0.1/")
    assert {status_of(f"{site}/{page}") for page in (*logs, *others)} == {404}
    (worker,) = pool.client.scheduler_info()["workers"].values()
    port = worker["services"]["dashboard"]
    assert {status_of(f"http://127.0.0.1:{port}/{page}") for page in ("status", "metrics", "health")} == {404}


@pytest.mark.parametrize(
    ("memberships", "files", "workers"),
    [
        ("0::/job/step", {"job/memory.max": 4 * GIB, "job/step/memory.max": "max"}, 3),
        ("0::/job/step", {"job/memory.high": 8 * GIB, "job/step/memory.max": 4 * GIB}, 3),
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/job/step", {"other/memory.max": GIB}, 16),
        ("4:memory:/job/step\n0::/", {"memory/job/memory.limit_in_bytes": 4 * GIB}, 3),
        (
            "2:cpu,cpuacct:/job/step",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": 400000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/job/step/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/job/step/cpu.cfs_period_us": 100000,
            },
            4,
        ),
        (None, {}, 16),
    ],
)
def test_a_limit_on_any_group_around_the_process_counts(tmp_path, monkeypatch, memberships, files, workers):
    for name, text in (files | ({"self": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    machine = {
        "MEMBERSHIPS": tmp_path / "self",
        "GROUPS": tmp_path,
        "CPU_COUNT": 16,
    }
    for name, value in machine.items():
        monkeypatch.setattr(limits, name, value)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 64 * GIB)
    assert worker_count(GIB) == workers
