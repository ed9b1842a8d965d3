"""Another writer changes the table, or holds its lock, while workers are in their brief turns."""

from functools import partial
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster_conformance.fuzz.choices import flag
from muster_conformance.fuzz.drafts import Draft
from muster_conformance.fuzz.targets import Example, Setting, without_each

_FIELDS = {"stamp": "${stamp}", "status": "RUNNING", "proc": "${pid}", "host": "host", "more": ""}
_LINE = "{wid}\t{stamp}\t{status}\tproc={proc} sess={sess} host={host} report_to=host{more}"
_STRANGER = "X1\t${stamp}\tRUNNING\tproc=${other} host=elsewhere"
# Each makes a row another than the one that its driver judges (ENG-39). None removes it.
_EDITS: list[dict[str, str] | None] = [
    None,
    {"stamp": "2026-03-01_11:00:00Z"},
    {"status": "STOPPED"},
    {"status": "FAILED"},
    {"proc": "${other}"},
    {"host": "elsewhere"},
    {"sess": "session-900"},
    {"more": " retries=1"},
]


class _Worker(NamedTuple):
    """`edit` is what a rival that rewrites the table does to its row. One that `is_late` finds the lock busy."""

    wid: str
    throws: bool
    is_late: bool
    edit: dict[str, str] | None

    @property
    def session(self) -> str:
        return f"${{session_{self.wid}}}"


def examples(setting: Setting) -> SearchStrategy[Example]:
    busy = flag if setting.has("lock-file") and setting.has("lock-timeout") else st.just(False)
    worker = st.builds(_Worker, sampled_from(["W1", "W2", "W3"]), flag, busy, sampled_from(_EDITS))
    workers = st.lists(worker, min_size=1, max_size=3, unique_by=lambda each: each.wid)
    return st.builds(_example, workers, flag, busy, flag)


def _example(workers: list[_Worker], rewrites: bool, ends_under_lock: bool, shuts_down: bool) -> Example:
    """The rival adds a row. If it `rewrites`, it also edits each saved row, and takes the wid of each unsaved one."""
    early, late = [w for w in workers if not w.is_late], [w for w in workers if w.is_late]
    is_ever_busy = bool(late) or ends_under_lock
    draft = Draft(needs=["lock-file", "lock-timeout"] * is_ever_busy)
    do = draft.do

    def spawn(worker: _Worker) -> None:
        rule = "ENG-40" if worker.is_late else "ENG-10"
        do("engine.spawn", rule, wid=worker.wid, hold=True, save=f"session_{worker.wid}")
        do("engine.send", "ENG-13", target=worker.session, content=f"More for {worker.wid}.")

    do("engine.open", args={"lock_timeout_ms": 0} if is_ever_busy else {})
    for worker in early:
        spawn(worker)
    if late:
        do("lock.hold")
    for worker in late:
        spawn(worker)
    theirs = [_STRANGER, *(_line(w) for w in workers if rewrites and (w.is_late or w.edit))]
    if rewrites or not early:
        do("write", files={"${path}": "".join(f"{line}\n" for line in theirs)})
    else:
        do("engine.annotate", words=f"seen\n{_STRANGER}")
    if late:
        do("lock.release")
        do("engine.spawn", "ENG-40", wid="first")  # a write, by which the engine learns whether it was overtaken
    if ends_under_lock:
        do("lock.hold")
    for worker in workers:
        failure = {"error": "No quota."} if worker.throws else {}
        do("release", op="engine.turn", when={"session": worker.session}, **failure)
    do("settle")
    if ends_under_lock:
        do("lock.release")
    if shuts_down:
        do("engine.shutdown")
    else:
        do("engine.spawn", wid="last")
    do("settle")

    rule = "ENG-40" if is_ever_busy else "ENG-39"
    if not rewrites:
        rows = {w.wid: {"status": "FAILED" if w.throws else "DONE"} for w in workers}
        do("registry.table", rule, rows=rows, keeps=theirs)
    else:  # shutdown has its own verdict for a row that is still own and RUNNING
        do("registry.table", rule, keeps=[line for line in theirs if not (shuts_down and _is_open(line))])
        for loser in late:
            do("folder", rule, path="results", expect={"$each": {"$not": {"$regex": f"{loser.wid}-.*"}}})
            do("calls", rule, expect={"$each": {"$not": {"text": f"More for {loser.wid}."}}})
        has_vanished = any(worker.edit is None for worker in early)
        do("registry.table", "ENG-48" if has_vanished else rule, lines=len(theirs) + bool(late) + (not shuts_down))
    again = partial(_example, rewrites=rewrites, ends_under_lock=ends_under_lock, shuts_down=shuts_down)
    return Example(draft.checks, None, lambda: map(again, without_each(workers)))


def _line(worker: _Worker) -> str:
    edit = {"proc": "${other}", "sess": "theirs"} if worker.is_late else worker.edit or {}
    return _LINE.format_map(_FIELDS | {"wid": worker.wid, "sess": worker.session} | edit)


def _is_open(line: str) -> bool:
    return "RUNNING\tproc=${pid} " in line and " host=host " in line
