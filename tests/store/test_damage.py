"""A folder that is torn, full, or from a newer jobkit."""

import json
import os
import shutil
import subprocess
from concurrent import futures

import hypothesis
import hypothesis.strategies as st
import pytest

import jobkit
from jobkit.store import frames
from jobkit.ui.cli import main
from tests import work
from tests.waiting import wait_until

_COUNT = "import jobkit; print(jobkit.open('logs').sweeps()[0].wait().counts())"


@hypothesis.given(st.lists(st.binary(max_size=40), min_size=1, max_size=4), st.data())
def test_a_torn_file_reads_as_its_whole_frames(tmp_path_factory, bodies, data):
    parts = [frames.frame({"n": number}, body) for number, body in enumerate(bodies)]
    whole = b"".join(parts)
    cut = data.draw(st.integers(0, len(whole)))
    torn = whole[:cut] + data.draw(st.sampled_from([b"", bytes(len(whole) - cut)]))
    path = tmp_path_factory.getbasetemp() / "frames"
    path.write_bytes(torn)
    intact = sum(torn.startswith(b"".join(parts[: n + 1])) for n in range(len(parts)))
    assert [body.read() for _, body in frames.scan(str(path))] == bodies[:intact]


@pytest.mark.parametrize(
    ("packing", "pattern"), [({}, "end.1"), ({"workers": 1}, "journal.*")], ids=["lone", "packed"]
)
def test_a_torn_outcome_is_an_error_and_never_a_value(local, folder, run_script, packing, pattern):
    local.map_array(bytes, [10, 9000], **packing).wait()
    wait_until(lambda: not packing or list(folder.rglob("closed.*")))
    (record,) = folder.rglob(pattern)
    record.write_bytes(record.read_bytes()[:-4000])
    assert "FAILED" in run_script(_COUNT)
    retry = "import jobkit; print(*map(len, jobkit.open('logs').sweeps()[0].retry().results()))"
    assert run_script(retry) == "10 9000"


def test_a_folder_from_a_newer_version_is_refused(tmp_path, run_script):
    jobkit.DebugExecutor(tmp_path / "logs").submit(int).wait()
    (manifest,) = tmp_path.rglob("manifest.json")
    manifest.write_text(json.dumps({"format": 99, "something": "new"}))
    script = """
        import jobkit
        try:
            jobkit.open("logs").sweeps()
        except RuntimeError as error:
            print(error)
    """
    assert "format 99" in run_script(script)


@pytest.fixture
def small_disk(cluster_host, folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(params=["local", "slurm"])
def cramped(request, small_disk, own_slurm):
    """An executor on the small disk."""
    if request.param == "slurm":
        own_slurm()  # nodes see only what was mounted before they started
    # This checkout's sources alone would fill it.
    return jobkit.AutoExecutor(small_disk, request.param, snapshot=False)


def _until_go(tmp_path):
    return f"touch {tmp_path}/waiting; until [[ -e {tmp_path}/go ]]; do sleep 0.02; done"


def _fill(disk):
    with pytest.raises(OSError, match="No space"), open(disk / "filler", "wb") as filler:
        filler.write(bytes(4_000_000))


@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["lone", "packed"])
def test_a_result_waits_for_room_on_a_full_disk(small_disk, cramped, tmp_path, packing):
    gate, sizes = work.Gate(tmp_path), [9000, 500_000]
    executor = cramped.options(**packing)
    jobs = [executor.submit(lambda size: bytes(size + gate()), size) for size in sizes]
    gate.await_entry(2)
    _fill(small_disk)
    gate.open()
    assert not futures.wait(jobs, timeout=1.5).done
    (small_disk / "filler").unlink()
    assert [job.result() for job in jobs] == [bytes(size) for size in sizes]


def test_a_disk_that_is_full_from_the_start(small_disk, cramped, tmp_path):
    executor = cramped.options(setup=_until_go(tmp_path))
    waiting = [executor.options(tasks_per_node=ranks).submit(int) for ranks in (1, 2)]
    _fill(small_disk)
    with pytest.raises(OSError, match="No space"):
        cramped.submit(int)
    (tmp_path / "go").touch()
    for job in waiting:
        with pytest.raises(jobkit.UncompletedJobError, match="disk or the quota is full"):
            job.result(timeout=60)
    assert len(jobkit.open(small_disk)) == 2


@pytest.mark.parametrize("harm", ["emptied", "deleted"])
def test_a_harmed_sweep_hides_no_other_and_is_not_cleaned(folder, harm):
    executor = jobkit.DebugExecutor(folder)
    executor.map_array(abs, [-1], key="sound").wait()
    executor.map_array(abs, [-1], key="harmed").wait()
    before = set(folder.rglob("manifest.json"))
    executor.map_array(abs, [-1, -2], key="harmed").wait()
    for manifest in set(folder.rglob("manifest.json")) - before:
        manifest.write_text("") if harm == "emptied" else shutil.rmtree(manifest.parent)
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))
    with pytest.warns(UserWarning, match="left out") as caught:
        assert list(jobkit.open(folder)) == ["sound"]
    assert main(["clean", str(folder), "--yes"]) == 1
    assert any("harmed" in str(warning.message) for warning in caught)
    assert len(before & set(folder.rglob("manifest.json"))) == 1
    shutil.rmtree(folder)


def test_a_torn_start_is_an_attempt_that_left_no_word(local, folder, tmp_path):
    gate = work.Gate(tmp_path)
    job = local.submit(gate)
    gate.await_entry()
    (start,) = folder.rglob("start.*")
    start.write_bytes(b"")
    assert [attempt.cause for attempt in job.attempts] == ["running"]
    job.preempt()
    gate.await_entry(2)
    gate.open()
    assert job.result() == 1


@pytest.mark.parametrize("pattern", ["sweeps/*/0", "calls"])
def test_a_damaged_file_is_named(folder, capsys, pattern):
    jobkit.DebugExecutor(folder).map_array(abs, [1], key="k").wait()
    (path,) = folder.rglob(pattern)
    path.write_bytes(b"")
    assert main(["show", str(folder), "k"]) == 2
    assert f"{path} is damaged" in capsys.readouterr().err
    shutil.rmtree(folder)


def test_a_job_whose_folder_went_away(executor, folder, tmp_path):
    gate = work.Gate(tmp_path)
    job, doomed = executor.submit(gate), executor.submit(work.await_file, tmp_path / "never")
    gate.await_entry()
    wait_until(lambda: doomed.attempts)
    job_id = job.job_id
    folder.rename(tmp_path / "away")
    assert "deleted or moved" in str(job.exception()) and doomed.exception()
    assert "shared file system" not in str(job.exception())
    (tmp_path / "away").rename(folder)
    doomed.cancel()
    gate.open()
    assert jobkit.open(folder)[job_id].result() == 0
    assert jobkit.open(folder)[doomed.job_id].exception(timeout=60)


@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["lone", "packed"])
def test_jobs_whose_folder_is_deleted_end_and_leave_it_so(executor, folder, tmp_path, packing):
    gate, ends = work.Gate(tmp_path), tmp_path / "ends"
    executor.update_parameters(teardown=f"echo >> {ends}", **packing)
    jobs = [executor.submit(gate), executor.options(setup=_until_go(tmp_path)).submit(int)]
    gate.await_entry()
    wait_until((tmp_path / "waiting").exists)
    shutil.rmtree(folder)
    assert all("deleted or moved" in str(job.exception()) for job in jobs)
    gate.open()
    (tmp_path / "go").touch()
    wait_until(lambda: len(work.notes(ends)) == 2, timeout=30)
    assert not folder.exists()


def _save_a_step(gate):
    gate()
    for _ in jobkit.steps(1, {}):
        pass


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_job_that_ends_while_its_folder_is_away_says_so(executor, folder, tmp_path, ranks):
    gate = work.Gate(tmp_path)
    executor.update_parameters(tasks_per_node=ranks, teardown=f"touch {tmp_path}/ended")
    job_id = executor.submit(_save_a_step, gate).job_id
    gate.await_entry(ranks)
    folder.rename(tmp_path / "away")
    gate.open()
    wait_until((tmp_path / "ended").exists, timeout=30)
    assert not folder.exists()
    error = jobkit.open(tmp_path / "away")[job_id].exception(timeout=60)
    assert "moved or deleted while the job ran" in str(error)


def test_a_sweep_of_scattered_calls_is_followed_anew_when_its_folder_is_back(folder, tmp_path):
    executor = jobkit.DebugExecutor(folder)
    executor.map_array(abs, [-1, -2], key="k")
    lost = executor.map_array(abs, [-2, -1], key="k")
    ids = [job.job_id for job in lost]
    folder.rename(tmp_path / "away")
    wait_until(lost.done)
    (tmp_path / "away").rename(folder)
    again = jobkit.open(folder)["k"]
    assert [job.job_id for job in again] == ids
    assert again.results(timeout=60) == [2, 1]
