"""The ways in which real sites differ from a plain SLURM, mostly against stand-in commands."""

import socket
import time
from contextlib import closing

import psutil
import pytest
from studies import ROOT, wait_until

from threshgrid.cluster.access import Keys
from threshgrid.cluster.slurm import network, node, queue, sweep
from threshgrid.cluster.slurm.fleet import Fleet
from threshgrid.cluster.slurm.pool import Jobs, open_cluster
from threshgrid.cluster.slurm.preflight import checked
from threshgrid.cluster.slurm.queue import Queue, jobs_now
from threshgrid.cluster.slurm.script import job_name, worker_script
from threshgrid.cluster.slurm.shell import SlurmError
from threshgrid.cluster.worker import allow_many_connections
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study import load
from threshgrid.tasks.study.slurm import SlurmSettings

POLICY = (
    "Batch job submission failed: "
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "run")


@pytest.fixture
def in_job(monkeypatch, outside_any_job):
    def enter(**given):
        monkeypatch.setenv("SLURM_CLUSTER_NAME", "wice")
        for key, value in ({"id": "50"} | given).items():
            monkeypatch.setenv(f"SLURM_JOB_{key.upper()}", value)

    return enter


def granted(folder, **table):
    return checked(SlurmSettings(**{"interface": "lo"} | table), folder)


def header(folder, **table):
    lines = worker_script(granted(folder, **table), folder, 1).splitlines()
    return {line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")}


def test_a_setting_beats_the_drivers_job_which_beats_sbatch_variables(stand_ins, in_job, folder, monkeypatch):
    for key in ("PARTITION", "ACCOUNT", "QOS", "RESERVATION", "CONSTRAINT"):
        monkeypatch.setenv(f"SBATCH_{key}", "shell")
    in_job(partition="driver", account="driver")
    found = header(folder, partition="study", directives=["-C study"])
    assert {"--partition=study", "--account=driver", "--qos=shell", '--reservation="shell"'} <= found
    assert not any("constraint" in line for line in found)


REWRITING_FILTER = """
asks --constraint || refuse "Job request does not match any supported policy."
asks '--partition=regular_milan|--qos=regular_1' && refuse "Job request does not match any supported policy."
echo "$script" > "$here/accepted"; echo 1
"""


def test_names_that_a_submit_filter_rewrote_are_left_out(stand_ins, in_job, folder, caplog):
    stand_ins.write(sbatch=REWRITING_FILTER, squeue="echo '50|cpu|big'")
    in_job(partition="regular_milan", qos="regular_1", account="m1", reservation="course")
    found = header(folder)
    assert {'--constraint="cpu|big"', '--reservation="course"', "--account=m1"} <= found
    assert not any("regular" in line for line in found)
    assert "without the partition and qos of the driver's job" in caplog.text
    assert "--qos=regular" in header(folder, qos="regular")

    sweep.sweep_after_driver(folder, granted(folder))
    accepted = (stand_ins.path / "accepted").read_text()
    assert "afterany:50" in accepted and '--constraint="cpu|big"' in accepted


def test_what_the_user_set_and_who_pays_are_never_left_out(stand_ins, in_job, folder):
    stand_ins.write(sbatch="asks '--account=spent|--qos=high' && refuse 'Invalid account'; echo 1")
    for inherited, settings in (("spent", {}), ("fine", {"qos": "high"})):
        in_job(account=inherited, partition="main")
        with pytest.raises(InputError, match="Invalid account"):
            granted(folder, **settings)


@pytest.mark.slurm
@pytest.mark.xdist_group("slurm")
def test_workers_inherit_a_real_jobs_constraint_and_reservation(slurm, in_job, folder):
    slurm("scontrol", "update", "NodeName=node2", "AvailableFeatures=fast")
    slurm(
        *("scontrol", "create", "reservation", "ReservationName=course", "Nodes=node2,node3", "Users=root"),
        *("StartTime=now", "Duration=600", "Flags=ignore_jobs"),
    )
    try:
        options = ("--constraint=fast", "--reservation=course", "--output=/dev/null")
        shown = folder.path.with_name("reservation")
        driver = slurm(
            "sbatch", "--parsable", *options, f"--wrap=echo $SLURM_JOB_RESERVATION > {shown}; sleep 60"
        )
        in_job(
            id=driver, reservation=wait_until(lambda: shown.exists() and shown.read_text().strip(), "a job")
        )
        worker = Queue().submit(worker_script(granted(folder, directives=["--hold"]), folder, 1))
        assert slurm.field(worker, "%f %v") == "fast course"
    finally:
        slurm("scancel", "--reservation=course")
        slurm.wait_for_empty_queue()
        slurm("scontrol", "delete", "ReservationName=course")


def test_a_site_that_wants_memory_by_the_core_gets_the_same_amount(stand_ins, folder):
    stand_ins.write(sbatch="asks --mem= && refuse 'Requesting memory by node is not supported'; echo 1")
    assert "--mem-per-cpu=2048M" in header(folder, cores=4, memory="8G")


def test_a_site_that_shares_out_no_memory_is_asked_for_none(stand_ins, in_job, folder):
    stand_ins.write(
        sbatch="""asks --nodes || refuse 'please define total node count with the "-N" option'
        asks --mem && refuse 'Memory specification can not be satisfied'
        echo "$script" > "$here/accepted"; printf -- '--> Checking allocation...OK\\n7\\nWelcome\\n'""",
        sinfo="echo 'normal*|c1|127.0.0.1|56|1|2-00:00:00'",
    )
    settings = granted(folder)
    assert Queue().submit(worker_script(settings, folder, 1)) == "7"
    in_job()
    sweep.sweep_after_driver(folder, settings)
    assert "afterany:50" in (stand_ins.path / "accepted").read_text()
    assert "#SBATCH --nodes=1" in (ROOT / "slurm/launch.sh").read_text()

    stand_ins.write(sinfo="echo 'normal*|c1|127.0.0.1|56|8000|2-00:00:00'")  # here the amount is at fault
    with pytest.raises(InputError, match="Change memory"):
        granted(folder)


@pytest.mark.parametrize("status", [0, 1])
def test_a_site_whose_jobs_may_not_submit_names_the_login_node(stand_ins, in_job, status):
    stand_ins.write(sbatch=f"echo 'NOTIFICATION: sbatch not available on compute nodes.'; exit {status}")
    in_job()
    with pytest.raises(SlurmError) as caught:
        Queue().submit("#!/bin/sh")
    assert "from a login node instead" in queue.explain_refusal(caught.value)


def test_denied_queries_cost_nothing(stand_ins, in_job, folder):
    denied = "echo 'slurm_load_node: Access/permission denied' >&2; exit 1"
    stand_ins.write(sinfo=denied, squeue=denied)
    in_job(partition="main")
    assert (granted(folder).partition, granted(folder).cores) == ("main", 16)


NEEDS_A_CLUSTER = """
[[ $SLURM_CLUSTERS == wice ]] || refuse "Please specify a cluster with -M or --clusters"
echo '7;wice'
"""


@pytest.mark.parametrize("source", ["setting", "-M wice", "--clusters=wice", "SBATCH_CLUSTERS", "driver"])
def test_the_cluster_is_found_wherever_it_was_named(stand_ins, in_job, folder, monkeypatch, source):
    stand_ins.write(sbatch=NEEDS_A_CLUSTER)
    with pytest.raises(InputError, match="Change cluster"):
        granted(folder)
    if source == "driver":
        in_job()
    elif source.isupper():
        monkeypatch.setenv(source, "wice")
    table = {"cluster": "wice"} if source == "setting" else {"directives": [source] * source.startswith("-")}
    assert granted(folder, **table).cluster == "wice"


def test_jobs_are_not_spread_over_clusters(stand_ins, folder):
    with pytest.raises(InputError, match="Name one with cluster"):
        granted(folder, directives=["-M genius,wice"])


def test_every_call_names_the_cluster_and_none_holds_the_driver_up(stand_ins, in_job, folder):
    gate = stand_ins.path / "gate"
    stand_ins.write(
        sbatch=NEEDS_A_CLUSTER,
        squeue=f"""[[ $SLURM_CLUSTERS == wice ]] || exit 0; echo 'CLUSTER: wice'
        [[ $* == *sweep* || $* == *%f* ]] && exit 0
        for _ in {{1..100}}; do [[ -e $here/gate ]] && break; sleep 0.1; done
        echo '7|PENDING|Priority||{job_name(folder)}'""",
    )
    in_job()
    settings = granted(folder, cluster="wice")
    folder.slurm_path.mkdir(parents=True)
    (stand_ins.path / "calls").write_text("")

    def tick():
        time.sleep(0.05)
        fleet.look_soon()
        jobs.in_background(lambda: fleet.tend(1, (), ()))
        return fleet.members.get("7")

    with (
        sweep.swept(folder, settings),
        open_cluster(
            "#!/bin/sh", settings, "127.0.0.1", Keys(folder.slurm_path / "keys").create()
        ) as cluster,
        closing(Jobs(cluster)) as jobs,
    ):
        fleet = Fleet(jobs, settings, folder)
        wait_until(
            lambda: tick() and stand_ins.calls("squeue")[-1].endswith(f"{job_name(folder)} --noheader --all"),
            "a listing",
        )
        calls = stand_ins.calls()
        assert [tick().job.reason for _ in range(15)] == [""] * 15  # squeue has not answered
        assert stand_ins.calls() == calls  # and a slow controller gets no second call
        gate.touch()
        wait_until(lambda: tick().job.reason == "Priority", "its answer")

    assert [job.reason for job in jobs_now([fleet.members["7"].job])] == ["Priority"]
    assert "scancel [wice] 7" in stand_ins.calls() and len(stand_ins.calls("sbatch")) == 2
    # The driver's own job is on the cluster that its node belongs to.
    assert all("wice" in call for call in stand_ins.calls() if "--jobs=50" not in call)


@pytest.mark.parametrize(
    ("reason", "setting"),
    [
        ("QOSMaxCpuPerJobLimit", "cores"),
        ("QOSMaxCpuPerUserLimit", "cores"),
        ("QOSMaxMemoryPerJob", "memory"),
        ("AssocMaxMemPerNode", "memory"),
        ("QOSMaxWallDurationPerJobLimit", "walltime"),
        ("AssocGrpBillingMinutes", "account"),
        ("QOSMinGRES", "qos"),
        ("", "account, qos, cores or walltime"),
    ],
)
def test_a_limit_is_known_by_its_reason_and_not_by_the_sentence_after_it(stand_ins, folder, reason, setting):
    stand_ins.write(sbatch=f'refuse "{reason}" "{POLICY}"')
    with pytest.raises(InputError, match=f"Change {setting}"):
        granted(folder)


def test_a_check_and_a_clean_up_outlast_an_outage(stand_ins, folder, monkeypatch):
    monkeypatch.setattr(sweep, "RETRY_SECONDS", (0, 0, 0))
    outage = """(($(grep -c "^${0##*/}" "$here/calls") > 2)) || refuse 'Zero Bytes were transmitted'"""
    stand_ins.write(sbatch=f"{outage}; refuse 'Invalid qos specification'", scancel=outage)
    with pytest.raises(InputError, match="Change qos"):
        granted(folder)
    with sweep.swept(folder, SlurmSettings()):
        assert [call.endswith("-sweep") for call in stand_ins.calls("scancel")] == [False, False, False, True]


def test_a_node_without_the_users_home_or_the_internet_names_the_variable(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(load.pooch, "retrieve", unreachable)
    monkeypatch.setenv("THRESHGRID_DATA", str(tmp_path))
    with pytest.raises(InputError, match="Set THRESHGRID_DATA") as caught:
        load.fetch(load.DOWNLOADS["creditcard"])
    assert str(tmp_path / "creditcard.csv") in str(caught.value)


def test_the_driver_raises_its_limit_on_open_files():
    process = psutil.Process()
    soft, hard = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (min(hard, 1024), hard))
    try:
        allow_many_connections()
        assert process.rlimit(psutil.RLIMIT_NOFILE)[0] == min(hard, 65536)
    finally:
        process.rlimit(psutil.RLIMIT_NOFILE, (soft, hard))


def test_a_loopback_address_is_refused_only_if_the_nodes_are_other_machines(stand_ins, folder, monkeypatch):
    monkeypatch.setattr(socket, "gethostbyname", lambda _: "127.0.1.1")
    monkeypatch.setattr(network, "addresses", lambda: {"lo": "127.0.0.1", "ib0": "10.1.0.5"})
    stand_ins.write(sinfo=f"echo 'main*|a|{socket.gethostname()}|16|64000|infinite'")
    assert granted(folder, interface=None).interface is None

    stand_ins.write(sinfo="echo 'main*|cn1|cn1|16|64000|infinite'")
    with pytest.raises(InputError, match=r"stands for 127\.0\.1\.1.*Change interface.*ib0 \(10\.1\.0\.5\)"):
        granted(folder, interface=None)
    assert granted(folder, interface="ib0").interface == "ib0"


@pytest.mark.parametrize(("interface", "passed"), [("lo", ["--interface=lo"]), ("ib9", [])])
def test_a_worker_ignores_an_interface_that_it_lacks(tmp_path, in_job, monkeypatch, interface, passed):
    in_job()
    monkeypatch.setenv("SLURMD_NODENAME", "cn1")
    given = []
    monkeypatch.setattr(node.dask_worker, "main", given.extend)
    monkeypatch.setattr(node.dask.config, "set", lambda _: None)
    with socket.create_server(("127.0.0.1", 0)) as driver:
        Keys(tmp_path).publish(f"tls://127.0.0.1:{driver.getsockname()[1]}")
        node.main(str(tmp_path), "1", "0", interface)
    assert given and [word for word in given if word.startswith("--interface")] == passed
