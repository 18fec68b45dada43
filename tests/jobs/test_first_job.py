"""The first job just works."""

import os
import pickle
import stat
from pathlib import Path

import pytest

import jobkit
from tests import work
from tests.waiting import wait_until


def test_a_function_gives_its_value_and_its_logs(executor, folder):
    def greet(name, *, mark):
        import sys

        print("to out")
        print("to err", file=sys.stderr)
        return f"hello {name}{mark}"

    job = executor.submit(greet, "you", mark="!")
    assert job.result() == "hello you!"
    assert (job.state, job.exception(), job.done()) == ("COMPLETED", None, True)
    assert (job.stdout(), job.stderr()) == ("to out\n", "to err\n")
    assert job.paths.stdout == folder / f"{job.job_id}_0_log.out"
    assert job.paths.submission_file.read_text().startswith("#!/bin/bash")
    assert job.submission().kwargs == {"mark": "!"}
    assert [attempt.cause for attempt in job.attempts] == ["completed"]


@pytest.mark.parametrize("way", ["map_array", "batch", "submit_array"])
def test_five_calls_are_one_array(executor, way):
    executor.update_parameters(array_parallelism=3)
    if way == "map_array":
        jobs = executor.map_array(work.add, range(5), [10] * 5)
    elif way == "submit_array":
        jobs = executor.submit_array([lambda i=i: i + 10 for i in range(5)])
    else:
        with executor.batch():
            jobs = [executor.submit(work.add, i, b=10) for i in range(5)]
    array = jobs[0].job_id.partition("_")[0]
    assert [job.job_id for job in jobs] == [f"{array}_{i}" for i in range(5)]
    assert [job.result() for job in jobs] == [10, 11, 12, 13, 14]
    if executor.cluster == "slurm":
        assert "#SBATCH --array=0-4%3\n" in jobs[4].paths.submission_file.read_text()


def test_modules_beside_the_script_and_on_its_path_import(executor, tmp_path, run_script):
    (tmp_path / "beside.py").write_text("def one():\n    import far\n    return far.TWO - 1\n")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/far.py").write_text("TWO = 2\n")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/signal.py").write_text("raise SystemExit('the working folder shadows Python')")
    script = """
        import os, sys, beside, jobkit
        sys.path.append(os.path.abspath("elsewhere"))
        os.chdir("run")
        print(jobkit.AutoExecutor("logs", cluster=sys.argv[1]).submit(beside.one).result())
    """
    assert run_script(script, executor.cluster) == "1"


def test_a_job_can_submit_jobs(executor):
    inner = executor.options(cpus_per_task=1, mem_gb=None, slurm_mem_per_cpu=100)

    def outer():
        child = inner.submit(lambda: jobkit.JobEnvironment().array_task_id)
        return child.result()

    sweep = executor.options(cpus_per_task=2, mem_gb=1).submit_array([outer, outer])
    assert sweep.results() == [None, None]


def test_submitting_from_an_interactive_allocation(slurm, user):
    (user.home / "inner.py").write_text(
        "import jobkit, os\n"
        "executor = jobkit.AutoExecutor('logs', cpus_per_task=3, mem_per_cpu=100)\n"
        "print(executor.submit(lambda: os.environ['SLURM_CPUS_PER_TASK']).result())\n"
    )
    script = """
        import subprocess, sys
        subprocess.check_call(["salloc", "-Qc2", "--mem=500", "srun", sys.executable, "inner.py"])
    """
    assert user.run_python(script) == "3"


def test_the_step_gets_the_cpus_that_were_asked_for(on_slurm, slurm):
    job = on_slurm.options(cpus_per_task=3).submit(lambda: os.environ["SLURM_CPUS_ON_NODE"])
    assert job.result() == "3"
    step = ("sacct", "-nP", "-oAllocCPUS", f"-j{job.job_id}.0")
    assert wait_until(lambda: slurm.run(*step)) == "3"


def test_variables_in_the_shell_neither_override_nor_blind(on_slurm, monkeypatch):
    traps = {
        "SBATCH_PARTITION": "gpu",
        "SBATCH_JOB_NAME": "trap",
        "SBATCH_ARRAY_INX": "0-3",
        "SBATCH_OUTPUT": "/dev/null",
        "SBATCH_WAIT": "1",
        "SQUEUE_STATES": "BF",
        "SQUEUE_PARTITION": "urgent",
        "SACCT_FORMAT": "Partition",
        "SCANCEL_PARTITION": "urgent",
    }
    for name, value in traps.items():
        monkeypatch.setenv(name, value)

    def where():
        return os.environ["SLURM_JOB_PARTITION"], os.environ["SLURM_JOB_NAME"]

    assert on_slurm.options(partition="main", name="own").submit(where).result() == ("main", "own")
    assert on_slurm.submit(where).result() == ("gpu", "jobkit")
    held = on_slurm.options(additional_parameters={"hold": True}).submit(where)
    assert held.get_info() == {
        "JobID": held.job_id,
        "State": "PENDING",
        "NodeList": "",
        "Reason": "JobHeldUser",
    }


def test_a_user_who_is_not_root(user):
    script = """
        import os, jobkit
        executor = jobkit.AutoExecutor("logs")
        print(executor.cluster, executor.map_array(lambda _: os.getuid(), range(2)).results())
    """
    assert user.run_python(script) == f"slurm {[user.uid] * 2}"


@pytest.mark.parametrize(
    "name", ["a b 'c' \"d\" #e 100% $HOME $(id) é", "back\\slash %x", "new\nline\r\n hetjob"]
)
def test_any_text_stays_text(executor, tmp_path, name):
    executor = type(executor)(tmp_path / name).options(name=name, slurm_comment=name)
    job = executor.submit(lambda: print("hi") or os.environ.get("SLURM_JOB_NAME", name))
    assert job.result() == name
    assert job.stdout() == "hi\n"
    assert job.paths.folder == tmp_path / name
    with pytest.raises(jobkit.UncompletedJobError, match="from setup"):
        executor.options(setup=["echo from setup >&2", "false"]).submit(int).result()


def test_placeholders_in_the_folder(executor, tmp_path):
    executor = type(executor)(tmp_path / "runs/%A/%a-%t/%j")
    sweep = executor.map_array(lambda _: print(jobkit.JobEnvironment().paths.folder), range(2))
    array = sweep.wait().name
    expected = tmp_path / f"runs/{array}/1-0/{array}_1"
    assert (sweep[1].paths.folder, sweep[1].stdout()) == (expected, f"{expected}\n")
    assert jobkit.open(tmp_path / "runs")[array] == sweep


def test_a_job_reopens_in_another_process(executor, folder, run_script):
    job = executor.submit(work.add, 1, 2)
    script = """
        import pickle, sys, jobkit
        folder, job_id, pickled = sys.argv[1:]
        jobs = [jobkit.open(folder)[job_id], jobkit.SlurmJob(folder, job_id)]
        jobs.append(pickle.loads(bytes.fromhex(pickled)))
        print([job.result() for job in jobs], len(set(jobs)))
    """
    assert run_script(script, folder, job.job_id, pickle.dumps(job).hex()) == "[3, 3, 3] 1"


def test_setup_and_teardown(executor, tmp_path):
    (tmp_path / "activate").write_text("false\nexport FROM_SETUP=yes\n")
    executor.update_parameters(
        setup=["set -u", f"source {tmp_path}/activate", "if true; then", "  false || true", "fi"],
        teardown=[f"echo $FROM_SETUP >> {tmp_path}/torn", "exit 0"],
    )
    assert executor.submit(lambda: os.environ["FROM_SETUP"]).result() == "yes"
    with pytest.raises(ValueError, match="boom"):
        executor.submit(work.fail).result()
    wait_until(lambda: work.notes(tmp_path / "torn") == ["yes", "yes"])


def test_one_log_for_both_streams(executor, folder):
    job = executor.options(stderr_to_stdout=True).submit(os.write, 2, b"to err")
    job.wait()
    assert job.stdout() == job.stderr() == "to err"
    assert not list(folder.glob("*.err"))


def test_calls_and_results_are_private(local, folder):
    local.submit(len, b"secret" * 500_000).result()
    stored = [path for path in (folder / ".jobkit").rglob("*") if path.is_file()]
    holding = [path for path in stored if b"secret" in path.read_bytes()]
    assert holding
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in holding)


def test_auto_executor_says_once_that_it_falls_back(run_script, tmp_path, capfd):
    script = "import jobkit\nprint([jobkit.AutoExecutor('logs').cluster for _ in range(2)])"
    assert run_script(script, PATH=str(tmp_path)) == "['local', 'local']"
    assert capfd.readouterr().err == "jobkit: there is no Slurm here, so jobs run on this machine\n"
    assert not Path(tmp_path / "logs").exists()


def test_job_environment_refuses_outside_a_job():
    with pytest.raises(RuntimeError, match="running job"):
        jobkit.JobEnvironment()
