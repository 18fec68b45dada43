"""Several ranks, and giving the node back."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import jobkit
from jobkit.helpers import TorchDistributedEnvironment
from jobkit.processes import is_alive
from tests import work
from tests.waiting import wait_until


def _describe():
    job = jobkit.JobEnvironment()
    print("rank", job.global_rank)
    return job.global_rank, job.local_rank, job.node, job.hostname, job.hostnames, job.num_tasks


def test_two_ranks_on_each_of_two_nodes(on_slurm):
    job = on_slurm.options(nodes=2, tasks_per_node=2, partition="gpu").submit(_describe)
    hosts = ["gpu1", "gpu2"]
    assert job.results() == [(r, r % 2, r // 2, hosts[r // 2], hosts, 4) for r in range(4)]
    assert (job.num_tasks, job.task_id, job.task(3).task_id) == (4, None, 3)
    assert (job.task(3).result()[0], job.task(3).stdout()) == (3, "rank 3\n")


def test_ranks_on_this_machine(local):
    job = local.options(tasks_per_node=3).submit(_describe)
    host = os.uname().nodename
    assert job.results() == [(rank, rank, 0, host, [host], 3) for rank in range(3)]
    assert job.stdout() == "rank 0\nrank 1\nrank 2\n"


def test_the_ids_that_an_array_element_sees(on_slurm):
    def ids(_):
        job = jobkit.JobEnvironment()
        return job.job_id, job.array_job_id, job.array_task_id, job.raw_job_id, job.cluster

    sweep = on_slurm.map_array(ids, range(2))
    first, second = sweep.results()
    assert second[:3] == (sweep[1].job_id, sweep.name, "1")
    assert (first[3] != second[3], first[4]) == (True, "slurm")


@pytest.mark.parametrize(
    ("action", "error"), [(work.fail, ValueError), (work.die, jobkit.JobCrashedError)]
)
def test_one_rank_failing_ends_the_job_and_is_the_error(executor, tmp_path, action, error):
    def call():
        rank = jobkit.JobEnvironment().global_rank
        work.note(tmp_path / f"pid{rank}", os.getpid())
        wait_until(lambda: work.notes(tmp_path / "pid1") and work.notes(tmp_path / "pid2"))
        if rank == 1:
            action()
        while rank == 2 or os.path.exists(f"/proc/{work.notes(tmp_path / 'pid1')[0]}"):
            time.sleep(0.001)
        raise ConnectionError("lost a peer")

    with pytest.raises(error, match="rank 1"):
        executor.options(tasks_per_node=3).submit(call).result()
    wait_until(lambda: not is_alive(int(work.notes(tmp_path / "pid2")[0])))


def test_a_killed_supervisor_blames_no_other_rank(executor, tmp_path):
    gates = [work.Gate(tmp_path, name) for name in "abc"]

    def call():
        if jobkit.JobEnvironment().global_rank == 2:
            work.await_file(tmp_path / "a.entered")
            work.await_file(tmp_path / "b.entered")
            os.kill(os.getppid(), signal.SIGKILL)
        gates[jobkit.JobEnvironment().global_rank]()

    with pytest.raises(jobkit.JobCrashedError, match=r"\(call\)(, rank 2,)? was killed by SIGKILL"):
        executor.options(tasks_per_node=3).submit(call).result()


@pytest.mark.slow
def test_leftovers_do_not_keep_the_node(executor, tmp_path):
    def untidy():
        import atexit
        import multiprocessing

        global _kept
        pool = multiprocessing.get_context("fork").Pool(2)
        _kept = pool, open(tmp_path / "unclosed", "w")  # noqa: SIM115
        _kept[1].write("buffered")
        atexit.register(work.note, tmp_path / "at exit")
        multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,)).start()
        threading.Thread(target=time.sleep, args=(600,)).start()
        return pool.map(abs, [-1, -2]), [os.getpid(), subprocess.Popen(["sleep", "600"]).pid]

    job = executor.options(teardown=f"touch {tmp_path}/over").submit(untidy)
    values, pids = job.result()
    assert values == [1, 2]
    wait_until((tmp_path / "over").exists, timeout=20)
    assert not any(map(is_alive, pids))
    assert (tmp_path / "unclosed").read_text() == "buffered"
    assert work.notes(tmp_path / "at exit") == ["ran"]


def test_torch_distributed_across_nodes(on_slurm):
    pytest.importorskip("torch")

    def total():
        import torch.distributed

        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        environment = TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
        torch.distributed.init_process_group("gloo")
        value = torch.tensor(environment.rank + 1)
        torch.distributed.all_reduce(value)
        return int(value)

    assert on_slurm.options(nodes=2).submit(total).results() == [3, 3]


def test_an_attempt_counts_though_rank_0_never_recorded_it(local, folder):
    # As after a node failure: the first round leaves no start, and only rank 1's report.
    job = local.options(tasks_per_node=2).submit(lambda: jobkit.JobEnvironment().attempt)
    assert job.results(60) == [0, 0]
    [path] = folder.glob(".jobkit/submissions/*")
    for name in [*path.glob("events/start.*"), *path.glob("events/end.*")]:
        name.unlink()
    [script] = path.glob("job.*.sh")
    subprocess.run(["bash", script, job.job_id, "1"], check=True, timeout=60)
    code = f"import jobkit; print(jobkit.open({str(folder)!r})[{job.job_id!r}].results(60))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1, 1]\n"
