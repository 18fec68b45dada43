"""Seeded random groups, checked against brute force and HiGHS."""

from collections import Counter
from functools import cache
from itertools import product
from random import Random

import pytest

from jobkit.placement import (
    ImpossibleError,
    NodeType,
    PlacementGroup,
    Resources,
    UndecidedError,
    plan,
)
from jobkit.placement.resources import ONE

STRATEGIES = ["PACK", "STRICT_PACK", "SPREAD", "STRICT_SPREAD"]


def checked_plan(group, node_types, **options):
    """A plan that places every bundle once, and overfills no node, GPU or count."""
    result = plan(group, node_types, **options)
    assert sorted(i for node in result.nodes for i in node.bundles) == [*range(len(group.bundles))]
    for node_type, count in Counter(node.node_type for node in result.nodes).items():
        assert node_type.max_count is None or count <= node_type.max_count
    if group.topology_label:
        assert len({node.node_type.labels[group.topology_label] for node in result.nodes}) == 1
    for node in result.nodes:
        used, gpu_use = Counter(), Counter()
        for index in node.bundles:
            assert group.selectors[index].matches(node.node_type.labels)
            units = group.bundles[index].units
            used.update(units)
            assert len(set(node.gpus[index])) == -(-units.get("GPU", 0) // ONE)
            gpu_use.update({gpu: min(units["GPU"], ONE) for gpu in node.gpus[index]})
        assert used <= Counter(node.node_type.resources.units)
        assert gpu_use <= Counter(dict.fromkeys(range(node.request.amount("GPU")), ONE))
        assert node.request.fits_in(node.node_type.resources)
    return result


def can_hold(node_type, group, indices):
    bundles = [group.bundles[index] for index in indices]
    if not Resources.sum(bundles).fits_in(node_type.resources):
        return False
    if not all(group.selectors[index].matches(node_type.labels) for index in indices):
        return False
    asked = [bundle.units.get("GPU", 0) for bundle in bundles]
    fractions = [units for units in asked if units % ONE]
    shared = range(node_type.resources.amount("GPU") - sum(units // ONE for units in asked))
    return any(
        all(sum(f for f, on in zip(fractions, gpus, strict=True) if on == g) <= ONE for g in shared)
        for gpus in product(shared, repeat=len(fractions))
    )


def possible_node_counts(group, node_types):
    """Tries every bundle on every node."""
    nodes = [node_type for node_type in node_types for _ in range(node_type.max_count)]
    holds = cache(lambda node, indices: can_hold(nodes[node], group, indices))
    layouts = [((),) * len(nodes)]
    for index in range(len(group.bundles)):
        layouts = [
            (*layout[:node], (*held, index), *layout[node + 1 :])
            for layout in layouts
            for node, held in enumerate(layout)
            if holds(node, (*held, index))
        ]
    used = ([nodes[node] for node, held in enumerate(layout) if held] for layout in layouts)
    counts = {
        len(each) for each in used if len({n.labels.get(group.topology_label) for n in each}) == 1
    }
    strict = {"STRICT_PACK": {1}, "STRICT_SPREAD": {len(group.bundles)}}
    return counts & strict.get(group.strategy, counts)


def random_bundle(random):
    gpus = random.choice([0, 0, 0, 0, 0.3, 0.4, 0.6, 0.7, 1, 2])
    return {"CPU": random.randint(1, 4), "a": random.randint(0, 3), "GPU": gpus}


def random_node_type(random, name, max_count):
    resources = {
        "CPU": random.randint(3, 12),
        "a": random.randint(2, 8),
        "GPU": random.randint(0, 3),
    }
    labels = {"rack": random.choice("112"), "os": random.choice("xy")}
    return NodeType(name, resources, labels, max_count, priority=random.randint(0, 1))


def random_group(random, size, strategy):
    rack = {"rack": "STRICT_PACK"} if random.random() < 0.25 else {}
    return PlacementGroup(
        [random_bundle(random) for _ in range(size)],
        label_selectors=random.choices([{}, {"os": "x"}, {"os": "!x"}], [14, 1, 1], k=size),
        topology={"node": strategy, **rack},
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_small_groups_agree_with_brute_force(strategy):
    placed = 0
    for seed in range(500):
        random = Random(seed)
        group = random_group(random, random.randint(2, 7), strategy)
        node_types = [random_node_type(random, name, random.randint(0, 2)) for name in "abc"]
        possible = possible_node_counts(group, node_types)
        if not possible:
            with pytest.raises(ImpossibleError):
                plan(group, node_types)
            continue
        placed += 1
        nodes = checked_plan(group, node_types).nodes
        assert len(nodes) in possible, seed
        if strategy == "SPREAD":
            assert len(nodes) == max(possible), seed
    assert 50 < placed < 450


@pytest.mark.parametrize("strategy", ["PACK", "SPREAD"])
@pytest.mark.parametrize("seed", range(10))
def test_large_groups_that_were_cut_from_the_nodes_are_placed(strategy, seed):
    random = Random(seed)
    node_types = [random_node_type(random, name, max_count=8) for name in "abcd"]
    bundles = []
    for node_type in node_types * 8:
        held = []
        for bundle in (random_bundle(random) for _ in range(6)):
            if can_hold(node_type, PlacementGroup([*held, bundle]), range(len(held) + 1)):
                held.append(bundle)
        bundles += held
    checked_plan(PlacementGroup(bundles, strategy), node_types)


def fewest_nodes(items, capacity):
    """Covers the items with the fewest of all the subsets that fit on a node."""
    highspy = pytest.importorskip("highspy")
    subsets = [((), capacity)]
    for index, item in enumerate(items):
        grown = (
            ((*held, index), [r - n for r, n in zip(room, item, strict=True)])
            for held, room in subsets
        )
        subsets += [(held, room) for held, room in grown if min(room) >= 0]
    solver = highspy.Highs()
    solver.silent()
    chosen = {held: solver.addBinary() for held, _ in subsets}
    for index in range(len(items)):
        solver.addConstr(solver.qsum(use for held, use in chosen.items() if index in held) >= 1)
    solver.minimize(solver.qsum(chosen.values()))
    return round(solver.getObjectiveValue())


def packing_case(seed, size):
    random = Random(seed)
    items = [[random.randint(15, 55) for _ in "abc"] for _ in range(size)]
    group = PlacementGroup([dict(zip("abc", item, strict=True)) for item in items])
    return group, dict.fromkeys("abc", 100), fewest_nodes(items, [100] * 3)


@pytest.mark.parametrize("seed", range(40))
def test_twelve_bundles_take_the_fewest_nodes(seed):
    group, resources, fewest = packing_case(seed, 12)
    assert len(checked_plan(group, [NodeType("n", resources)]).nodes) == fewest
    checked_plan(group, [NodeType("n", resources, max_count=fewest)])
    with pytest.raises(ImpossibleError):
        plan(group, [NodeType("n", resources, max_count=fewest - 1)])


def test_larger_groups_come_close_to_the_fewest_nodes():
    excess = []
    for seed in range(10):
        group, resources, fewest = packing_case(seed, 30)
        excess.append(len(checked_plan(group, [NodeType("n", resources)]).nodes) / fewest - 1)
    assert sum(excess) / len(excess) <= 0.015


def test_local_search_places_what_greedy_and_exact_search_cannot():
    random = Random(0)
    group = PlacementGroup([{name: random.randint(15, 55) for name in "abc"} for _ in range(120)])
    resources = dict.fromkeys("abc", 100)
    enough = len(plan(group, [NodeType("n", resources)]).nodes)
    tight = [NodeType("n", resources, max_count=enough)]
    with pytest.raises(UndecidedError):
        plan(group, tight, effort=0)
    checked_plan(group, tight)
