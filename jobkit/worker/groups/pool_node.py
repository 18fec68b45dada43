"""Supervising the tasks in one node's bundles of a pool."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakValueDictionary

from jobkit.pacing import look_interval
from jobkit.placement.budget import Grant
from jobkit.placement.reservation import Reservation
from jobkit.placement.resources import CPU
from jobkit.store import files
from jobkit.store.mail import Channel
from jobkit.store.payloads import Spill
from jobkit.store.ranks import RankReports
from jobkit.store.records import Cause, Report
from jobkit.store.submission import Address
from jobkit.worker import context, policy, status
from jobkit.worker.assignment import Assignment
from jobkit.worker.dumping import dump
from jobkit.worker.groups.head import Head
from jobkit.worker.groups.layout import Layout
from jobkit.worker.groups.tasks import Order, Tasks
from jobkit.worker.groups.warm_runners import WarmRunners
from jobkit.worker.lease import Lease, Outcome
from jobkit.worker.output import say
from jobkit.worker.process import Runner
from jobkit.worker.stops import TERMINATED
from jobkit.worker.supervisor import Supervisor

_LONGEST_PAUSE_S = 0.25
_CANCEL_POLL_S = 0.25
_EXIT_HANDLERS_S = 5.0


class _Task(NamedTuple):
    order: Order
    tasks: Tasks
    earlier: tuple[Report, ...] = ()


class PoolNode:
    def __init__(self, assignment: Assignment, layout: Layout) -> None:
        pool = assignment.submission
        self._assignment = assignment
        self._layout = layout
        self._supervisor = Supervisor(assignment)
        self._runners = WarmRunners(self._supervisor, pool)
        self._head = Head(assignment, layout) if layout.node == 0 else None
        self._orders = Channel.orders(pool, layout.node)
        self._news = Channel.news(pool, layout.node)
        self._reservation = Reservation[_Task]({b: layout.bundles[b] for b in layout.grants})
        self._reservation.ready = True
        self._known: WeakValueDictionary[str, Tasks] = WeakValueDictionary()
        self._waiting: set[_Task] = set()
        self._running: dict[Runner, _Task] = {}
        self._orders_read = 0
        self._ended: list[Address] = []
        self._ending = ""  # why the head has ended the pool
        self._began = self._active_at = self._polled_at = time.monotonic()

    def run(self) -> int:
        self._send_news([])
        outcomes: dict[Runner, Outcome] = {}
        while not self._ending and (self._running or self._reservation.ready):
            if self._head and self._reservation.ready:
                self._head.advance()
            has_orders = self._read_orders()
            if has_orders or self._waiting:
                self._start_what_fits(has_orders)
            self._poll_cancellations()
            outcomes.update(self._supervisor.wait(0 if self._ending else self._pause_s()))
            # A runner ends its lease just after the outcome, and can take no other until then.
            for runner in [runner for runner in outcomes if not runner.lease]:
                self._conclude(runner, outcomes.pop(runner))
            if self._ended:
                self._start_what_fits(has_orders=False)
            # The time that is left belongs to the tasks that have begun.
            self._reservation.ready = self._supervisor.stopping_since is None
        return self._leave()

    def _pause_s(self) -> float:
        """Four times shorter than a client's, since a task waits for this at every hop."""
        quiet_s = time.monotonic() - self._active_at
        return min(look_interval(quiet_s / 4), _LONGEST_PAUSE_S)

    def _read_orders(self) -> bool:
        messages = self._orders.receive()
        for message in messages:
            if "end" in message:
                self._ending = message["end"]
                continue
            order = Order(*message["run"])
            self._orders_read += 1
            with self._dropping_if_deleted(order):
                self._queue(_Task(order, self._tasks_of(order.submission)))
        return bool(messages)

    def _tasks_of(self, name: str) -> Tasks:
        submission = self._assignment.submission.sibling(name)
        tasks = self._known.get(name) or files.once_visible(lambda: Tasks(submission))
        self._known[name] = tasks
        return tasks

    def _queue(self, task: _Task) -> None:
        # A task that must stay takes whichever of this node's bundles is free first.
        pin = task.order.bundle if task.order.may_hand_back else task.tasks.demand.bundle
        self._reservation.submit(task, task.tasks.demand._replace(bundle=pin))
        self._waiting.add(task)

    def _start_what_fits(self, has_orders: bool) -> None:
        started = self._reservation.start()
        for task, bundle, grant in started:
            self._waiting.remove(task)
            with self._dropping_if_deleted(task.order):
                self._start(task, bundle, grant)
            if task not in self._running.values():
                self._reservation.finish(task)
        handed_back = [task for task in self._waiting if task.order.may_hand_back]
        for task in handed_back:
            self._waiting.remove(task)
            self._reservation.withdraw(task)
        if has_orders or started or self._ended:
            self._send_news([task.order.address for task in handed_back])

    def _start(self, task: _Task, bundle: int, grant: Grant) -> None:
        tasks, call, number = task.tasks, task.order.call, len(task.earlier)
        tasks.read_cancellations()
        if tasks.is_cancelled(call):
            self._ended.append(task.order.address)
            return
        submission, job_id = tasks.submission, tasks.job_id(call)
        attempt = f"{self._assignment.attempt}-{number}"
        start = self._assignment.report(Cause.NONE)._replace(attempt=attempt, number=number)
        tasks.events.start(call, start)
        of_bundle = self._layout.grants[bundle].gpus
        on_node = Grant(grant.resources, tuple(of_bundle[gpu] for gpu in grant.gpus))
        lease = Lease(
            submission.path,
            range(call, call + 1),
            attempt,
            self._assignment.allocation,
            number=number,
            job_id=job_id,
            deadline=self._assignment.deadline,
            has_own_log=True,
        )
        runner = self._runners.for_task(submission, on_node, busy=set(self._running))
        runner.give(self._layout.seat(lease, bundle, grant))
        self._running[runner] = task

    def _conclude(self, runner: Runner, outcome: Outcome) -> None:
        task = self._running.pop(runner)
        self._reservation.finish(task)
        if runner.is_alive and (runner.flags[context.SAVED] or runner.flags[context.STOP]):
            runner.kill(Cause.STOPPED)  # a stop unwound it from wherever it was
        with self._dropping_if_deleted(task.order):
            if self._store(task, outcome):
                self._ended.append(task.order.address)

    def _store(self, task: _Task, outcome: Outcome) -> bool:
        """Keep what came of an attempt, and say whether the task has left this node."""
        call, cause, entry = outcome
        events = task.tasks.events
        if cause == Cause.STOPPED and self._supervisor.stopping_since is not None:
            return True  # it ends with the pool's own cause, which only settling can find
        if cause in (Cause.CRASH, Cause.STOPPED):
            report = Report.from_entry(entry)
            report = report._replace(cause=Cause.REQUEUED if cause == Cause.STOPPED else cause)
            parameters = task.tasks.submission.manifest.parameters
            action, report = policy.decide(report, list(task.earlier), parameters)
            if action is not policy.Action.END:
                events.stop(call, report)
                order = task.order._replace(may_hand_back=False)
                self._queue(_Task(order, task.tasks, (*task.earlier, report)))
                return False
            cause, entry = report.cause, report.entry()
        events.end(call, cause, entry)
        if cause == Cause.COMPLETED:
            task.tasks.submission.discard_checkpoints(call)
        return True

    @contextlib.contextmanager
    def _dropping_if_deleted(self, order: Order) -> Iterator[None]:
        """A task whose folder was deleted is its own loss. Any other error ends the pool."""
        try:
            yield
        except FileNotFoundError as error:
            say(f"dropped a task of {order.submission}: {error}")
            self._ended.append(order.address)

    def _send_news(self, handed_back: list[Address]) -> None:
        queued = Counter(task.order.bundle for task in self._waiting)
        rooms = {bundle: self._reservation.room(bundle) for bundle in self._layout.grants}
        loads = [(b, queued[b], int(room.amount(CPU)), room.units) for b, room in rooms.items()]
        news = {"orders": self._orders_read, "loads": loads, "handed_back": handed_back}
        self._news.send(news | {"ended": self._ended})
        self._ended, self._active_at = [], time.monotonic()

    def _poll_cancellations(self) -> None:
        if time.monotonic() < self._polled_at + _CANCEL_POLL_S:
            return
        self._polled_at = time.monotonic()
        for tasks in {task.tasks for task in self._running.values()}:
            with contextlib.suppress(FileNotFoundError):  # its folder is being deleted
                tasks.read_cancellations()
        for runner, task in self._running.items():
            if task.tasks.is_cancelled(task.order.call):
                runner.cancel()

    def _leave(self) -> int:
        """Report for each bundle as a rank would, so that the pool is settled like any group."""
        assignment, supervisor = self._assignment, self._supervisor
        self._reservation.release()
        for runner in self._running:
            runner.kill(Cause.STOPPED)
        supervisor.dismiss(_EXIT_HANDLERS_S)
        seconds = time.monotonic() - self._began
        report = assignment.report(Cause.COMPLETED, self._ending)
        report = report._replace(started=report.started - seconds, seconds=seconds)
        if not self._ending:
            message = "" if supervisor.terminated_at is None else TERMINATED
            report = report._replace(cause=Cause.STOPPED, message=message, was_warned=True)
        entry = report.entry(dump(None, Spill(assignment.submission.path)))
        for bundle in self._layout.grants:
            RankReports(assignment.submission, 0, assignment.attempt).add(str(bundle), entry)
        return status.DONE
