"""Whether a process is still there, from its `inst` and from what the system says of its pid."""

from typing import Literal, NamedTuple, cast

from muster.core.decisions import decision_table
from muster.core.registry.ownership import Process

Liveness = Literal["alive", "dead", "unknown"]


class Place(NamedTuple):
    """Where a pid means something."""

    machine: str
    boot: str
    namespace: str


class Probe(NamedTuple):
    """What the system says of a pid. `start` is empty if it does not tell."""

    answer: Literal["ok", "EPERM", "ESRCH", "other"]
    is_zombie: bool = False
    start: str = ""


def identify(pid: int, here: Place | None, start: str) -> Process:
    return Process(pid, ":".join([str(pid), *here, start]) if here and start else "")


def start_since_boot(ticks: int, offset_ns: int, ticks_a_second: int) -> str:
    """Takes the offset of the reader's time namespace out of a start time (LCK-27). The kernel adds it in 64 bits."""
    tick_ns = 10**9 // ticks_a_second
    return str((ticks * tick_ns - offset_ns) % 2**64 // tick_ns)


def judge_liveness(process: Process, here: Place | None, probe: Probe) -> Liveness:
    place, start = _locate(process.inst, here)
    rule = decision_table("liveness").decide(
        place=place, probe=probe.answer, zombie=probe.is_zombie, start=_compare_starts(start, probe.start)
    )
    return cast(Liveness, rule.then)


def _compare_starts(recorded: str, probed: str) -> str:
    if not (recorded and probed):
        return "unknown"
    # LCK-27: an offset that is no whole number of ticks can round the same start either way.
    return "same" if recorded in [str(int(probed) + error) for error in (-1, 0, 1)] else "differs"


def _locate(inst: str, here: Place | None) -> tuple[str, str]:
    """Where the process ran, and its start time."""
    if not inst:
        return "here", ""
    fields = inst.split(":")
    if here is None or len(fields) != 5 or not all(fields):
        return "elsewhere", ""
    _, machine, boot, namespace, start = fields
    if boot == here.boot:
        return "here" if namespace == here.namespace else "elsewhere", start
    return "earlier-boot" if machine == here.machine else "elsewhere", start
