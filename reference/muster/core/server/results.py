"""What a turn came to, and how much of its output is quoted. No size or encoding of output decides a result."""

from typing import Literal

import msgspec

from muster.core.dispatcher.sessions import Usage
from muster.core.refusal import Refusal
from muster.core.supervisor.handle import describe_exit
from muster.core.supervisor.turns import Outcome

REPLY_BYTES = 2 << 20
STDERR_BYTES = 64 << 10

_LAST_LINE_LIMIT = 2000


class TurnResult(msgspec.Struct, frozen=True):
    """A turn has succeeded if it has no `reason`. Then `output` is its reply, and otherwise what it printed."""

    kind: Literal["completed", "failed", "cancelled", "lost"]
    reason: str | None = None
    output: str = ""


_OVERTIME = "the turn took over"


def overtime(seconds: float) -> TurnResult:
    return TurnResult("failed", f"{_OVERTIME} {seconds:g} s")


def is_overtime(result: TurnResult) -> bool:
    return result.kind == "failed" and (result.reason or "").startswith(_OVERTIME)


class Excerpt:
    """Keeps the beginning and the end of a stream, `limit` bytes in all. `whole` names the file that has the rest."""

    def __init__(self, limit: int, whole: str) -> None:
        self._half = limit // 2
        self._whole = whole
        self._kept = bytearray()
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._kept += chunk
        if len(self._kept) > 3 * self._half:  # cutting moves the whole end, so it is not done for each chunk
            del self._kept[self._half : -self._half]

    def text(self) -> str:
        """Gives the stream as text, with U+FFFD for what is not UTF-8, and a note in place of what was cut."""
        kept = bytes(self._kept)
        if (left_out := self._size - 2 * self._half) > 0:
            note = f"\n[{left_out:,} bytes are left out here; see {self._whole}]\n".encode(errors="replace")
            kept = kept[: self._half] + note + kept[-self._half :]
        return kept.decode(errors="replace")


def command_result(returncode: int | None, stop: TurnResult | None, stdout: str, stderr: str) -> TurnResult:
    """Judges a command by its exit status.

    `stop` says why we signalled the command before it exited, if we did. That decides, since a command that obeys
    SIGTERM may well exit with 0, its work undone.
    """
    if stop is None and returncode == 0:
        return TurnResult("completed", output=stdout)
    output = f"{stdout}\n[stderr]\n{stderr}" if stderr else stdout
    if stop:
        return TurnResult(stop.kind, stop.reason, output)
    reason = f"the command {describe_exit(returncode)}"
    if last_line := stderr.strip().rpartition("\n")[2][-_LAST_LINE_LIMIT:]:
        reason += f": {last_line}"
    return TurnResult("lost" if returncode is None else "failed", reason, output)


def program_result(outcome: Outcome, stop: TurnResult | None, failure: Refusal | None) -> TurnResult:
    """Judges a worker program's turn. A worker that is being stopped abandons its turn, so the cause is the reason."""
    if outcome.kind == "completed":
        return TurnResult("completed", output=outcome.text)
    if failure and outcome.kind != "failed":
        return TurnResult("lost", str(failure))
    return stop or TurnResult(outcome.kind, outcome.text or f"the turn was {outcome.kind}")


def brief_with_output(brief: str, result: TurnResult) -> str:
    """Gives what a report has between its header and its ending, which for a failed task includes what it printed."""
    return f"{brief}\n\n## Output\n\n{result.output}" if result.reason and result.output else brief


def merged_usage(known: Usage, news: Usage) -> Usage:
    """Gives the usage after an event, which replaces only the fields that it has."""
    groups = msgspec.structs.asdict(known)
    for name, group in msgspec.structs.asdict(news).items():
        if group is not None:
            groups[name] = (groups[name] or {}) | group
    return Usage(**groups)
