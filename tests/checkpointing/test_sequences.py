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
LIMIT, options, registry, _backend, _config = 1, {}, [], "slow", {"level": 1}
def set_level(level):
    _config["level"] = level
def use(backend):
    global _backend
    _backend = backend
def score(): return 1
def show(): return LIMIT, options, registry, _backend, _config, score()
"""
_HELPER = """
import package
class Patcher:
    def patch(self):
        package.score = lambda: 5
"""
_SETTING_SCRIPT = """
    import os, sys, jobkit
    sys.path.append(os.path.abspath("site-packages"))
    def configure():
        import decimal, logging, multiprocessing, warnings, numpy as np, plugin, helper
        import package as alias
        from package import set_level
        logging.basicConfig(filename="run.log", format="%(message)s", level="INFO")
        logging.info("configured")
        warnings.simplefilter("error", FutureWarning)
        multiprocessing.set_start_method("spawn")
        np.seterr(divide="raise")
        decimal.getcontext().prec = 3
        alias.LIMIT = 2
        alias.options["depth"] = 4
        alias.use("fast")
        set_level(3)
        helper.Patcher().patch()
    def report():
        for _ in jobkit.steps(2, {}) if STEPS else [0]:
            if not jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
        import decimal, logging, multiprocessing, warnings, numpy, package
        logging.info("reported")
        return (
            open("run.log").read().split(), warnings.filters[0][0], numpy.geterr()["divide"],
            multiprocessing.get_start_method(), decimal.getcontext().prec, package.show(),
        )
    STEPS = sys.argv[1] == "steps"
    sequence = jobkit.helpers.FunctionSequence()
    sequence.add(configure)
    sequence.add(report)
    job = jobkit.AutoExecutor("logs", cluster=sys.argv[2]).submit(sequence)
    print(job.result(90)[-1], len(job.attempts))
"""


@pytest.mark.slow
@pytest.mark.parametrize("saving", ["protocol", "steps"])
def test_settings_inside_installed_packages_are_not_lost(executor, run_script, tmp_path, saving):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/package.py").write_text(_PACKAGE)
    (tmp_path / "site-packages/plugin.py").write_text("import package; package.registry += [6]")
    (tmp_path / "helper.py").write_text(_HELPER)
    package = (2, {"depth": 4}, [6], "fast", {"level": 3}, 5)
    expected = (["configured", "reported"], "error", "raise", "spawn", 3, package)
    assert run_script(_SETTING_SCRIPT, saving, executor.cluster) == f"{expected} 2"


@pytest.mark.slow
def test_the_settings_of_the_usual_libraries_are_put_back(run_script):
    pytest.importorskip("torch")
    script = """
        import jobkit
        def configure():
            import pandas, sklearn, torch
            print("configure")
            torch.set_default_dtype(torch.float64)
            torch.use_deterministic_algorithms(True)
            torch.set_grad_enabled(False)
            torch.backends.cudnn.benchmark = True
            if torch.cuda.is_available():
                torch.cuda.set_device(0)
            pandas.set_option("display.max_rows", 7)
            sklearn.set_config(transform_output="pandas")
        def report():
            if not jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
            import pandas, sklearn, torch
            return (
                torch.zeros(1).dtype.itemsize, torch.are_deterministic_algorithms_enabled(),
                torch.is_grad_enabled(), torch.backends.cudnn.benchmark,
                pandas.options.display.max_rows, sklearn.get_config()["transform_output"],
            )
        sequence = jobkit.helpers.FunctionSequence()
        sequence.add(configure)
        sequence.add(report)
        job = jobkit.LocalExecutor("logs").submit(sequence)
        print(*job.result(120)[-1], job.stdout().split())
    """
    assert run_script(script) == "8 True False True 7 pandas ['configure']"


@pytest.mark.slow
def test_calls_that_each_set_up_logging_are_skipped_and_go_on_logging(run_script):
    script = """
        import jobkit, logging.handlers
        def work(name):
            if name == "first":
                logging.root.handlers = []
            handlers = [logging.StreamHandler(), logging.handlers.RotatingFileHandler("run.log")]
            logging.basicConfig(handlers=handlers, format="%(message)s")
            if name == "last" and not jobkit.JobEnvironment().attempt:
                jobkit.JobEnvironment().requeue()
            logging.warning(name)
        sequence = jobkit.helpers.FunctionSequence()
        for name in ("first", "second", "last"):
            sequence.add(work, name)
        jobkit.LocalExecutor("logs").submit(sequence).result(60)
        print(*open("run.log").read().split())
    """
    assert run_script(script) == "first second last"
