"""The cluster does what other tests count on."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import NODES, Cluster, processes
from tests.waiting import wait_until


def daemons(cluster: Cluster) -> set[int]:
    names = ("ports", "munged", "mariadbd", "slurmdbd", "slurmctld", *NODES)
    return {pid for name in names for pid in processes.marked(cluster._mark(name))}


def test_each_node_has_its_own_name(slurm):
    assert sorted(slurm.run("srun", "--nodes=4", "hostname").split()) == list(NODES)


def test_accounting_records_a_job(slurm):
    job = slurm.sbatch("exit 3")
    wait_until(lambda: slurm.run("sacct", "-nXP", "-oState,ExitCode", "-j", job) == "FAILED|3:0")


def test_nodes_cannot_see_the_node_local_folder(slurm, node_local):
    assert node_local.is_dir()
    assert slurm.run("srun", "ls", node_local.parent) == ""


def test_only_the_jobs_of_one_folder_are_cancelled(slurm, tmp_path):
    mine = slurm.sbatch("true", "--hold", f"--output={tmp_path}/a/log")
    other = slurm.sbatch("true", "--hold", f"--output={tmp_path}/ab/log")
    slurm.cancel_jobs_in(tmp_path / "a")
    assert (slurm.state(mine), slurm.state(other)) == ("CANCELLED", "PENDING")


def test_a_user_who_is_not_root_runs_jobkit_on_a_node(user):
    uid = user.run_python("""
        import subprocess, sys
        code = "import jobkit, os, rich.markdown; print(os.getuid())"
        subprocess.run(["srun", sys.executable, "-c", code], check=True)
    """)
    assert int(uid) == user.uid != 0


def test_a_stale_view_shows_a_new_file_late(stale_view, tmp_path):
    (folder := tmp_path / "real").mkdir()
    view = stale_view(folder, seconds=3)
    assert not (view / "new").exists()
    (folder / "new").touch()
    assert not (view / "new").exists()
    wait_until((view / "new").exists)


def test_nodes_write_under_a_stale_view(slurm, stale_view, tmp_path):
    (folder := tmp_path / "real").mkdir()
    stale_view(folder, at=folder)
    assert not (folder / "new").exists()
    slurm.run("srun", "touch", folder / "new")
    assert not (folder / "new").exists()
    assert slurm.run("srun", "ls", folder) == "new"


def test_a_private_cluster_takes_settings(own_slurm):
    cluster = own_slurm("MaxArraySize=3", "KillWait=7", accounting=False)
    assert "Invalid job array" in cluster.attempt("sbatch", "--array=0-3", "--wrap=true").stderr
    assert "disabled" in cluster.attempt("sacct").stderr
    assert cluster.attempt("sinfo").stderr == ""


def test_a_preempted_job_runs_again(own_slurm, tmp_path):
    cluster = own_slurm(accounting=False)
    (starts := tmp_path / "starts").touch()
    job = cluster.sbatch(f"echo ${{SLURM_RESTART_COUNT:-0}} >>{starts}; sleep 99", "-pscavenge")
    wait_until(starts.read_text)
    cluster.preempt(job)
    wait_until(lambda: starts.read_text().split() == ["0", "1"])


def test_a_failed_node_loses_its_job_and_can_come_back(own_slurm, tmp_path):
    cluster = own_slurm(accounting=False)
    job = cluster.sbatch(f"exec env MARK={tmp_path} sleep 99", "-wcpu2", "--no-requeue")
    wait_until(lambda: processes.marked(f"MARK={tmp_path}"))
    cluster.fail_node("cpu2")
    assert not processes.marked(f"MARK={tmp_path}")
    cluster.wait_for_state(job, "NODE_FAIL")
    cluster.start_nodes("cpu2")
    assert cluster.run("srun", "-wcpu2", "hostname") == "cpu2"


def test_a_job_outlives_the_controller_and_accounting(own_slurm):
    cluster = own_slurm()
    job = cluster.sbatch("sleep 99")
    cluster.wait_for_state(job, "RUNNING")
    cluster.stop_accounting()
    assert cluster.attempt("sacct").returncode
    cluster.start_accounting()
    before = daemons(cluster)
    cluster.restart_controller()
    assert daemons(cluster) != before
    assert cluster.state(job) == "RUNNING"


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_behind(cluster_host, tmp_path, interruption):
    (test := tmp_path / "test_forever.py").write_text(
        "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in a background run\n"
        "def test_forever(slurm):\n"
        "    print(slurm.folder, flush=True)\n"
        "    signal.pause()\n"
    )
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "tests.conftest", test]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, start_new_session=True
    ) as run:
        cluster = Cluster(Path(run.stdout.readline().decode().strip()))
        was_up = bool(daemons(cluster))
        os.killpg(run.pid, interruption)
    assert was_up
    wait_until(lambda: not cluster.folder.exists())
    assert not daemons(cluster)
