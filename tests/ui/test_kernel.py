"""jobkit in a real Jupyter kernel."""

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import nbclient
import nbformat
import pytest
from jupyter_client import KernelManager
from traitlets.config import Config

import jobkit
from jobkit.script import PACKAGE_HOME
from tests import work

pytestmark = pytest.mark.slow


class Cell:
    """What running a cell sent back."""

    def __init__(self) -> None:
        self.messages: list[tuple[str, dict]] = []

    def of(self, *kinds: str) -> list[dict]:
        return [content for kind, content in self.messages if kind in kinds]

    @property
    def printed(self) -> str:
        return "".join(content["text"] for content in self.of("stream"))

    @property
    def value(self) -> str:
        assert not self.of("error"), self.traceback
        return self.of("execute_result")[0]["data"]["text/plain"]

    @property
    def traceback(self) -> str:
        return "\n".join(line for error in self.of("error") for line in error["traceback"])

    @property
    def html(self) -> list[str]:
        shown = self.of("execute_result", "display_data", "update_display_data")
        return [content["data"]["text/html"] for content in shown]


def _sockets_in(folder: Path) -> dict[str, str]:
    """Not ports, which a test beside this one may take between their choice and their use."""
    return {"transport": "ipc", "ip": f"{folder}/k"}


class Kernel:
    def __init__(self, cwd: Path) -> None:
        self.manager = KernelManager(**_sockets_in(cwd))
        self.manager.start_kernel(cwd=cwd)
        self._connect()

    def _connect(self) -> None:
        self._client = self.manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(120)

    def run(self, source: str, on_output: Callable[[Cell], object] = id, replies=()) -> Cell:
        cell, replies = Cell(), list(replies)

        def note(message: dict) -> None:
            cell.messages.append((message["msg_type"], message["content"]))
            on_output(cell)

        self._client.execute_interactive(
            textwrap.dedent(source),
            output_hook=note,
            stdin_hook=lambda _: self._client.input(replies.pop(0)),
            stop_on_error=False,
            timeout=200,
        )
        return cell

    def restart(self) -> None:
        self._client.stop_channels()
        self.manager.restart_kernel(now=True)
        self._connect()

    def close(self) -> None:
        self._client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture(autouse=True)
def kernels_import_this_jobkit(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("PYTHONPATH", PACKAGE_HOME)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))


@pytest.fixture
def kernel(slurm, folder: Path) -> Iterator[Kernel]:
    kernel = Kernel(folder.parent)
    kernel.run("import jobkit; from tests import work; ex = jobkit.AutoExecutor('logs')")
    yield kernel
    kernel.close()


def test_a_failure_shows_the_cells_lines_and_can_be_debugged_after_a_restart(kernel):
    kernel.run("""
        def ratio(a, b):
            scaled = a * 100
            return scaled / b  # the culprit
    """)
    job_id = kernel.run("job = ex.submit(ratio, 7, 0); job.job_id").value
    assert "return scaled / b  # the culprit" in kernel.run("job.result()").traceback
    assert "return scaled / b  # the culprit" in kernel.run("job").html[0]
    kernel.restart()
    replay = f"import jobkit; jobkit.open('logs')[{job_id}].debug()"
    printed = kernel.run(replay, replies=["p scaled + 1", "quit"]).printed
    assert "the culprit" in printed and "701" in printed


def test_classes_round_trip_and_keep_later_edits(kernel):
    kernel.run("""
        import dataclasses, enum

        class Kind(enum.Enum):
            BIG = 1

        class Diverged(Exception):
            pass

        @dataclasses.dataclass
        class Model:
            size: int
            kind: Kind = Kind.BIG

            def describe(self):
                return "as submitted"

        def grow(model):
            if model.size > 5:
                raise Diverged(model)
            return Model(model.size + 1)

        sweep = ex.map_array(grow, [Model(1), Model(9)]).wait()
        Model.describe = lambda self: "edited"
    """)
    check = "model = sweep[0].result(); model == Model(2), model.kind is Kind.BIG, model.describe()"
    assert kernel.run(check).value == "(True, True, 'edited')"
    check = "error = sweep[1].exception(); isinstance(error, Diverged), error.args[0].describe()"
    assert kernel.run(check).value == "(True, 'edited')"


POOLS = """
    import multiprocessing

    OFFSET = 10

    def shifted(x):
        return x + OFFSET

    def with_pool(method):
        with multiprocessing.get_context(method).Pool(2) as pool:
            return pool.map(shifted, [1, 2])
"""
LOADERS = """
    class Squares:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return shifted(index * index)

    def collate(items):
        return sum(items)

    def with_loader(method):
        from torch.utils.data import DataLoader

        options = dict(num_workers=1, multiprocessing_context=method, collate_fn=collate)
        return list(DataLoader(Squares(), batch_size=2, **options))
"""
EXPECTED = {"with_pool": "[[11, 12], [11, 12]]", "with_loader": "[[21, 33], [21, 33]]"}


@pytest.mark.parametrize("function", EXPECTED)
def test_children_of_a_job_use_definitions_from_cells_and_scripts(kernel, start_script, function):
    if function == "with_loader":
        pytest.importorskip("torch")
    submit = f"jobkit.AutoExecutor('logs').map_array({function}, ['fork', 'spawn']).results()"
    script = start_script(f"{POOLS}{LOADERS}\n    import jobkit\n    print({submit})")
    kernel.run(POOLS)
    kernel.run(LOADERS)
    assert kernel.run(submit).value == EXPECTED[function]
    assert script.communicate()[0].strip() == EXPECTED[function]


def test_progress_updates_one_output_and_following_streams(kernel, tmp_path):
    gate = work.Gate(tmp_path)
    kernel.run("from pathlib import Path; sweep = ex.map_array(work.Gate(Path.cwd()), range(2))")
    cell = kernel.run(
        "sweep.wait(progress=True);", lambda cell: "RUNNING" in "".join(cell.html) and gate.open()
    )
    assert len(cell.of("display_data")) == 1 and "2 COMPLETED" in cell.html[-1]
    assert not cell.printed

    cell = kernel.run(
        "from tests.ui.work import chat; ex.submit(chat, Path('go').resolve()).follow()",
        lambda cell: "first" in cell.printed and (tmp_path / "go").touch(),
    )
    assert cell.printed == "first\nésecond\na warning\n"


# The stop button signals the kernel's process group. This presses it once jobkit is waiting.
INTERRUPTER = """
    import os, signal, sys, threading, traceback
    from tests.waiting import wait_until

    def is_waiting():
        stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident])
        return any(f.name == "wait" and f.filename.endswith("watcher.py") for f in stack)

    def interrupt_the_wait():
        wait_until(is_waiting)
        os.killpg(0, signal.SIGINT)
"""


def test_jobs_outlive_interrupts_and_a_restart(kernel, folder, tmp_path):
    gate = work.Gate(tmp_path)
    submit = """
        import pathlib, jobkit
        from tests import work

        def gated(x):
            work.Gate(pathlib.Path.cwd())()
            return x * 2

        sweep = jobkit.AutoExecutor("logs").map_array(gated, [1, 2], key="day")
    """
    kernel.run(submit)
    gate.await_entry(2)
    kernel.run(INTERRUPTER)
    for waiting in ("sweep.wait(progress=True)", "sweep[0].result()", "sweep[0].follow()"):
        cell = kernel.run(f"threading.Thread(target=interrupt_the_wait).start(); {waiting}")
        assert cell.of("error")[0]["ename"] == "KeyboardInterrupt"
    kernel.restart()
    assert jobkit.open(folder)["day"].counts() == {"RUNNING": 2}
    kernel.run(submit)
    assert "2 RUNNING" in kernel.run("jobkit.open('logs')").html[0]
    gate.open()
    assert kernel.run("await sweep[0], sweep.results()").value == "(2, [2, 4])"
    assert len(gate.entries) == 2


def test_the_example_notebook(slurm, folder, tmp_path):
    notebook = nbformat.read(Path(PACKAGE_HOME, "examples", "sweep.ipynb"), as_version=4)
    config = Config(KernelManager=Config(_sockets_in(tmp_path)))
    nbclient.execute(notebook, cwd=tmp_path, timeout=250, config=config)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    drawn = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "raised InvalidParameterError" in drawn and "raised ValueError" in drawn
    assert jobkit.open(folder)["digits"].counts().keys() == {"COMPLETED"}
