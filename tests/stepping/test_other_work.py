"""A restart that has taken up other work never gets the checkpoint of the work before."""

import argparse
import re
import uuid
import weakref

import pytest

import jobkit
from jobkit.worker.stepping.loop import steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from tests.stepping.attempts import STOPPED, Call, die, tick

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


@pytest.mark.parametrize("sweep", [by_global, by_class, by_file])
def test_a_run_does_not_take_the_mark_of_the_only_one_before(tmp_path, sweep):
    call = Call(tmp_path, lambda: sweep(tmp_path))
    assert call.attempt(11, die) is STOPPED
    call.attempt()
    assert totals(tmp_path) == [10, 20, 30]


def test_a_list_of_work_that_has_shrunk_is_refused(tmp_path):
    def function():
        seeds = todo(tmp_path)
        for turn in range(len(seeds)):
            seed = seeds[turn]
            for _ in steps(10, {"total": seed}):
                tick()
            (tmp_path / f"{seed}.done").touch()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=15) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="another value of seed"):
        call.attempt()


def test_a_variable_called_attempt_names_its_run(tmp_path):
    def function():
        for attempt in todo(tmp_path):
            train(tmp_path, lambda attempt=attempt: attempt)

    call = Call(tmp_path, function)
    assert [call.attempt(at_tick=15), call.attempt()] == [STOPPED, None]
    assert (totals(tmp_path), call.ticks) == ([10, 20, 30], 33)


def test_progress_that_is_read_from_the_disk_is_not_other_work(tmp_path):
    def function():
        for fold in range(3):
            done = len(list(tmp_path.glob("*.done")))
            print(done)
            train(tmp_path, lambda fold=fold: fold)

    call = Call(tmp_path, function)
    assert [call.attempt(at_tick=15), call.attempt()] == [STOPPED, None]
    assert totals(tmp_path) == [0, 10, 20]


class Keys(dict):
    def __getattr__(self, name):
        return self.setdefault(name, Keys())


OPTIONS = Keys(rate=2)


def test_looking_at_globals_and_items_leaves_them_alone(tmp_path):
    def function():
        gone = weakref.proxy(Config())
        items = [Keys(size=1), gone]
        return [OPTIONS.rate for _ in steps(items, {})], list(OPTIONS), list(items[0])

    assert Call(tmp_path, function).attempt() == ([2, 2], list(OPTIONS), ["size"])


def test_a_loop_may_follow_one_that_was_refused(tmp_path):
    def function():
        with pytest.raises(TypeError):
            list(steps(1, {"batches": (n for n in ())}))
        return list(steps(2, {}))

    assert Call(tmp_path, function).attempt() == [0, 1]


def test_what_differs_between_attempts_at_the_same_work_costs_no_step(tmp_path, capfd):
    def epoch(state, options, logged):
        for _ in steps(3, state):
            tick()
            state["total"] += options.rate
            print(options.folder, logged)
            logged += 1
        tick()
        return logged

    def function():
        options = argparse.Namespace(folder=f"runs/{call.attempts % 10}", rate=6, huge=10**400)
        state, logged = {"total": 0}, 0
        for _ in range(4):
            logged = epoch(state, options, logged)
        return state["total"]

    call = Call(tmp_path, function)
    assert [call.attempt(6), call.attempt()] == [STOPPED, 72]
    assert call.ticks == 17  # only the tick after the first epoch's loop comes twice
    assert re.search("saved run of .* although .* differs", capfd.readouterr().err)


@pytest.mark.slow
def test_a_job_may_requeue_itself_after_each_piece_of_work(executor, tmp_path):
    def function():
        run_id = uuid.uuid4().hex
        for seed in todo(tmp_path):
            print(run_id)
            train(tmp_path, lambda seed=seed: seed)
            if todo(tmp_path):
                jobkit.JobEnvironment().requeue()

    executor.submit(function).result(120)
    assert totals(tmp_path) == [10, 20, 30]


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_job_that_requeues_itself_for_other_work_is_refused(executor, ranks):
    def work(shard):
        for _ in steps(2, state := {"read": []}):
            state["read"].append(shard)
        return state["read"]

    def function():
        job = jobkit.JobEnvironment()
        read = work(f"shard_{job.attempt:05}.tar")
        if not job.attempt:
            job.requeue()
        return read

    job = executor.options(tasks_per_node=ranks).submit(function)
    assert "another value of shard," in str(job.exception(120))


@pytest.mark.slow
def test_a_retry_that_brings_code_continues_with_other_values(local, tmp_path):
    def function():
        rate, state = (tmp_path / "rate").read_text(), {"rates": []}
        for _ in steps(1, state):
            state["rates"].append(rate)
        if rate == "high":
            (tmp_path / "rate").write_text("low")
            jobkit.JobEnvironment().requeue()
        return state["rates"]

    (tmp_path / "rate").write_text("high")
    job = local.submit(function)
    assert "another value of rate," in str(job.exception(60))
    job = job.retry()
    assert "another value of rate," in str(job.exception(60))
    assert job.retry(fn=function).result(60) == ["high"]


@pytest.mark.slow
def test_a_job_may_requeue_itself_between_epochs_whatever_differs(local):
    def function():
        folder, state = uuid.uuid4().hex, {"steps": 0}
        for epoch in range(3):
            for _ in steps(2, state):
                state["steps"] += 1
                print(folder)
            if epoch == jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
        return state["steps"]

    job = local.submit(function)
    assert (job.result(60), len(job.stdout().split()), len(job.attempts)) == (6, 6, 4)


def fit(state, folder):
    for _ in steps(2, state):
        state["steps"] += 1
        print(folder)


@pytest.mark.slow
def test_a_job_may_requeue_itself_before_its_next_loop_whatever_differs(local):
    def function():
        folder, state = uuid.uuid4().hex, {"steps": 0}
        fit(state, folder)
        if not jobkit.JobEnvironment().attempt:
            jobkit.JobEnvironment().requeue()
        fit(state, folder)
        return state["steps"]

    job = local.submit(function)
    assert (job.result(60), len(job.stdout().split())) == (4, 4)
