"""How the ranks of one attempt reach a decision, with nothing but a folder between them.

<topic>.<rank>       a rank's ballot, as JSON
standing.<rank>      the ballot of a rank that has returned, for every topic that it missed
<topic>.decision     made by an exclusive claim, so that stale views cannot split the ranks

Numbered topics are decided in order. A rank votes on all of them from the one at which it joins.
The others need not wait for that: they may decide first that it is absent from a topic.
"""

import contextlib
import itertools
import os
from collections.abc import Callable
from typing import Any

from jobkit.store import files
from jobkit.store.records import encode_json

STANDING = "standing"
_DECISION = "decision"


class BallotBox:
    def __init__(self, folder: str, rank: int, ranks: int) -> None:
        self._folder = folder
        self._rank = rank
        self._ranks = ranks
        self._seats: dict[tuple[int, int], bool] = {}
        files.make_inner_folders(folder)

    def join(self) -> int:
        """The first topic that this rank votes on."""
        return next(t for t in itertools.count() if self._is_seated(self._rank, t, proposal=True))

    def cast(self, topic: int | str, ballot: Any) -> None:
        files.publish(f"{self._folder}/{topic}.{self._rank}", encode_json(ballot).encode())

    def propose(self, topic: int | str, decision: Any) -> Any:
        """The first proposal that any rank made. It waits for no one."""
        files.claim(f"{self._folder}/{topic}.{_DECISION}", encode_json(decision).encode())
        return self._read(f"{topic}.{_DECISION}")

    def count(self, topic: int, decide: Callable[[list[Any]], Any], *, is_patient: bool) -> Any:
        """The decision, or None while a ballot is missing. An absent rank's ballot is None."""
        # A listing, because a host remembers for a minute that a name it asked for was absent.
        present = set(files.names(self._folder))
        if f"{topic}.{_DECISION}" in present:
            return self._read(f"{topic}.{_DECISION}")
        ballots = [
            f"{topic}.{rank}" if f"{topic}.{rank}" in present else f"{STANDING}.{rank}"
            for rank in range(self._ranks)
        ]
        missing = [rank for rank, name in enumerate(ballots) if name not in present]
        if missing and (is_patient or not self._are_absent(missing, topic)):
            return None
        cast = [self._read(name) if name in present else None for name in ballots]
        return self.propose(topic, decide(cast))

    def discard(self, topic: int) -> None:
        """Only for a topic that every rank is known to be done with."""
        for suffix in (self._rank, _DECISION):
            with contextlib.suppress(OSError):
                os.unlink(f"{self._folder}/{topic}.{suffix}")

    def _are_absent(self, ranks: list[int], topic: int) -> bool:
        """Earlier topics go first, so none is found absent while a member has yet to vote."""
        seats = itertools.product(range(topic + 1), ranks)
        return not any(self._is_seated(rank, each, proposal=False) for each, rank in seats)

    def _is_seated(self, rank: int, topic: int, *, proposal: bool) -> bool:
        if (rank, topic) not in self._seats:
            self._seats[rank, topic] = self.propose(f"seat-{rank}-{topic}", proposal)
        return self._seats[rank, topic]

    def _read(self, name: str) -> Any:
        return files.once_visible(lambda: files.read_json(f"{self._folder}/{name}"))
