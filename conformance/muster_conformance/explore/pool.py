"""Runs searches in several processes. Threads would not do, since a search keeps the interpreter busy.

Each worker is sent one task at a time, and reports its progress and then its outcome. It keeps its adapters between
tasks. SIGTERM unwinds it, which ends them.
"""

import multiprocessing
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Self

import msgspec

from muster_conformance.errors import CaseEnded, Skip, SuiteError
from muster_conformance.explore.coverage import Searched
from muster_conformance.explore.schedules import Role, Scenario
from muster_conformance.explore.search import Search
from muster_conformance.explore.writers import Port

_REPORT_SECONDS = 0.2


class Task(msgspec.Struct, frozen=True):
    """`pairing` is an index into the pool's list. Tasks are `number`ed in the order of the plan."""

    number: int
    pairing: int
    round: int
    scenario: Scenario
    bound: int
    rules: tuple[str, ...]


class Broken(msgspec.Struct):
    """No search can go on beside this partner. If it `is_a_gap`, the cause is one that the suite cannot see past."""

    message: str
    details: dict[str, str]
    is_a_gap: bool


class Pool:
    def __init__(self, size: int, pairings: Sequence[dict[Role, Port]], timeout: float) -> None:
        self.running: dict[Connection, Task] = {}
        self.schedules = 0
        self._idle: list[Connection] = []
        self._workers = []
        context = multiprocessing.get_context("fork")
        for _ in range(size):
            ours, theirs = context.Pipe()
            self._idle.append(ours)
            self._workers.append(context.Process(target=_work, args=(theirs, self._idle, pairings, timeout)))
            self._workers[-1].start()
            theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.terminate()
        for worker in self._workers:
            worker.join()

    @property
    def has_room(self) -> bool:
        return bool(self._idle)

    def start(self, task: Task) -> None:
        worker = self._idle.pop()
        worker.send(task)
        self.running[worker] = task

    def stop(self, task: Task) -> None:
        """The task ends after the schedule that it is playing, with what it has covered."""
        for worker, other in self.running.items():
            if other is task:
                worker.send(None)

    def outcomes(self) -> Iterator[tuple[Task, Searched | Broken]]:
        """Waits a moment for any task to end."""
        for worker in wait(list(self.running), _REPORT_SECONDS):
            assert isinstance(worker, Connection)
            try:
                message = worker.recv()
            except EOFError:
                raise SuiteError("a process of the search has ended unexpectedly") from None
            if isinstance(message, Exception):
                raise message
            if isinstance(message, int):
                self.schedules += message
            else:
                self._idle.append(worker)
                yield self.running.pop(worker), message


def _work(
    parent: Connection, inherited: list[Connection], pairings: Sequence[dict[Role, Port]], timeout: float
) -> None:
    for connection in inherited:  # or the parent's death would not end our input
        connection.close()
    for ending in signal.SIGINT, signal.SIGHUP:  # the parent gets these too, and ends us in good order
        signal.signal(ending, lambda *_: None)
    signal.signal(signal.SIGTERM, _unwind_once)
    with suppress(KeyboardInterrupt, EOFError, BrokenPipeError), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.SIG_IGN)
        searches: dict[int, Search] = {}
        while True:
            if task := parent.recv():
                if task.pairing not in searches:
                    searches[task.pairing] = stack.enter_context(Search(pairings[task.pairing], timeout))
                parent.send(_carry_out(task, searches[task.pairing], parent))


def _unwind_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _carry_out(task: Task, search: Search, parent: Connection) -> Searched | Broken | Exception:
    reported, reported_at = 0, time.monotonic()

    def may_go_on(searched: Searched) -> bool:
        nonlocal reported, reported_at
        if time.monotonic() - reported_at < _REPORT_SECONDS:
            return True
        parent.send(searched.schedules - reported)
        reported, reported_at = searched.schedules, time.monotonic()
        return not parent.poll()

    try:
        searched = search.search(task.scenario, task.bound, task.rules, may_go_on)
    except CaseEnded as ended:
        return Broken(str(ended), ended.details, isinstance(ended, Skip))
    except Exception as error:
        return error
    parent.send(searched.schedules - reported)
    return searched
