"""Which parts of the package may import which."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from jobkit.script import PACKAGE_HOME

PACKAGE = Path(PACKAGE_HOME, "jobkit")
CLIENT_ONLY = {
    "calls",
    "control",
    "executor",
    "folder",
    "handles",
    "job",
    "submitting",
    "sweep",
    "watcher",
}


def imports(path: Path, *, eager_only: bool = False) -> set[str]:
    """The parts of jobkit that a file imports."""
    tree = ast.parse(path.read_text())
    names = []
    for node in tree.body if eager_only else ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("jobkit.")}


def imports_of(layer: str) -> set[str]:
    return set().union(*map(imports, (PACKAGE / layer).rglob("*.py"))) - {layer}


def test_the_store_imports_no_other_layer():
    assert imports_of("store") == set()


def test_placement_imports_only_leaves():
    # It may also draw itself in a notebook, and the next test keeps that lazy.
    assert imports_of("placement") - {"ui"} <= {"units", "lazy"}


def test_nothing_imports_the_ui_eagerly():
    outside = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE / "ui"]
    users = [path for path in outside if "ui" in imports(path, eager_only=True)]
    assert [path.name for path in users if "ui" not in path.parts and path.stem != "__main__"] == []


def test_the_worker_imports_nothing_that_only_a_client_needs():
    assert imports_of("worker") & (CLIENT_ONLY | {"ui"}) == set()


def test_a_job_starts_without_what_it_may_never_need():
    heavy = {"cloudpickle", "subprocess", "pathlib", "threading", "weakref", "rich"}
    for_later = {"jobkit.store.claims", "jobkit.store.sweeps", "jobkit.worker.policy"}
    code = "import sys, jobkit.worker.run, jobkit.pickler.bytecode, jobkit.pickler.functions\n"
    code += "print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-S", "-c", code], cwd=PACKAGE_HOME, text=True
    )
    assert (heavy | for_later) & set(loaded.split()) == set()


@pytest.mark.parametrize("package", ["jobkit", "jobkit.helpers", "jobkit.placement"])
def test_the_stub_lists_what_the_package_loads(package):
    module = __import__(package, fromlist=["_"])
    stub = ast.parse(Path(module.__file__ + "i").read_text())
    listed = {a.name for node in stub.body if isinstance(node, ast.ImportFrom) for a in node.names}
    assert listed - {"open"} == set(module.__all__)
    assert all(getattr(module, name) for name in listed)
