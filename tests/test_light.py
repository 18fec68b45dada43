"""The stand-ins that jobs import behave as the standard library does."""

import json
import math
import pickle
import subprocess
import sys

import hypothesis
import hypothesis.strategies as st
import pytest

from jobkit import light
from jobkit.script import PACKAGE_HOME

_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@hypothesis.given(_JSON)
@hypothesis.example(["\udcff", -math.inf])
@hypothesis.settings(max_examples=50)
def test_json_is_written_and_read_as_by_json(value):
    assert light.encode_json(value) == json.dumps(value, separators=(",", ":"))
    assert light.decode_json(f" {json.dumps(value, indent=2)}\n".encode()) == value


def test_nan_survives_and_an_object_is_refused():
    assert math.isnan(light.decode_json(light.encode_json(math.nan).encode()))
    with pytest.raises(TypeError, match="set is not JSON serializable"):
        light.encode_json([set()])


def test_damage_is_a_value_error_in_a_process_without_json():
    damaged = [b"", b"\0\0", b"[1,", b'{"a"', b'"a', b"1 2", b"\xff", b'"\\x"']
    code = f"""
from jobkit.light import decode_json
for data in {damaged}:
    try:
        decode_json(data)
    except ValueError:
        print("refused")
"""
    output = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=PACKAGE_HOME)
    assert output.split() == [b"refused"] * len(damaged)


class Point(light.NamedTuple):
    x: int
    y: int = 2

    @property
    def total(self):
        return self.x + self.y


def test_a_named_tuple_keeps_its_defaults_and_methods():
    point = pickle.loads(pickle.dumps(Point(1)))._replace(x=3)
    assert (repr(point), point, point.total) == ("Point(x=3, y=2)", (3, 2), 5)
    with pytest.raises(AttributeError):
        point.z = 0
