"""Many calls in few allocations."""

import os
import sys
import time

import pytest

import jobkit
from tests import work
from tests.checkpointing import training
from tests.checkpointing.training import Pace
from tests.waiting import SHORT_LIMIT_S, wait_until


def test_each_call_has_its_own_result_error_and_log(executor):
    def call(x):
        print("out", x)
        print("err", x, file=sys.stderr)
        if x == 70:
            work.die()
        return work.fail() if x == 50 else x

    sweep = executor.map_array(call, range(3000), workers=2, cpus_per_task=2).wait()
    assert sweep.failed == [sweep[50], sweep[70]]
    assert [sweep[x].result() for x in (0, 49, 51, 71, 2999)] == [0, 49, 51, 71, 2999]
    assert all(sweep[x].stdout() == f"out {x}\n" for x in (0, 50, 70, 71, 2999))
    with pytest.raises(jobkit.JobCrashedError, match=r"\nerr 70$"):
        sweep[70].result()
    assert sum(path.is_file() for path in executor.folder.rglob("*")) < 1100


def test_shares_of_cpus_and_gpus(on_slurm, tmp_path):
    gate = work.Gate(tmp_path)

    def call(_):
        gate()
        resources = jobkit.JobEnvironment().assigned_resources
        return os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OMP_NUM_THREADS"], resources

    each = {"CPU": 2, "GPU": 0.5}
    sweep = on_slurm.map_array(
        call, range(5), workers=1, each=each, cpus_per_task=8, gpus_per_node=2
    )
    gate.await_entry(4)
    wait_until(lambda: sweep.counts() == {"RUNNING": 4, "PENDING": 1})
    gate.open()
    assert sorted(sweep.results()[:4], key=str) == [(gpu, "2", each) for gpu in "0011"]


def test_one_call_is_cancelled_alone(executor, tmp_path):
    gates = [work.Gate(tmp_path, name) for name in "abc"]
    sweep = executor.options(workers=1).submit_array(gates)
    gates[0].await_entry()
    assert sweep[1].cancel()
    assert sweep[0].cancel()
    gates[2].open()
    assert (sweep[2].result(), gates[1].entries) == (0, [])
    assert sweep.counts() == {"CANCELLED": 2, "COMPLETED": 1}


def test_cancelling_the_sweep_ends_its_workers(on_slurm, slurm, tmp_path):
    gate = work.Gate(tmp_path)
    sweep = on_slurm.map_array(gate, range(9), workers=2, name=(name := tmp_path.name))
    gate.await_entry(2)
    sweep.cancel()
    wait_until(lambda: not slurm.run("squeue", "-h", f"--name={name}"))
    assert sweep.counts() == {"CANCELLED": 9}


def test_a_preempted_worker_hands_back_and_checkpoints(executor, tmp_path):
    pace, gate = Pace(tmp_path), work.Gate(tmp_path)

    def call(x):
        work.note(tmp_path / "runs", x)
        return training.counter(pace) if x == 2 else gate() if x == 3 else x

    sweep = executor.map_array(call, range(8), workers=1, cpus_per_task=2)
    pace.await_attempt(0)
    gate.await_entry()
    wait_until(sweep[2].running)
    sweep[2].preempt()
    pace.await_attempt(1)
    pace.hurry()
    gate.open()
    assert sweep.results() == [0, 1, training.counter(), 1, 4, 5, 6, 7]
    assert sorted(work.notes(tmp_path / "runs")) == list("0122334567")
    assert pace.redone == 0


@pytest.mark.slow
def test_workers_requeue_at_their_time_limit(executor, tmp_path):
    def call(x):
        work.note(tmp_path / "runs", x)
        job = jobkit.JobEnvironment()
        while x == 1 and not job.stop_requested:
            time.sleep(0.05)
        return x

    limited = executor.options(slurm_time=1, local_time=f"{SHORT_LIMIT_S}s")
    sweep = limited.map_array(call, range(4), workers=1)
    assert sweep.results() == [0, 1, 2, 3]
    assert work.notes(tmp_path / "runs") == list("0123")


@pytest.mark.slow
def test_a_call_that_is_longer_than_the_limit_fails_alone(local):
    sweep = local.map_array(time.sleep, [0, 600, 0], workers=1, time=f"{SHORT_LIMIT_S}s").wait()
    assert [job.state for job in sweep] == ["COMPLETED", "TIMEOUT", "COMPLETED"]


@pytest.mark.parametrize("how", ["cancelled", "node lost"])
def test_others_take_over_from_a_worker_that_is_lost_for_good(own_slurm, folder, tmp_path, how):
    cluster, gate = own_slurm(accounting=False), work.Gate(tmp_path)
    executor = jobkit.SlurmExecutor(folder).options(
        exclusive=True, additional_parameters={"no_requeue": True}
    )
    sweep = executor.map_array(gate, range(6), workers=2)
    gate.await_entry(2)
    wait_until(lambda: sweep.counts().get("RUNNING") == 2)
    element, node = cluster.run("squeue", "-h", "-o%i %N").splitlines()[0].split()
    cluster.run("scancel", element) if how == "cancelled" else cluster.fail_node(node)
    wait_until(lambda: cluster.state(element) in ("CANCELLED", "NODE_FAIL"))
    gate.open()
    assert sorted(sweep.results()) == [0, 0, 0, 0, 0, 1]


def test_no_call_waits_for_ever_when_every_worker_is_lost(on_slurm, slurm, tmp_path):
    gate = work.Gate(tmp_path)
    sweep = on_slurm.map_array(gate, range(3), workers=1, name=(name := tmp_path.name))
    gate.await_entry()
    slurm.run("scancel", f"--name={name}")
    assert sweep.wait().counts() == {"CANCELLED": 3}
    gate.open()
    assert sweep.retry().results() == [0, 0, 0]


def test_workers_that_cannot_start(executor):
    sweep = executor.map_array(int, range(3), workers=2, setup="ls /no/such")
    with pytest.raises(jobkit.UncompletedJobError, match=r"(?s)setup line failed.*/no/such"):
        sweep[2].result()


@pytest.mark.slow
def test_a_worker_whose_setup_outlasts_its_limit_is_not_requeued_for_ever(executor):
    limited = executor.options(slurm_time=1, local_time="1s", setup="sleep 600 || true")
    sweep = limited.map_array(int, range(2), workers=1)
    assert all(isinstance(job.exception(180), jobkit.JobTimeoutError) for job in sweep)


def test_a_call_does_not_inherit_anothers_surroundings(local, tmp_path):
    def call(_):
        seen = os.getcwd(), os.environ.get("LEFT_BEHIND")
        print("still open")
        os.chdir(tmp_path)
        os.environ["LEFT_BEHIND"] = "yes"
        sys.stdout.close()
        return seen

    sweep = local.map_array(call, range(3), workers=1)
    assert sweep.results() == [(os.getcwd(), None)] * 3
    assert sweep[2].stdout() == "still open\n"


def test_only_the_call_that_ran_out_of_memory_fails(own_slurm, folder):
    own_slurm("JobAcctGatherParams=OverMemoryKill", "JobAcctGatherFrequency=task=1")

    def hold(megabytes):
        held = b"x" * (megabytes << 20)
        time.sleep(60 if megabytes else 5)
        return len(held)

    executor = jobkit.SlurmExecutor(folder).options(workers=1, cpus_per_task=3, mem="200M")
    states = [job.state for job in executor.map_array(hold, [0, 400, 0]).wait()]
    assert states == ["COMPLETED", "OUT_OF_MEMORY", "COMPLETED"]
