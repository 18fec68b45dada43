from collections import Counter
from random import Random

import pytest

from jobkit.placement import ImpossibleError, Resources
from jobkit.placement.dispatch import Dispatcher, Target
from jobkit.placement.task import Demand

CPU = Resources.parse({"CPU": 1})
CPU_AND_GPU = Resources.parse({"CPU": 1, "GPU": 1})
TASK = Demand(CPU)


def on_nodes(nodes):
    return [Target(CPU, node) for node in nodes]


def test_the_demand_must_fit_the_total_however_busy():
    targets = [Target(CPU, "a", idle_workers=9), Target(CPU_AND_GPU, "b", queued=9)]
    assert Dispatcher(targets).assign(Demand(CPU_AND_GPU)).bundle == 1
    assert Dispatcher(targets).assign(Demand(CPU, bundle=1)).bundle == 1


def test_a_node_without_cpus_takes_nothing_but_such_a_bundle_may():
    licence = Resources.parse({"licence": 1})
    targets = [Target(licence, "head", node_cpus=0), Target(licence, "b", node_cpus=4, queued=9)]
    assert Dispatcher(targets).assign(Demand(licence)).bundle == 1


def test_with_no_target_nothing_is_assigned():
    targets = on_nodes("a")
    with pytest.raises(ImpossibleError, match="1 GPU"):
        Dispatcher(targets).assign(Demand(CPU_AND_GPU))
    assert targets == on_nodes("a")


def test_the_lowest_cost_wins_and_sending_raises_it():
    dispatcher = Dispatcher(on_nodes("abc"))
    dispatcher.record_load(0, queued=2, idle_workers=0)
    dispatcher.record_load(2, queued=0, idle_workers=2)
    assert [dispatcher.assign(TASK).bundle for _ in range(7)] == [2, 2, 1, 2, 1, 2, 0]
    dispatcher.record_load(2, queued=0, idle_workers=0)
    assert dispatcher.assign(TASK).bundle == 2


def test_cpu_tasks_take_a_gpu_bundle_only_to_avoid_waiting():
    targets = [Target(CPU_AND_GPU, "a", idle_workers=2), Target(CPU, "b", idle_workers=1)]
    dispatcher = Dispatcher(targets)
    assert [dispatcher.assign(TASK).bundle for _ in range(4)] == [1, 0, 0, 1]


@pytest.mark.parametrize(("known_size", "winner"), [(900_000, 2), (1_100_000, 1)])
def test_cached_bytes_break_ties(known_size, winner):
    dispatcher = Dispatcher(on_nodes("abc"))
    dispatcher.record_cached(1, ["known", "known"])
    dispatcher.record_cached(2, ["unknown"])
    assert dispatcher.assign(TASK, {"known": known_size, "unknown": None}).bundle == winner


def test_a_node_shares_its_cache_but_cost_comes_first():
    dispatcher = Dispatcher(on_nodes("abb"))
    dispatcher.record_cached(2, ["input"])
    assert [dispatcher.assign(TASK, {"input": 10**9}).bundle for _ in range(3)] == [1, 2, 0]


def test_spillback_skips_the_origin_and_corrects_its_count():
    targets = [Target(CPU, "a"), Target(CPU, "b", queued=9)]
    dispatcher = Dispatcher(targets)
    assert dispatcher.spill(dispatcher.assign(TASK)).bundle == 1
    assert [target.recently_sent for target in targets] == [0, 1]


def test_spillback_returns_to_the_only_target():
    dispatcher = Dispatcher(on_nodes("ab"))
    assert dispatcher.spill(dispatcher.assign(Demand(CPU, bundle=0))).bundle == 0
    assert dispatcher.targets[0].recently_sent == 1


def test_hops_are_bounded():
    dispatcher = Dispatcher(on_nodes("ab"), max_hops=2)
    assignment = dispatcher.assign(TASK)
    visited = [(assignment := dispatcher.spill(assignment)).bundle for _ in range(4)]
    assert visited == [1, 0, 0, 0]
    assert not dispatcher.may_spill(assignment)


def test_random_is_seeded_and_uniform_among_those_that_qualify():
    def draw(seed):
        targets = [*on_nodes("ab"), Target(CPU, "c", queued=999), Target(CPU, "d", node_cpus=0)]
        dispatcher = Dispatcher(targets, Random(seed))
        return [dispatcher.assign(TASK).bundle for _ in range(3000)]

    assert draw(0) == draw(0) != draw(1)
    assert Counter(draw(0)) == pytest.approx(dict.fromkeys(range(3), 1000), rel=0.1)


def test_room_comes_before_cost_and_is_used_up_by_sending():
    dispatcher = Dispatcher([Target(CPU_AND_GPU, "a"), Target(CPU_AND_GPU, "b")])
    dispatcher.record_load(0, queued=0, idle_workers=9, room=CPU)
    dispatcher.record_load(1, queued=0, idle_workers=1, room=CPU_AND_GPU)
    assert dispatcher.assign(Demand(CPU_AND_GPU)).bundle == 1
    assert not dispatcher.has_room(Demand(CPU_AND_GPU))
    assert dispatcher.has_room(TASK)
