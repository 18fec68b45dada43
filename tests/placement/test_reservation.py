import pytest

from jobkit.placement import PlacementGroup, Resources
from jobkit.placement.reservation import Reservation
from jobkit.placement.task import Demand


class Pool:
    def __init__(self, *bundles, ready=True):
        self.bundles = PlacementGroup(list(bundles)).bundles
        self.reservation = Reservation(dict(enumerate(self.bundles)))
        self.reservation.ready = ready

    def submit(self, key, resources=None, bundle=None):
        self.reservation.submit(key, Demand.within(self.bundles, resources, bundle))

    def start(self):
        return {key: bundle for key, bundle, _ in self.reservation.start()}


def test_a_task_takes_one_cpu_by_default():
    assert Demand.within([Resources.parse({"CPU": 4})]).resources.amounts() == {"CPU": 1}


def test_a_pinned_task_waits_for_its_own_bundle():
    pool = Pool({"CPU": 1}, {"CPU": 1})
    pool.submit("first", bundle=1)
    pool.submit("second", bundle=1)
    assert pool.start() == {"first": 1}
    pool.reservation.finish("first")
    assert pool.start() == {"second": 1}


@pytest.mark.parametrize("bundle", [-1, 2, True, "0"])
def test_bundle_out_of_range(bundle):
    with pytest.raises(ValueError, match="from 0 to 1"):
        Pool({"CPU": 1}, {"CPU": 1}).submit("task", bundle=bundle)


@pytest.mark.parametrize("resources", [None, {"CPU": 1}, {"a": 2}])
def test_a_task_that_could_never_start_is_refused(resources):
    with pytest.raises(ValueError, match="fits no bundle"):
        Pool({"a": 1}).submit("task", resources)
    with pytest.raises(ValueError, match="bundle 0 has 1 a"):
        Pool({"a": 1}, {"CPU": 1, "a": 2}).submit("task", resources, bundle=0)


def test_a_task_without_cpus_runs():
    pool = Pool({"a": 1})
    pool.submit("task", {"CPU": 0})
    assert pool.start() == {"task": 0}


def test_unpinned_tasks_fill_what_pinned_ones_leave():
    pool = Pool(*[{"CPU": 2}] * 3)
    for bundle in range(3):
        pool.submit(f"pinned {bundle}", bundle=bundle)
    assert len(pool.start()) == 3
    for key in "abc":
        pool.submit(key)
    pool.submit("large", {"CPU": 2})
    assert pool.start() == {"a": 0, "b": 1, "c": 2}
    assert pool.reservation.ready
    pool.reservation.finish("b")
    assert pool.start() == {}
    pool.reservation.finish("pinned 1")
    assert pool.start() == {"large": 1}


def test_the_oldest_task_that_fits_goes_first():
    pool = Pool({"CPU": 3})
    for key, amount in {"a": 1, "b": 2, "c": 1}.items():
        pool.submit(key, {"CPU": amount})
    assert list(pool.start()) == ["a", "b"]


def test_a_task_waits_until_the_group_is_ready():
    pool = Pool({"CPU": 1}, ready=False)
    pool.submit("task")
    assert pool.start() == {}
    pool.reservation.ready = True
    assert pool.start() == {"task": 0}


def test_a_task_is_assigned_exactly_what_it_asked():
    pool = Pool({"CPU": 4, "GPU": 1, "memory": 1000})
    pool.submit("task", {"CPU": 1, "memory": 100})
    ((_, _, grant),) = pool.reservation.start()
    assert (grant.resources.amounts(), grant.gpus) == ({"CPU": 1, "memory": 100}, ())


def test_cpu_tasks_spare_the_gpu_bundle():
    pool = Pool({"CPU": 1, "GPU": 1}, {"CPU": 1})
    pool.submit("task")
    assert pool.start() == {"task": 1}


def test_releasing_leaves_nothing():
    pool = Pool({"CPU": 1})
    pool.submit("running")
    pool.submit("waiting")
    pool.start()
    assert pool.reservation.release() == ["running", "waiting"]
    assert pool.reservation.release() == []
    assert not pool.reservation.ready
