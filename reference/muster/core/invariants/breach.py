"""What an invariant gives when it does not hold."""

from typing import NamedTuple

from muster.core.registry.row import Row


class Breach(NamedTuple):
    """`message` is a sentence that stands alone. `before` and `after` are the versions of its row, if any."""

    requirement: str
    wid: str
    message: str
    before: Row | None = None
    after: Row | None = None

    def versions(self) -> str:
        """Shows the two versions of the row, one on each line, or nothing if the breach is about no row."""
        if not (self.before or self.after):
            return ""
        return f"before: {_line(self.before)}\nafter:  {_line(self.after)}"


def _line(row: Row | None) -> str:
    return "\t".join(row.columns) if row else "(no row)"
