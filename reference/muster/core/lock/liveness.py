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

    def with_stat(self, stat: bytes, offset_ns: int, ticks_a_second: int) -> "Probe":
        """Adds what `/proc/<pid>/stat` says (LCK-6). Its second field is a name in brackets, and may be anything."""
        fields = stat.rpartition(b")")[2].decode().split()
        state, threads, start = fields[0], fields[17], fields[19]
        return Probe(
            self.answer, state == "Z" and threads == "1", start_since_boot(int(start), offset_ns, ticks_a_second)
        )


def identify(pid: int, here: Place | None, start: str) -> Process:
    """Names a process by its pid and its `inst` (LCK-20)."""
    return Process(pid, ":".join([str(pid), *here, start]) if here and start else "")


def start_since_boot(ticks: int, offset_ns: int, ticks_a_second: int) -> str:
    """Takes the offset of the reader's time namespace out of a start time (LCK-27). The kernel adds it in 64 bits."""
    tick_ns = 10**9 // ticks_a_second
    return str((ticks * tick_ns - offset_ns) % 2**64 // tick_ns)


def judge_liveness(process: Process, here: Place | None, probe: Probe) -> Liveness:
    """Puts the evidence to spec/tables/liveness.toml, by which only ESRCH of all answers proves death (LCK-5)."""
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
    """Gives the evidence `place`, and the start time that was recorded (LCK-21)."""
    if not inst:
        return "here", ""
    fields = inst.split(":")
    if here is None or len(fields) != 5 or not all(fields):
        return "elsewhere", ""
    _, machine, boot, namespace, start = fields
    if boot == here.boot:
        return "here" if namespace == here.namespace else "elsewhere", start
    return "earlier-boot" if machine == here.machine else "elsewhere", start
