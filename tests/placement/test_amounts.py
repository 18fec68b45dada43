"""Exact arithmetic, and the budget that draws on it."""

import pickle
import subprocess
import sys

import pytest

from jobkit.placement.budget import Budget
from jobkit.placement.resources import Resources, thread_count

parse = Resources.parse


@pytest.mark.parametrize("name", ["CPU", "GPU", "licence"])
@pytest.mark.parametrize(
    ("times", "each", "total"), [(3, 0.33, 0.99), (3, 0.19, 0.57), (20, 0.05, 1)]
)
def test_fractions_leave_exactly_nothing(name, times, each, total):
    budget = Budget(parse({name: total}))
    assert all(budget.acquire(parse({name: each})) for _ in range(times))
    assert budget.available.amounts() == {}
    assert budget.acquire(parse({name: 0.0001})) is None


def test_every_ten_thousandth_is_read_exactly():
    for units in range(1, 30_000):
        assert parse({"a": units / 10_000}).units == {"a": units}


def test_six_sixths_fit_in_one():
    assert (parse({"GPU": 1 / 6}) * 6).fits_in(parse({"GPU": 1}))


def test_memory_is_bytes_or_text():
    assert parse({"memory": "16G"}) == parse({"memory": 16 * 1024**3})
    assert str(parse({"CPU": 0.5, "memory": "16G"})) == "0.5 CPU + 16.0 GB memory"


def test_amounts_and_pickles_read_back_unchanged():
    resources = parse({"CPU": 0.57, "memory": "1T", "GPU": 0})
    assert parse(resources.amounts()) == pickle.loads(pickle.dumps(resources)) == resources


def test_eight_gpus_hold_eight_large_fractions_not_thirteen():
    budget = Budget(parse({"GPU": 8}))
    grants = [budget.acquire(parse({"GPU": 0.6})) for _ in range(13)]
    assert [grant.gpus for grant in grants if grant] == [(gpu,) for gpu in range(8)]


def test_fractions_gather_on_one_gpu_and_give_it_back():
    budget = Budget(parse({"GPU": 3}))
    halves = [budget.acquire(parse({"GPU": 0.5})) for _ in range(2)]
    assert budget.acquire(parse({"GPU": 2})).gpus == (1, 2)
    budget.free(halves[0])
    assert budget.acquire(parse({"GPU": 1})) is None
    budget.free(halves[1])
    assert budget.acquire(parse({"GPU": 1})).gpus == (0,)


def test_a_grant_is_freed_only_once():
    budget = Budget(parse({"CPU": 1}))
    grant = budget.acquire(budget.total)
    budget.free(grant)
    with pytest.raises(ValueError, match="already freed"):
        budget.free(grant)


@pytest.mark.parametrize(("cpus", "threads"), [(3, 3), (2.9, 2), (0.5, 1), (0, 1)])
def test_thread_count(cpus, threads):
    assert thread_count(parse({"CPU": cpus})) == threads


def test_the_budget_loads_none_of_the_planner():
    code = "import sys, jobkit.placement.budget; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.rpartition(".")[2] for name in loaded if name.startswith("jobkit.placement.")}
    assert ours == {"budget", "resources"}
