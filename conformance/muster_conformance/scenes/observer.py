"""Collects what can be seen of a running case from outside, and puts it to the invariants of spec/invariants.md.

It looks at the table at every reply and callback, and after every step. A change that it finds is the port's, unless
the suite made it inside `editing`. A breach does not interrupt the case: `check` raises the first, when it is asked.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from muster.core.invariants import promises, rows
from muster.core.invariants.breach import Breach
from muster.core.invariants.changes import Readings
from muster.core.registry.table import Table
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.protocol import Call, Reply
from muster_conformance.errors import Breached
from muster_conformance.scenes.table_file import TableFile
from muster_conformance.scenes.witness import Exchange, Witness
from muster_conformance.text import shorten, visible

_SHORT_WAIT_SECONDS = 0.5  # a port that waits less for the lock may give up on one of its own writes
_NO_TABLE = Table()


class Observer:
    """Whoever makes calls fail says so, for as long as that lasts: `is_table_troubled` if the table or its lock is
    among them, and `is_troubled` whichever they are. A stall is no trouble. With `is_strict`, SHOULDs are judged too.
    """

    def __init__(
        self,
        path: str,
        declares: Callable[[str], bool],
        witness_for: Callable[[str], Witness | None],
        step: Callable[[], int],
    ) -> None:
        self.is_troubled = False
        self.is_table_troubled = False
        self.is_strict = False
        self.breaches: list[tuple[int, Breach]] = []  # each with the step at which it was seen
        self.given_keys: set[str] = set()  # tokens that a request has asked for, whatever the status
        self.written_by_port: set[str] = set()  # wids
        self.lock_timeout: float | None = None  # in seconds, if the suite has set it
        self.file = TableFile(path)
        self._declares = declares
        self._witness_for = witness_for
        self._step = step
        self._profiles = {"settle", "reset"}
        self._witnesses: list[Witness] = []
        self._readings = Readings()
        self._open: list[Exchange] = []
        self._adapters: dict[Adapter, bool] = {}  # whether each was running at the last look
        self._works_unasked = False
        self._is_edit_contested = False
        self._table_troubled_at = self._troubled_at = -math.inf

    @property
    def table(self) -> Table:
        """The table as it was at the last look."""
        return self._readings.table

    @property
    def other_processes(self) -> int:
        """How many of the port's processes the case has used, beside the first."""
        return len(self._adapters) - 1

    def may_be_unsaved(self, since: float = 0) -> bool:
        """Whether a write of the table may have failed since then, through no fault of the port's."""
        return self.is_table_troubled or self._table_troubled_at >= since

    def has_had_trouble(self, since: float = 0) -> bool:
        """Whether any call to the system may have failed since then."""
        return self.is_troubled or self._troubled_at >= since or self.may_be_unsaved(since)

    def report(self, breaches: Iterable[Breach]) -> None:
        self.breaches += [(self._step(), breach) for breach in breaches]

    def acknowledge(self, exchange: Exchange, acknowledged: promises.Acknowledgement) -> None:
        """Judges what a reply says of a row, by the look that was taken as it came (INV-7)."""
        after = self.table.find(acknowledged.wid)
        if self.file.is_readable and any(promises.unsaved(acknowledged, None, after)):
            self.report(promises.unsaved(acknowledged, exchange.table.find(acknowledged.wid), after))

    def first_breach(self) -> Breached | None:
        if not self.breaches:
            return None
        step, breach = self.breaches[0]
        versions = "\n".join(visible(shorten(line, 400)) for line in breach.versions().split("\n"))
        ending = Breached(breach.message, {"the row": versions} if versions else {}, breach.requirement)
        ending.step = step
        return ending

    def check(self) -> None:
        """Looks once more, and raises the first breach so far, if there has been one."""
        self.look()
        if breached := self.first_breach():
            raise breached

    def wind_down(self) -> None:
        """With trouble over and no callback held, ends every worker, and judges that each has its verdict."""
        for witness in self._witnesses:
            witness.wind_down()

    def at_rest(self) -> None:
        """With trouble over, and after the port has had a round and has settled, judges what it still owes."""
        self.look()
        for witness in self._witnesses:
            witness.at_rest()

    # Looking

    def look(self) -> None:
        """Reads the table, if the port may have written it, and judges what has changed."""
        if not (self._witnesses and (self._open or self._works_unasked)):
            return
        changes = self._readings.advance(self.file.read())
        if changes and self._is_edit_contested:
            self._is_edit_contested = False
            for change, witness in ((change, witness) for change in changes for witness in self._witnesses):
                witness.edited(change)
            changes = []
        for change in changes:
            self.written_by_port.add(change.wid)
            found = rows.breaches_of(change, self._binds)
            self.report(each for each in found if not any(witness.excuses(each) for witness in self._witnesses))
            for witness in self._witnesses:
                witness.changed(change)
        if self._works_unasked:
            self._note_trouble()
            self._note_kills()

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Surrounds whatever the suite does that may change the table."""
        self.look()
        yield
        self.file.note_lock()
        if self._witnesses and (self._open or self._works_unasked):
            # The suite takes no lock. A writer that has read the table already will undo the edit, and is not to blame.
            is_contested = self.file.may_be_locked_by_port()
            changes = self._readings.advance(self.file.read(is_whole=True))
            self._is_edit_contested |= is_contested and bool(changes)
            for change, witness in ((change, witness) for change in changes for witness in self._witnesses):
                witness.edited(change)

    def _binds(self, rule: rows.TokenRule) -> bool:
        is_declared = not rule.extension or self._declares(rule.extension)
        return is_declared and rule.key not in self.given_keys and (self.is_strict or not rule.advisory)

    def _note_trouble(self) -> None:
        now, timeout = time.monotonic(), self.lock_timeout
        # A lock is an excuse only once the port may have given up on it. One that counts its tries may do so early.
        has_waited = self.file.seconds_locked_by_another(self.other_processes > 0) >= (timeout or 0) / 2
        is_hasty = timeout is not None and timeout < _SHORT_WAIT_SECONDS and len(self._open) > 1
        if self.is_table_troubled or has_waited or is_hasty or self.file.is_obstructed():
            self._table_troubled_at = now
        if self.is_troubled:
            self._troubled_at = now

    def _note_kills(self) -> None:
        for adapter in [adapter for adapter, ran in self._adapters.items() if ran and not adapter.is_running]:
            self._adapters[adapter] = False
            self._open = [exchange for exchange in self._open if exchange.adapter is not adapter]
            for witness in self._witnesses:
                witness.killed(adapter)

    # What the conversation tells of

    def sending(self, adapter: Adapter, op: str, args: dict[str, Any], keeps_state: bool) -> Exchange:
        if (profile := op.partition(".")[0]) not in self._profiles:
            self._profiles.add(profile)
            self._witnesses += filter(None, [self._witness_for(profile)])
        if self._open or self._works_unasked:
            self.look()
        elif self._witnesses:  # the port has been idle, so whatever has changed is the suite's doing
            self._readings = Readings(self.file.read(is_whole=True))
        self._works_unasked |= keeps_state
        self._adapters.setdefault(adapter, True)
        exchange = Exchange(adapter, op, args, time.monotonic(), self.table, is_alone=not self._open)
        for other in self._open[:1]:  # the later ones were never alone
            other.is_alone = False
        self._open.append(exchange)
        for witness in self._witnesses:
            witness.sent(exchange)
        return exchange

    def replied(self, exchange: Exchange, reply: Reply, fits_schema: bool) -> None:
        self.look()  # INV-7: the disk is read at the reply, before anything else is done
        exchange.reply = reply
        if exchange in self._open:
            self._open.remove(exchange)
        if reply.result is not None and fits_schema:
            for witness in self._witnesses:
                witness.succeeded(exchange, reply.result)
        exchange.table = _NO_TABLE

    def called(self, adapter: Adapter, call: Call) -> None:
        self.look()
        for witness in self._witnesses:
            witness.called(adapter, call)

    def answered(self, adapter: Adapter, call: Call, outcome: dict[str, Any], is_usual: bool) -> None:
        for witness in self._witnesses:
            witness.answered(adapter, call, outcome, is_usual)

    def dismiss(self) -> None:
        """The case is over, and what the port does as it is reset is not judged."""
        self._witnesses = []
