"""The registry profile's requests."""

from zoneinfo import ZoneInfo

import msgspec

from muster.core import edits
from muster.core.registry.numbers import parse_count
from muster.core.registry.ownership import Process, own_rows, owner_of
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import has_aged, parse_stamp
from muster.core.registry.summary import summarise
from muster.runtime.store import FileStore
from muster_conformance.profiles.registry import messages as m
from muster_tools.adapter.server import handles


def _view(row: Row, keys: list[str]) -> m.RowView:
    tokens = {key: row.get(key) for key in keys}
    return m.RowView(wid=row.wid, started_at=row.started_at, status=row.status, tokens=tokens)


@handles(m.Read)
def _read(request: m.Read) -> m.Rows:
    return m.Rows(rows=[_view(row, request.keys) for row in FileStore(request.path).read().rows])


@handles(m.Find)
def _find(request: m.Find) -> m.Found:
    row = FileStore(request.path).read().find(request.wid)
    return m.Found(row=_view(row, request.keys) if row else None)


@handles(m.ReadNumbers)
def _numbers(request: m.ReadNumbers) -> m.Numbers:
    row = FileStore(request.path).read().find(request.wid)
    if row is None:
        return m.Numbers()
    owner = owner_of(row)
    return m.Numbers(owner=owner.pid if owner else None, retries=parse_count(row.get("retries")))


@handles(m.ReadAge)
def _age(request: m.ReadAge) -> m.Age:
    stamp, zone = request.stamp, ZoneInfo(request.zone)
    return m.Age(at=parse_stamp(stamp, zone), reached=has_aged(stamp, request.now, request.limit_ms, zone))


@handles(m.Summarise)
def _summary(request: m.Summarise) -> m.Counts:
    summary = summarise(own_rows(FileStore(request.path).read(), Process(request.pid)))
    return m.Counts(**msgspec.structs.asdict(summary))


@handles(m.Add)
def _add(request: m.Add) -> None:
    writer, status = Process(request.pid), Status(request.status)
    FileStore(request.path).update(
        lambda table: edits.add_row(table, request.wid, request.tokens, writer, request.now, status)
    )


@handles(m.Set)
def _set(request: m.Set) -> None:
    writer = Process(request.pid)
    FileStore(request.path).update(lambda table: edits.set_tokens(table, request.wid, request.tokens, writer))


@handles(m.Move)
def _move(request: m.Move) -> None:
    writer = Process(request.pid)
    FileStore(request.path).update(
        lambda table: edits.move_row(table, request.wid, request.event, writer, request.now, request.reason)
    )
