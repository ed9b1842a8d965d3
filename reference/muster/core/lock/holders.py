"""What a lock file says of its holder, and whether the lock may be broken."""

import re
from typing import Literal, NamedTuple

from muster.core.decisions import decision_table
from muster.core.lock.liveness import Liveness
from muster.core.registry.numbers import parse_pid
from muster.core.registry.ownership import Process

Standing = Liveness | Literal["nobody", "self"]
Flock = Literal["held", "free", "unsaid"]

_END_OF_PID = re.compile(r"[\t@\r\n]")


class Holder(NamedTuple):
    process: Process
    keeps_flock: bool


def lock_content(me: Process, now: int, nonce: str, keeps_flock: bool) -> bytes:
    """Writes the pid, the time, and the nonce with its marks (LCK-3)."""
    marked = [nonce]
    if me.inst:
        marked.append(f"inst={me.inst}")
    if keeps_flock:
        marked.append("flock")
    return f"{me.pid}\t{now}\t{','.join(marked)}\n".encode()


def holder_of(content: bytes) -> Holder | None:
    """Reads a lock's content (LCK-3), in the older forms too (LCK-4). Returns None if it names nobody."""
    text = content.decode(errors="replace")
    pid = parse_pid(_END_OF_PID.split(text)[0])
    if pid is None:
        return None
    fields = text.partition("\n")[0].removesuffix("\r").split("\t")
    marks = fields[2].split(",")[1:] if len(fields) > 2 else []  # what follows the nonce
    inst = next((mark.removeprefix("inst=") for mark in marks if mark.startswith(f"inst={pid}:")), "")
    return Holder(Process(pid, inst), "flock" in marks)


def is_self(holder: Process, me: Process) -> bool:
    return holder.pid == me.pid and holder.inst in ("", me.inst)


def may_break(holder: Standing, flock: Flock, age_ms: int, stale_ms: int) -> bool:
    """Puts the evidence to spec/tables/lock.toml (LCK-7, LCK-8, LCK-9)."""
    return decision_table("lock").decide(holder=holder, flock=flock, stale=age_ms >= stale_ms).then == "break"
