"""Every wait ends, with the true cause."""

import errno
import os
import pickle
import signal
import sys
import threading
import time

import pytest

import jobkit
from jobkit.worker.memory import oom_kills
from tests import work
from tests.waiting import wait_until


def test_an_exception_arrives_with_its_class_and_traceback(executor):
    job = executor.submit(work.fail, "no good")
    with pytest.raises(ValueError, match=r'(?s)fail, message=.*work\.py", line .*no good') as info:
        job.result()
    assert isinstance(info.value, jobkit.FailedJobError)
    assert job.exception() is info.value
    assert job.state == "FAILED"
    assert isinstance(pickle.loads(pickle.dumps(info.value)), ValueError)


def test_slurm_shows_a_failure_even_after_teardown(on_slurm, slurm):
    job = on_slurm.options(teardown=["true"]).submit(work.fail)
    slurm.wait_for_state(job.job_id, "FAILED")


def test_an_exception_keeps_its_fields(local):
    class Picky(Exception):
        def __init__(self, code, *, detail):
            super().__init__(f"code {code}")
            self.detail = detail

    def picky():
        raise Picky(7, detail="why")

    jobs = [local.submit(picky), local.submit(open, "/no/such/file")]
    picked, missing = (job.exception() for job in jobs)
    assert (isinstance(picked, Picky), picked.detail, picked.args) == (True, "why", ("code 7",))
    assert isinstance(missing, FileNotFoundError)
    assert (missing.errno, missing.filename) == (errno.ENOENT, "/no/such/file")


def test_an_exception_whose_layout_is_its_second_bases(local):
    class Unreadable(ValueError, OSError):
        def __init__(self, *, detail):
            super().__init__("unreadable")
            self.detail = detail

    def throw():
        raise Unreadable(detail="why")

    error = local.submit(throw).exception()
    assert (isinstance(error, Unreadable), error.detail) == (True, "why")


@pytest.mark.parametrize("kind", [StopIteration, TimeoutError, KeyboardInterrupt, SystemExit])
def test_some_classes_are_only_the_cause(local, kind):
    def throw():
        raise kind(3)

    error = local.submit(throw).exception()
    assert type(error) is jobkit.FailedJobError
    assert isinstance(error.__cause__, kind)


def _after_printing(action):
    def call():
        print("last words", file=sys.stderr)
        action()

    return call


@pytest.mark.parametrize(
    ("action", "error", "text"),
    [
        (lambda: sys.exit(3), jobkit.FailedJobError, "SystemExit: 3"),
        (lambda: os._exit(4), jobkit.JobCrashedError, "(?s)exited with status 4.*last words"),
        (lambda: os.kill(os.getpid(), 11), jobkit.JobCrashedError, "(?s)SIGSEGV.*last words"),
        (work.die, jobkit.JobCrashedError, "(?s)SIGKILL.*last words"),
        (lambda: work.die(signal.SIGTERM), jobkit.JobCrashedError, "(?s)SIGTERM.*last words"),
        (lambda: os.kill(os.getppid(), 9) or time.sleep(60), jobkit.JobCrashedError, "SIGKILL"),
    ],
    ids=["sys.exit", "os._exit", "segfault", "kill -9", "kill", "supervisor killed"],
)
def test_a_process_that_dies(executor, action, error, text):
    with pytest.raises(error, match=text):
        executor.submit(_after_printing(action)).result()


def test_what_will_not_pickle_or_unpickle(executor):
    class Unloadable(Exception):
        def __reduce__(self):
            return work.fail, ("cannot be rebuilt",)

    def throw(error):
        raise error()

    class Holder(Exception):
        def __init__(self):
            super().__init__("holds a lock")
            self.lock = threading.Lock()

    lock = executor.submit(lambda: threading.Lock())
    value = executor.submit(Unloadable)
    errors = [executor.submit(throw, kind) for kind in (Holder, Unloadable)]
    argument = executor.submit(print, Unloadable())
    with pytest.raises(jobkit.FailedJobError, match="returned a value that cannot be stored"):
        lock.result()
    with pytest.raises(jobkit.UnreadableResultError, match="cannot be rebuilt"):
        value.result()
    assert value.state == "COMPLETED"
    with pytest.raises(Holder, match="holds a lock"):
        errors[0].result()
    with pytest.raises(jobkit.FailedJobError, match="Unloadable"):
        errors[1].result()
    with pytest.raises(jobkit.FailedJobError, match="could not be loaded"):
        argument.result()


def test_a_call_that_will_not_pickle_leaves_nothing(local, folder):
    with pytest.raises(TypeError, match="lock"):
        local.map_array(id, [1, threading.Lock()])
    with pytest.raises(jobkit.FailedSubmissionError, match="max_pickle_size_gb"):
        local.options(max_pickle_size_gb=0.001).submit(len, bytes(3_000_000))
    assert [path for path in folder.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("line", ["ls /no/such/module", "ls /no/such/module; exit 0"])
def test_a_failing_setup_line(executor, tmp_path, line):
    job = executor.options(setup=[line, "true"]).submit(work.note, tmp_path / "ran")
    with pytest.raises(jobkit.UncompletedJobError, match=r"(?s)setup line failed.*/no/such/module"):
        job.result()
    assert not (tmp_path / "ran").exists()


def test_a_warning_during_setup_is_not_a_failing_line(executor):
    job = executor.options(setup=["kill -USR2 $$", "true"], slurm_use_srun=False).submit(int)
    assert job.result() == 0


def test_no_jobkit_on_the_node(executor):
    job = executor.options(python=f"{sys.executable} -I -S").submit(int)
    with pytest.raises(jobkit.UncompletedJobError, match="No module named 'jobkit'"):
        job.result()


@pytest.mark.parametrize("packing", [{}, {"workers": 1}])
def test_another_python_version(executor, tmp_path, packing):
    # The machine may have only one Python, so this one is made to give another number.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, jobkit.worker.run as run, types\n"
        "run.sys = types.SimpleNamespace(version_info=(3, 99, 0), executable='python3.99')\n"
    )
    path = f"{tmp_path}:{jobkit.__path__[0]}/.."
    executor = executor.options(python=f"env PYTHONPATH={path} {sys.executable}", **packing)
    with pytest.raises(jobkit.UncompletedJobError, match=r"is Python 3\.99, but the call carries"):
        executor.submit(lambda: 1).result()
    assert executor.submit(work.add, 1, 2).result() == 3


@pytest.mark.parametrize("below", ["", "%j"])
def test_a_folder_that_the_node_cannot_see(node_local, below):
    job = jobkit.SlurmExecutor(node_local / below).submit(int)
    with pytest.raises(jobkit.UncompletedJobError, match=r"No log was produced.*cannot see"):
        job.result()


def test_cancelling(executor, tmp_path):
    gate = work.Gate(tmp_path)
    running, pending = executor.options(array_parallelism=1).map_array(gate, range(2))
    gate.await_entry()
    assert pending.cancel()
    assert running.cancel()
    for job in (running, pending):
        with pytest.raises(jobkit.JobCancelledError):
            job.result()
        assert (job.state, job.cancelled()) == ("CANCELLED", True)
    wait_until(lambda: not os.path.exists(f"/proc/{gate.entries[0]}"))
    assert len(gate.entries) == 1


def test_a_finished_job_cannot_be_cancelled(local):
    job = local.submit(int)
    job.wait()
    assert not job.cancel()
    assert job.result() == 0


def test_cancel_at_deletion(local, folder, tmp_path):
    job_id = local.submit(work.Gate(tmp_path)).cancel_at_deletion().job_id
    assert jobkit.open(folder)[job_id].cancelled()


def test_cancelled_from_outside(on_slurm, slurm, tmp_path):
    gate = work.Gate(tmp_path)
    jobs = on_slurm.options(array_parallelism=1).map_array(gate, range(4))
    gate.await_entry()
    slurm.run("scancel", jobs[2].job_id)
    assert isinstance(jobs[2].exception(), jobkit.JobCancelledError)
    assert [job.done() for job in jobs] == [False, False, True, False]
    slurm.run("scancel", jobs[0].job_id)
    assert isinstance(jobs[0].exception(), jobkit.JobCancelledError)
    gate.open()
    assert [jobs[1].result(), jobs[3].result()] == [0, 0]


def test_a_wait_times_out_without_cancelling(executor, tmp_path):
    gate = work.Gate(tmp_path)
    job = executor.submit(gate)
    for wait in (job.wait, job.result, job.results, job.exception):
        with pytest.raises(TimeoutError, match=job.job_id):
            wait(timeout=0.01)
    gate.open()
    assert job.result() == 0


def test_a_node_that_fails_under_a_job_that_cannot_be_requeued(own_slurm, folder, tmp_path):
    cluster, gate = own_slurm(), work.Gate(tmp_path)
    executor = jobkit.SlurmExecutor(folder).options(additional_parameters={"no_requeue": True})
    job = executor.submit(gate)
    gate.await_entry()
    cluster.fail_node(job.attempts[0].node)
    with pytest.raises(jobkit.NodeFailureError, match="lost its node"):
        job.result()
    assert job.state == "NODE_FAIL"


def test_out_of_memory_where_slurm_polls_for_it(own_slurm, folder):
    own_slurm("JobAcctGatherParams=OverMemoryKill", "JobAcctGatherFrequency=task=1")

    def hog():
        held = b"x" * 400_000_000
        time.sleep(60)
        return len(held)

    job = jobkit.SlurmExecutor(folder).options(mem="100M").submit(hog)
    with pytest.raises(jobkit.JobOutOfMemoryError, match=r"100\.0 MB asked"):
        job.result()
    assert job.state == "OUT_OF_MEMORY"


def test_out_of_memory_by_a_cgroup(local):
    def killed_by_the_kernel():
        # The line is Slurm's own. A real kill would need the machine's memory cgroups.
        os.write(2, b"slurmstepd: error: Detected 1 oom-kill event(s) in StepId=5.0.\n")
        work.die()

    assert isinstance(local.submit(killed_by_the_kernel).exception(), jobkit.JobOutOfMemoryError)


@pytest.mark.parametrize(
    ("groups", "counter"),
    [
        ("0::/job/step\n", "job/step/memory.events"),
        ("4:memory:/job\n0::/\n", "memory/job/memory.oom_control"),
    ],
)
def test_the_kernels_count_of_kills(tmp_path, groups, counter):
    (tmp_path / "cgroup").write_text(groups)
    assert oom_kills(str(tmp_path / "cgroup"), str(tmp_path)) == 0
    (tmp_path / counter).parent.mkdir(parents=True)
    (tmp_path / counter).write_text("oom_kill_disable 0\noom 5\noom_kill 2\n")
    assert oom_kills(str(tmp_path / "cgroup"), str(tmp_path)) == 2


def test_no_accounting(own_slurm, folder):
    own_slurm(accounting=False)
    executor = jobkit.SlurmExecutor(folder)
    assert executor.submit(work.add, 1, 2).result() == 3
    with pytest.raises(jobkit.UncompletedJobError, match="setup line failed"):
        executor.options(setup="false").submit(int).result()


@pytest.mark.parametrize(
    ("accounting", "text"), [(True, "setup line failed"), (False, "no longer knows it")]
)
def test_a_job_long_purged_from_the_controller(own_slurm, folder, run_script, accounting, text):
    cluster = own_slurm("MinJobAge=2", accounting=accounting)
    script = """
        import jobkit, os
        job = jobkit.SlurmExecutor("logs").options(setup="ls /no/such").submit(int)
        print(job.job_id, flush=True)
        os._exit(0)
    """
    job_id = run_script(script)
    wait_until(lambda: not cluster.state(job_id), timeout=150)
    with pytest.raises(jobkit.UncompletedJobError, match=f"(?s){text}.*/no/such"):
        jobkit.open(folder)[job_id].result()


def test_a_refusal_names_its_cause_and_leaves_nothing(on_slurm, folder):
    with pytest.raises(jobkit.FailedSubmissionError, match=r"(?i)invalid partition"):
        on_slurm.options(partition="nowhere").submit(int)
    assert len(jobkit.open(folder)) == 0


@pytest.mark.parametrize("action", ["delete", "move"])
def test_a_folder_that_goes_away(local, folder, tmp_path, action):
    import shutil

    gate = work.Gate(tmp_path)
    job = local.submit(gate)
    gate.await_entry()
    shutil.rmtree(folder) if action == "delete" else folder.rename(tmp_path / "moved")
    with pytest.raises(jobkit.UncompletedJobError, match="was deleted or moved"):
        job.result()
    gate.open()


def test_a_launcher_that_refuses_is_not_a_crash(on_slurm):
    job = on_slurm.options(srun_args=["--nope"], retries=3).submit(int)
    with pytest.raises(jobkit.UncompletedJobError, match=r"(?s)could not start.*--nope"):
        job.result()
    assert len(job.attempts) == 1


def test_a_setup_with_its_own_exit_trap(local, tmp_path):
    setup = [f"trap 'echo own >> {tmp_path}/order' EXIT", "false"]
    job = local.options(setup=setup, teardown=f"echo teardown >> {tmp_path}/order").submit(int)
    with pytest.raises(jobkit.UncompletedJobError, match=r"(?s)setup line failed.*at: false"):
        job.result()
    assert work.notes(tmp_path / "order") == ["teardown", "own"]


@pytest.mark.parametrize("kind", [MemoryError, FileNotFoundError, SyntaxError, ImportError])
def test_built_in_errors_with_layouts_of_their_own_keep_their_class(tmp_path, kind):
    def fail():
        raise kind("no")

    assert isinstance(jobkit.DebugExecutor(tmp_path).submit(fail).exception(), kind)
