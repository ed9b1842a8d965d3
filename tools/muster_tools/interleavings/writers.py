"""Turns the reference into a function from the answers that it has had to the next step that it takes.

A running function cannot be copied, so it is run again from the start, and stopped at the first step that has no
answer yet. Only the single steps are replaced; every decision between them is the reference's.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

from muster.core.refusal import Refusal
from muster.core.registry.ownership import Process
from muster.core.registry.table import Table
from muster.runtime import files, lock, lockfiles, processes, store

TABLE = "/model/registry.tsv"
LOCK = TABLE + lock.LOCK


class Step(NamedTuple):
    kind: str
    subject: Any = None


class _Stop(BaseException):
    pass


class _Replay:
    def __init__(self, answers: tuple[Any, ...]) -> None:
        self._answers = list(reversed(answers))
        self.next: Step | None = None

    def __call__(self, kind: str, subject: Any = None) -> Any:
        if self._answers:
            return self._answers.pop()
        self.next = self.next or Step(kind, subject)  # clean-up code asks for more while the stack unwinds
        raise _Stop


class Progress:
    """How far one writer has come. Each is made once, so that worlds are quick to compare."""

    def __init__(
        self, pid: int, is_older: bool, answers: tuple[Any, ...] = (), start: "Progress | None" = None
    ) -> None:
        self.step = _next_step(pid, is_older, answers)
        self._start = start or self
        self._following = cache(lambda answer: Progress(pid, is_older, (*answers, answer), self._start))

    def after(self, answer: Any) -> "Progress":
        following = self._following(answer)
        return self._start if following.step.kind == "sleep" else following  # a new try knows nothing of the last


def _next_step(pid: int, is_older: bool, answers: tuple[Any, ...]) -> Step:
    ask = _Replay(answers)
    try:
        if is_older:
            _older_writer(ask, _with_row(pid))
        else:
            with _single_steps(pid, ask):
                store.FileStore(TABLE).update(_with_row(pid))
    except _Stop:
        assert ask.next
        return ask.next
    except Refusal:
        return Step("refuse")
    return Step("acknowledge")


def _with_row(pid: int) -> Callable[[Table], Table]:
    return lambda table: Table(b"".join(sorted([*table.to_bytes().splitlines(keepends=True), b"%d\n" % pid])))


def _older_writer(ask: _Replay, change: Callable[[Table], Table]) -> None:
    """Creates its lock empty, and fills it afterwards. It breaks no lock."""
    if not ask("create", LOCK):
        ask("sleep")
    ask("fill", LOCK)
    ask("rename", change(Table(ask("read"))).to_bytes())
    ask("remove", LOCK)


@contextmanager
def _single_steps(pid: int, ask: _Replay) -> Iterator[None]:
    def replace_file(_: object, data: bytes, mode: int = 0, last_check: Callable[[], None] = lambda: None) -> None:
        last_check()
        ask("rename", data)

    replacements: list[tuple[object, str, object]] = [
        (lockfiles, "look", lambda name: ask("look", name)),
        (lockfiles, "age_ms", lambda seen: 10**9 if seen.content else ask("age", seen.modified_ns)),
        (lockfiles, "flock_state", lambda name: ask("flock", name)),
        (lockfiles, "drafted", lambda _: nullcontext(lockfiles.Draft("", ask("draft")))),
        (lockfiles, "publish", lambda draft, name: ask("link", (name, draft.content))),
        (lockfiles, "remove", lambda name: ask("remove", name)),
        (processes, "this_process", lambda: Process(pid)),
        (processes, "liveness", lambda process: ask("probe", process.pid)),
        (files, "read_table", lambda _: Table(ask("read"))),
        (files, "replace_file", replace_file),
        (lock, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: ask("sleep"))),
        (store, "os", SimpleNamespace(path=os.path, listdir=lambda _: ask("list"))),
    ]
    with ExitStack() as stack:
        for module, name, replacement in replacements:
            stack.enter_context(patch.object(module, name, replacement))
        yield
