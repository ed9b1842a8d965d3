"""Turns a writer into a function from the answers that it has had to the next step that it takes.

A running generator cannot be copied, so it is run again from the start, up to the first step that has no answer yet.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from muster.core.lock import steps, writer
from muster.core.lock.steps import Step, Steps
from muster.core.refusal import Refusal
from muster.core.registry.ownership import Process
from muster.core.registry.table import Table

TABLE = "registry.tsv"
LOCK = TABLE + writer.LOCK


class Fill(Step, frozen=True):
    """An older writer puts its pid into the lock that it has created empty."""


class End(Step, frozen=True):
    how: str  # acknowledge, refuse or crash


class _Abandoned(BaseException):
    pass


class Progress:
    """How far one writer has come. Each is made once, so that worlds are quick to compare."""

    def __init__(
        self, begin: Callable[[], Steps[object]], answers: tuple[Any, ...] = (), start: "Progress | None" = None
    ):
        self.step = _next_step(begin(), answers)
        self._start = start or self
        self._following = cache(lambda answer: Progress(begin, (*answers, answer), self._start))

    def after(self, answer: Any) -> "Progress":
        following = self._following(answer)
        return self._start if isinstance(following.step, steps.Pause) else following  # a try knows nothing of the last


def _next_step(running: Steps[object], answers: tuple[Any, ...]) -> Step:
    try:
        step = next(running)
        for answer in answers:
            step = running.send(Table(answer) if isinstance(step, steps.ReadTable) else answer)
    except StopIteration:
        return End("acknowledge")
    except Refusal:
        return End("refuse")
    with suppress(_Abandoned):
        while True:  # each `finally` asks for more steps as the stack unwinds
            running.throw(_Abandoned)
    return step


def reference_writer(pid: int, sweeps: bool) -> Steps[object]:
    return writer.Writer(TABLE, Process(pid), writer.LockSettings(), sweeps).update(lambda table: _with_row(table, pid))


def older_writer(pid: int, _: bool) -> Steps[None]:
    """Creates its lock empty, and fills it afterwards. It breaks no lock."""
    if not (yield steps.Link(steps.Draft("", b""), LOCK)):
        yield steps.Pause(1)
    yield Fill()
    yield steps.Rename(_with_row((yield steps.ReadTable()), pid).to_bytes().decode())
    yield steps.Remove(LOCK)


def _with_row(table: Table, pid: int) -> Table:
    return Table(b"".join(sorted([*table.to_bytes().splitlines(keepends=True), b"%d\n" % pid])))
