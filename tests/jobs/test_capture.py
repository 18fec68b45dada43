"""Arguments are captured when they are handed over, and stored once."""

import functools
import itertools
import os

import numpy as np
import pytest

import jobkit
from tests import work


@pytest.fixture
def debug(folder):
    return jobkit.DebugExecutor(folder)


def _disk_use(folder):
    files = {
        path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()
    }
    return sum(files.values()), len(files)


def test_later_changes_do_not_reach_a_call(debug):
    config = {"x": 0}

    def changing():
        for config["x"] in range(3):
            yield config

    jobs = debug.map_array(lambda c: (c["x"], config["x"]), changing())
    assert [x for x, _ in jobs.results()] == [0, 1, 2]
    with debug.batch():
        jobs = [debug.submit(dict, entry) for entry in changing()]
    assert [job.result()["x"] for job in jobs] == [0, 1, 2]


def test_calls_never_see_each_others_changes(local):
    seen = []

    def call(shared):
        shared.append(1)
        seen.append(1)
        return len(shared), len(seen)

    assert local.map_array(call, [[]] * 4, workers=1).results() == [(1, 1)] * 4


def test_arguments_still_point_into_what_they_share(debug):
    model = {"weights": [1.0]}
    optimizers = [{"of": model["weights"]} for _ in range(3)]
    sweep = debug.map_array(lambda m, o: m["weights"] is o["of"], [model] * 3, optimizers)
    assert sweep.results() == [True] * 3


@pytest.mark.parametrize("big", [np.arange(250_000.0), list(map(float, range(230_000)))], ids=type)
@pytest.mark.parametrize("way", ["closure", "argument", "repeat", "alternating", "batch", "submit"])
def test_two_megabytes_are_stored_once(debug, folder, big, way):
    def pick(data, index):
        return data[index]

    indices = range(20)
    if way == "closure":
        jobs = debug.map_array(lambda index: big[index], indices)
    elif way == "argument":
        jobs = debug.map_array(pick, [big] * 20, indices)
    elif way == "repeat":
        jobs = debug.map_array(pick, itertools.repeat(big), indices)
    elif way == "alternating":
        jobs = debug.map_array(pick, [range(20), big] * 10, indices)
    elif way == "batch":
        jobs = debug.submit_array(functools.partial(pick, big, index) for index in indices)
    else:
        jobs = [debug.submit(pick, big, index) for index in indices]
    assert _disk_use(folder)[0] < 4_000_000
    assert jobs[19].result() == 19


def test_an_object_that_some_calls_repeat_is_pickled_once(debug):
    pickled = []

    class Dataset:
        def __reduce__(self):
            pickled.append(self)
            return str, (id(self),)

    datasets = [Dataset(), Dataset()] * 50
    sweep = debug.map_array(lambda data, config: data, datasets, [{"i": i} for i in range(100)])
    assert pickled == datasets[:2]
    assert sweep.results() == [str(id(dataset)) for dataset in datasets]


def test_a_thousand_calls_take_few_files(debug, folder):
    debug.map_array(work.square, range(1000))
    assert _disk_use(folder)[1] < 10


def test_large_values_round_trip(executor):
    data = {
        "array": np.arange(3e6).reshape(1000, -1).T,
        "raw": os.urandom(200_000),
        "n": [*range(99_999)],
    }
    back = executor.submit(dict, data).result()
    assert np.array_equal(back.pop("array"), data.pop("array"))
    assert back == data


def test_inputs_of_different_lengths_are_refused(debug):
    with pytest.raises(ValueError, match=r"different lengths: \[2, 3\]"):
        debug.map_array(work.add, [1, 2], [1, 2, 3])
    assert debug.map_array(work.add, [], []).results() == []


def test_absurd_sizes_are_refused_at_once(debug, local):
    with pytest.raises(ValueError, match="at most 20,000,000 calls"):
        debug.map_array(int, range(10**12))
    with pytest.raises(ValueError, match="at most 1024 ranks"):
        local.options(tasks_per_node=10**6).submit(int)


def test_a_batch_leaves_at_its_end(debug, folder):
    with debug.batch():
        job = debug.submit(int)
        with pytest.raises(RuntimeError, match="allow_implicit_submissions"):
            job.result()
        with pytest.raises(RuntimeError, match="cannot nest"), debug.batch():
            pass
        with pytest.raises(RuntimeError, match="one set of parameters"):
            debug.update_parameters(nodes=1)
        with pytest.raises(TypeError, match="generator"):
            debug.submit(list, (x for x in "ab"))
        other = debug.submit(str)
    assert (job.result(), other.result(), len(jobkit.open(folder))) == (0, "", 1)


def test_a_batch_may_leave_early(debug, folder):
    with debug.batch(allow_implicit_submissions=True):
        first = debug.submit(work.square, 3)
        second = debug.submit(work.square, first)
    assert (second.result(), len(jobkit.open(folder))) == (81, 2)


def test_an_exception_drops_the_batch(debug, folder):
    with pytest.raises(KeyError), debug.batch():
        job = debug.submit(int)
        raise KeyError
    with pytest.raises(RuntimeError, match="never submitted"):
        job.result()
    assert len(jobkit.open(folder)) == 0


def test_a_job_inside_an_rsync_snapshot_runs_the_copy(local, tmp_path, run_script):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/mine.py").write_text("def where():\n    return __file__\n")
    script = """
        import os, subprocess, jobkit
        os.chdir("project")
        subprocess.run("git init -q && git add .", shell=True, check=True)
        executor = jobkit.LocalExecutor("../logs")
        with jobkit.helpers.RsyncSnapshot(os.path.abspath("../copy")):
            job = executor.submit(lambda: __import__("mine").where())
        print(job.result())
    """
    assert run_script(script) == str(tmp_path / "copy/mine.py")
