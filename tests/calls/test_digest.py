import collections
import dataclasses
import datetime
import decimal
import enum
import functools
import pickle
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

from jobkit.calls.digest import Digester


def digest(*args):
    return Digester().digest(args)


def assert_distinct(values):
    assert len({digest(value) for value in values}) == len(values)


@dataclasses.dataclass
class Config:
    rate: object

    @functools.cached_property
    def double(self):
        return self.rate * 2


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


class Node:
    def __init__(self, name):
        self.name = name
        self.neighbours = set()


class Handle:
    reductions = 0

    def __init__(self, identity):
        self.identity = identity
        self.lock = threading.Lock()

    def __reduce__(self):
        self.reductions += 1
        return Handle, (self.identity,)


Point = collections.namedtuple("Point", "x y")


def scaler(factor):
    return lambda x: x * factor


def class_with(value):
    class Local:
        size = value

    return Local


def test_different_values_differ():
    # fmt: off
    assert_distinct([
        None, 0, 1, -1, 1.0, True, False, 0.0, -0.0, 1j, 10**5000, "", "1", b"1", "\ud800",
        bytearray(b"1"), "a" * 5000, b"a" * 5000, (), [], {}, set(), frozenset(), (1, 2), [1, 2],
        [2, 1], [[1], 2], [[1, 2]], {1: 2}, {2: 1}, {1: None}, {1}, ("ab", "c"), ("a", "bc"),
        Point(1, 2), Config(1), Config(1.0), Colour.RED, Colour.BLUE, Path("1"), range(1),
        decimal.Decimal(1), datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), int, float, len,
        collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1), {"a": 1, "b": 2},
        collections.deque([1]), collections.deque([2]), np.sin, np.cos, np, collections,
        lambda x: x + 1, lambda x: x + 2, scaler(2), scaler(3), class_with(1), class_with(2),
        functools.partial(scaler, 1), functools.partial(scaler, 2), "a".upper, "b".upper,
    ])
    # fmt: on
    assert digest(1, 2) != digest((1, 2)) != digest(12)
    assert len(digest()) == 16


def test_order_and_sharing_do_not_count():
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
    assert digest(collections.Counter("ab")) == digest(collections.Counter("ba"))
    shared = list(range(1000))
    assert digest([shared, shared]) == digest([shared, list(shared)])
    assert digest(scaler(2)) == digest(scaler(2))


def test_cached_properties_do_not_count():
    used = Config(1)
    assert used.double == 2
    assert digest(used) == digest(Config(1))


def test_an_object_counts_as_what_it_pickles_to():
    assert digest(Handle(1)) == digest(Handle(1)) != digest(Handle(2))


def test_an_unpicklable_argument_raises_and_leaves_the_digester_usable():
    digester, arguments = Digester(), [threading.Lock()]
    with pytest.raises(TypeError, match="lock"):
        digester.digest((arguments,))
    arguments.clear()
    assert digester.digest((arguments,)) == digest([])


def test_hash_seeds_do_not_count(project):
    code = """
        import dataclasses, enum
        from jobkit.calls.digest import Digester
        @dataclasses.dataclass(frozen=True)
        class Config:
            tags: frozenset
        class Tags(set): pass
        Mode = enum.Enum("Mode", "a b c")
        words = set("abcdefgh")
        value = words, dict.fromkeys(words), {Config(frozenset(words))}, Tags(words), set(Mode)
        print(Digester().digest((value, lambda x: x in {"p", "q", "r"})).hex())
    """
    assert len({project.run(code, PYTHONHASHSEED=seed) for seed in "123"}) == 1


def clique(size):
    nodes = [Node(name) for name in range(size)]
    for node in nodes:
        node.neighbours.update(nodes)
    return nodes


def test_dense_cycles():
    first, second = clique(30), clique(30)
    assert digest(first[0]) == digest(second[0]) != digest(second[1])
    second[7].neighbours.remove(second[9])
    assert digest(first[0]) != digest(second[0])


def test_where_a_cycle_leads_counts():
    outer, inner = [[]], [[]]
    outer[0].append(outer)
    inner[0].append(inner[0])
    assert digest(outer) != digest(inner)


def test_earlier_arguments_do_not_count():
    nodes, digester = clique(30), Digester()
    assert [digester.digest((node,)) for node in nodes[:4]] == [digest(n) for n in nodes[:4]]


def test_a_large_repeated_object_is_read_once():
    large, digester = Handle("x" * 100_000), Digester()
    configs = [Config((rate, large)) for rate in range(5)]
    assert len({digester.digest((config,)) for config in configs}) == 5
    assert large.reductions == 1


def test_temporary_copies_are_freed():
    copies = []

    class Copying:
        def __reduce__(self):
            copy = np.zeros(10_000)
            copies.append(weakref.ref(copy))
            return list, (copy,)

    digester, argument = Digester(), Copying()
    digester.digest((argument,))
    assert [copy() is None for copy in copies] == [True]


def test_code_lists_only_the_users():
    digester = Digester()
    digester.digest((Config(scaler), collections.Counter(), np.mean))
    assert set(digester.code) == {Config, scaler}


def test_arrays():
    grid = np.arange(12).reshape(3, 4)
    assert digest(grid) == digest(np.asfortranarray(grid))
    assert digest(grid[::-1, ::2]) == digest(grid[::-1, ::2].copy())
    padded = np.dtype([("a", "u1"), ("b", "f8")], align=True)
    dirty = np.full(32, 255, "u1").view(padded)
    dirty["a"] = dirty["b"] = 0
    assert digest(dirty) == digest(np.zeros(2, padded))
    # fmt: off
    assert_distinct([
        grid, grid.T, grid.reshape(4, 3), grid.view(float), grid.astype(object), grid + 1,
        np.array(1.0), np.float64(1), np.float32(1), 1.0, np.zeros((0, 2)), np.zeros((2, 0)),
        np.datetime64(1, "s"), np.datetime64(1, "D"), np.longdouble(1), np.longdouble(2),
        np.ma.array([1], mask=[True]), np.ma.array([1], mask=[False]), np.str_(""), np.str_("a"),
        np.random.default_rng(0), np.random.default_rng(1),
    ])
    # fmt: on


@pytest.mark.slow
def test_tensors():
    torch = pytest.importorskip("torch")
    grid = torch.arange(12.0).reshape(3, 4)
    for view in (grid.T, grid[1:, 1], grid[:1, 0], grid[0, 0], grid[:0], grid.to_sparse()):
        assert digest(view) == digest(view.clone())
    parameter = torch.nn.Parameter(grid)
    assert_distinct([grid, grid.T, grid + 1, grid.bfloat16(), grid.bool(), grid.numpy(), parameter])
    model = torch.nn.Linear(2, 2)
    assert digest(model) == digest(pickle.loads(pickle.dumps(model)))
    assert digest(model) != digest(torch.nn.Linear(2, 2))


def test_frames():
    pd = pytest.importorskip("pandas")
    whole = pd.DataFrame({"a": [1, 2], "b": [3, 4], "c": ["x", None]})
    grown = pd.DataFrame({"a": [1, 2]})
    grown["b"], grown["c"] = [3, 4], ["x", None]
    assert digest(whole) == digest(grown)
    dates = pd.Series(pd.date_range("2020", periods=2))
    # fmt: off
    assert_distinct([
        whole, whole[::-1], whole.rename(columns={"a": "z"}), whole.set_index(["a", "b"]),
        whole.astype({"a": "Int64"}), whole.astype({"c": "category"}), whole["a"], whole["b"],
        dates, dates.dt.tz_localize("UTC"),
    ])
    # fmt: on
