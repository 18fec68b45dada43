"""The cluster, as pytest fixtures."""

import fcntl
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster import Cluster
from tests.cluster.requirements import unmet_requirement
from tests.cluster.user import ACCOUNT, User, make_public_python
from tests.waiting import wait_until


@pytest.hookimpl(tryfirst=True)  # Before -m selects by marker.
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    for item in items:
        if "cluster_host" in item.fixturenames:
            item.add_marker("slurm")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item):
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and item.get_closest_marker("slurm") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI must run every Slurm test. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def cluster_host() -> None:
    """Skips the test on a machine that cannot host a cluster."""
    if problem := unmet_requirement():
        pytest.skip(problem)


@pytest.fixture(scope="session")
def shared_cluster(cluster_host: None, run_folder: Path) -> Cluster:
    """The one cluster of this run, started by whichever worker asks first."""
    cluster = Cluster(run_folder / "shared")
    started = cluster.folder / "started"
    with open(run_folder / "starting", "a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not started.exists():
            shutil.rmtree(cluster.folder, ignore_errors=True)  # Left by a start that failed.
            cluster.up()
            started.touch()
    return cluster


@pytest.fixture
def slurm(
    shared_cluster: Cluster, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> Iterator[Cluster]:
    """The shared cluster, selected for this test. Other tests' jobs are on it too."""
    monkeypatch.setenv("SLURM_CONF", str(shared_cluster.conf))
    yield shared_cluster
    shared_cluster.cancel_jobs_in(tmp_path)


@pytest.fixture
def own_slurm(
    cluster_host: None, run_folder: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Callable[..., Cluster]]:
    """Starts and selects a private cluster, for a test that would disturb others."""
    with ExitStack() as cleanup:

        def start(*conf_lines: str, accounting: bool = True) -> Cluster:
            cluster = Cluster(run_folder / f"own-{uuid.uuid4().hex[:8]}")
            cluster.up(*conf_lines, accounting=accounting)
            cleanup.callback(cluster.down)
            monkeypatch.setenv("SLURM_CONF", str(cluster.conf))
            return cluster

        yield start


@pytest.fixture
def node_local(slurm: Cluster) -> Path:
    """A new folder that exists here and on no node of the shared cluster."""
    return Path(tempfile.mkdtemp(dir=slurm.node_local))


@pytest.fixture(scope="session")
def public_python(cluster_host: None, run_folder: Path) -> Path:
    return make_public_python(Path(tempfile.mkdtemp(prefix="python-", dir=run_folder)))


@pytest.fixture
def user(slurm: Cluster, public_python: Path, run_folder: Path) -> Iterator[User]:
    """Someone who is not root, with an empty home, on the shared cluster."""
    home = Path(tempfile.mkdtemp(prefix="home-", dir=run_folder))
    os.chown(home, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
    yield User(public_python, home, {**slurm.environment, "JOBKIT_LOCAL_QUEUE": str(home)})
    slurm.cancel_jobs_in(home)


@pytest.fixture
def stale_view(cluster_host: None, tmp_path: Path) -> Iterator[Callable[..., Path]]:
    """Mounts a view of a folder that remembers sizes and missing files for `seconds`, like NFS.

    With `at=folder` the view covers the folder itself. The nodes of a cluster that is already up
    do not get the mount, so they write to the real folder under the client's stale view.
    """
    with ExitStack() as cleanup:

        def mount(folder: Path, seconds: float = 60, at: Path | None = None) -> Path:
            view = at or Path(tempfile.mkdtemp(prefix="view-", dir=tmp_path))
            caches = ",".join(f"{kind}_timeout={seconds}" for kind in ("attr", "entry", "negative"))
            bindfs = subprocess.Popen(["bindfs", "-f", "-o", caches, folder, view])
            cleanup.enter_context(bindfs)
            cleanup.callback(bindfs.terminate)  # It unmounts as it ends.
            wait_until(view.is_mount, what=f"bindfs to mount {view}")
            return view

        yield mount
