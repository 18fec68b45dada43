"""No wait ends wrongly, and a call runs once."""

import shutil
import signal

import pytest

import jobkit
from tests import work
from tests.waiting import wait_until


def _state_now(job):
    return job.get_info()["State"]


def test_hold_suspend_and_requeue(on_slurm, slurm, tmp_path):
    gate = work.Gate(tmp_path)
    job = on_slurm.options(additional_parameters={"hold": True}).submit(gate)
    job_id = job.job_id
    assert (_state_now(job), job.stdout()) == ("PENDING", None)
    slurm.run("scontrol", "release", job_id)
    gate.await_entry()
    slurm.run("scontrol", "suspend", job_id)
    wait_until(lambda: _state_now(job) == "SUSPENDED")
    slurm.run("scontrol", "resume", job_id)
    wait_until(lambda: _state_now(job) == "RUNNING")
    slurm.run("scontrol", "requeuehold", job_id)
    wait_until(lambda: job.done(force_check=True) or slurm.state(job_id) == "PENDING")
    assert not job.done(force_check=True)
    slurm.run("scontrol", "release", job_id)
    gate.await_entry(2)
    gate.open()
    assert (job.result(), job.job_id) == (1, job_id)
    assert [attempt.cause for attempt in job.attempts] == ["requeued", "completed"]


def test_the_controller_and_accounting_go_away(own_slurm, folder, tmp_path):
    cluster = own_slurm("MessageTimeout=2")
    first, second = work.Gate(tmp_path, "first"), work.Gate(tmp_path, "second")
    jobs = jobkit.SlurmExecutor(folder).submit_array([first, second])
    first.await_entry()
    second.await_entry()
    cluster.stop_accounting()
    assert _state_now(jobs[0]) == "RUNNING"
    cluster.stop_controller()
    assert not jobs[0].done(force_check=True)
    with pytest.raises(jobkit.SchedulerError, match="scancel"):
        jobs[1].cancel()
    first.open()
    assert jobs[0].result() == 0
    cluster.start_controller()
    assert not jobs[1].done(force_check=True)
    second.open()
    assert jobs[1].result() == 0


@pytest.mark.parametrize("packing", [{}, {"workers": 1}])
def test_a_result_that_the_file_system_shows_late(
    on_slurm, slurm, folder, stale_view, tmp_path, packing
):
    folder.mkdir()
    stale_view(folder, seconds=12, at=folder)
    gate = work.Gate(tmp_path)
    sweep = on_slurm.map_array(lambda size: bytes(size + gate()), [1, 300_000], **packing)
    gate.await_entry()
    for job in sweep:
        assert not job.done(force_check=True)
    gate.open()
    wait_until(lambda: all(job.done(force_check=True) for job in sweep))
    assert [len(value) for value in sweep.results()] == [1, 300_000]


_SUBMIT = """
    import sys, pathlib, jobkit
    def run(path):
        with open(path, "a") as file:
            file.write("ran\\n")
        return 7
    jobkit.SlurmExecutor("logs").submit(run, pathlib.Path("runs").absolute())
"""


@pytest.mark.parametrize("hold", ["", "--hold"])
def test_a_client_killed_just_after_sbatch(
    slurm, folder, tmp_path, fake_command, start_script, hold
):
    fake_command("sbatch", f'/usr/bin/sbatch {hold} "$@" > {tmp_path}/id; kill -9 $PPID')
    assert start_script(_SUBMIT).wait() == -signal.SIGKILL
    ((job,),) = jobkit.open(folder).sweeps()
    job_id = (tmp_path / "id").read_text().strip()
    if hold:
        assert not job.done(force_check=True)
        assert job.job_id == job_id
        slurm.run("scontrol", "release", job_id)
    assert (job.result(), job.job_id) == (7, job_id)
    assert work.notes(tmp_path / "runs") == ["ran"]


def test_a_client_killed_just_before_sbatch(slurm, folder, tmp_path, fake_command, start_script):
    fake_command("sbatch", f'printf "%s" "${{@: -1}}" > {tmp_path}/script; kill -9 $PPID')
    assert start_script(_SUBMIT).wait() == -signal.SIGKILL
    ((job,),) = jobkit.open(folder).sweeps()
    with pytest.raises(jobkit.NeverSubmittedError, match="never submitted"):
        job.result()
    # What was reported stays true, even if the request turns up after all.
    late = slurm.run("sbatch", "--parsable", (tmp_path / "script").read_text())
    slurm.wait_for_state(late, "COMPLETED")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("is_listed", [True, False])
def test_sbatch_times_out_after_the_job_was_accepted(
    on_slurm, slurm, tmp_path, fake_command, is_listed
):
    fake_command(
        "sbatch",
        f"""
        [[ -e {tmp_path}/first ]] && exec /usr/bin/sbatch "$@"
        /usr/bin/sbatch --hold "$@" > {tmp_path}/first
        echo "sbatch: error: Socket timed out on send/recv operation" >&2
        exit 1
        """,
    )
    if not is_listed:
        fake_command("squeue", "exit 1")
    job = on_slurm.submit(work.note, tmp_path / "runs")
    first = (tmp_path / "first").read_text().strip()
    assert (job.job_id == first) == is_listed
    slurm.run("scontrol", "release", first)
    assert job.result() == 1
    slurm.wait_for_state(first, "COMPLETED")
    assert work.notes(tmp_path / "runs") == ["ran"]


def test_a_finished_call_is_not_run_again_by_a_requeue(on_slurm, slurm, tmp_path):
    job = on_slurm.submit(work.note, tmp_path / "runs")
    slurm.wait_for_state(job.job_id, "COMPLETED")
    slurm.run("scontrol", "requeue", job.job_id)
    assert slurm.state(job.job_id) != "COMPLETED"
    slurm.wait_for_state(job.job_id, "COMPLETED")
    assert work.notes(tmp_path / "runs") == ["ran"]


def test_one_query_serves_every_live_job(on_slurm, tmp_path, fake_command):
    fake_command("sacct", f'echo "${{@: -1}}" >> {tmp_path}/asked; exec /usr/bin/sacct "$@"')
    finished = on_slurm.submit(int)
    finished.wait()
    held = on_slurm.options(additional_parameters={"hold": True})
    sweep, job = held.map_array(int, range(50)), held.options(name="other").submit(int)
    assert job.watcher is sweep[0].watcher
    job.watcher.update()
    # The watcher may also be asking other clusters, about what earlier tests have left.
    queries = [line.removeprefix("--jobs=").split(",") for line in work.notes(tmp_path / "asked")]
    asked = [names for names in queries if job.job_id in names][-1]
    assert {sweep.name, job.job_id} <= set(asked)
    assert finished.job_id not in asked
    assert not any("_" in name for name in asked)
    assert sweep.counts() == {"PENDING": 50}


def test_an_id_that_slurm_gives_out_again(own_slurm, folder, run_script, tmp_path):
    own_slurm("FirstJobId=1", accounting=False)
    script = """
        import jobkit
        executor = jobkit.SlurmExecutor("logs").options(additional_parameters={"hold": True})
        print(executor.submit(str, "old").job_id)
    """
    old_id = run_script(script)
    cluster, gate = own_slurm("FirstJobId=1", accounting=False), work.Gate(tmp_path)
    (old,) = jobkit.open(folder).sweeps()[0]
    new = jobkit.SlurmExecutor(folder).submit(gate)
    assert new.job_id == old_id
    gate.await_entry()
    old.cancel()
    assert cluster.state(new.job_id) == "RUNNING"
    gate.open()
    assert new.result() == 0
    assert jobkit.open(folder)[old_id] is new


@pytest.mark.slurm
@pytest.mark.parametrize("packing", [{}, {"workers": 1}, {"tasks_per_node": 2}])
def test_a_launch_outlasts_a_restart_of_the_controller(on_slurm, fake_command, tmp_path, packing):
    # What srun prints when the controller goes down in mid-request, which is too brief to aim at.
    fake_command(
        "srun",
        f"""
        mkdir {tmp_path}/tried 2>/dev/null || exec {shutil.which("srun")} "$@"
        echo "srun: error: Unable to confirm allocation for job 7: Connection reset by peer" >&2
        echo "srun: Check SLURM_JOB_ID environment variable. Expired or invalid job 7" >&2
        exit 1
        """,
    )
    job = on_slurm.map_array(abs, [-1], **packing)[0]
    assert job.results(60) == [1] * packing.get("tasks_per_node", 1)
    assert (tmp_path / "tried").exists()


@pytest.mark.slurm
def test_planning_outlasts_a_restart_of_the_controller(on_slurm, fake_command, tmp_path):
    fake_command(
        "scontrol",
        f"""
        mkdir {tmp_path}/tried 2>/dev/null || exec {shutil.which("scontrol")} "$@"
        echo "slurm_load_partitions error: Connection reset by peer" >&2
        exit 1
        """,
    )
    job = on_slurm.submit_group(jobkit.PlacementGroup([{"CPU": 1}]), [int])
    assert (job.results(60), (tmp_path / "tried").exists()) == ([0], True)
