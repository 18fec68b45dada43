"""A sweep as a sequence, and retrying it."""

import pickle

import pytest

import jobkit
from tests import work


def _fit(x, scale=1):
    print("fitting", x)
    if x % 3 == 2:
        raise ValueError(f"bad {x}")
    if x == 4:
        work.die()
    return {"loss": x * scale}


def test_it_works_where_a_list_did(folder):
    sweep = jobkit.DebugExecutor(folder).map_array(work.square, range(4))
    jobs = list(sweep)
    assert (len(sweep), sweep[-1], sweep[1:3], sweep[::-1]) == (4, jobs[3], jobs[1:3], jobs[::-1])
    assert sweep + jobs[:1] == [*jobs, jobs[0]]
    assert jobs[:1] + sweep == [jobs[0], *jobs]
    assert sweep == jobs == pickle.loads(pickle.dumps(sweep))
    assert (jobs[2] in sweep, sweep.index(jobs[2])) == (True, 2)
    with pytest.raises(IndexError):
        sweep[4]


@pytest.mark.parametrize("packing", [{}, {"workers": 2}], ids=["array", "packed"])
def test_failures_are_grouped_and_only_they_are_retried(executor, folder, run_script, packing):
    sweep = executor.map_array(_fit, range(6), **packing)
    with pytest.raises(jobkit.FailedSweepError) as info:
        sweep.results()
    lines = str(info.value).splitlines()
    assert lines[:2] == ["3 of 6 calls failed.", "2 raised ValueError:"]
    assert lines[3].endswith("(_fit, x=5) raised ValueError: bad 5")
    assert lines[4].startswith("1 was killed by SIGKILL")
    assert sweep.counts() == {"COMPLETED": 3, "FAILED": 3}
    before = list(sweep)
    assert sweep.failed == [before[2], before[4], before[5]]
    assert {job.job_id for job in sweep.as_completed()} == {job.job_id for job in before}
    rows = sweep.table()
    assert [row["x"] for row in rows] == list(range(6))
    assert (rows[3]["result"], rows[2]["error"]) == ({"loss": 3}, "raised ValueError: bad 2")
    assert rows[3]["peak_memory"] > 1e6

    script = """
        import sys, jobkit
        print(jobkit.open("logs")[sys.argv[1]].retry(lambda x: -x, name="again").results()[2:])
    """
    assert run_script(script, sweep.name) == "[-2, {'loss': 3}, -4, -5]"
    after = jobkit.open(folder)[sweep.name]
    assert (after[3], after.table()[5]["x"]) == (before[3], 5)
    assert before[2].stdout() == "fitting 2\n"
    assert sweep.retry() == after


def test_retry_keeps_parameters_that_it_does_not_change(on_slurm):
    def needs_memory():
        import os

        assert os.environ["SLURM_MEM_PER_NODE"] == "2048"
        return os.environ["SLURM_JOB_PARTITION"]

    sweep = on_slurm.options(partition="gpu", mem_gb=1).submit_array([needs_memory]).wait()
    with pytest.raises(jobkit.FailedSubmissionError):
        sweep.retry(mem_gb=9999)
    assert sweep.retry(mem_gb=2).results() == ["gpu"]


def test_cancel_and_timeouts(executor, tmp_path):
    gate = work.Gate(tmp_path)
    sweep = executor.map_array(lambda x: gate() if x else x, range(5), array_parallelism=2)
    ended = sweep.as_completed(timeout=100)
    assert next(ended) is sweep[0]
    with pytest.raises(TimeoutError):
        sweep.results(timeout=0.01)
    sweep.cancel()
    assert sweep.counts() == {"CANCELLED": 4, "COMPLETED": 1}
    assert len(list(ended)) == 4


def test_the_code_that_was_submitted_is_the_code_that_runs(executor, tmp_path, run_script):
    (tmp_path / "data.txt").write_text("data")
    source = "def read(_):\n    return {!r}, open(__file__.replace('mine.py', 'data.txt')).read()"
    (tmp_path / "mine.py").write_text(source.format("old"))
    (tmp_path / "mine.new").write_text(source.format("edited"))
    script = """
        import os, sys, jobkit, mine
        executor = jobkit.AutoExecutor("logs", cluster=sys.argv[1])
        executor.update_parameters(setup="until [[ ! -e mine.new ]]; do sleep 0.05; done")
        jobs = [executor.options(snapshot=on).submit(mine.read, 0) for on in (True, False)]
        failed = executor.submit(lambda: 1 / (mine.read(0)[0] == "edited"))
        os.rename("mine.new", "mine.py")
        failed.wait()
        print([job.result() for job in jobs], failed.state, failed.retry().result())
    """
    assert (
        run_script(script, executor.cluster) == "[('old', 'data'), ('edited', 'data')] FAILED 1.0"
    )
