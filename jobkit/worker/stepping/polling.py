"""A rank's side of a series of decisions, which all ranks take in the same order."""

import threading
import time
from collections.abc import Callable
from typing import Any

from jobkit.store.ballots import BallotBox
from jobkit.worker.output import say

_FIRST_POLL_S = 0.002
_SLOWEST_POLL_S = 0.5
_BACK_OFF = 1.3
_TIME_TO_JOIN_S = 1.0  # at the first decision, for ranks that are about to enter steps


class Closed(Exception):
    """This rank's function has returned, so it waits for no more decisions."""


class Poller:
    def __init__(self, box: BallotBox) -> None:
        self._box = box
        self.topic = box.join()
        self._closed = threading.Event()

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        self._closed.set()

    def sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise Closed

    def decide(self, ballot: Any, decide: Callable[[list[Any]], Any]) -> Any:
        """Cast a ballot and wait for the others, outlasting a full or absent disk."""
        topic, interval = self.topic, _FIRST_POLL_S
        patient_until = time.monotonic() + (0 if topic else _TIME_TO_JOIN_S)
        is_cast = has_failed = False
        while True:
            try:
                if not is_cast:
                    self._box.cast(topic, ballot)
                    is_cast = True
                is_patient = time.monotonic() < patient_until
                if (decision := self._box.count(topic, decide, is_patient=is_patient)) is not None:
                    break
            except OSError as error:
                if not has_failed:
                    say(f"cannot save for now, so the previous checkpoint stands: {error}")
                has_failed = True
            self.sleep(interval)
            interval = min(interval * _BACK_OFF, _SLOWEST_POLL_S)
        self._box.discard(topic - 1)  # every rank has voted since
        self.topic += 1
        return decision
