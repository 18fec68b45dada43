import math
import re

import pytest

from jobkit.units import GIB, KIB, MIB, TIB, format_duration, format_size, parse_minutes, parse_size

NOT_AMOUNTS = [-1, math.nan, math.inf, True, None, "", "-1", "1e3", "lots"]


@pytest.mark.parametrize(
    ("value", "size"),
    [
        (500, 500 * MIB),
        ("500", 500 * MIB),
        (0, 0),
        ("16G", 16 * GIB),
        ("1.5gb", 1536 * MIB),
        (" 2 TiB ", 2 * TIB),
        (".5k", 512),
        ("100b", 100),
        ("0.0001k", 1),
    ],
)
def test_sizes(value, size):
    assert parse_size(value) == size


def test_only_a_bare_size_takes_the_given_unit():
    assert parse_size(3.5, GIB) == parse_size("3.5", GIB) == parse_size("3584M", GIB) == 3584 * MIB


@pytest.mark.parametrize("value", [*NOT_AMOUNTS, "G", "16X", "1,5G", "1G2M"])
def test_a_bad_size_is_quoted(value):
    with pytest.raises(ValueError, match=re.escape(repr(value))):
        parse_size(value)


CLOCK_TIMES = {
    "90": 90,
    "1:30": 1.5,
    "1:30:00": 90,
    "2-3": 3060,
    "2-00:30": 2910,
    "1-01:01:30": 1501.5,
}
OTHER_TIMES = {90: 90, 0.5: 0.5, "UNLIMITED": 0, "2h": 120, "1 day 30 min": 1470, "1h30s": 60.5}


@pytest.mark.parametrize(("value", "minutes"), (CLOCK_TIMES | OTHER_TIMES).items())
def test_times(value, minutes):
    assert parse_minutes(value) == minutes


@pytest.mark.parametrize("text", CLOCK_TIMES)
def test_times_mean_what_they_do_to_slurm(slurm, tmp_path, text):
    job = slurm.sbatch("true", "--hold", f"--time={text}", f"--chdir={tmp_path}")
    limit = slurm.run("squeue", "-h", "-o%l", "-j", job)
    assert parse_minutes(limit) == math.ceil(parse_minutes(text))


@pytest.mark.parametrize("value", [*NOT_AMOUNTS, "1:2:3:4", "1-", ":30", "2 weeks", "1h30"])
def test_a_bad_time_is_quoted(value):
    with pytest.raises(ValueError, match=re.escape(repr(value))):
        parse_minutes(value)


@pytest.mark.parametrize(
    ("size", "text"),
    [(0, "0 B"), (1023, "1023 B"), (KIB, "1.0 KB"), (1536 * MIB, "1.5 GB"), (2 * TIB, "2.0 TB")],
)
def test_format_size(size, text):
    assert format_size(size) == text


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.34, "0.3 s"), (119, "119 s"), (840, "14 min"), (9000, "2.5 h")]
)
def test_format_duration(seconds, text):
    assert format_duration(seconds) == text
