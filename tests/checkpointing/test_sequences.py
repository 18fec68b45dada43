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


_PACKAGE = """
import contextlib
LIMIT, options, registry, _level, _backend = 1, {}, [], 1, "slow"
def get_level(): return _level
def set_level(level): globals().update(_level=level)
def use(backend): globals().update(_backend=backend)
def backend(): return _backend
def score(): return 1
set_quiet = contextlib.nullcontext
"""
_SETTING_SCRIPT = """
    import os, sys, jobkit
    sys.path.append(os.path.abspath("site-packages"))
    def readable(names):
        import decimal, numpy as np, package, plugin
        from package import set_level
        print(names.pop(), file=sys.stderr)
        np.seterr(divide="raise")
        decimal.setcontext(decimal.Context(prec=3))
        package.LIMIT = 2
        set_level(3)
        with package.set_quiet():
            pass
    def unreadable(names):
        import helper
        print(names.pop(), file=sys.stderr)
        helper.Patcher().patch()
    def selecting(names):
        import package as alias
        print(names.pop(), file=sys.stderr)
        alias.use("fast")
        alias.options["depth"] = 4
    def report():
        for _ in jobkit.steps(2, {}) if STEPS else [0]:
            if not jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
        import decimal, numpy, package
        return (
            numpy.geterr()["divide"], decimal.getcontext().prec, package.LIMIT, package.get_level(),
            package.registry, package.score(), package.backend(), package.options,
        )
    STEPS = sys.argv[1] == "steps"
    sequence = jobkit.helpers.FunctionSequence()
    for function in (readable, unreadable, selecting):
        sequence.add(function, [function.__name__])
    sequence.add(report)
    job = jobkit.LocalExecutor("logs").submit(sequence)
    print(job.result(60)[-1], *map(job.stderr().split().count, ["readable", "selecting"]))
"""
_HELPER = """
import package
class Patcher:
    def patch(self):
        package.score = lambda: 5
"""


@pytest.mark.slow
@pytest.mark.parametrize("saving", ["protocol", "steps"])
def test_settings_inside_installed_packages_are_not_lost(run_script, tmp_path, saving):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/package.py").write_text(_PACKAGE)
    (tmp_path / "site-packages/plugin.py").write_text("import package; package.registry += [6]")
    (tmp_path / "helper.py").write_text(_HELPER)
    expected = ("raise", 3, 2, 3, [6], 5, "fast", {"depth": 4})
    assert run_script(_SETTING_SCRIPT, saving) == f"{expected} 1 2"


@pytest.mark.slow
def test_the_settings_of_torch_are_put_back_without_running_a_call_again(run_script):
    pytest.importorskip("torch")
    script = """
        import sys, jobkit
        def configure():
            import torch.backends.cudnn as cudnn, torch
            print("configure")
            torch.set_default_dtype(torch.float64)
            torch.use_deterministic_algorithms(True)
            torch.set_grad_enabled(False)
            torch.manual_seed(0)
            cudnn.benchmark = True
        def report():
            if not jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
            import torch
            exact, grad = torch.are_deterministic_algorithms_enabled(), torch.is_grad_enabled()
            return str(torch.zeros(1).dtype), exact, grad, torch.backends.cudnn.benchmark
        sequence = jobkit.helpers.FunctionSequence()
        sequence.add(configure)
        sequence.add(report)
        job = jobkit.LocalExecutor("logs").submit(sequence)
        print(*job.result(120)[-1], job.stdout().split())
    """
    assert run_script(script) == "torch.float64 True False True ['configure']"


@pytest.mark.slow
def test_calls_that_each_make_their_own_setting_are_skipped(run_script):
    script = """
        import jobkit, atexit
        def work(name):
            atexit.register(int)
            if name == "last" and not jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
            print(name)
        sequence = jobkit.helpers.FunctionSequence()
        for name in ("first", "second", "last"):
            sequence.add(work, name)
        job = jobkit.LocalExecutor("logs").submit(sequence)
        print(job.result(60) and job.stdout().split())
    """
    assert run_script(script) == "['first', 'second', 'last']"
