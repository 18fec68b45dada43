"""Falling back from a full partition. Each test has a cluster of its own to fill."""

import os
import time
from functools import partial

import pytest

import jobkit
from jobkit import PlacementGroup
from jobkit.errors import SchedulerError
from jobkit.groups.fallback import Fallback
from jobkit.slurm.backend import Slurm
from jobkit.store.choices import read_failures
from jobkit.tracker import Tracker
from jobkit.watcher import watcher
from tests.groups.work import hold, note_run, seat
from tests.waiting import wait_until

GROUP = PlacementGroup([{"CPU": 1}] * 2)


@pytest.fixture
def cluster(own_slurm):
    partitions = ("PartitionName=owned Nodes=cpu1", "PartitionName=shared Nodes=gpu1")
    return own_slurm(*partitions, accounting=False)


@pytest.fixture
def blocker(cluster):
    job = cluster.sbatch("sleep 300", "--partition=owned", "--exclusive")
    cluster.wait_for_state(job, "RUNNING")
    return job


@pytest.fixture
def executor(cluster, folder):
    return jobkit.AutoExecutor(folder, partitions={"owned": 10, "shared": 0}, start_within_min=0.05)


def test_jobs_sweeps_and_groups_fall_back_and_run_once(cluster, blocker, executor, tmp_path):
    runs = tmp_path / "runs"
    job = executor.submit(note_run, runs)
    sweep = executor.map_array(note_run, [runs] * 2)
    packed = executor.map_array(note_run, [runs] * 2, workers=1)
    group = executor.submit_group(GROUP, [partial(note_run, runs)] * 2)
    ids = [job.job_id, group.job_id]
    with executor.reserve(GROUP) as pool:
        assert pool.submit(seat).result(90).partition == "shared"
    seats = [job.result(90), *sweep.results(90), *packed.results(90), *group.results(90)]
    assert {(each.partition, each.host) for each in seats} == {("shared", "gpu1")}
    assert [job.job_id, group.job_id] == ids
    assert group.task(1).stdout() == "in bundle 1\n"
    wait_until(lambda: cluster.run("squeue", "-h", "-o%i") == blocker)
    assert runs.read_text() == "ran\n" * 7

    root = str(executor.folder)
    # A slow start in the last partition is a failure too, until the client has seen the start.
    wait_until(lambda: [name.partition("/")[0] for name in read_failures(root)] == ["owned"])
    assert executor.plan(GROUP).health.popitem()[1].recovery < 1
    cluster.run("scancel", blocker)
    assert executor.options(start_within_min=5).submit(note_run, runs).result().host == "cpu1"
    wait_until(lambda: not read_failures(root))


def test_a_group_that_starts_while_it_is_being_replaced_runs_once(
    cluster, blocker, executor, tmp_path, mocker
):
    def start_late(slurm, submission, part, after):
        if part.choice:
            cluster.run("scancel", blocker)
            wait_until(runs.exists)
            replacements.append(start(slurm, submission, part, after))
            return replacements[-1]
        return start(slurm, submission, part, after)

    runs, replacements, start = tmp_path / "runs", [], Slurm.start
    mocker.patch.object(Slurm, "start", start_late)
    job = executor.submit_group(GROUP, [partial(note_run, runs), partial(hold, tmp_path / "go")])
    wait_until(lambda: replacements and cluster.run("squeue", "-h", "-o%i") == job.job_id)
    (tmp_path / "go").touch()
    assert {each.host for each in job.results(90)} == {"cpu1"}
    assert runs.read_text() == "ran\n"


def test_a_replaced_group_that_was_not_cancelled_does_not_run(
    cluster, blocker, executor, tmp_path, mocker
):
    mocker.patch.object(Slurm, "cancel")  # as when the client dies just before
    job = executor.submit_group(GROUP, [partial(note_run, tmp_path / "runs")])
    assert job.results(90)[0].host == "gpu1"
    cluster.run("scancel", blocker)
    cluster.wait_for_state(job.job_id, "COMPLETED")
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_only_the_pending_calls_of_a_sweep_move(cluster, executor, tmp_path, caplog):
    # Patient enough for the first call to start where it was submitted, even on a busy machine.
    patient = executor.options(cpus_per_task=8, start_within_min=0.3)
    sweep = patient.map_array(hold, [tmp_path / "go", tmp_path])
    assert sweep[1].result(90).partition == "shared"
    (tmp_path / "go").touch()
    assert sweep[0].result(90).partition == "owned"
    assert not caplog.records


def test_waiting_for_another_job_is_no_reason_to_fall_back(cluster, executor, tmp_path, mocker):
    first = executor.options(start_within_min=None).submit(hold, tmp_path / "go")
    rounds = mocker.spy(Fallback, "advance")
    second = executor.submit(lambda _: note_run(tmp_path / "runs"), first)
    wait_until(lambda: rounds.call_count > 4)  # a second or more each, so beyond its patience
    (tmp_path / "go").touch()
    assert second.result(90).partition == "owned"


def test_the_wait_counts_from_when_the_job_could_start(cluster, blocker, executor, mocker):
    clock = mocker.patch("jobkit.groups.fallback.time", wraps=time)
    rounds, moves = mocker.spy(Fallback, "advance"), mocker.spy(Slurm, "move")

    def at_minute(minute):
        clock.monotonic.return_value, before = began + minute * 60, rounds.call_count
        wait_until(lambda: rounds.call_count > before + 1 or moves.called)

    def awaits_its_dependency():
        watcher.update()
        return job._tracker.answers[job.job_id].reason == "Dependency"

    clock.monotonic.return_value = began = time.monotonic()
    job = executor.options(start_within_min=10, dependency=f"afterany:{blocker}").submit(seat)
    wait_until(awaits_its_dependency)
    at_minute(9)
    cluster.run("scontrol", "update", f"JobId={job.job_id}", "Dependency=")
    wait_until(lambda: not awaits_its_dependency())
    at_minute(18)
    assert not moves.called
    at_minute(20)
    assert job.result(90).partition == "shared"


def test_without_a_client_work_waits_and_the_next_client_moves_it(
    cluster, blocker, folder, run_script, monkeypatch
):
    source = """
        import os, sys, jobkit

        ex = jobkit.AutoExecutor(sys.argv[1], partitions={"owned": 1, "shared": 0})
        ex.update_parameters(start_within_min=0.3)  # long after this client has left
        where = lambda: (os.environ["SLURM_JOB_PARTITION"], os.getenv("OWN"), os.getenv("LATER"))
        group = ex.submit_group(jobkit.PlacementGroup([{"CPU": 1}]), [where])
        print(ex.submit(where).job_id, group.job_id)
    """
    ids = run_script(source, folder, OWN="two\nlines").split()
    monkeypatch.setenv("LATER", "of another shell")
    assert cluster.run("squeue", "-h", "-tPENDING", "-o%P").split() == ["owned", "owned"]
    assert [jobkit.open(folder)[job_id].result(90) for job_id in ids] == [
        ("shared", "two\nlines", None)
    ] * 2
    assert not list(folder.rglob("environment"))


def test_every_move_takes_effect_beside_a_running_element(cluster):
    array = cluster.sbatch("sleep 300", "--partition=owned", "--exclusive", "--array=0-2")
    cluster.wait_for_state(f"{array}_0", "RUNNING")
    cluster.run("scontrol", "update", "PartitionName=shared", "State=DOWN")
    for partition in ["shared", "owned"] * 15:
        Slurm("", str(cluster.conf)).move(array, partition)
        assert cluster.run("squeue", "-h", "-tPENDING", "-o%P") == partition


@pytest.mark.parametrize("refusal", ["Resource temporarily unavailable", "Access denied"])
def test_a_running_element_does_not_hide_a_refused_move(mocker, refusal):
    error = SchedulerError(f"7_0: Job is no longer pending execution\n7_1-3: {refusal}")
    mocker.patch.object(Slurm, "_scontrol", side_effect=error)
    with pytest.raises(SchedulerError, match=refusal):
        Slurm("", None).move("7", "shared")


def test_a_heterogeneous_group_falls_back_with_its_variables(own_slurm, folder, monkeypatch):
    cluster = own_slurm(accounting=False)
    busy = cluster.sbatch("sleep 300", "--partition=urgent", "--exclusive")
    cluster.wait_for_state(busy, "RUNNING")
    monkeypatch.setenv("OWN", "value")
    executor = jobkit.AutoExecutor(
        folder, partitions={"scavenge": 1, "gpu": 0}, start_within_min=0.05
    )
    group = PlacementGroup([{"CPU": 1}, {"CPU": 4}], "STRICT_SPREAD")
    job = executor.submit_group(group, [lambda: (seat().host, os.getenv("OWN"))] * 2)
    monkeypatch.delenv("OWN")
    assert sorted(job.results(90)) == [("gpu1", "value"), ("gpu2", "value")]


def test_a_move_that_is_refused_by_chance_is_repeated(mocker):
    strays = ["Resource temporarily unavailable", "Interrupted system call"]
    answers = [*(SchedulerError(f"7_1-3: {text}") for text in strays), ""]
    scontrol = mocker.patch.object(Slurm, "_scontrol", side_effect=answers)
    Slurm("", None).move("7", "shared")
    assert scontrol.call_count == 3


def test_a_client_that_sees_the_folder_late_does_not_take_falling_back_for_a_cancel(
    cluster, blocker, executor, tmp_path, mocker
):
    with watcher.lock:  # so that the other client has looked before the group falls back
        job = executor.submit_group(GROUP, [partial(hold, tmp_path / "go")])
        other = Tracker(job._submission)
        other.look()
    mocker.patch.object(other, "look")
    cluster.wait_for_state(job.job_id, "CANCELLED")
    other.hear(other.backend.poll(other.watched(), thorough=True))
    assert not other.ledger.is_complete
    (tmp_path / "go").touch()
    assert job.results(90)[0].host == "gpu1"
