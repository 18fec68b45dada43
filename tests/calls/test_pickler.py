import io
import pickle
import textwrap

import pytest

from jobkit.pickler import Pickler, bytecode

FILES = """
import pickle
from jobkit.pickler import Pickler
def save(name, value):
    with open(name, "wb") as file:
        Pickler(file).dump(value)
def load(name):
    with open(name, "rb") as file:
        return pickle.load(file)
"""
JOB = f"""
from jobkit.worker.hooks import when_imported
when_imported("jobkit.pickler", lambda pickler: pickler.enter_job())
{FILES}
"""
FAILING = "def fail():\n    x = 1\n    raise KeyError('the' + ' line')\n"
# Shows the failing line three times: in the traceback, the source and the debugger's listing.
SHOW_FAILURE = """
import inspect, pdb, traceback
fail = load("call")
try:
    fail()
except KeyError as error:
    print(traceback.format_exc(), inspect.getsource(fail))
    debugger = pdb.Pdb()
    debugger.reset()
    debugger.setup(None, error.__traceback__)
    debugger.onecmd("list")
"""


@pytest.mark.parametrize(("value", "expected"), [([len, Pickler], False), ([lambda: 1], True)])
def test_carries_code(value, expected):
    pickler = Pickler(io.BytesIO())
    pickler.dump(value)
    assert pickler.carries_code is expected


def test_another_pythons_bytecode_is_refused():
    with pytest.raises(pickle.UnpicklingError, match=r"Use Python 2\.7"):
        bytecode.load("2.7", b"", "")


def test_a_script_since_edited_shows_its_lines(project):
    project.write("script.py", FILES + FAILING + "save('call', fail)")
    project.python("script.py")
    project.write("script.py", "# edited\n" * 30)
    assert project.run(JOB, SHOW_FAILURE).count("'the' + ' line'") == 3


@pytest.mark.slow
@pytest.mark.parametrize("loader", [JOB, FILES], ids=["job", "later client"])
def test_a_cell_shows_its_lines(project, loader):
    pytest.importorskip("IPython")
    cells = f"""
        from IPython import InteractiveShell
        for cell in {[FILES, FAILING, "save('call', fail)"]!r}:
            InteractiveShell.instance().run_cell(cell).raise_error()
    """
    project.run(cells, IPYTHONDIR=str(project.root / ".ipython"))
    assert project.run(loader, SHOW_FAILURE).count("'the' + ' line'") == 3


def test_results_keep_their_class_and_spare_its_edits(project):
    job = JOB + "\nmodel = load('call')(); type(model).size = 5; save('result', model)"
    client = f"""
        import subprocess, sys
        class Model:
            size = 1
            def name(self): return "old"
        save("call", Model)
        subprocess.run([sys.executable, "-c", {job!r}], check=True)
        Model.name = lambda self: "new"
        result = load("result")
        print(isinstance(result, Model), result.name(), Model.size)
    """
    assert project.run(FILES, client) == "True new 1"
    restarted = "type(load('result')).size = 7; print(load('result').size)"
    assert project.run(FILES, restarted) == "7"


def test_each_call_starts_from_the_submitted_class(project):
    client = """
        import abc, dataclasses, enum
        Mode = enum.Enum("Mode", "a b")
        @dataclasses.dataclass
        class Tally(abc.ABC):
            mode: Mode = Mode.a
            seen = []
        def call():
            Tally.seen.append(1)
            Tally.added = getattr(Tally, "added", 0) + 1
            return Tally()
        save("call", call)
    """
    job = """
        for _ in range(3):
            tally = load("call")()
            save("checkpoint", tally)
            tally.seen.append(2)
            load("checkpoint")
            print(tally.seen, tally.added, tally.mode.name)
    """
    project.run(FILES, client)
    assert project.run(JOB, job).splitlines() == ["[1, 2] 1 a"] * 3


def test_cached_functions_and_properties(project):
    client = """
        import functools
        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        class Box:
            @functools.cached_property
            def value(self): return fib(80)
        save("call", (fib, Box()))
    """
    project.run(FILES, client)
    job = "fib, box = load('call'); print(fib.__name__, box.value)"
    assert project.run(JOB, job) == "fib 23416728348467685"


def run_as_job(project, cells):
    project.run(FILES, textwrap.dedent(cells), "save('call', main)")
    return project.run(JOB, "print(load('call')())")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_use_what_cells_define(project, method):
    cells = f"""
        import concurrent.futures, dataclasses, multiprocessing, threading
        @dataclasses.dataclass
        class Point:
            x: int
        def prepare(value):
            global offset
            offset = value
        def shift(point):
            return Point(point.x + offset)
        def main():
            global lock
            lock = threading.Lock()
            context = multiprocessing.get_context("{method}")
            with lock, context.Pool(1, prepare, (10,)) as pool:
                shifted = pool.apply(shift, (Point(1),))
            with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
                doubled = executor.submit(lambda: Point(shifted.x * 2)).result()
            return shifted == Point(11), doubled == Point(22)
    """
    assert run_as_job(project, cells) == "(True, True)"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loaders_use_what_cells_define(project, method):
    pytest.importorskip("torch")
    cells = f"""
        import torch
        class Squares(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, i): return torch.tensor(i * i)
        def collate(items):
            return sum(items)
        def main():
            loader = torch.utils.data.DataLoader(
                Squares(), 2, num_workers=1, collate_fn=collate, multiprocessing_context="{method}"
            )
            return [int(batch) for batch in loader]
    """
    assert run_as_job(project, cells) == "[1, 13]"
