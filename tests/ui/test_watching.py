"""Progress, following and replaying, outside notebooks."""

import io
import os

import pytest

import jobkit
from tests import work
from tests.ui.work import echo, invert

WAIT = "import jobkit, sys; jobkit.open(sys.argv[1])[sys.argv[2]].wait(progress=True)"


@pytest.mark.slow
@pytest.mark.parametrize("is_lone", [False, True])
def test_progress_redraws_one_line_of_a_terminal(local, folder, tmp_path, terminal, is_lone):
    gate = work.Gate(tmp_path)
    name = local.submit(gate).job_id if is_lone else local.map_array(gate, [1], key="k").name
    shown = terminal("-c", WAIT, folder, name)
    shown.expect("RUNNING")
    gate.open()
    assert shown.finish() == 0
    assert "COMPLETED" in shown.screen.rpartition("\r\x1b[2K")[2]


def test_progress_is_quiet_in_a_file_and_keeps_its_timeout(local, tmp_path, capfd):
    sweep = local.map_array(work.Gate(tmp_path), [1])
    for subject in (sweep, sweep[0]):
        with pytest.raises(TimeoutError):
            subject.wait(0.05, progress=True)
    assert capfd.readouterr() == ("", "") and not sweep.done()


def test_following_a_packed_call_prints_only_its_own_lines(local, capsys):
    sweep = local.map_array(echo, ["before", "mine", "after"], workers=1)
    sweep[1].follow()
    assert capsys.readouterr().out == "mine\n"


def test_following_prints_each_rank_and_a_shared_log_once(local, capsys):
    local.options(tasks_per_node=2, stderr_to_stdout=True).submit(echo, "hello").follow()
    assert capsys.readouterr() == ("hello\nhello\n", "")


def test_following_has_a_timeout(local, tmp_path):
    job = local.submit(work.Gate(tmp_path))
    with pytest.raises(TimeoutError):
        job.follow(timeout=0.05)
    assert not job.done()


@pytest.mark.slow
def test_debug_opens_the_debugger_where_the_call_raised(local, folder, terminal):
    job = local.submit(invert, local.submit(work.add, 1, -1))
    job.wait()
    shown = terminal("-c", f"import jobkit; jobkit.Job({str(folder)!r}, {job.job_id!r}).debug()")
    shown.expect("-> return 1 / x")
    shown.type("p f'x is {x}'")
    shown.expect("x is 0")
    shown.type("continue")
    assert shown.finish() == 1 and len(job.attempts) == 1


def test_debug_can_step_and_gives_the_value(local, monkeypatch, capsys):
    job = local.submit(lambda: jobkit.JobEnvironment().job_id)
    before = dict(os.environ)
    assert job.debug() == job.job_id and os.environ == before
    monkeypatch.setattr("sys.stdin", io.StringIO("p a * 7\ncontinue\n"))
    assert local.submit(work.add, 6, 1).debug(step=True) == 7
    assert "42" in capsys.readouterr().out


def test_debug_leaves_no_checkpoint_behind(folder):
    def count():
        state = {"total": 0}
        for step in jobkit.steps(4, state, every_s=0):
            state["total"] += step
        return state["total"]

    job = jobkit.DebugExecutor(folder).submit(count)
    before = set(folder.rglob("*"))
    assert job.debug() == 6 and set(folder.rglob("*")) == before


@pytest.mark.slow
def test_debug_replays_the_bundle_that_failed_or_is_named(local, monkeypatch):
    job = local.submit_group(jobkit.PlacementGroup([{"CPU": 0.5}] * 2), [int, work.fail])
    job.wait()
    monkeypatch.setattr("sys.stdin", io.StringIO("continue\n"))
    with pytest.raises(ValueError, match="boom"):
        job.debug()
    assert job.task(0).debug() == 0


def test_a_replayed_bundle_has_its_seat_but_no_peers(local, monkeypatch):
    def serve():
        env = jobkit.JobEnvironment()
        env.publish_address(4242)
        return env.bundle_index, env.assigned_resources

    group = jobkit.PlacementGroup([{"CPU": 0.5}, {"CPU": 0.25}])
    job = local.submit_group(group, [lambda: jobkit.JobEnvironment().wait_for_address(1), serve])
    assert job.results()[1] == job.task(1).debug() == (1, {"CPU": 0.25})
    monkeypatch.setattr("sys.stdin", io.StringIO("continue\n"))
    with pytest.raises(RuntimeError, match="runs one bundle alone"):
        job.task(0).debug()
