"""Groups on this machine and on the real cluster."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import jobkit
from jobkit import PlacementGroup
from jobkit.placement import ImpossibleError, Resources
from jobkit.placement.budget import Grant
from jobkit.script import PACKAGE_HOME
from jobkit.worker.groups.layout import confine_to
from jobkit.worker.slots import GPU_VARIABLE
from tests.groups.work import fail, hold, meet, seat
from tests.waiting import wait_until

CPU = {"CPU": 1}
LEARNER_AND_ACTOR = PlacementGroup([{"CPU": 1, "GPU": 1}, CPU], "SPREAD")


def hosts(executor, group):
    seats = executor.submit_group(group, [seat] * len(group.bundles)).results()
    assert all(each.hosts == [other.host for other in seats] for each in seats)
    return seats[0].hosts


def test_bundles_run_together_each_with_its_share_result_and_log(executor, tmp_path):
    bundles = [{"CPU": 3, "GPU": 1}, {"CPU": 0.5, "GPU": 1}, {"CPU": 1, "memory": 2**28}]
    job = executor.options(cpus_per_task=7).submit_group(
        PlacementGroup(bundles), [partial(meet, tmp_path, 3, name) for name in "abc"]
    )
    seats = job.results()
    assert [each.bundle for each in seats] == [0, 1, 2]
    assert [each.resources for each in seats] == bundles
    assert [each.threads for each in seats] == ["3", "1", "1"]
    granted = ["4", "5"] if executor.cluster == "local" else ["0", "1"]
    assert [each.gpus for each in seats] == [*granted, ""]
    assert [job.task(i).stdout() for i in range(3)] == [f"in bundle {i}\n" for i in range(3)]


def test_one_failure_ends_the_group_with_that_error(executor, tmp_path):
    job = executor.submit_group(LEARNER_AND_ACTOR, [partial(hold, tmp_path / "never"), fail])
    with pytest.raises(KeyError, match=r"(?s)bundle 1.*no such weight"):
        job.results(timeout=90)


def test_a_bundle_that_dies_without_a_word_is_the_one_blamed(on_slurm, tmp_path):
    def kill_own_supervisor():
        wait_until((tmp_path / "met.0").exists)
        os.kill(os.getppid(), signal.SIGKILL)

    group = PlacementGroup([{"CPU": 1}] * 2, "STRICT_SPREAD")
    job = on_slurm.submit_group(group, [lambda: meet(tmp_path, 2, 0), kill_own_supervisor])
    with pytest.raises(jobkit.JobCrashedError, match="bundle 1, was killed by SIGKILL"):
        job.result()


def test_a_failed_group_can_be_retried(local, tmp_path):
    def needs_file():
        return (tmp_path / "data").read_text()

    job = local.submit_group(PlacementGroup([CPU] * 2), [os.getcwd, needs_file])
    assert isinstance(job.exception(), FileNotFoundError)
    (tmp_path / "data").write_text("found")
    assert job.retry().results() == [os.getcwd(), "found"]


def test_bundles_without_a_callable_idle_but_callables_need_bundles(local):
    group = PlacementGroup([CPU] * 2)
    assert local.submit_group(group, [lambda: 1]).results() == [1, None]
    assert local.submit_group(PlacementGroup([CPU]), [lambda: 1]).results() == [1]
    with pytest.raises(ValueError, match="3 callables were given for 2 bundles"):
        local.submit_group(group, [seat] * 3)
    with pytest.raises(ValueError, match="given none"):
        local.submit_group(group, [])
    with pytest.raises(TypeError, match="bundle 1 needs a function"):
        local.submit_group(group, [seat, 3])
    with pytest.raises(TypeError, match="expected a PlacementGroup"):
        local.submit_group([CPU], [seat])


def test_an_impossible_group_raises_before_anything_is_written(executor, folder):
    with pytest.raises(ImpossibleError, match=r"(?s)Asked:.*5 of 1 CPU.*Exists:.*8 CPU"):
        executor.submit_group(PlacementGroup([CPU] * 5, "STRICT_SPREAD"), [seat] * 5)
    assert not folder.exists()


def test_waiting_for_an_address_ends(local):
    def wait(bundle, **options):
        try:
            return jobkit.JobEnvironment().wait_for_address(bundle, **options)
        except (RuntimeError, TimeoutError, ValueError) as error:
            return str(error)

    def publish():
        jobkit.JobEnvironment().publish_address(4000, "metrics")

    waits = [partial(wait, 0, name="metrics"), partial(wait, 0), partial(wait, 3, timeout=0)]
    job = local.submit_group(PlacementGroup([CPU] * 5), [publish, *waits, partial(wait, 5)])
    assert job.results()[1:] == [
        (os.uname().nodename, 4000),
        "bundle 0 has ended without publishing an address",
        "bundle 3 has not published an address after 0 s",
        "bundle must be from 0 to 4, not 5",
    ]


class Counter:
    """Waits to be stopped once, and then says what it had saved."""

    def __init__(self, folder: Path, name: str) -> None:
        self.marker, self.saved = folder / name, ""

    def __call__(self) -> str:
        if not self.saved:
            self.marker.touch()
            hold(self.marker.with_name("never"))
        return self.saved

    def checkpoint(self):
        self.saved = self.marker.name
        return jobkit.helpers.DelayedSubmission(self)


@pytest.mark.slow
def test_preemption_requeues_the_whole_group_with_each_bundles_checkpoint(executor, tmp_path):
    def has_nothing_to_save():
        if not jobkit.JobEnvironment().attempt:
            hold(tmp_path / "never")
        return "again"

    group = PlacementGroup([CPU, {"CPU": 1, "GPU": 1}, CPU], "SPREAD")
    callables = [has_nothing_to_save, Counter(tmp_path, "one"), Counter(tmp_path, "two")]
    job = executor.submit_group(group, callables)
    wait_until(lambda: (tmp_path / "one").exists() and (tmp_path / "two").exists())
    job.preempt()
    assert job.results(timeout=150) == ["again", "one", "two"]
    assert len(job.attempts) == 2


def test_a_group_inside_a_bundle_has_only_that_bundle(local, folder):
    def plan_inside():
        return str(jobkit.LocalExecutor(folder).plan(PlacementGroup([CPU])).waste)

    assert local.submit_group(PlacementGroup([{"CPU": 5}]), [plan_inside]).result() == "4 CPU"


@pytest.mark.parametrize(
    ("strategy", "cpus", "count", "nodes"),
    [("PACK", 3, 3, 2), ("STRICT_PACK", 1, 3, 1), ("SPREAD", 1, 5, 4), ("STRICT_SPREAD", 1, 3, 3)],
)
def test_each_strategy_by_the_hosts_that_bundles_report(on_slurm, strategy, cpus, count, nodes):
    group = PlacementGroup([{"CPU": cpus}] * count, strategy)
    assert len(set(hosts(on_slurm, group))) == nodes


def test_label_selectors(on_slurm):
    selectors = [{"gpu": "a100"}, {"a100": "!true"}, {"partition": "gpu"}]
    group = PlacementGroup([CPU] * 3, "STRICT_SPREAD", label_selectors=selectors)
    assert [host[:3] for host in hosts(on_slurm, group)] == ["gpu", "cpu", "gpu"]


def test_a_heterogeneous_job_starts_in_partitions_that_overlap(on_slurm):
    either = on_slurm.options(partitions={"gpu": 0, "main": 0}, exclude="cpu[1-2]")
    assert sorted(hosts(either, LEARNER_AND_ACTOR)) == ["gpu1", "gpu2"]


def test_a_rack_topology(on_slurm):
    group = PlacementGroup(
        [{"CPU": 1, "GPU": 1}, CPU, CPU], topology={"node": "SPREAD", "rack": "STRICT_PACK"}
    )
    by_rack = on_slurm.options(feature_labels={"rack": "rack*"})
    assert set(hosts(by_rack, group)) == {"gpu1", "gpu2"}


def test_a_group_that_was_given_other_nodes_than_planned_does_not_run(on_slurm, tmp_path):
    wrapper = f"env SLURM_JOB_NODELIST=cpu1,cpu1 PYTHONPATH={PACKAGE_HOME} {sys.executable}"
    job = on_slurm.options(python=wrapper).submit_group(
        PlacementGroup([CPU] * 2, "STRICT_SPREAD"), [(tmp_path / "ran").touch] * 2
    )
    with pytest.raises(jobkit.UncompletedJobError, match="2 distinct nodes, but was given cpu1, c"):
        job.results()
    assert not (tmp_path / "ran").exists()


def test_a_heterogeneous_job_is_followed_and_cancelled_whole(on_slurm, slurm, tmp_path):
    job = on_slurm.submit_group(LEARNER_AND_ACTOR, [partial(hold, tmp_path / "never")] * 2)
    wait_until(job.running)
    assert job.get_info()["NodeList"].startswith("gpu")
    assert slurm.state(job.job_id).split() == ["RUNNING"] * 2
    assert job.cancel()
    wait_until(lambda: slurm.state(job.job_id).split() == ["CANCELLED"] * 2)


def test_the_learner_and_actors_example(slurm, tmp_path):
    script = Path(PACKAGE_HOME, "examples", "learner_and_actors.py")
    output = subprocess.check_output(
        [sys.executable, script, "--host=127.0.0.1"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": PACKAGE_HOME},
        text=True,
    )
    assert "Slurm heterogeneous job" in output
    assert "Learned 3.0" in output
    wait_until(lambda: str(tmp_path) not in slurm.run("squeue", "-h", "-o%Z"))


def test_a_component_does_not_inherit_the_memory_of_another(on_slurm):
    group = PlacementGroup([{"GPU": 1, "memory": "20G"}, {"CPU": 2}], "STRICT_SPREAD")
    job = on_slurm.submit_group(group, [seat] * 2)
    asked = os.popen(f"squeue -h -tall -o%m -j {job.job_id}").read().split()
    assert sorted(asked) == ["2000M", "20G"]
    assert [each.bundle for each in job.results(90)] == [0, 1]


@pytest.mark.parametrize(
    ("granted", "bundle", "gpus", "seen"),
    [
        ("3", {"shard": 2}, (), "3"),
        ("3", CPU, (), ""),
        (None, {"GPU": 2}, (1, 2), "1,2"),  # as where Slurm sets only ROCR_VISIBLE_DEVICES
        (None, CPU, (), ""),
    ],
)
def test_a_bundle_is_not_blinded_to_its_own_gpus(mocker, granted, bundle, gpus, seen):
    mocker.patch.dict(os.environ, {GPU_VARIABLE: granted} if granted else {}, clear=True)
    confine_to(Grant(Resources.parse(bundle), gpus))
    assert os.environ[GPU_VARIABLE] == seen
