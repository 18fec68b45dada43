import json

import pytest

from jobkit.calls.fingerprint import changes

NOTEBOOK = """
import collections, dataclasses, enum, functools, logging, typing
import mylib.data
from mylib.models import build

BATCH = 32
UNUSED = 1
CACHE = {}
log = logging.getLogger("mine")
T = typing.TypeVar("T")
Pair = collections.namedtuple("Pair", "a b")

class Mode(enum.Flag):
    FAST = 1
    SAFE = 2

@dataclasses.dataclass
class Model(typing.Generic[T]):
    width: int = 8
    tags: list = dataclasses.field(default_factory=list)
    depth = 3

    def forward(self):
        return self.width + 100

    @property
    def area(self):
        return self.width * 200

    def __call__(self):
        return self.forward()

@functools.cache
def helper(x):
    return x + 300 if x in {"a", "b", "c"} else 0

def fit(x, lr=0.1):
    from mylib import lazy
    try:
        log.info("fitting")
    except OSError:
        pass
    return helper(x), BATCH, Model(), mylib.data.load(), CACHE, Mode.FAST, Pair

def make(scale):
    return lambda x: x * scale
"""
REPORT = """
import json
from jobkit.calls.digest import Digester
from jobkit.calls.fingerprint import fingerprint
digester = Digester()
digester.digest(({arguments}))
print(json.dumps(fingerprint({fn}, digester.code)))
"""


@pytest.fixture
def take(project):
    project.write("mylib/__init__.py", "")
    project.write("mylib/data.py", "from . import paths\nstate = {}\ndef load(): return 1")
    project.write("mylib/paths.py", "ROOT = 1")
    project.write("mylib/lazy.py", "def run():\n    import deep.space")
    project.write("mylib/models.py", "def build(): return 1")
    project.write("deep/space.py", "A = 1")

    def take(fn="fit", cells=NOTEBOOK, arguments="", **environment):
        report = REPORT.format(fn=fn, arguments=arguments)
        return json.loads(project.run(cells, report, **environment))

    return take


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("helper(x), B", "helper(-x), B", ["code of fit"]),
        ("lr=0.1", "lr=0.2", ["default lr of fit"]),
        ("BATCH = 32", "BATCH = 64", ["global BATCH"]),
        ("CACHE = {}", "CACHE = {1: 2}", ["global CACHE"]),
        ("x + 300", "x + 301", ["code of helper"]),
        ("+ 100", "+ 101", ["code of Model.forward"]),
        ("* 200", "* 201", ["code of Model.area"]),
        ("depth = 3", "depth = 4", ["attribute depth of Model"]),
        ("except OSError", "except KeyError", ["code of fit"]),
        ("UNUSED = 1", "UNUSED = 2", []),
    ],
)
def test_edits_to_cells_are_named(take, old, new, changed):
    assert changes(take(), take(cells=NOTEBOOK.replace(old, new))) == changed


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("make(2)", "make(3)", "closure value scale"),
        ("functools.partial(fit, lr=1)", "functools.partial(fit, lr=2)", "partial argument lr"),
        ("Model(1).forward", "Model(2).forward", "object of forward"),
        ("Model(1)", "Model(2)", "state of Model"),
        ("fit", "build", "function"),
        ("lambda: 1", "lambda: 2", "code of <lambda>"),
    ],
)
def test_other_callables(take, old, new, name):
    assert changes(take(old), take(new)) == [name]


@pytest.mark.parametrize("module", ["mylib.data", "mylib.paths", "mylib.lazy", "deep.space"])
def test_modules_that_are_reached(take, project, module):
    before = take()
    path = project.root / (module.replace(".", "/") + ".py")
    path.write_text(path.read_text() + "\nEXTRA = 1")
    project.write("mylib/models.py", "def build(): return 'out of reach'")
    assert changes(before, take()) == [f"module {module}"]


def test_an_importable_function_counts_by_what_is_on_disk(take):
    before = take("build")
    edit = "open('mylib/models.py', 'w').write('def build(): return 22')"
    edited_after_import = take("build", NOTEBOOK + edit)
    assert changes(before, edited_after_import) == ["code of build", "module mylib.models"]
    assert take("build") == edited_after_import


def test_no_false_alarms(take, project):
    before = take(PYTHONHASHSEED="1")
    project.write("mylib/paths.py", '"""Places."""\n\nROOT = (\n    1  # one\n)\n')
    cells = (
        NOTEBOOK.replace("lr=0.1):", 'lr=0.1):\n    """Fits."""\n    # A comment.\n')
        .replace("return helper(x), BATCH,", "return (\nhelper(x),\n\nBATCH,")
        .replace("FAST, Pair", "FAST, Pair)")
    )
    use = """
import copy
fit(0); mylib.data.state[1] = 2; Mode.FAST | Mode.SAFE; copy.copy(Model())
log.addHandler(logging.StreamHandler())
"""
    assert take(cells="\n\n" + cells + use, PYTHONHASHSEED="2") == before


def test_code_in_arguments(take):
    before = take("len", arguments="Model(), make(1), lambda: BATCH")
    assert changes(before, take("len", arguments="make(2), lambda: 0, build")) == []
    cells = NOTEBOOK.replace("+ 100", "+ 101").replace("32", "64")
    after = take("len", cells, arguments="Model(), lambda: BATCH")
    assert changes(before, after) == ["code of Model.forward", "global BATCH"]


def test_a_library_decorator_is_seen_through(take):
    cells = NOTEBOOK + "import contextlib\nfit = contextlib.contextmanager(fit)"
    assert changes(take(cells=cells), take(cells=cells.replace("32", "64"))) == ["global BATCH"]
