"""What an engine writes in a row, and what it makes of the rows that it finds."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from muster.core.edits import after_event, with_tokens
from muster.core.engine.arguments import Spawn
from muster.core.engine.names import short_name
from muster.core.engine.sessions import Session, Sessions
from muster.core.lock.liveness import Liveness
from muster.core.registry import tokens
from muster.core.registry.ownership import Process, is_own, own_rows, owner_of
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import format_stamp
from muster.core.registry.table import Table
from muster.core.registry.text import fold
from muster.core.registry.wids import require_safe


class Identity(NamedTuple):
    """Says whose rows are an engine's own. One process may run an engine for each of several hosts."""

    process: Process
    host: str | None

    def may_hold(self, row: Row) -> bool:
        return row.get("host") in (None, self.host)

    def owns(self, row: Row) -> bool:
        return is_own(row, self.process) and self.may_hold(row)

    def rows_in(self, table: Table) -> list[Row]:
        return list(filter(self.may_hold, own_rows(table, self.process)))

    def running_in(self, table: Table) -> list[Row]:
        return [row for row in self.rows_in(table) if row.status is Status.RUNNING]


def worker_session(session_id: str, task: Spawn) -> Session:
    title = f"{task.wid}·{fold(short_name(task.title, task.brief))}"
    return Session(session_id, title, task.workspace, task.provider, task.model, task.reasoning_effort, task.wid)


def new_row(task: Spawn, session_id: str, is_driven: bool, me: Identity, now: int) -> Row:
    """Makes the row of a spawn (ENG-10). `tokens.write` folds each value, so that text stays text (ENG-12)."""
    require_safe(task.wid)  # whether it is taken is asked under the lock
    values = {
        **me.process.tokens(),
        **_attempt_tokens(session_id, is_driven),
        "host": me.host,
        "report_to": task.report_to,
        "provider": task.provider,
        "model": task.model,
        "effort": task.reasoning_effort,
        "ws": task.workspace,
        "title": short_name(task.title, task.brief),
    }
    extra = tokens.write("", {key: value for key, value in values.items() if value})
    return Row(task.wid, format_stamp(now), Status.RUNNING, extra)


def respawned(row: Row, session_id: str, now: int) -> Row:
    """Makes the row of a retry (ENG-34). The session is ready at once, so the row is never seen as PROVISIONING."""
    return with_tokens(after_event(after_event(row, "retry", now), "start", now), _attempt_tokens(session_id, True))


def adoptable(table: Table, me: Identity, sessions: Sessions, liveness: Callable[[Process], Liveness]) -> list[Row]:
    """Finds the rows whose sessions an earlier run of this engine made (ENG-42), and no other can have (ENG-44)."""
    rows = [row for row in table.rows if sessions.is_issued_here(row.get("sess") or "") and row.get("sess") != me.host]
    uses = Counter(row.get("sess") for row in rows)

    def is_in_use_elsewhere(row: Row) -> bool:
        owner = owner_of(row)
        return bool(owner and not me.owns(row) and liveness(owner) == "alive")

    return [row for row in rows if me.may_hold(row) and uses[row.get("sess")] == 1 and not is_in_use_elsewhere(row)]


def session_of(row: Row) -> Session:
    get = row.tokens.get
    title = f"{row.wid}·{get('title', '')}"
    return Session(get("sess", ""), title, get("ws"), get("provider"), get("model"), get("effort"), row.wid)


def _attempt_tokens(session_id: str, is_driven: bool) -> dict[str, str]:
    """Says which session runs the attempt, and whether that is in its brief turn (ENG-67)."""
    return {"sess": session_id, "driven": "yes" if is_driven else "no", "state": "in-turn" if is_driven else ""}
