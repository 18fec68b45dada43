import pytest

from jobkit.placement import Resources
from jobkit.placement.admission import Admission, Request

TWO, FOUR = Request.parse([{"CPU": 2}]), Request.parse([{"CPU": 4}])


def admission_of(total, *requests, **options):
    admission = Admission(Resources.parse(total), **options)
    for request in requests:
        admission.request(request)
    return admission


def readiness(admission):
    return admission.is_ready(TWO), admission.is_ready(FOUR)


def test_nothing_is_ready_until_requested():
    assert readiness(admission_of({"CPU": 4})) == (False, False)


def test_requesting_reserves_nothing():
    assert readiness(admission_of({"CPU": 4}, TWO, FOUR)) == (True, True)


def test_acquiring_and_freeing():
    admission = admission_of({"CPU": 4}, TWO, FOUR)
    grants = admission.acquire(TWO)
    assert readiness(admission) == (True, False)
    assert admission.acquire(FOUR) is None
    admission.free(grants)
    assert readiness(admission) == (True, True)


def test_cancelling_withdraws_one_request():
    admission = admission_of({"CPU": 4}, TWO, TWO, FOUR)
    admission.cancel(TWO)
    admission.cancel(FOUR)
    assert readiness(admission) == (True, False)


def test_thirds_leave_exactly_nothing():
    third = Request.parse([{"CPU": 0.33, "GPU": 0.33, "a": 0.33}])
    admission = admission_of({"CPU": 0.99, "GPU": 0.99, "a": 0.99}, third)
    assert all(admission.acquire(third) for _ in range(3))
    assert not admission.budget.available


def test_gpu_shares_that_only_fit_one_way():
    request = Request.parse([{"GPU": share} for share in (0.5, 0.4, 0.4, 0.3, 0.2, 0.2)])
    admission = admission_of({"GPU": 2}, request)
    assert admission.acquire(request)
    assert admission.budget.gpu_room == [0, 0]


@pytest.mark.parametrize("first", [1, 0])
def test_callables_bind_in_order(first):
    request = Request.parse([{"CPU": first}, {"CPU": 2}])
    seen = [(call, bundle.amount("CPU")) for call, bundle in request.bind([min, max])]
    assert seen == [(min, first), (max, 2)]
    assert request.first_is_empty == (first == 0)
    assert len(request.bind([min])) == 1
    with pytest.raises(ValueError, match="3 callables were given for 2 bundles"):
        request.bind([min, max, sum])


def test_only_the_first_bundle_may_be_empty():
    with pytest.raises(ValueError, match=r"bundles\[1\]"):
        Request.parse([{"CPU": 1}, {}])


@pytest.mark.parametrize(
    ("strategy", "on_one_node"), [("PACK", False), ("SPREAD", False), ("STRICT_PACK", True)]
)
def test_strategies_that_a_budget_accepts(strategy, on_one_node):
    request = Request.parse([{"CPU": 1}], strategy)
    assert admission_of({"CPU": 4}, request, on_one_node=on_one_node).is_ready(request)


@pytest.mark.parametrize(
    ("strategy", "on_one_node"),
    [("STRICT_SPREAD", False), ("STRICT_SPREAD", True), ("STRICT_PACK", False)],
)
def test_strategies_that_a_budget_cannot_promise(strategy, on_one_node):
    with pytest.raises(RuntimeError, match=strategy):
        admission_of({"CPU": 4}, Request.parse([{"CPU": 1}], strategy), on_one_node=on_one_node)
