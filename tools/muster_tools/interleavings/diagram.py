"""Draws a list of moves as a Mermaid sequence diagram."""

from collections.abc import Sequence

from muster.core.lock import steps
from muster_tools.interleavings.world import DEAD_PID, Move
from muster_tools.interleavings.writers import LOCK, End


def _name(pid: int) -> str:
    return "D" if pid == DEAD_PID else "ABCEFG"[pid - 1]


def _rows(table: bytes) -> str:
    return " and ".join(f"{_name(int(pid))}'s row" for pid in table.split()) or "no rows"


def sequence_diagram(moves: Sequence[Move]) -> str:
    writers = sorted({_name(move.pid) for move in moves})
    lines = ["sequenceDiagram", *(f"participant {name}" for name in [writers[0], "lock", "table", *writers[1:]])]
    lines += filter(None, map(_line, moves))
    return "```mermaid\n" + "\n  ".join(lines) + "\n```\n"


def _line(move: Move) -> str | None:
    who, answer = _name(move.pid), move.answer

    def file(name: str) -> str:
        return "lock" + name.removeprefix(LOCK).replace(".", "_")

    match move.step:
        case steps.Look(name):
            return f"{file(name)}-->>{who}: " + (f"held by {_name(answer.modified_ns)}" if answer else "absent")
        case steps.JudgeProcess(process):
            return f"Note over {who}: {_name(process.pid)} is {answer}"
        case steps.Link(_, name):
            return f"{who}->>{file(name)}: create" + ("" if answer else ", in vain")
        case steps.Remove(name):
            return f"{who}->>{file(name)}: unlink"
        case steps.ReadTable():
            return f"table-->>{who}: {_rows(answer)}"
        case steps.Rename(table):
            return f"{who}->>table: save {_rows(table.encode())}"
        case End(how):
            return f"Note over {who}: {how}"
    return None
