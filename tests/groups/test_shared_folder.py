"""Groups and pools as on a real site: for a user who is not root, on a folder that lags."""

import subprocess

import pytest

import jobkit
from jobkit import PlacementGroup
from tests.groups.work import hold, seat
from tests.waiting import wait_until

UNLIKE = PlacementGroup([{"CPU": 1}, {"CPU": 1, "GPU": 1}], "STRICT_SPREAD")


@pytest.fixture
def lagging(on_slurm, folder, stale_view) -> jobkit.Executor:
    """The client sees the folder late, while the nodes see it as it is."""
    folder.mkdir()
    stale_view(folder, seconds=6, at=folder)
    return on_slurm


def test_a_group_under_a_stale_view(lagging, tmp_path):
    job = lagging.submit_group(UNLIKE, [lambda: hold(tmp_path / "go"), lambda: bytes(300_000)])
    wait_until(job.running)
    assert not job.done(force_check=True)
    (tmp_path / "go").touch()
    wait_until(lambda: job.done(force_check=True))
    first, second = job.results()
    assert (first.bundle, len(second)) == (0, 300_000)


def test_tasks_that_end_just_before_their_pool_keep_their_results(lagging, tmp_path):
    pool = lagging.reserve(
        UNLIKE, idle_min=0.005, setup=f"until [[ -e {tmp_path}/go ]]; do sleep 0.1; done"
    )
    sweep = pool.map_array(bytes, [1, 300_000])
    total = pool.submit(lambda values: sum(map(len, values)), sweep)
    assert not any(job.done(force_check=True) for job in (*sweep, total))
    (tmp_path / "go").touch()
    wait_until(lambda: total.done(force_check=True))
    assert total.result() == 300_001
    assert [len(value) for value in sweep.results()] == [1, 300_000]
    pool.release()
    assert pool.job.state == "COMPLETED"


def test_a_pool_whose_nodes_see_the_folder_late(own_slurm, folder, stale_view):
    folder.mkdir()
    stale_view(folder, seconds=3, at=folder)
    own_slurm(accounting=False)
    subprocess.run(["umount", "--lazy", folder], check=True)  # the nodes keep their own mounts
    with jobkit.SlurmExecutor(folder).reserve(UNLIKE) as pool:
        first = pool.options(bundle=0).submit(bytes, 300_000)
        assert pool.options(bundle=1).submit(len, first).result(timeout=90) == 300_000
        held = pool.options(bundle=0).submit(hold, folder / "never")
        wait_until(held.running)
        held.cancel()
        assert pool.options(bundle=0).submit(seat).result(timeout=90).bundle == 0
    assert pool.job.state == "COMPLETED"


@pytest.mark.parametrize("cluster", ["local", "slurm"])
def test_a_user_who_is_not_root(user, cluster):
    source = """
        import os, sys, jobkit

        def publish():
            jobkit.JobEnvironment().publish_address(4242)
            return os.getuid()

        def look_up():
            return jobkit.JobEnvironment().wait_for_address(0)[1]

        ex = jobkit.AutoExecutor("logs", sys.argv[1], local_node_resources={"CPU": 2, "GPU": 1})
        group = jobkit.PlacementGroup([{"CPU": 1}, {"CPU": 1, "GPU": 1}], "SPREAD")
        print(*ex.submit_group(group, [publish, look_up]).results())
        with ex.reserve(group) as pool:
            print(*(pool.options(bundle=i).submit(os.getuid).result() for i in range(2)))
    """
    assert user.run_python(source, cluster).split() == [
        str(n) for n in (user.uid, 4242, user.uid, user.uid)
    ]
