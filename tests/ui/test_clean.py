"""`jobkit clean` deletes what has ended, and nothing else."""

import os
import shutil
import time
from pathlib import Path

import pytest

import jobkit
from jobkit import cleaning
from jobkit.store.submission import Submission
from tests import work
from tests.ui.work import invert, needs
from tests.waiting import wait_until

BLOB = 2 * 2**20


@pytest.fixture
def instant(folder) -> jobkit.Executor:
    return jobkit.DebugExecutor(folder)


def files_in(folder: Path) -> set[str]:
    found = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    return found - {".jobkit/bell"}


def age(folder: Path, days: float) -> None:
    then = time.time() - days * 86400
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (then, then))


def test_without_consent_it_only_says_what_would_go(cli, instant, folder):
    instant.map_array(invert, [1, 0], key="old").wait()
    before = files_in(folder)
    assert "Would delete 1 sweep" in cli("clean").out
    (listed,) = cli("clean", "--dry-run", "--json").json["sweeps"]
    assert (listed["name"], listed["files"]) == ("old", len(before))
    assert files_in(folder) == before


@pytest.mark.parametrize(("reply", "left"), [("y", []), ("", ["old"])])
def test_a_terminal_is_asked(instant, folder, terminal, reply, left):
    instant.map_array(invert, [1], key="old").wait()
    shown = terminal("-m", "jobkit", "clean", folder)
    shown.expect("[y/N]")
    assert "old" in shown.screen
    shown.type(reply)
    shown.finish()
    assert list(jobkit.open(folder)) == left


@pytest.mark.slow
@pytest.mark.parametrize("below", ["", "%A/%a"])
def test_everything_of_jobkits_goes_and_nothing_else(cli, executor, folder, below):
    executor = type(executor)(folder / below)
    ranks = executor.options(tasks_per_node=2).submit(len, os.urandom(BLOB))
    packed = executor.map_array(invert, [1, 0], workers=1, key="packed")
    packed.wait().retry().wait()
    ranks.wait()
    mine = {ranks.paths.folder / "model.pt", folder / "1234567_0_log.out"}
    for path in mine:
        path.write_text("mine")
    wait_until(lambda: not cli("clean", "--yes", "--json").json["kept"])
    assert files_in(folder) == {str(path.relative_to(folder)) for path in mine}
    assert all(any(path.iterdir()) for path in folder.glob("[!.]*/") if path.is_dir())


def test_live_sweeps_stay(cli, instant, folder):
    instant.map_array(invert, [1], key="done").wait()
    live = instant.map_array(invert, [1, 2], key="live")
    live[0].wait()
    assert cli("clean", "live", "--yes").status == 3
    assert "Keeping live: it has calls that have not ended" in cli("clean", "--yes").out
    assert list(jobkit.open(folder)) == ["live"] and live.results() == [1, 0.5]


@pytest.mark.slow
def test_a_job_that_is_still_tearing_down_stays(cli, executor, tmp_path):
    teardown = f"until [[ -e {tmp_path}/go ]]; do sleep 0.1; done"
    job = executor.options(teardown=teardown).submit(work.add, 1, 2)
    job.wait()
    kept = cli("clean", "--yes", "--json").json["kept"]
    (tmp_path / "go").touch()
    assert "still holds an allocation" in kept[job.job_id]
    wait_until(lambda: cli("clean", "--yes", "--json").json["sweeps"])


def test_a_result_stays_while_another_job_may_need_it(cli, instant, folder, tmp_path):
    path = instant.submit(Path, tmp_path / "input")
    path.wait()
    reader = instant.submit(needs, path)
    assert cli("clean", "--yes", "--json").json["kept"][path.job_id] == f"{reader.job_id} needs it"
    assert reader.exception()
    assert cli("clean", path.job_id, "--yes").status == 3  # for the retry
    (tmp_path / "input").write_text("there")
    assert reader.retry().result() == "there"
    assert cli("clean", path.job_id, "--yes").status == 0
    assert list(jobkit.open(folder)) == [reader.job_id]


def test_a_result_stays_while_a_job_in_another_folder_may_need_it(cli, instant, tmp_path):
    first, second = instant.submit(abs, -1), instant.submit(abs, -2)
    reader = jobkit.DebugExecutor(tmp_path / "reports").submit(invert, first)
    jobkit.DebugExecutor(tmp_path / "deleted").submit(invert, second)
    shutil.rmtree(tmp_path / "deleted")
    first.wait(), second.wait()
    kept = cli("clean", "--yes", "--json").json["kept"]
    assert kept == {first.job_id: f"{reader.job_id} in {tmp_path / 'reports'} needs it"}
    assert reader.result() == 1
    assert cli("clean", first.job_id, "--yes").status == 0


def test_calls_that_a_live_sweep_borrows_stay(cli, instant, folder):
    instant.map_array(invert, [1], key="grown").wait()
    grown = instant.map_array(invert, [1, 2], key="grown")
    age(folder, days=30)
    cli("clean", "--yes")
    assert grown.results() == [1, 0.5]
    cli("clean", "--yes")
    assert not files_in(folder)


def test_a_blob_goes_with_the_last_sweep_that_uses_it(cli, instant, folder):
    data = os.urandom(BLOB)
    first, second = (instant.submit(len, data) for _ in range(2))
    first.wait()
    assert cli("clean", first.job_id, "--yes", "--json").json["size"] < BLOB
    assert second.result() == BLOB
    assert BLOB <= cli("clean", "--yes", "--json").json["size"] < 2 * BLOB
    assert not files_in(folder)


def test_an_unfinished_submission_goes_only_once_it_is_stale(cli, folder):
    draft = Submission.new(str(folder))
    draft.create()
    draft.save("upstream", [])
    cli("clean", "--yes")
    assert files_in(folder)
    age(folder, days=2)
    cli("clean", "--yes")
    assert not files_in(folder)


def test_older_than_spares_recent_sweeps(cli, instant, folder):
    instant.map_array(invert, [1], key="old").wait()
    age(folder, days=8)
    instant.map_array(invert, [1], key="new").wait()
    with pytest.raises(SystemExit):
        cli("clean", "--older-than=7", "--yes")
    cli("clean", "--older-than=7d", "--yes")
    assert list(jobkit.open(folder)) == ["new"]


def test_one_job_does_not_take_its_sweep_with_it(cli, instant, folder):
    sweep = instant.map_array(invert, [1, 2], key="both").wait()
    assert cli("clean", sweep[0].job_id, "--yes").status == 2
    assert list(jobkit.open(folder)) == ["both"]


@pytest.mark.slow
def test_tasks_stay_while_their_pool_is_open(cli, local, folder):
    with local.reserve(jobkit.PlacementGroup([{"CPU": 1}])) as pool:
        task = pool.submit(work.add, 1, 2)
        task.wait()
        assert "pool is still open" in cli("clean", "--yes", "--json").json["kept"][task.job_id]
    wait_until(lambda: not cli("clean", "--yes", "--json").json["kept"])
    assert not files_in(folder)


def test_a_sweep_that_is_run_again_meanwhile_stays(instant, folder):
    instant.map_array(invert, [1], key="k").wait()
    plan = cleaning.plan(jobkit.open(folder), None, None)
    again = instant.map_array(invert, [1, 2], key="k")
    plan.carry_out()
    assert "k" in plan.kept and again.results() == jobkit.open(folder)["k"].results() == [1, 0.5]


def test_results_and_foreign_folders_are_never_leftovers(cli, instant, folder):
    instant.map_array(invert, [1], key="k").wait()
    shutil.rmtree(folder / ".jobkit/sweeps")
    (folder / ".jobkit/submissions/notes").mkdir()
    (folder / ".jobkit/submissions/notes/mine").touch()
    age(folder, days=2)
    before = files_in(folder)
    cli("clean", "--yes")
    assert files_in(folder) == before


def test_a_running_job_with_a_torn_receipt_stays(local, folder, tmp_path, run_script):
    gate = work.Gate(tmp_path)
    job = local.submit(gate)
    gate.await_entry()
    (receipt,) = folder.rglob("part.*")
    receipt.write_bytes(b"")
    cleaned = run_script("from jobkit.ui.cli import main; main(['clean', 'logs', '--yes'])")
    gate.open()
    assert "records are damaged" in cleaned and job.result() == 0
