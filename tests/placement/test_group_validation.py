import copy
import math
import pickle
import re

import pytest

from jobkit.placement import NodeType, PlacementGroup, plan
from jobkit.placement.labels import Selector

ONE_CPU = [{"CPU": 1}]


def refused(fragment):
    return pytest.raises(ValueError, match=re.escape(fragment))


@pytest.mark.parametrize("bundles", [{"CPU": 1}, ({"CPU": 1},), "CPU", None, []])
def test_bundles_must_be_a_list_with_members(bundles):
    with refused("bundles must be a non-empty list"):
        PlacementGroup(bundles)


@pytest.mark.parametrize(
    ("bundle", "fragment"),
    [
        ([("CPU", 1)], "must be a dict"),
        ({1: 1}, "string"),
        ({"CPU": "6"}, "'CPU': '6', but an amount must be a number"),
        ({"CPU": None}, "must be a number"),
        ({"CPU": True}, "must be a number"),
        ({"CPU": -1}, "not negative"),
        ({"CPU": math.nan}, "finite"),
        ({"CPU": math.inf}, "finite"),
        ({"CPU": 0.00009}, "smallest amount is 0.0001"),
        ({"GPU": 1.5}, "whole number"),
        ({"memory": "lots"}, "not a size"),
        ({}, "asks for nothing"),
        ({"CPU": 0, "GPU": 0}, "asks for nothing"),
        ({"cpu": 1}, "spelled 'CPU'"),
        ({"gpus": 1}, "spelled 'GPU'"),
    ],
)
def test_a_bad_bundle_is_named(bundle, fragment):
    with pytest.raises(ValueError, match=rf"bundles\[1\].*{re.escape(fragment)}"):
        PlacementGroup([{"CPU": 1}, bundle])


@pytest.mark.parametrize(
    "bundle", [{"CPU": 1, "licence": 2.2}, {"GPU": 0.75}, {"CPU": 2, "GPU": 0}]
)
def test_valid_bundles(bundle):
    (parsed,) = PlacementGroup([bundle]).bundles
    assert {name: parsed.amount(name) for name in bundle} == bundle


@pytest.mark.parametrize("strategy", ["pack", "", "CLUSTER", 1, ["PACK"]])
def test_unknown_strategy(strategy):
    with refused(f"not {strategy!r}"):
        PlacementGroup(ONE_CPU, strategy)


@pytest.mark.parametrize(
    ("selectors", "fragment"),
    [
        ({"a": "b"}, "must be a list"),
        (["a"], "label_selectors[0] must be a dict"),
        ([{"a": 1}], "label_selectors[0] has 'a': 1"),
        ([{1: "a"}], "the key 1"),
        ([{"INVALID key!": "a"}], "'INVALID key!'"),
        ([{}, {}], "2 entries for 1 bundles"),
        *[([{"a": text}], repr(text)) for text in ["in()", "!!a", "(a,b)", "IN(a)", "in(a,)", ""]],
    ],
)
def test_bad_selectors(selectors, fragment):
    with refused(fragment):
        PlacementGroup(ONE_CPU, label_selectors=selectors)


def test_an_empty_list_means_no_selectors():
    assert PlacementGroup(ONE_CPU, label_selectors=[]) == PlacementGroup(ONE_CPU)


@pytest.mark.parametrize(
    ("text", "matching"),
    [
        ("a", {"a"}),
        ("!a", {"b", "c", None}),
        ("in(a,b)", {"a", "b"}),
        ("!in(a, b)", {"c", None}),
    ],
)
def test_selector_values(text, matching):
    selector = Selector.parse({"site.org/name": text})
    labels = {value: {"site.org/name": value} for value in "abc"} | {None: {}}
    assert {value for value in labels if selector.matches(labels[value])} == matching


def test_all_entries_of_a_selector_must_hold():
    selector = Selector.parse({"gpu": "a100", "rack": "!r1"})
    assert selector.matches({"gpu": "a100", "rack": "r2"})
    assert not selector.matches({"gpu": "a100", "rack": "r1"})


@pytest.mark.parametrize(
    ("topology", "fragment"),
    [
        (["rack"], "must be a dict"),
        ({"": "STRICT_PACK"}, "the key ''"),
        ({1: "STRICT_PACK"}, "the key 1"),
        ({"node": "TIGHT"}, "topology['node'] must be one of"),
        ({"rack": "SPREAD"}, "topology['rack'] is SPREAD"),
        ({"rack": "STRICT_PACK", "zone": "STRICT_PACK"}, "['rack', 'zone']"),
    ],
)
def test_bad_topology(topology, fragment):
    with refused(fragment):
        PlacementGroup(ONE_CPU, topology=topology)


def test_topology_excludes_strategy():
    with refused("not both"):
        PlacementGroup(ONE_CPU, "PACK", topology={"node": "PACK"})


def test_copies_are_equal_and_hash_alike():
    group = PlacementGroup(ONE_CPU, label_selectors=[{"a": "b"}], topology={"rack": "STRICT_PACK"})
    assert {copy.copy(group), copy.deepcopy(group), pickle.loads(pickle.dumps(group))} == {group}
    assert group != PlacementGroup(ONE_CPU)


def test_bad_node_types():
    with refused("max_count of 'a'"):
        NodeType("a", {"CPU": 1}, max_count=-1)
    with refused("'a' is repeated"):
        plan(PlacementGroup(ONE_CPU), [NodeType("a", {"CPU": 1})] * 2)
