"""A sequence that skips its finished calls returns what an undisturbed one returns."""

import pytest

_LIBRARY = """
import threading
RATE, GONE, SEEN, LOCK, MISSING = 1, 1, [], None, object()
class Settings:
    depth = 1
def is_missing(value=MISSING):
    return value is MISSING
"""
_SCRIPT = """
    import os, random, sys, threading, jobkit, library
    COUNT = 0
    class Config:
        width = 1
    def ran(name):
        print(name, file=sys.stderr)
    def configure():
        ran("configure")
        import late
        library.RATE, late.RATE, library.Settings.depth = 2, 3, 4
        library.SEEN.append(5)
        del library.GONE
        os.environ["DATA"] = "6"
        random.seed(7)
    def look(options):
        ran("look")
    def deepen(options):
        options["inner"].append(8)
    def count():
        global COUNT
        COUNT += 9
    def widen():
        Config.width += 9
    def lock():
        library.LOCK = threading.Lock()
    def stop():
        if not jobkit.JobEnvironment().attempt:
            jobkit.JobEnvironment().requeue()
    def stop_in_steps():
        for _ in jobkit.steps(2, {}):
            stop()
    def report(holder):
        import late
        return (
            library.RATE, late.RATE, library.Settings.depth, library.SEEN, os.environ["DATA"],
            random.random() == random.Random(7).random(), holder, COUNT, Config.width,
            hasattr(library, "GONE"), late.is_missing(), library.LOCK is not None,
        )
    sequence, inner = jobkit.helpers.FunctionSequence(), []
    sequence.add(configure)
    sequence.add(look, {"inner": inner})
    sequence.add(deepen, {"inner": inner})
    for name in ("count", "widen", *sys.argv[1:]):
        sequence.add(globals()[name])
    sequence.add(report, [inner])
    job = jobkit.LocalExecutor("logs").submit(sequence)
    print(job.result(60)[-1], len(job.attempts), end=" ")
    print(*map(job.stderr().split().count, ["configure", "look"]))
"""


_LOADING_SCRIPT = """
    import importlib.util, os, sys, jobkit
    def extend_path():
        sys.path.append(os.path.abspath("third-party"))
    def extend_path_and_import():
        extend_path()
        import vendored
    def load_file():
        spec = importlib.util.spec_from_file_location("vendored", os.path.abspath(FILE))
        sys.modules["vendored"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["vendored"])
    def report():
        for _ in jobkit.steps(2, {}):
            if not jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
        import vendored
        return vendored.DEFAULT.depth
    FILE = "third-party/vendored.py"
    sequence = jobkit.helpers.FunctionSequence()
    sequence.add(globals()[sys.argv[1]])
    sequence.add(report)
    print(jobkit.LocalExecutor("logs").submit(sequence).result(60))
"""


@pytest.mark.slow
@pytest.mark.parametrize("first", ["extend_path", "extend_path_and_import", "load_file"])
def test_a_finished_call_may_have_loaded_code_from_elsewhere(run_script, tmp_path, first):
    (tmp_path / "third-party").mkdir()
    (tmp_path / "third-party/vendored.py").write_text(_LIBRARY + "DEFAULT = Settings()")
    assert run_script(_LOADING_SCRIPT, first) == "[None, 1]"


@pytest.mark.slow
@pytest.mark.parametrize("calls", [["stop"], ["stop_in_steps"], ["lock", "stop"]])
def test_what_skipped_calls_changed_is_not_lost(run_script, tmp_path, calls):
    for name in ("library", "late"):
        (tmp_path / f"{name}.py").write_text(_LIBRARY)
    expected = (2, 3, 4, [5], "6", True, [[8]], 9, 10, False, True, "lock" in calls)
    # Without a save at the stop, a call as short as `look` may not have been recorded yet.
    assert run_script(_SCRIPT, *calls).startswith(f"{expected} 2 1" + " 1" * ("lock" not in calls))
