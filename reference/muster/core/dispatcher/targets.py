"""Which session a request means, and whether it may be deleted."""

from collections.abc import Iterable

from muster.core.dispatcher.effects import Operation, ResolveLinks
from muster.core.dispatcher.listing import domain_of
from muster.core.dispatcher.messages import Failed, Target
from muster.core.dispatcher.settings import Settings
from muster.core.edits import only_row
from muster.core.engine.verdicts import Owner
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import describe_owner, has_no_owner
from muster.core.registry.row import Row
from muster.core.registry.table import Table


def row_named(table: Table, wid: str | None) -> Row:
    if not wid:
        raise Refusal(Code.BAD_INPUT, "wid or sessionId required")
    return only_row(wid, table.rows_of(wid))


def session_named(table: Table, wid: str | None) -> str:
    if session := row_named(table, wid).get("sess"):
        return session
    raise Refusal(Code.NOT_FOUND, f"{wid!r} has no session")


def deletion_target(table: Table, target: Target) -> tuple[Row | None, str | None]:
    """Finds the row and the session to delete, of which one may be missing. They must agree (DSP-45)."""
    named = table.find(target.wid) if target.wid else None
    if target.session_id and named and named.get("sess") != target.session_id:
        raise Refusal(Code.FORBIDDEN, f"{target.session_id!r} is not the session of {named.wid!r}")
    session = target.session_id or row_named(table, target.wid).get("sess")
    if session is None:
        return named, None
    wids = {row.wid for row in table.rows_mentioning(f"sess={session}") if row.get("sess") == session}
    if len(wids) > 1:
        raise Refusal(Code.FORBIDDEN, f"several rows name the session {session!r}: {', '.join(sorted(wids))}")
    row = row_named(table, wids.pop()) if wids else None
    return row, session


def check_deletion(row: Row | None, session: str | None, owner: Owner, caller: str | None, settings: Settings) -> None:
    """Refuses a deletion that this caller may not make (DSP-45)."""
    if session and session == caller:
        raise Refusal(Code.FORBIDDEN, "a session cannot delete itself")
    if row and owner == "other" and not has_no_owner(row):
        raise Refusal(Code.FORBIDDEN, f"{row.wid!r} {describe_owner(row)}, and its owner is not proved dead")
    if not (settings.delete_any_session or (row and domain_of(row) == caller)):
        raise Refusal(Code.FORBIDDEN, "that is not one of the caller's workers, and deleteAnySession is off")


def check_folder(folder: str, root: str, other_logs: Iterable[str]) -> None:
    """Refuses a folder that is not the session's alone (DSP-44). Every path has its links resolved."""
    if not is_inside(folder, root):
        raise Failed("locate", Code.FORBIDDEN, f"{folder} is not inside the host's folder of sessions, {root}")
    if any(is_inside(log, folder) for log in other_logs):
        raise Failed("locate", Code.FORBIDDEN, f"{folder} also holds the log of another session")


def lies_under(path: str, roots: Iterable[str]) -> Operation[bool]:
    """Tells whether a path is one of the roots or inside one, once all links are resolved."""
    try:
        path, *roots = yield from ResolveLinks([path, *roots])
    except OSError:  # it may lead anywhere
        return False
    return any(is_inside(path + "/", root) for root in roots)


def is_inside(path: str, folder: str) -> bool:
    """Tells whether a path is strictly inside a folder, by whole names: `/a/bc` is not in `/a/b`."""
    return path != folder and path.startswith(folder.rstrip("/") + "/")
