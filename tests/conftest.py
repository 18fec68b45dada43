import tempfile
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest

from tests.cluster import janitor

pytest_plugins = ["tests.cluster.fixtures", "tests.executors"]

# The same examples on every run, and no verdict that depends on how busy the machine is.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

RUN_FOLDER = pytest.StashKey[Path]()


def pytest_configure(config: pytest.Config) -> None:
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    if hasattr(config, "workerinput"):
        config.stash[RUN_FOLDER] = Path(config.workerinput["run_folder"])
        cleanup.enter_context(janitor.using(config.stash[RUN_FOLDER]))
    else:
        config.stash[RUN_FOLDER] = cleanup.enter_context(janitor.new_run_folder())


def pytest_configure_node(node) -> None:
    node.workerinput["run_folder"] = str(node.config.stash[RUN_FOLDER])


@pytest.fixture(scope="session")
def run_folder(pytestconfig: pytest.Config) -> Path:
    """A short path that all workers of this run share, and that is removed when it ends."""
    return pytestconfig.stash[RUN_FOLDER]


@pytest.fixture(autouse=True)
def private_local_queue(run_folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Keeps a test's local jobs from queueing behind those of other tests, or the developer's."""
    monkeypatch.setenv("JOBKIT_LOCAL_QUEUE", tempfile.mkdtemp(prefix="queue-", dir=run_folder))
