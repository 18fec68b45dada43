"""Whatever interrupts a wait, a later one ends with the truth."""

import contextlib
import sys
from concurrent import futures

from jobkit.store.ledger import Ledger
from tests import work


def test_an_interrupt_while_outcomes_are_read_loses_none(local, mocker):
    add_outcomes, interrupts = Ledger._add_outcomes, [KeyboardInterrupt]

    def interrupted_once(*arguments):
        if interrupts:
            raise interrupts.pop()
        add_outcomes(*arguments)

    mocker.patch.object(Ledger, "_add_outcomes", interrupted_once)
    sweep = local.map_array(abs, range(100), workers=1)
    with contextlib.suppress(KeyboardInterrupt):
        sweep.wait()
    assert not interrupts
    assert sweep.results(timeout=60) == list(range(100))


def test_a_callback_that_exits_keeps_no_other_future_waiting(local, tmp_path):
    gate = work.Gate(tmp_path)
    jobs = list(local.map_array(gate, range(4), workers=1))
    jobs[0].add_done_callback(lambda _: sys.exit())
    gate.open()
    assert not futures.wait(jobs, timeout=60).not_done
    later = local.submit(abs, -1)
    assert futures.wait([later], timeout=60).done == {later}
