"""A restart that has taken up other work never gets the checkpoint of the work before."""

import argparse
import datetime
import os
import socket
import tempfile
import threading
import time
import uuid
from pathlib import Path

import pytest

import jobkit
from jobkit.worker.stepping.loop import steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from tests.stepping.attempts import STOPPED, Call, die, rank, tick
from tests.waiting import wait_until

SEED = None


class Config:
    seed = None


def todo(out):
    return [seed for seed in (1, 2, 3) if not (out / f"{seed}.done").exists()]


def train(out, read_seed):
    state = {"total": 0}
    for _ in steps(10, state):
        tick()
        state["total"] += read_seed()
    (out / f"{read_seed()}.done").write_text(str(state["total"]))
    tick()


def totals(out):
    return [int(path.read_text()) for path in sorted(out.glob("*.done"))]


def read_global():
    return SEED


def by_global(out):
    global SEED
    while todo(out):
        SEED = todo(out)[0]
        train(out, read_global)


def by_class(out):
    while todo(out):
        Config.seed = todo(out)[0]
        train(out, lambda: Config.seed)


def by_file(out):
    while todo(out):
        train(out, lambda: todo(out)[0])


@pytest.mark.parametrize("sweep", [by_global, by_class])
def test_a_global_tells_runs_apart(tmp_path, sweep):
    call = Call(tmp_path, lambda: sweep(tmp_path))
    assert call.attempt(at_tick=15) is STOPPED
    call.attempt()
    assert (totals(tmp_path), call.ticks) == ([10, 20, 30], 33)


@pytest.mark.parametrize("sweep", [by_global, by_class])
def test_a_run_that_a_global_chose_does_not_take_the_mark_of_the_last(tmp_path, sweep):
    call = Call(tmp_path, lambda: sweep(tmp_path))
    assert call.attempt(11, die) is STOPPED
    with pytest.raises(CheckpointMismatchError, match=r"another value of .*\.(SEED|seed)"):
        call.attempt()


def test_a_run_that_a_file_chose_does_not_take_the_mark_of_the_last(tmp_path):
    call = Call(tmp_path, lambda: by_file(tmp_path))
    assert call.attempt(11, die) is STOPPED
    call.attempt()
    assert totals(tmp_path) == [10, 20, 30]


def test_each_attempt_may_take_the_next_piece_of_work(tmp_path, capfd):
    def function():
        seed = todo(tmp_path)[0]
        train(tmp_path, lambda: seed)

    call = Call(tmp_path, function)
    assert [call.attempt(11, die), call.attempt(11, die)] == [STOPPED, STOPPED]
    call.attempt()
    assert totals(tmp_path) == [10, 20, 30]
    assert "runs again, since seed has changed" in capfd.readouterr().err


def test_ranks_that_take_the_next_piece_of_work_are_refused(tmp_path):
    def function(seed):
        for _ in steps(2, {}):
            pass
        (tmp_path / f"{rank()}.left").touch()
        wait_until(lambda: len(list(tmp_path.glob("*.left"))) == 2)
        tick()
        if seed == 1:
            threading.Event().wait()  # until the ranks have saved, and are ended

    call = Call(tmp_path, lambda: function(call.attempts), ranks=2)
    assert call.attempt(at_tick=1) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="another value of seed"):
        call.attempt()


@pytest.mark.parametrize(
    "describe",
    [int, "resnet{}".format, lambda n: {"lr": n / 10}, lambda n: argparse.Namespace(fold=n)],
)
def test_other_arguments_in_the_middle_of_a_loop_are_refused(tmp_path, describe):
    def fit(work):
        for _ in steps(10, {}):
            tick()

    call = Call(tmp_path, lambda: fit(describe(call.attempts)))
    assert call.attempt(at_tick=5) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="another value of work"):
        call.attempt()


def test_a_list_of_work_that_has_shrunk_is_refused(tmp_path):
    def function():
        seeds = todo(tmp_path)
        for turn in range(len(seeds)):
            seed = seeds[turn]
            for _ in steps(10, {}):
                tick()
            (tmp_path / f"{seed}.done").touch()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=15) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="another value of seed"):
        call.attempt()


@pytest.mark.parametrize(("at_tick", "strike", "ticks"), [(5, None, 11), (11, die, 12)])
def test_the_circumstances_of_an_attempt_are_not_other_work(tmp_path, at_tick, strike, ticks):
    def fit(*found, **named):
        for _ in steps(10, {}):
            tick()
        tick()

    def function():
        with tempfile.TemporaryDirectory() as folder, socket.socket() as server:
            server.bind(("127.0.0.1", 0))
            attempt, now = call.attempts, datetime.datetime.now()
            fit(
                *(folder, str(uuid.uuid4()), str(now), Path(f"runs/{now:%Y%m%d-%H%M%S}")),
                *(time.time(), int(time.time()) + attempt, time.process_time(), attempt > 1),
                port=server.getsockname()[1],
                pid=os.getpid(),
                attempt=attempt,
                out_dir=f"runs/exp{attempt}",
                options={"num_workers": attempt, "device": f"cuda:{attempt}"},
                _mine=attempt,
            )

    call = Call(tmp_path, function)
    assert call.attempt(at_tick, strike) is STOPPED
    call.attempt()
    assert call.ticks == ticks


@pytest.mark.slow
def test_only_a_retry_that_brings_code_may_change_the_arguments(tmp_path):
    def fit(batch):
        state = {"batches": []}
        for step in steps(3, state, every_s=0):
            if step == 2 and batch > 32:
                raise MemoryError
            state["batches"].append(batch)
        return state["batches"]

    def function():
        return fit(int((tmp_path / "batch").read_text()))

    (tmp_path / "batch").write_text("64")
    job = jobkit.LocalExecutor(tmp_path / "logs").submit(function)
    assert isinstance(job.exception(60), MemoryError)
    (tmp_path / "batch").write_text("32")
    job = job.retry()
    assert "another value of batch" in str(job.exception(60))
    assert job.retry(fn=function).result(60) == [64, 64, 32]


@pytest.mark.slow
def test_a_job_may_requeue_itself_for_each_piece_of_work(executor, tmp_path):
    def function():
        seed = todo(tmp_path)[0]
        train(tmp_path, lambda: seed)
        if todo(tmp_path):
            jobkit.JobEnvironment().requeue()

    job = executor.submit(function)
    job.result(120)
    assert totals(tmp_path) == [10, 20, 30]
