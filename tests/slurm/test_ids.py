import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobkit.slurm.ids import members


@pytest.mark.parametrize("text", ["7", "7_3", "7+1"])
def test_one_allocation_stands_for_itself(text):
    assert members(text) == [text]


@pytest.mark.parametrize("text", ["5.0", "5.ext+", "5.batch", "5_2.extern", "5+1.0", "5.0+1"])
def test_a_step_is_no_allocation(text):
    assert members(text) == []


@pytest.mark.parametrize(
    ("listed", "indices"),
    [
        ("[1-5,9%2]", [1, 2, 3, 4, 5, 9]),
        ("[0-20:4]", [0, 4, 8, 12, 16, 20]),
        ("[0%1]", [0]),
        ("[2,4-6]", [2, 4, 5, 6]),
        ("[1,3,1...]", [1, 3]),
        ("[1,3,...]", [1, 3]),
        ("[1,30-4...%5]", [1, 30]),
        ("[0-20...", [0]),
        ("[1,3,5", [1, 3]),
        ("[1,3,5%", [1, 3, 5]),
    ],
)
def test_a_range_gives_the_elements_that_are_certain(listed, indices):
    assert members(f"7_{listed}") == [f"7_{index}" for index in indices]


@given(st.sampled_from(["7_[1,12-15,100-120,131%20]", "7_[10-200:15]"]), st.integers(3, 30))
def test_a_cut_never_invents_an_element(text, length):
    assert set(members(text[:length])) <= set(members(text))


@pytest.mark.parametrize(
    "text",
    ["", "x", "7_", "7_[]", "7_[5-3]", "7_[1-9:0]", "7_[a]", "7_[1]x", "7_[0-999999999999]"],
)
def test_a_malformed_or_absurd_id_is_refused(text):
    with pytest.raises(ValueError, match=re.escape(repr(text))):
        members(text)


SQUARES = [n * n for n in range(31)]


# Not compared with `squeue --array`, which leaves out the last element of a range with a stride.
@pytest.mark.parametrize(
    ("array", "indices"),
    [
        ("0-20:4", range(0, 21, 4)),
        ("1-3,9%2", [1, 2, 3, 9]),
        (",".join(map(str, SQUARES)), SQUARES),
    ],
    ids=["stride", "throttle", "cut"],
)
def test_what_squeue_prints_gives_what_was_submitted(slurm, tmp_path, array, indices):
    job = slurm.sbatch("true", "--hold", f"--array={array}", f"--chdir={tmp_path}")
    squeue = ("squeue", "-h", "-o%i", "-j", job)
    elements = [f"{job}_{index}" for index in indices]
    assert members(slurm.run("env", "SLURM_BITSTR_LEN=0", *squeue)) == elements
    assert set() < set(members(slurm.run(*squeue))) <= set(elements)
