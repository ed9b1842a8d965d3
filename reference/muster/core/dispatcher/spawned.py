"""What a dispatcher remembers of its own workers, in case the table forgets them (DSP-54)."""

from collections.abc import Mapping

from muster.core.edits import is_terminal
from muster.core.registry.ownership import owner_of
from muster.core.registry.row import Row
from muster.core.registry.table import Table


def compare_with_table(spawned: Mapping[str, Row], table: Table) -> tuple[set[str], dict[str, str]]:
    """Returns the wids that have their verdict, and for each wid whose row is damaged, what is wrong with it.

    `spawned` has the rows of unfinished workers, as we had written them before `table` was read.
    """
    rows = {row.wid: row for row in table.rows if row.wid in spawned} if spawned else {}
    finished, damage = set(), {}
    for wid, written in spawned.items():
        row = rows.get(wid)
        if row is None:
            damage[wid] = "its row has vanished from the table, or cannot be read"
        elif is_terminal(row.status):
            finished.add(wid)
        elif owner_of(row) is None:
            damage[wid] = "its row no longer names its owner, as happens when a spreadsheet adds quotes"
        elif written.get("sess") and not row.get("sess"):
            damage[wid] = "its row does not name its session, as happens when an old copy of the table is saved"
    return finished, damage
