"""What the folder keeps of a worker, and so can be had after a restart: its report, its usage and its last answer."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from muster.core.dispatcher.sessions import Usage
from muster.core.edits import is_terminal
from muster.core.engine.receipts import report_name
from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table
from muster.core.registry.wids import is_safe
from muster.core.server.messages import FollowUp, Report
from muster.core.server.replies import reply_in
from muster.runtime.files import replace_file
from muster.runtime.results import find_deliverables

SESSIONS = "sessions"
LOG = "output.log"

_RECORD = "last-turn.json"


class Record(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """What a session's turns have left, besides its report and its logs."""

    usage: Usage = Usage()
    follow_up: FollowUp | None = None


def save_record(folder: Path, record: Record) -> None:
    replace_file(folder / _RECORD, msgspec.json.encode(record), mode=0o600, durable=False)


def read_record(folder: Path | None) -> Record:
    """Gives a session's record. One that had nothing to keep has no file."""
    if folder:
        with suppress(OSError, ValueError):
            return msgspec.json.decode((folder / _RECORD).read_bytes(), type=Record)
    return Record()


def session_folder(base: Path, session: str | None) -> Path | None:
    """Gives a session's folder, if it has one. No path is built from an unsafe id, whatever a row or a request says."""
    return folder if session and is_safe(session) and (folder := base / SESSIONS / session).is_dir() else None


class SessionLogs(Mapping[str, str]):
    """The path of each session's log, by its id. One is found with no listing. A link is no session's folder."""

    def __init__(self, base: Path) -> None:
        self._base = base

    def __getitem__(self, session: str) -> str:
        if (folder := session_folder(self._base, session)) is None or folder.is_symlink():
            raise KeyError(session)
        return str(folder / LOG)

    def __iter__(self) -> Iterator[str]:
        return (folder.name for folder in self._base.glob(f"{SESSIONS}/*") if folder.name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def unknown_worker(wid: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"there is no worker {wid[:80]!r}; list_workers or `muster workers list` names them")


def row_of(table: Table, wid: str) -> Row:
    if row := table.find(wid):
        return row
    raise unknown_worker(wid)


def find_reports(base: Path, table: Table, rows: list[Row]) -> dict[str, Path]:
    """Finds the report of each row that has one. The folder is listed only for those that have not the usual name."""
    results = base / "results"
    usual = {row.wid: results / report_name(row, row.get("title") or "") for row in rows if is_safe(row.wid)}
    found = {wid: path for wid, path in usual.items() if os.path.isfile(path)}
    others = find_deliverables(results, table, [wid for wid in usual if wid not in found])
    return found | {wid: results / deliverable.name for wid, deliverable in others.items() if deliverable.name}


def read_report(base: Path, table: Table, wid: str) -> Report:
    row = row_of(table, wid)
    if not (path := find_reports(base, table, [row]).get(wid)):
        if is_terminal(row.status):
            raise Refusal(Code.NOT_FOUND, f"{wid} has no report; it is {row.status} {row.get('fail') or ''}".rstrip())
        raise Refusal(Code.BUSY, f"{wid} has no report yet; `muster workers wait {wid}` waits for it")
    data = path.read_bytes()
    reply = reply_in(data, row) if row.status is Status.DONE else ""
    return Report(wid=wid, status=row.status, path=str(path), text=data.decode(errors="replace"), reply=reply)
