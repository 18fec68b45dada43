from random import Random

import pytest

from jobkit.placement import (
    ImpossibleError,
    NodeType,
    PlacementGroup,
    UndecidedError,
    plan,
)


def cpus(*amounts):
    return [{"CPU": amount} for amount in amounts]


def nodes_of(*amounts):
    return [NodeType(f"n{i}", each, max_count=1) for i, each in enumerate(amounts)]


def layout(bundles, node_types, strategy=None, **options):
    result = plan(PlacementGroup(bundles, strategy, **options), node_types)
    return [(node.node_type.name, node.bundles) for node in result.nodes]


def test_pack_is_the_default_and_shares_a_node():
    assert layout(cpus(2, 2), nodes_of(*cpus(4, 4))) == [("n0", (0, 1))]


def test_strict_pack_takes_one_node_or_none():
    assert layout(cpus(2, 2, 2), nodes_of(*cpus(4, 8)), "STRICT_PACK") == [("n1", (0, 1, 2))]
    with pytest.raises(ImpossibleError, match="no single node"):
        layout(cpus(2, 2, 2), nodes_of(*cpus(4, 4)), "STRICT_PACK")


def test_spread_takes_distinct_nodes_then_reuses_them_evenly():
    two = [NodeType("n", {"CPU": 8}, max_count=2)]
    assert layout(cpus(1, 1), two, "SPREAD") == [("n", (0,)), ("n", (1,))]
    assert [len(bundles) for _, bundles in layout(cpus(1) * 6, two, "SPREAD")] == [3, 3]


def test_strict_spread_takes_a_node_each_or_none():
    assert len(layout(cpus(1, 1), nodes_of(*cpus(4, 4)), "STRICT_SPREAD")) == 2
    with pytest.raises(ImpossibleError, match="too few nodes"):
        layout(cpus(1, 1, 1), nodes_of(*cpus(4, 4)), "STRICT_SPREAD")


@pytest.mark.parametrize(
    ("strategy", "nodes", "bundles"),
    [
        ("PACK", cpus(10, 10), cpus(5, 4, 4, 3, 2, 2)),
        ("SPREAD", cpus(6, 4), cpus(4, 3, 3)),
        (
            "STRICT_SPREAD",
            [{"CPU": 16, "GPU": 1}, {"CPU": 4, "GPU": 1}],
            [{"CPU": 1, "GPU": 1}, {"CPU": 8}],
        ),
    ],
)
def test_groups_that_a_greedy_pass_misses(strategy, nodes, bundles):
    placed = layout(bundles, nodes_of(*nodes), strategy)
    assert sorted(i for _, indices in placed for i in indices) == list(range(len(bundles)))


def test_selectors_choose_the_node():
    node_types = [NodeType(gpu, {"GPU": 2}, {"gpu": gpu}) for gpu in ("a100", "h100")]
    selectors = [{"gpu": "!a100"}, {"gpu": "in(a100,v100)"}]
    placed = layout([{"GPU": 1}] * 2, node_types, label_selectors=selectors)
    assert placed == [("h100", (0,)), ("a100", (1,))]


def test_topology_keeps_the_group_in_one_rack():
    node_types = [
        NodeType("unlabelled", {"CPU": 1}),
        NodeType("a", {"CPU": 1}, {"rack": "r1"}, max_count=2),
        NodeType("b", {"CPU": 4}, {"rack": "r2"}, max_count=2),
        NodeType("c", {"CPU": 2}, {"rack": "r2"}, max_count=1),
    ]
    topology = {"node": "STRICT_SPREAD", "rack": "STRICT_PACK"}
    assert sorted(dict(layout(cpus(1, 1, 1), node_types, topology=topology))) == ["b", "c"]
    with pytest.raises(ImpossibleError, match=r"in rack r1, .*; in rack r2, "):
        layout(cpus(1) * 4, node_types, topology=topology)
    with pytest.raises(ImpossibleError, match="no node has the label 'zone'"):
        layout(cpus(1), node_types, topology={"zone": "STRICT_PACK"})


def test_gpus_are_counted_one_by_one():
    one_node = nodes_of({"GPU": 8})
    (node,) = plan(PlacementGroup([{"GPU": 0.6}] * 8), one_node).nodes
    assert node.request.amounts() == {"GPU": 8}
    with pytest.raises(ImpossibleError):
        layout([{"GPU": 0.6}] * 9, one_node)


def test_a_request_is_the_load_rounded_up_not_the_node():
    bundles = [{"CPU": 0.25, "GPU": share} for share in (0.5, 0.4, 0.4, 0.3, 0.2, 0.2)]
    (node,) = plan(PlacementGroup(bundles), nodes_of({"CPU": 8, "GPU": 4})).nodes
    assert node.request.amounts() == {"CPU": 2, "GPU": 2}
    assert node.waste.amounts() == {"CPU": 6.5, "GPU": 2}


def test_impossible_sets_what_was_asked_beside_what_exists():
    with pytest.raises(ImpossibleError) as raised:
        layout([{"CPU": 1}, {"CPU": 9}], [NodeType("n", {"CPU": 8}, {"rack": "r1"}, max_count=3)])
    assert str(raised.value).splitlines() == [
        "This PACK group cannot be placed: no node can hold bundle 1 (9 CPU).",
        "Asked:",
        "  1 of 1 CPU",
        "  1 of 9 CPU",
        "Exists:",
        "  n: 3 of 8 CPU, rack=r1",
    ]


def test_a_shortage_on_the_only_suitable_type_is_named():
    node_types = [NodeType("gpu", {"CPU": 8, "GPU": 4}, max_count=10), NodeType("cpu", {"CPU": 8})]
    with pytest.raises(ImpossibleError, match=r"on gpu, .* need 41 GPU, .* 40 GPU"):
        layout([{"GPU": 1}] * 41 + cpus(1), node_types)


def test_too_many_large_bundles_are_impossible_though_their_sum_fits():
    bundles = cpus(*(22 + i / 100 for i in range(81)))
    with pytest.raises(ImpossibleError, match=r"81 bundles .* 22 CPU or more, .* room for 80"):
        layout(bundles, [NodeType("n", {"CPU": 64}, max_count=40)])


def test_thousands_of_slivers_share_gpus():
    assert len(layout([{"GPU": 0.001}] * 5000, [NodeType("n", {"GPU": 2})])) == 3


def test_no_nodes_at_all():
    with pytest.raises(ImpossibleError, match="no nodes"):
        layout(cpus(1), [])


@pytest.fixture
def jigsaw():
    """Twelve full nodes, each cut into three bundles."""
    random = Random(0)
    bundles = []
    for _ in range(12):
        a, b = random.randint(25, 40), random.randint(25, 40)
        bundles += cpus(a, b, 100 - a - b)
    return PlacementGroup(bundles), [NodeType("n", {"CPU": 100}, max_count=12)]


def test_running_out_of_steps_is_undecided_not_impossible(jigsaw):
    with pytest.raises(UndecidedError):
        plan(*jigsaw, effort=0.0001)
    assert len(plan(*jigsaw).nodes) == 12


def test_the_same_input_gives_the_same_plan(jigsaw):
    assert plan(*jigsaw) == plan(*jigsaw)
