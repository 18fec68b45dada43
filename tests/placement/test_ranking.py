import pytest

from jobkit.placement import Failures, Health, NodeType, PlacementGroup, plan

TWO_CPUS = {"CPU": 2}


def contest(bundle, node_types, strategy="PACK", **health):
    """The winner, and why the other lost."""
    result = plan(PlacementGroup([bundle], strategy), node_types, health=health)
    (reason,) = result.rejected.values()
    return result.nodes[0].node_type.name, reason


def twins(**priorities):
    return [NodeType(name, TWO_CPUS, priority=priority) for name, priority in priorities.items()]


@pytest.mark.parametrize("strategy", ["PACK", "STRICT_PACK", "SPREAD", "STRICT_SPREAD"])
def test_fit_beats_priority(strategy):
    node_types = [NodeType("four", {"CPU": 4}, priority=10), NodeType("two", TWO_CPUS)]
    assert contest(TWO_CPUS, node_types, strategy) == ("two", "the bundles fill two better")


def test_priority_decides_equal_fits():
    winner, reason = contest(TWO_CPUS, twins(low=0, high=10))
    assert (winner, reason) == ("high", "high fits as well and has a higher priority")


@pytest.mark.parametrize("recovery", [0.5, 0])
def test_recovery_beats_priority(recovery):
    winner, reason = contest(TWO_CPUS, twins(high=10, low=0), high=Health(recovery))
    assert (winner, reason) == ("low", "it recently failed to start in time")


def test_the_older_failure_wins():
    health = {"new": Health(1, 0.1), "old": Health(1, 0.9)}
    winner, reason = contest(TWO_CPUS, twins(new=0, old=0), **health)
    assert (winner, reason) == ("old", "it failed to start more recently than old")


def test_full_ties_keep_the_input_order():
    assert contest(TWO_CPUS, twins(b=0, a=0)) == ("b", "it ties with b, which is listed first")


def test_a_gpu_node_without_gpu_demand_comes_last():
    node_types = [NodeType("gpu", {"CPU": 2, "GPU": 1}), NodeType("big", {"CPU": 64, "disk": 1})]
    assert contest(TWO_CPUS, node_types) == ("big", "its GPUs would sit idle")


def test_more_kinds_in_use_beats_a_fuller_node():
    node_types = [NodeType("full", TWO_CPUS), NodeType("both", {"CPU": 64, "disk": 64})]
    result = plan(PlacementGroup([TWO_CPUS, {"disk": 1}]), node_types)
    assert [node.node_type.name for node in result.nodes] == ["both"]


def test_the_least_used_resource_counts_before_the_mean():
    node_types = [NodeType("uneven", {"CPU": 8, "a": 80}), NodeType("even", {"CPU": 16, "a": 16})]
    assert contest({"CPU": 8, "a": 8}, node_types)[0] == "even"


def test_bytes_do_not_swamp_cpus():
    node_types = [
        NodeType("tight memory", {"CPU": 64, "memory": "1G", "disk": 1}),
        NodeType("tight CPUs", {"CPU": 16, "memory": "2G", "disk": 1}),
    ]
    assert contest({"CPU": 16, "memory": "1G"}, node_types)[0] == "tight CPUs"


@pytest.mark.parametrize(
    ("window_s", "age", "recovery"),
    [(600, 0, 0), (600, 9, 0), (600, 11, 0.018), (600, 300, 0.5), (600, 601, 1), (100, 50, 0.5)],
)
def test_recovery_grows_with_age(window_s, age, recovery):
    failures = Failures(window_s=window_s)
    failures.record_failure("a", now=1000)
    assert failures.health(now=1000 + age)["a"].recovery == pytest.approx(recovery, abs=0.001)


def test_recency_orders_recovered_types_and_success_clears():
    failures = Failures({"old": 0, "new": 5000})
    health = failures.health(now=10_000)
    assert Health(1, 0) < health["new"] < health["old"] < Health() == (1, 1)
    failures.record_success("new")
    assert list(failures.health(now=10_000)) == ["old"]


def test_a_plan_reads_well():
    group = PlacementGroup(
        [{"CPU": 4, "GPU": 1}] + [TWO_CPUS] * 8,
        label_selectors=[{"os": "!old"}] * 9,
        topology={"rack": "STRICT_PACK"},
    )
    node_types = [
        NodeType("gpu", {"CPU": 4, "GPU": 2}, {"rack": "r1"}),
        NodeType("cpu", {"CPU": 8}, {"rack": "r1"}),
        NodeType("far", {"CPU": 8}, {"rack": "r2"}),
        NodeType("down", {"CPU": 8}, {"rack": "r1"}, max_count=0),
        NodeType("dated", {"CPU": 8}, {"rack": "r1", "os": "old"}),
        NodeType("tiny", {"CPU": 1}, {"rack": "r1"}),
        NodeType("small", {"CPU": 2}, {"rack": "r1"}),
    ]
    assert str(plan(group, node_types)).splitlines() == [
        "PACK: 9 bundles on 3 nodes",
        "  1 x gpu: bundles 0, using 4 CPU + 1 GPU",
        "  2 x cpu: bundles 1-8, using 8 CPU each",
        "Unused on those nodes: 1 GPU",
        "Not far: it is outside rack r1",
        "Not down: it has no nodes",
        "Not dated: its labels match no bundle's selector",
        "Not tiny: no bundle that accepts it fits in its 1 CPU",
        "Not small: it cannot hold what any of the chosen nodes holds",
    ]
