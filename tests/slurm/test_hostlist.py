import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jobkit.slurm.hostlist import MAX_HOSTS, expand


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("", ""),
        (" ,\n", ""),
        ("n7", "n7"),
        ("b2,a1 a1\tc\nd", "b2 a1 a1 c d"),
        ("b2[1,2]", "b21 b22"),
        ("b2[011,022]", "b2011 b2022"),
        ("c[042-043,045]", "c042 c043 c045"),
        ("r4-[1-3,5],r5-[1,8],x", "r4-1 r4-2 r4-3 r4-5 r5-1 r5-8 x"),
        ("n[08-10]", "n08 n09 n10"),
        ("n[8-010]", "n8 n9 n10"),
        ("[3,1]", "3 1"),
        ("n[1-2]-ib.site", "n1-ib.site n2-ib.site"),
        ("a[1-2]b[1-2]c[1-2]", "a1b1c1 a1b1c2 a2b1c1 a2b1c2 a1b2c1 a1b2c2 a2b2c1 a2b2c2"),
    ],
)
def test_hosts_come_in_order(text, hosts):
    assert expand(text) == hosts.split()


@pytest.mark.parametrize(
    ("text", "bad_part"),
    [
        ("b[1-,4]", "1-"),
        ("b[1,2,x3]", "x3"),
        ("b[-1]", "-1"),
        ("b[5-3]", "5-3"),
        ("b[1-9:2]", "1-9:2"),
        ("b[1-2-3]", "1-2-3"),
        ("b[1, 2]", " 2"),
        ("b[\N{ARABIC-INDIC DIGIT ONE}]", "\N{ARABIC-INDIC DIGIT ONE}"),
        ("b[]", ""),
        ("b[1,]", ""),
        ("a,b[1,2", "b[1,2"),
        ("a,b1],c", "b1]"),
        ("b[1[2]]", "b[1[2]]"),
    ],
)
def test_an_error_quotes_the_bad_part(text, bad_part):
    with pytest.raises(ValueError, match="^" + re.escape(repr(bad_part))):
        expand(text)


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "text",
    [
        "n[0-99999999999]",
        "n[1-1000]r[1-1000]s[1-1000]",
        f"n[1-{'9' * 5000}]",
        f"first,n[1-{MAX_HOSTS}]",
        "n" * 100_000 + "[1-99999]",
        "[" * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_an_absurd_list_is_refused_quickly_and_briefly(text):
    with pytest.raises(ValueError) as refusal:
        expand(text)
    assert len(str(refusal.value)) < 300


@st.composite
def ranges(draw):
    low = draw(st.sampled_from([0, 8, 98, 998]) | st.integers(0, 2000))
    bounds = [low, low + draw(st.integers(0, 3))][: draw(st.integers(1, 2))]
    return "-".join(str(bound).zfill(draw(st.integers(0, 4))) for bound in bounds)


names = st.from_regex(r"[a-c][a-c0-9-]{0,3}", fullmatch=True)
groups = st.builds("{}[{}]".format, names, st.lists(ranges(), min_size=1, max_size=3).map(",".join))
patterns = names | st.lists(groups, min_size=1, max_size=3).map("".join)


@given(st.lists(patterns, min_size=1, max_size=4), st.sampled_from(", \t"))
@example(["a[1-2]b[1-2]c[1-2]d[1-2]"], ",")
def test_expansion_agrees_with_scontrol(shared_cluster, parts, separator):
    text = separator.join(parts)
    assert expand(text) == shared_cluster.run("scontrol", "show", "hostnames", text).split()
