"""What happened in a case, in order. It is put into words only if someone has to read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from muster_conformance.adapters.protocol import Reply
from muster_conformance.text import show_bytes, show_value, visible

_KEPT_AT_EACH_END = 25


class Transcript:
    def __init__(self) -> None:
        self._entries: list[tuple[str, Any]] = []

    def note(self, text: str, data: Any = None) -> None:
        """`data` is the bytes of a file, a JSON value, or None."""
        self._entries.append((text, data))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps a flood of requests out of the report."""
        entries, self._entries = self._entries, []
        try:
            yield
        finally:
            self._entries = entries

    def sent(self, adapter: str, op: str, data: Any) -> None:
        if op != "settle":
            self.note(f"{_prefix(adapter)}> {op}", data)

    def received(self, adapter: str, op: str, data: Any) -> None:
        if op != "settle":
            self.note(f"{_prefix(adapter)}< {op}", data)

    def render(self, whole: bool = False) -> str:
        entries, kept = self._entries, _KEPT_AT_EACH_END
        if not whole and len(entries) > 2 * kept:
            entries = [*entries[:kept], (f"…{len(entries) - 2 * kept} more…", None), *entries[-kept:]]
        return "\n".join(visible(text) + _attachment(data) for text, data in entries)


def _prefix(adapter: str) -> str:
    return "" if adapter == "main" else f"{adapter} "


def _attachment(data: Any) -> str:
    match data:
        case None:
            return ""
        case bytes():
            return "\n    " + show_bytes(data).replace("\n", "\n    ")
        case Reply(refused=str(code)):
            return f" refused {show_value(code)} {show_value(data.message or '')}"
        case Reply(error=str()):
            return " error"
        case Reply():
            return f" {show_value(data.result)}"
    return f" {show_value(data)}"
