"""Running a sweep again under its key."""

import pytest

import jobkit
from tests import work


def test_only_the_new_and_the_failed_are_submitted(executor, tmp_path):
    gate, runs = work.Gate(tmp_path), tmp_path / "runs"

    def call(x):
        work.note(runs, x)
        if x == "fails once" and work.notes(runs).count(x) == 1:
            work.fail()
        return gate() if x == "live" else x

    first = executor.map_array(call, ["a", "fails once", "a", "dropped", "live"], key="k")
    for job in first[:4]:
        job.wait()
    second = executor.map_array(call, ["live", "a", "new", "a", "a", "fails once"], key="k")
    assert (second[0], second[1], second[3]) == (first[4], first[0], first[2])
    gate.open()
    assert second.results() == [0, "a", "new", "a", "a", "fails once"]
    assert jobkit.open(executor.folder)["k"] == second
    assert executor.map_array(call, ["dropped"], key="k")[0] is first[3]
    assert sorted(work.notes(runs)) == ["a"] * 3 + ["dropped"] + ["fails once"] * 2 + [
        "live",
        "new",
    ]


_CELL = """
    import dataclasses, sys, numpy, jobkit
    SCALE = int(sys.argv[1])
    @dataclasses.dataclass
    class Config:
        tags: set
        weights: numpy.ndarray
    def fit(config):
        with open("runs", "a") as file:
            file.write("ran\\n")
        return len(config.tags) * SCALE
    configs = [Config({"a", "b", str(i)}, numpy.arange(i)) for i in range(3)]
    try:
        sweep = jobkit.LocalExecutor("logs").map_array(fit, configs, key="k", on_change=sys.argv[2])
        print(sweep.results())
    except jobkit.CodeChangedError as error:
        print(error)
"""


@pytest.mark.slow
def test_across_processes_and_changes_of_code(run_script, tmp_path):
    assert run_script(_CELL, 1, "raise", PYTHONHASHSEED="1") == "[3, 3, 3]"
    assert run_script(_CELL, 1, "raise", PYTHONHASHSEED="2") == "[3, 3, 3]"
    refusal = run_script(_CELL, 2, "raise")
    assert "What changed: global SCALE" in refusal
    assert "on_change='redo'" in refusal
    assert run_script(_CELL, 2, "keep") == "[3, 3, 3]"
    assert len(work.notes(tmp_path / "runs")) == 3
    assert run_script(_CELL, 2, "redo") == run_script(_CELL, 2, "raise") == "[6, 6, 6]"
    assert len(work.notes(tmp_path / "runs")) == 6


def test_another_function_under_the_same_key(folder):
    executor = jobkit.DebugExecutor(folder)
    executor.map_array(abs, [-2], key="k").wait()
    with pytest.raises(jobkit.CodeChangedError):
        executor.map_array(work.square, [-2], key="k")


def test_a_retry_is_found_under_the_key(folder):
    executor = jobkit.DebugExecutor(folder)
    executor.map_array(work.fail, ["a", "b"], key="k").wait().retry(fn=len).wait()
    assert executor.map_array(len, ["b"], key="k")[0].state == "COMPLETED"
    with pytest.raises(jobkit.CodeChangedError):
        executor.map_array(work.fail, ["a"], key="k")


def test_five_processes_racing_on_one_key(executor, start_script, tmp_path):
    script = """
        import os, sys, time, jobkit
        def call(x):
            with open("runs", "a") as file:
                file.write(f"{x}\\n")
            return x
        executor = jobkit.AutoExecutor("logs", cluster=sys.argv[1])
        open(f"ready{sys.argv[2]}", "w").close()
        while sum(name.startswith("ready") for name in os.listdir()) < 5:
            time.sleep(0.001)
        print(sum(executor.map_array(call, range(4 + int(sys.argv[2]) % 2), key="k").results()))
    """
    racers = [start_script(script, executor.cluster, number) for number in range(5)]
    assert [racer.communicate()[0] for racer in racers] == ["6\n", "10\n", "6\n", "10\n", "6\n"]
    assert sorted(work.notes(tmp_path / "runs")) == list("01234")


@pytest.mark.slow
def test_a_module_beyond_the_search_for_sources_is_not_changed_silently(run_script, tmp_path):
    script = """
        import importlib, os, sys, jobkit
        def call(name, edit):
            if edit:
                os.system("echo VALUE = 2 > a/b/c/d/deep.py")
            return importlib.import_module(name).VALUE
        executor = jobkit.LocalExecutor("logs")
        try:
            edits = [sys.argv[1] == "edit"]
            print(executor.map_array(call, ["a.b.c.d.deep"], edits, key="k").results())
        except Exception as error:
            print(type(error).__name__, error)
    """
    (tmp_path / "a/b/c/d").mkdir(parents=True)
    (tmp_path / "a/b/c/d/deep.py").write_text("VALUE = 1")
    assert run_script(script, "keep") == run_script(script, "keep") == "[1]"
    assert "deep.py has changed since the job was submitted" in run_script(script, "edit")
    assert run_script(script, "keep").startswith("CodeChangedError")


@pytest.mark.slow
def test_a_module_that_is_imported_by_a_computed_name(run_script, tmp_path):
    script = """
        import importlib, jobkit
        def call(name):
            return importlib.import_module(name).VALUE
        try:
            print(jobkit.LocalExecutor("logs").map_array(call, ["plugin"], key="k").results())
        except jobkit.CodeChangedError as error:
            print(error)
    """
    for source in ("VALUE = 1\n", "VALUE = 1  # a comment\n"):
        (tmp_path / "plugin.py").write_text(source)
        assert run_script(script) == "[1]"
    (tmp_path / "plugin.py").write_text("VALUE = 22\n")
    assert "plugin.py" in run_script(script)
