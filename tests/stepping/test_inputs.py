"""A value that differs on a restart is refused if the result would mix the two, and only then."""

import argparse
import dataclasses
import functools
import json
import logging
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jobkit
from jobkit.worker.stepping.loop import steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from tests.stepping.attempts import STOPPED, Call, tick

RATE = None


@dataclasses.dataclass
class Config:
    folder: object
    rate: float = 0.5
    kind: object = np.dtype("float32")


class Model:
    def __init__(self, config):
        self.config = config
        self.weights = np.random.normal(size=4)

    def learn(self, batch):
        self.weights -= self.config.rate * (self.weights - batch)

    def export(self, folder):
        np.save(folder / "weights", self.weights)


class Trainer:
    def __init__(self, config):
        self.config = config
        self.state = {"total": 0.0}

    def fit(self):
        for step in steps(6, self.state):
            self.take(step)
        return self.state["total"]

    def take(self, step):
        tick()
        self.state["total"] += self.config.rate * step
        (self.config.folder / "progress").write_text(str(self.state["total"]))


def fresh_folder(home):
    folder = home / f"run{len(list(home.glob('run*')))}"
    folder.mkdir()
    return folder


def claim(home):
    """The next piece of work that nobody has begun."""
    return int(fresh_folder(home).name[3:]) + 1


def shards(home):
    paths = [home / f"shard{number}.npy" for number in range(2)]
    for number, path in enumerate(paths):
        np.save(path, np.arange(100) + number)
    return paths


def fit(model, batches=(1, 2, 3)):
    for _ in steps(6, {"model": model}):
        tick()
        for batch in batches:
            model.learn(batch)
    return model.weights.sum()


def seed_everything(value):
    np.random.seed(value)


def as_a_seed(home):
    seed = claim(home)
    seed_everything(seed)
    return {seed: fit(Model(Config(home)))}


def in_a_configuration(home):
    np.random.seed(0)
    config = Config(home, rate=0.1 * claim(home))
    return Trainer(config).fit()


def among_many_options(home):
    options = {f"option{number}": number for number in range(200)}
    return Trainer(argparse.Namespace(**options, folder=home, rate=claim(home))).fit()


def as_the_name_of_data(home):
    np.random.seed(0)
    shard = shards(home)[claim(home) - 1]
    return fit(Model(Config(home)), list(np.load(shard)))


def in_steps_that_only_write(home):
    shard = shards(home)[claim(home) - 1]
    for row in steps(6, {}):
        tick()
        np.save(home / f"{shard.stem}.{row}", np.load(shard)[row] * 2)


def beside_its_name(home):
    def next_task():
        number = claim(home)
        return {"name": f"trial{number}", "seed": number}

    task = next_task()
    seed_everything(task["seed"])
    return task["name"], fit(Model(Config(home)))


def in_a_lambda(home):
    beta, state = claim(home), {"total": 0}
    energy = lambda x: beta * x  # noqa: E731
    for step in steps(6, state):
        tick()
        state["total"] += energy(step)


def as_the_order_of_a_long_list(home):
    ids, state = random.Random(claim(home)).sample(range(600), 600), {"seen": []}
    for step in steps(6, state):
        tick()
        state["seen"] += ids[100 * step : 100 * step + 100]


def in_each_outer_step(home):
    state = {"total": 0}
    for _ in steps(3, state):
        task = {"rate": claim(home)}
        for _ in steps(2, state):
            tick()
            state["total"] += task["rate"]


def as_the_last_step(home):
    last = claim(home) + 3
    for step in steps(6, {}):
        tick()
        if step == last:
            break


def as_files_that_may_be_missing(home):
    path, state = shards(home)[claim(home) - 1], {"total": 0}
    for step in steps(6, state):
        tick()
        if path.exists():
            state["total"] += np.load(path)[step]


def as_the_place_of_all_output(home):
    folder = fresh_folder(home)
    for step in steps(6, {}):
        tick()
        (folder / f"{step}.txt").write_text("done")


def as_a_filter(home):
    parity, state = claim(home) % 2, {"kept": []}
    for step in steps(6, state):
        tick()
        if step % 2 != parity:
            continue
        state["kept"].append(step)


def in_a_branch(home):
    mode, state = ["baseline", "ours"][claim(home) - 1], {"total": 0}
    for _ in steps(6, state):
        tick()
        if mode == "ours":
            state["total"] += 1


def in_a_closure(home):
    def take_step():
        tick()
        state["total"] += rate

    rate, state = claim(home), {"total": 0}
    for _ in steps(6, state):
        take_step()


def add_rate(state):
    state["total"] += RATE


def as_a_global(home):
    global RATE
    RATE, state = claim(home), {"total": 0}
    for _ in steps(6, state):
        tick()
        add_rate(state)


def before_a_while(home):
    rate, state = claim(home), {"total": 0}
    while state["total"] < 100:
        for _ in steps(6, state):
            tick()
            state["total"] += rate


def through_a_partial(home):
    np.random.seed(0)
    rate = claim(home)
    return functools.partial(fit, Model(Config(home)))([rate] * 100)


def as_unseeded_data(home):
    np.random.seed(0)
    data = np.random.default_rng().normal(size=100)
    return fit(Model(Config(home)), data)


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (as_a_seed, "seed"),
        (in_a_configuration, "config.rate"),
        (among_many_options, "self.config.rate"),
        (as_the_name_of_data, "shard"),
        (in_steps_that_only_write, "shard"),
        (beside_its_name, "task.seed"),
        (in_a_lambda, "beta"),
        (as_the_order_of_a_long_list, "ids"),
        (in_each_outer_step, "task.rate"),
        (as_the_last_step, "last"),
        (as_files_that_may_be_missing, "path"),
        (as_the_place_of_all_output, "folder"),
        (as_a_filter, "parity"),
        (in_a_branch, "mode"),
        (in_a_closure, "rate"),
        (as_a_global, "RATE"),
        (before_a_while, "rate"),
        (through_a_partial, "rate"),
        (as_unseeded_data, "data"),
    ],
)
def test_other_work_in_the_middle_of_a_loop_is_refused(tmp_path, function, culprit):
    call = Call(tmp_path, lambda: function(tmp_path))
    assert call.attempt(at_tick=3) is STOPPED
    with pytest.raises(CheckpointMismatchError, match=rf"value of {culprit}, .* test_inputs.py:\d"):
        call.attempt()
    assert call.ticks == 3


def a_folder_in_a_configuration(home):
    return Trainer(Config(fresh_folder(home))).fit()


def a_folder_that_the_model_keeps(home):
    np.random.seed(0)
    options = argparse.Namespace(rate=0.5, out=fresh_folder(home), kind=np.dtype("int8"))
    model = Model(options)
    total = fit(model)
    model.export(options.out)
    return total


def a_folder_for_logs(home):
    folder, state = fresh_folder(home), {"losses": []}
    logger = logging.getLogger(folder.name)
    logger.addHandler(logging.FileHandler(folder / "log"))
    for step in steps(6, state):
        tick()
        state["losses"].append(1 / (step + 1))
        row = {"loss": state["losses"][-1], "run": folder.name}
        logger.warning("%s", state["losses"])
        np.save(folder / f"{len(state['losses'])}", state["losses"])
        with open(folder / "metrics", "a") as file:
            json.dump(row, file)
    state["folder"] = folder
    return state["losses"]


def a_folder_with_nothing_to_load(home):
    saved, state = fresh_folder(home) / "last.json", {"total": 0}
    if saved.exists():
        state.update(json.loads(saved.read_text()))
    for step in steps(6, state):
        tick()
        state["total"] += step
        saved.write_text(json.dumps(state))
    return state["total"]


def a_folder_in_each_item(home):
    folder, state = fresh_folder(home), {"rates": []}
    trials = [{"rate": rate, "out": folder / str(rate)} for rate in range(6)]
    for number, trial in steps(enumerate(trials), state):
        tick()
        state["rates"].append(number * trial["rate"])
        trial["out"].touch()
    return state["rates"]


def a_seed_that_is_not_read_again(home):
    seed = random.SystemRandom().randrange(2**30)
    print(seed)
    seed_everything(seed)
    return bool(fit(Model(Config(home))))


def the_best_score_on_disk(home):
    best, state = claim(home) / 10, {"score": 0.0}
    for _ in steps(6, state):
        tick()
        state["score"] += 0.125
        if state["score"] > best:
            best = state["score"]
            (home / "best").write_text(json.dumps(state))
    return state["score"]


def a_folder_that_libraries_are_given(home):
    options = argparse.Namespace(
        out=fresh_folder(home), seed=random.SystemRandom().randrange(99999)
    )
    random.seed(options.seed)
    scale, state = functools.partial(lambda x, _: 2 * x, _=options), {"total": 0}
    for step in steps(6, state):
        tick()
        state["total"] += scale(step)
        if options.out is not None:
            state["last"] = options.out / f"{step}.json"
            state["last"].write_text(str(step))
    return state["total"]


def a_score_that_is_read_back(home):
    def evaluate(prediction, folder):
        (folder / "prediction").write_text(str(prediction))
        return int((folder / "prediction").read_text())

    folder, state = fresh_folder(home), {"scores": []}
    for step in steps(6, state):
        tick()
        state["scores"].append(evaluate(step, folder))
    return state["scores"]


def data_that_is_staged(home):
    copy, state = fresh_folder(home) / "data.npy", {"total": 0}
    shutil.copy(shards(home)[0], copy)
    for step in steps(6, state):
        tick()
        state["total"] += np.load(copy)[step]
    return state["total"]


def a_number_of_workers(home):
    num_workers, state = claim(home), {"total": 0}
    with ThreadPoolExecutor(num_workers) as pool:
        for step in steps(6, state):
            tick()
            state["total"] += sum(pool.map(abs, range(step)))
    return state["total"]


def a_value_that_is_declared_harmless(home):
    options, state = {"chunk": claim(home)}, {"total": 0}
    for _ in steps(3, state, may_differ="options['chunk']"):
        for _ in steps(2, state):
            tick()
            state["total"] += sum(map(len, np.array_split(range(12), options["chunk"])))
    return state["total"]


def leftovers_of_skipped_steps(home):
    options, scratch, state = argparse.Namespace(rate=0), np.zeros(2), {"total": 0}
    for epoch in steps(3, state):
        for step in steps(2, state):
            tick()
            options.rate = 1 / (1 + epoch + step)
            scratch[:] = options.rate
            state["total"] += options.rate * scratch.sum()
    return state["total"]


def a_list_of_what_is_left(home):
    left, total = [rate for rate in (1, 2, 3) if not (home / f"{rate}.done").exists()], 0
    for rate in left:
        for _ in steps(2, state := {"total": 0}):
            tick()
            state["total"] += rate
        (home / f"{rate}.done").write_text(str(total := state["total"]))
    if total == 6:
        for path in home.glob("*.done"):
            path.unlink()
    return total


def a_count_of_what_is_done(home):
    done = len(list(home.glob("*.done")))
    is_done = {fold: fold < done for fold in range(3)}
    for fold in range(3):
        if fold < done:
            continue
        if not is_done[fold]:
            for _ in steps(2, state := {"total": 0}):
                tick()
                state["total"] += fold
            (home / f"{fold}.done").touch()
    for path in home.glob("*.done"):
        path.unlink()
    return state["total"]


def a_duration(home):
    began, state = time.perf_counter_ns(), {"times": []}
    for _ in steps(6, state):
        tick()
        state["times"].append(time.perf_counter_ns() - began)
    return len(state["times"])


def a_deadline(home):
    deadline, state = time.time() + 3600, {"done": 0}
    for _ in steps(6, state):
        tick()
        state["done"] += time.time() < deadline
    return state["done"]


def unseeded_weights(home):
    weights = np.random.default_rng().normal(size=4)
    for _ in steps(6, {"weights": weights}):
        tick()
        weights *= 0
    return weights.any()


@pytest.mark.parametrize(
    "function",
    [
        a_folder_in_a_configuration,
        a_folder_that_the_model_keeps,
        a_folder_for_logs,
        a_folder_with_nothing_to_load,
        a_folder_in_each_item,
        a_seed_that_is_not_read_again,
        the_best_score_on_disk,
        a_folder_that_libraries_are_given,
        a_score_that_is_read_back,
        data_that_is_staged,
        a_number_of_workers,
        a_value_that_is_declared_harmless,
        leftovers_of_skipped_steps,
        a_list_of_what_is_left,
        a_count_of_what_is_done,
        a_duration,
        a_deadline,
        unseeded_weights,
    ],
)
def test_the_same_work_resumes_whatever_else_differs(tmp_path, function):
    call = Call(tmp_path / "stopped", lambda: function(tmp_path))
    assert call.attempt(at_tick=3) is STOPPED
    assert call.attempt() == Call(tmp_path / "undisturbed", call.function).attempt()
    assert call.ticks == 6


def test_may_differ_takes_names():
    with pytest.raises(TypeError, match="may_differ takes names"):
        steps(1, {}, may_differ=True)


def test_without_a_source_a_value_that_differs_is_refused(tmp_path):
    scope = {"steps": steps, "tick": tick}
    exec("def train(rate):\n for _ in steps(6, {}): tick()", scope)
    call = Call(tmp_path, lambda: scope["train"](claim(tmp_path)))
    assert call.attempt(at_tick=3) is STOPPED
    with pytest.raises(CheckpointMismatchError, match=r"value of rate.* without its source"):
        call.attempt()


@pytest.mark.slow
def test_a_job_that_claims_other_work_after_a_stop_keeps_its_checkpoint(executor, tmp_path):
    def function():
        rate, state = claim(tmp_path), {"rates": []}
        for step in jobkit.steps(4, state):
            state["rates"].append(rate)
            if step == 1:
                jobkit.JobEnvironment().requeue()
        return state["rates"]

    job = executor.submit(function)
    assert "another value of rate," in str(job.exception(120))
    for folder in tmp_path.glob("run?"):
        folder.rmdir()
    job = job.retry()
    assert job.result(120) == [1, 1, 1, 1]
    assert "from step 2" in job.stderr()
