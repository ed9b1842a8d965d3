"""Asks the system who this process is, and whether another is still there."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from muster.core.lock.liveness import Liveness, Place, Probe, identify, judge_liveness
from muster.core.registry.ownership import Process


def this_process() -> Process:
    return _own_identity(os.getpid())


def process_with(pid: int) -> Process:
    """Identifies the process that has this pid now. Its `inst` is empty if the system does not tell it."""
    return identify(pid, _here(os.getpid()), _probe(pid).start)


def liveness(process: Process) -> Liveness:
    return judge_liveness(process, _here(os.getpid()), _probe(process.pid))


_own_identity = cache(process_with)


def _probe(pid: int) -> Probe:
    if pid <= 0:  # LCK-5: that would ask about a process group
        return Probe("other")
    try:
        os.kill(pid, 0)
        probe = Probe("ok")
    except ProcessLookupError:
        return Probe("ESRCH")
    except PermissionError:
        probe = Probe("EPERM")
    except (OSError, OverflowError):
        return Probe("other")
    if _here(os.getpid()):
        with suppress(OSError):
            stat = Path(f"/proc/{pid}/stat").read_bytes()
            return probe.with_stat(stat, _boot_offset_ns(os.getpid()), os.sysconf("SC_CLK_TCK"))
    return probe


@cache
def _boot_offset_ns(own_pid: int) -> int:
    """Reads how far our time namespace sets the boot clock ahead (LCK-27). Older kernels have no such file."""
    with suppress(FileNotFoundError):
        *_, seconds, nanoseconds = Path(f"/proc/{own_pid}/timens_offsets").read_bytes().split()
        return int(seconds) * 10**9 + int(nanoseconds)
    return 0


@cache
def _here(own_pid: int) -> Place | None:
    """Finds our place (LCK-20). There is none without a /proc of our own pid namespace. A forked child asks again."""
    from hashlib import sha256

    try:
        if os.readlink("/proc/self") != str(own_pid):
            return None
        boot = Path("/proc/sys/kernel/random/boot_id").read_text("ascii")
        namespace = os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return None
    machine_id = b""
    with suppress(OSError):
        machine_id = Path("/etc/machine-id").read_bytes().strip()
    machine = sha256(machine_id + b":" + os.fsencode(os.uname().nodename)).hexdigest()
    return Place(machine[:8], boot[:8], str(namespace))
