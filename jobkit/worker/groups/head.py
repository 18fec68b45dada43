"""A pool's dispatcher, which runs on its first node.

client --inbox--> head --orders--> nodes --outcomes--> client
                   ^------news-------+

Tasks wait here until some bundle has room, so that none is stuck behind a long one.
"""

from __future__ import annotations

import contextlib
import time
from random import Random
from typing import Any

from jobkit.placement.dispatch import Dispatcher, Posting, Target
from jobkit.placement.resources import Resources
from jobkit.store.mail import Channel
from jobkit.store.records import Cause
from jobkit.store.submission import Address
from jobkit.units import format_duration
from jobkit.worker.assignment import Assignment
from jobkit.worker.groups.intake import Intake
from jobkit.worker.groups.layout import Layout
from jobkit.worker.groups.tasks import Order, Tasks

_MOST_TASKS_PER_NODE = 256  # at once: tasks that ask for nothing are still processes


class Head:
    def __init__(self, assignment: Assignment, layout: Layout) -> None:
        pool, nodes = assignment.submission, range(len(layout.nodes))
        self._assignment = assignment
        self._layout = layout
        self._intake = Intake(pool)
        self._orders = [Channel.orders(pool, node) for node in nodes]
        self._news = [Channel.news(pool, node) for node in nodes]
        self._orders_sent = [0 for _ in nodes]
        self._unheard = set(nodes)
        targets = [Target(*pair) for pair in zip(layout.bundles, layout.hosts, strict=True)]
        is_random = assignment.parameters.get("dispatch") == "random"
        self._dispatcher = Dispatcher(targets, Random(0) if is_random else None)
        self._sent: dict[Address, tuple[Tasks, Posting]] = {}
        self._busy_at = time.monotonic()

    def advance(self) -> None:
        messages = [(node, m) for node, news in enumerate(self._news) for m in news.receive()]
        for node, message in messages:
            self._hear(node, message)
        self._intake.refresh(has_news=bool(messages))
        if not self._unheard:
            self._dispatch()
        if self._intake or self._sent:
            self._busy_at = time.monotonic()
        idle_s = self._assignment.parameters["idle_min"] * 60
        if self._intake.is_released:
            self._end("was released")
        elif idle_s and time.monotonic() > self._busy_at + idle_s:
            self._end(f"was released after {format_duration(idle_s)} without a task (idle_min)")

    def _end(self, why: str) -> None:
        for orders in self._orders:
            orders.send({"end": why})

    def _hear(self, node: int, message: dict[str, Any]) -> None:
        if self._unheard == {node}:
            self._busy_at = time.monotonic()
            self._assignment.events.start(0, self._assignment.report(Cause.NONE))  # it is ready
        self._unheard.discard(node)
        # A load that crossed an order in the mail would offer the same room twice.
        if message["orders"] == self._orders_sent[node]:
            for bundle, queued, idle_workers, room in message["loads"]:
                self._dispatcher.record_load(bundle, queued, idle_workers, Resources(room))
        for name, call in message["ended"]:
            _, posting = self._sent.pop((name, call))
            self._dispatcher.record_cached(posting.bundle, [*posting.inputs, f"{name}_{call}"])
        for name, call in message["handed_back"]:
            tasks, posting = self._sent.pop((name, call))
            if self._dispatcher.has_room(tasks.demand):
                self._send(tasks, call, self._dispatcher.spill(posting))
            else:
                self._intake.put_back(tasks, call)

    def _dispatch(self) -> None:
        most = _MOST_TASKS_PER_NODE * len(self._orders)
        for demand in list(self._intake.queues):
            inputs: dict[Tasks, dict[str, int | None]] = {}
            while demand in self._intake.queues and self._dispatcher.has_room(demand):
                if len(self._sent) >= most:
                    return
                tasks, call = self._intake.take(demand)
                with contextlib.suppress(FileNotFoundError):  # its folder was deleted
                    if tasks not in inputs:
                        tasks.read_cancellations()
                        inputs[tasks] = tasks.submission.stored_inputs()
                    if not tasks.is_cancelled(call):
                        self._send(tasks, call, self._dispatcher.assign(demand, inputs[tasks]))

    def _send(self, tasks: Tasks, call: int, posting: Posting) -> None:
        node = self._layout.node_of[posting.bundle]
        order = Order(
            tasks.submission.id, call, posting.bundle, self._dispatcher.may_spill(posting)
        )
        self._orders[node].send({"run": order})
        self._orders_sent[node] += 1
        self._sent[order.address] = (tasks, posting)
