"""Folders that earlier versions wrote open whole. Run as a script, this writes today's."""

import json
import operator
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

import jobkit
from jobkit.store.records import FORMAT

HERE = Path(__file__).parent
LARGE = bytes(70_000)


def write(folder: Path) -> dict[str, str]:
    """Fill a folder, and give the ids of its jobs. Only built-ins run, so any Python loads it."""
    executor = jobkit.LocalExecutor(folder).options(snapshot=False)
    jobs = {
        "lone": executor.submit(print, "hello"),
        "large": executor.submit(bytes, LARGE),
        "ranks": executor.options(tasks_per_node=2).submit(abs, -1),
        "crashed": executor.submit(os._exit, 3),
        "setup": executor.options(setup="false").submit(int),
        "cancelled": executor.submit(time.sleep, 60),
    }
    jobs["dependent"] = executor.submit(len, jobs["large"])
    jobs["cancelled"].cancel()
    group = jobkit.PlacementGroup([{"CPU": 1}] * 2)
    jobs["group"] = executor.submit_group(group, [int, str])
    executor.map_array(operator.truediv, [1, 1], [2, 0], key="retried").wait().retry(min)
    executor.map_array(int, ["1", "x", "3"], key="packed", workers=1).wait()
    executor.map_array(int, ["1", "3", "4"], key="packed", workers=1)
    for sweep in jobkit.open(folder).sweeps():
        sweep.wait()
    return {name: job.job_id for name, job in jobs.items()}


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_folder_opens_whole(tmp_path, number):
    shutil.copytree(HERE / f"format_{number}", tmp_path / "copy")
    folder = jobkit.open(tmp_path / "copy")
    ids = json.loads((tmp_path / "copy/ids.json").read_text())
    jobs = {name: folder[job_id] for name, job_id in ids.items()}
    assert len(folder) == 10
    assert (jobs["lone"].result(0), jobs["lone"].stdout()) == (None, "hello\n")
    assert [attempt.cause for attempt in jobs["lone"].attempts] == ["completed"]
    assert (jobs["large"].result(0), jobs["large"].submission().args) == (LARGE, (LARGE,))
    assert (jobs["ranks"].results(0), jobs["group"].results(0)) == ([1, 1], [0, ""])
    assert jobs["dependent"].result(0) == len(LARGE)
    assert isinstance(jobs["crashed"].exception(0), jobkit.JobCrashedError)
    assert "setup line failed" in str(jobs["setup"].exception(0))
    assert jobs["cancelled"].state == "CANCELLED"
    assert folder["retried"].results(0) == [0.5, 0]
    assert [row["result"] for row in folder["packed"].table()] == [1, 3, 4]
    again = jobkit.DebugExecutor(folder.root).map_array(int, ["4", "1"], key="packed")
    assert again == [folder.job(job.job_id) for job in again]
    assert again.counts() == {"COMPLETED": 2}


def _anonymise(folder: Path) -> None:
    """Drop what names the machine that wrote it. None of that is needed to read the folder."""
    for script in folder.rglob("job.*.sh"):
        script.unlink()
    for path in folder.rglob("manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"cwd": "/", "path": []}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JOBKIT_LOCAL_QUEUE"] = f"{scratch}/queue"
        written = Path(scratch, "logs")
        written.mkdir()
        (written / "ids.json").write_text(json.dumps(write(written), indent=1))
        time.sleep(1)  # for the last allocations to close their journals
        _anonymise(written)
        shutil.copytree(written, HERE / f"format_{FORMAT}")
