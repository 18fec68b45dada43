"""A restart gives each loop its own state and its own items, or fails."""

import dataclasses
import io
import itertools
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import jobkit
from jobkit.helpers import FunctionSequence
from jobkit.worker.stepping.loop import steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from tests.stepping.attempts import STOPPED, Call, die, tick


def train(seed, *, pid=0, folder=""):
    state = {"x": seed * 1000, "began": time.time(), "pid": pid, "folder": folder}
    for _ in steps(10, state):
        tick()
        state["x"] += 1
    return state["x"]


def unless_done(out, seed):
    if not (out / str(seed)).exists():
        with tempfile.TemporaryDirectory() as folder:
            (out / str(seed)).write_text(str(train(seed, pid=os.getpid(), folder=folder)))
        tick()
    return int((out / str(seed)).read_text())


def with_for(out):
    return [unless_done(out, seed) for seed in range(3)]


def with_numpy(out):
    return [unless_done(out, seed) for seed in np.arange(3)]


def with_map(out):
    return list(map(unless_done, [out] * 3, range(3)))


def with_lines(out):
    first = unless_done(out, 0)
    second = unless_done(out, 1)
    return [first, second, unless_done(out, 2)]


def with_one_line(out):
    return [unless_done(out, 0), unless_done(out, 1), unless_done(out, 2)]


def with_while(out):
    results, seed, folder = [], 0, os.urandom(4)
    while seed < 3:
        began = time.perf_counter()
        results.append(unless_done(out, seed))
        seconds = time.perf_counter() - began
        seed += 1
    return folder and seconds and results


def with_arrays(out):
    return [unless_done(out, int(data[0])) for data in np.arange(3)[:, None]]


SWEEPS = [with_for, with_numpy, with_map, with_lines, with_one_line, with_while, with_arrays]


@pytest.mark.parametrize("sweep", SWEEPS)
@pytest.mark.parametrize("strike", [None, die])
def test_finished_runs_may_be_skipped(tmp_path, sweep, strike):
    call = Call(tmp_path, lambda: sweep(tmp_path))
    assert call.attempt(15, strike) is STOPPED
    assert call.attempt(12, strike) is STOPPED
    assert call.attempt() == [10, 1010, 2010]
    assert strike or call.ticks == 33


@pytest.mark.parametrize("sweep", SWEEPS)
def test_a_run_without_a_mark_does_not_take_that_of_a_skipped_one(tmp_path, sweep):
    call = Call(tmp_path, lambda: sweep(tmp_path))
    assert call.attempt(11, die) is STOPPED
    if sweep in (with_map, with_while):
        with pytest.raises(CheckpointMismatchError, match="another value of seed"):
            call.attempt()
    else:
        assert (call.attempt(), call.ticks) == ([10, 1010, 2010], 33)


def test_runs_that_nothing_tells_apart_are_not_matched_by_their_order(tmp_path):
    def train_next():
        for _ in steps(10, {}):
            tick()
        (tmp_path / f"{len(list(tmp_path.glob('*.done')))}.done").touch()

    def function():
        while not (tmp_path / "2.done").exists():
            train_next()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=15) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="nothing tells the saved runs"):
        call.attempt()


def test_runs_that_differ_only_in_their_random_state_resume(tmp_path):
    def function():
        random.seed(0)
        while random.random() < 0.9:
            for _ in steps(3, {}):
                tick()
        return random.random()

    call = Call(tmp_path, function)
    assert call.disturbed(seed=0, within=5) == function()
    assert call.attempts > 2


def test_a_run_from_deeper_in_the_stack_does_not_take_the_mark_of_a_skipped_one(tmp_path):
    def function():
        unless_done(tmp_path, 0)
        return (lambda: unless_done(tmp_path, 1))()

    call = Call(tmp_path, function)
    assert call.attempt(11, die) is STOPPED
    assert call.attempt() == 1010


def test_values_that_change_with_the_attempt_raise_no_alarm(tmp_path):
    def sweep():
        try:
            folder = {}["folder"]
        except KeyError:  # newer Pythons jump back from here, as a `while` does
            folder = ""
        with tempfile.TemporaryDirectory() as folder:
            return [train(n, pid=call.attempts, folder=folder) for n in range(3)]

    call = Call(tmp_path, sweep)
    assert call.disturbed(seed=0, within=8) == [10, 1010, 2010]
    assert call.ticks == 30


def test_a_run_id_from_before_a_while_raises_no_alarm(tmp_path):
    def epoch(state, folder):
        for _ in steps(3, state):
            tick()
        state["epoch"] += 1

    def function():
        run_id = os.urandom(4).hex()
        state, folder = {"epoch": 0, "run_id": run_id}, Path("runs", run_id)
        while state["epoch"] < 4:
            epoch(state, folder)
        return state["epoch"]

    call = Call(tmp_path, function)
    assert (call.disturbed(seed=0, within=4), call.ticks) == (4, 12)


def test_text_from_before_a_while_still_tells_its_first_run_from_the_next(tmp_path):
    def train_on(name):
        for _ in steps(10, {}):
            tick()
        (tmp_path / name).touch()
        tick()

    def function():
        first = "a"
        while not (tmp_path / "b").exists():
            train_on("b" if (tmp_path / first).exists() else first)

    call = Call(tmp_path, function)
    assert call.attempt(11, die) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="another value of name"):
        call.attempt()


def test_looking_at_a_frame_keeps_nothing_alive(tmp_path):
    def function():
        data = np.zeros(1)
        watch = weakref.ref(data)
        list(steps(1, {}))
        del data
        return watch() is None

    assert Call(tmp_path, function).attempt()


@pytest.mark.parametrize("wrap", [set, frozenset, lambda text: enumerate(set(text))])
def test_sets_are_refused(wrap):
    with pytest.raises(TypeError, match="sorted"):
        steps(wrap("abc"), {})


@pytest.mark.parametrize("wrap", [list, dict.fromkeys, enumerate, lambda names: map(Path, names)])
def test_items_in_another_order_are_refused(tmp_path, wrap):
    def visit(names):
        return Call(tmp_path, lambda: [tick() for _ in steps(wrap(names), {})])

    assert visit(["a/x", "b/x", "c/x"]).attempt(at_tick=2) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="sort them"):
        visit(["c/x", "b/x", "a/x"]).attempt()


@pytest.mark.parametrize(
    "make",
    [
        lambda name: dict.fromkeys(range(30)) | {"name": name},
        lambda name: SimpleNamespace(name=name),
        lambda name: Slotted(ord(name)),
        lambda name: {"tokens": [ord(name)] * 100},
        lambda name: (np.full(3, ord(name)), None),
    ],
)
@pytest.mark.parametrize("wrap", [list, enumerate])
def test_records_and_arrays_in_another_order_are_refused(tmp_path, make, wrap):
    def visit(names):
        items = [make(name) for name in names]
        return Call(tmp_path, lambda: [tick() for _ in steps(wrap(items), {})])

    assert visit("abcd").attempt(at_tick=2) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="sort them"):
        visit("cbad").attempt()
    assert len(visit("abdc").attempt()) == 2


def test_records_may_hold_what_differs_between_attempts(tmp_path):
    def function():
        runs = [{"rate": rate, "folder": os.urandom(4).hex()} for rate in range(4)]
        return [tick() or run["rate"] for run in steps(runs, {})]

    call = Call(tmp_path, function)
    assert [call.attempt(at_tick=2), call.attempt()] == [STOPPED, [2, 3]]


def test_a_step_may_change_items_further_on(tmp_path):
    def function():
        rows = [{"total": 1} for _ in range(4)]
        for place, row in steps(enumerate(rows), {"rows": tuple(rows)}):
            tick()
            rows[(place + 1) % 4]["total"] += row["total"]
        return rows

    call = Call(tmp_path, function)
    assert call.disturbed(seed=0, within=2) == function()


@pytest.mark.parametrize("make", [io.StringIO, lambda: np.ma.zeros(1)])
def test_a_variable_does_not_go_on_with_what_could_not_be_refilled(tmp_path, make):
    def function(changes):
        held = make()
        for _ in steps(4, {"held": held}):
            tick()
            if changes:
                held.write("x") if isinstance(held, io.StringIO) else held.__iadd__(1)

    reading = Call(tmp_path / "reading", lambda: function(False))
    assert [reading.attempt(at_tick=2), reading.attempt()] == [STOPPED, None]
    changing = Call(tmp_path / "changing", lambda: function(True))
    assert changing.attempt(at_tick=2) is STOPPED
    with pytest.raises(CheckpointMismatchError, match=r"Write state\['held'\] in place"):
        changing.attempt()


def test_items_may_lie_in_another_temporary_folder(tmp_path):
    def function():
        with tempfile.TemporaryDirectory() as folder:
            return [tick() or path[-1] for path in steps([f"{folder}/{n}" for n in "abc"], {})]

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert call.attempt() == ["c"]


class Net:
    weight = 0

    def state_dict(self):
        return {"weight": self.weight}

    def load_state_dict(self, saved):
        self.weight = saved["weight"]


def test_objects_inside_containers_are_restored_in_place(tmp_path):
    def function():
        first, second, array, log = Net(), Net(), np.zeros(1), []
        state = {"all": {"log": log, "nets": {"g": first}, "pairs": [(second, array)]}}
        for _ in steps(4, state):
            tick()
            first.weight += 1
            second.weight += 2
            array += 3
            log += range(6000)
        return first.weight, second.weight, array[0], len(log)

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert call.attempt() == (4, 8, 12, 24_000)


class Meter:
    total = 0


def test_plain_objects_are_restored_in_place(tmp_path):
    pandas, linear = map(pytest.importorskip, ["pandas", "sklearn.linear_model"])

    def function():
        meter, totals = Meter(), SimpleNamespace(fresh=True)
        table, model = pandas.DataFrame({"x": [0] * 4}), linear.SGDRegressor(random_state=0)
        for step in steps(4, {"all": [meter, totals, table, model]}):
            tick()
            meter.total += 1
            vars(totals).pop("fresh" if step == 0 else "", None)
            table.loc[step, "x"] = meter.total
            model.partial_fit([[step]], [1])
        return meter.total, vars(totals), table["x"].tolist(), model.coef_.tolist()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert call.attempt() == function()


@dataclasses.dataclass(slots=True)
class Slotted:
    total: int = 0


class Ring(list):
    total = 0


class Logged(Meter):
    def __init__(self):
        self.lock, self.file = threading.Lock(), open(os.devnull, "a")  # noqa: SIM115


class Lean(Logged):
    def __getstate__(self):
        return {"total": self.total}


@pytest.mark.parametrize("make", [Slotted, Ring, Logged, Lean])
@pytest.mark.parametrize("hold", [lambda it: it, lambda it: SimpleNamespace(parts=[it])])
def test_an_object_goes_on_through_any_reference(tmp_path, make, hold):
    def function():
        meter = make()
        for _ in steps(4, {"held": hold(meter)}):
            tick()
            meter.total += 1
        return meter.total, not isinstance(meter, Logged) or meter.file.writable()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert (call.attempt(), call.ticks) == ((4, True), 4)


def test_a_model_inside_a_trainer_is_restored_in_place_and_whole(tmp_path):
    def function():
        trainer = Meter()
        trainer.net = net = Net()
        for step in steps(4, {"trainer": trainer}):
            tick()
            trainer.net.weight += 1
            trainer.net.seen = [*getattr(trainer.net, "seen", []), step]
        return vars(net)

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert call.attempt() == {"weight": 4, "seen": [0, 1, 2, 3]}


@pytest.mark.parametrize("is_held_again", [True, False])
def test_objects_deep_in_a_huge_state_are_restored_in_place(tmp_path, is_held_again):
    def function():
        agents = [SimpleNamespace(log=[], wealth=np.zeros(1), net=None) for _ in range(12_000)]
        agents[-3].net = Net()
        leader, log = agents[-1], agents[-2].log
        held = [agents[-4]] if is_held_again or call.attempts == 1 else []
        for step in steps(4, {"agents": agents}):
            tick()
            leader.wealth += 1
            log.append(step)
            agents[-3].net.weight += 1
        return agents[-1].wealth[0], agents[-2].log, agents[-3].net.weight, len(held)

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert call.attempt() == (4, [0, 1, 2, 3], 4, is_held_again)


@pytest.mark.parametrize("wrap", [lambda todo: todo, lambda todo: map(int, todo)])
def test_a_work_list_may_grow(tmp_path, wrap):
    def function():
        state = {"todo": [1]}
        for number in steps(wrap(state["todo"]), state):
            tick()
            if number < 10:
                state["todo"].append(number + 1)
        return state["todo"]

    call = Call(tmp_path, function)
    assert call.disturbed(seed=0, within=4) == list(range(1, 11))
    assert call.ticks == 10


def drawing(items, from_step):
    state = {"total": 0}
    random.seed(0)
    for step, item in steps(enumerate(items()), state):
        tick()
        state["total"] += item + (step >= from_step and random.random())
    return state["total"]


def wander():
    return itertools.accumulate(random.random() for _ in range(12))


def test_a_shared_generator_is_refused_early(tmp_path):
    call = Call(tmp_path, lambda: drawing(wander, from_step=0))
    with pytest.raises(ValueError, match="a generator of its own"):
        call.attempt()
    assert call.ticks == 1


def test_a_generator_that_is_shared_later_is_refused_on_resuming(tmp_path):
    call = Call(tmp_path, lambda: drawing(wander, from_step=6))
    assert call.attempt(at_tick=9) is STOPPED
    with pytest.raises(ValueError, match="a generator of its own"):
        call.attempt()


@pytest.mark.parametrize(
    ("items", "from_step"), [(wander, 99), (lambda: map(random.uniform, range(12), [0] * 12), 0)]
)
def test_items_that_draw_harmlessly_resume(tmp_path, items, from_step):
    call = Call(tmp_path, lambda: drawing(items, from_step))
    assert call.disturbed(seed=0, within=5) == drawing(items, from_step)


@pytest.mark.parametrize(("job", "times"), [("1", 1), ("", 0)])
def test_a_child_of_a_job_says_once_that_it_saves_nothing(job, times):
    code = "import jobkit; list(jobkit.steps(1, {})); list(jobkit.steps(1, {}))"
    environment = os.environ | {"JOBKIT_JOB": job}
    child = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (child.returncode, child.stderr.count(b"tasks_per_node")) == (0, times)


@pytest.mark.slow
def test_a_sequence_skips_its_finished_calls(tmp_path):
    def plain(name):
        print("ran", name)
        return name

    def looping(start):
        print("ran", start)
        state = {"x": start}
        for step in steps(4, state):
            state["x"] += 1
            if step == 1:
                jobkit.JobEnvironment().requeue()
        return state["x"]

    sequence, shared = FunctionSequence(), []
    sequence.add(plain, "a")
    sequence.add(list.append, shared, 1)
    sequence.add(looping, 10)
    sequence.add(plain, "b")
    sequence.add(looping, 20)
    sequence.add(len, shared)
    job = jobkit.AutoExecutor(tmp_path, cluster="local").submit(sequence)
    assert job.result(60) == ["a", None, 14, "b", 24, 1]
    assert job.stdout().split()[1::2] == ["a", "10", "10", "b", "20", "20"]
