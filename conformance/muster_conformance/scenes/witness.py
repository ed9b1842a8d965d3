"""What a profile adds to the observer: it knows what its own requests and callbacks promise."""

from typing import Any

import msgspec

from muster.core.invariants.breach import Breach
from muster.core.invariants.changes import Change
from muster.core.registry.table import Table
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.protocol import Call, Reply


class Exchange(msgspec.Struct, eq=False):
    """One request, and its reply once that has come. Until then, `table` is the table as it was at the request."""

    adapter: Adapter
    op: str
    args: dict[str, Any]
    sent_at: float
    table: Table
    is_alone: bool  # no other request has been open beside it
    reply: Reply | None = None


class Witness:
    """The observer tells it of each event, after it has looked at the table. It reports breaches to the observer.

    A profile's is the class `ProfileWitness` in its `witness.py`. It is made at the profile's first request.
    """

    def sent(self, exchange: Exchange) -> None:
        """The suite has sent a request, of any profile."""

    def succeeded(self, exchange: Exchange, result: dict[str, Any]) -> None:
        """A request has been answered with a result that fits its schema."""

    def called(self, adapter: Adapter, call: Call) -> None:
        """The port has made a callback."""

    def answered(self, adapter: Adapter, call: Call, outcome: dict[str, Any], is_usual: bool) -> None:
        """The suite has answered a callback. An answer `is_usual` if it is no error, and no script chose it."""

    def changed(self, change: Change) -> None:
        """The port has changed a row."""

    def edited(self, change: Change) -> None:
        """The suite has changed a row, as a person or another program might."""

    def killed(self, adapter: Adapter) -> None:
        """An adapter's process is gone."""

    def excuses(self, breach: Breach) -> bool:
        """Whether the port was asked for the change that a breach of the table tells of."""
        return False

    def wind_down(self) -> None:
        """Ends every worker, gives the port its chance to finish, and judges that it has (INV-9)."""

    def at_rest(self) -> None:
        """Judges what the port still owes, now that trouble is over and it has had its chance (INV-6)."""
