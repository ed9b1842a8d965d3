"""Sets the wall clock of one running process back by an hour, and right again. No other process notices.

A time namespace cannot shift the wall clock, and a preloaded library does not reach Go or a static program. But every
runtime on Linux asks for the time in the vDSO, a page of code that the kernel maps into each process (vdso(7)). As a
debugger sets a breakpoint, we write a jump there through `/proc/<pid>/mem`, which gives the process its own copy of
the page. The jump leads to a few instructions that make the real system call, and subtract an hour from its answer.

The clock is never set ahead. The kernel's clock stays true, so a wait until some time of day would last an hour longer.
"""

import ctypes
import os
import platform
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from muster_conformance.errors import Skip

# Our functions go at the end of the vDSO, where there are only section headers or padding, which no process uses.
_ROOM_FOR_A_FUNCTION = 64


class _Processor(NamedTuple):
    """`functions` has the machine code that replaces each symbol, and `jump` gives that for a distance in bytes."""

    functions: dict[str, bytes]
    jump: Callable[[int], bytes]


def _words(*instructions: int) -> bytes:
    return struct.pack(f"<{len(instructions)}I", *instructions)


_ARM = _Processor(
    {
        "__kernel_clock_gettime": _words(
            0xAA0003E9,  # mov x9, x0
            0xD2800E28,  # mov x8, SYS_clock_gettime
            0xD4000001,  # svc 0
            0xB50000E0,  # cbnz x0, done
            0x7100153F,  # cmp w9, CLOCK_REALTIME_COARSE
            0x7A401924,  # ccmp w9, CLOCK_REALTIME, 4, ne
            0x54000081,  # b.ne done
            0xF940002A,  # ldr x10, [x1]
            0xD138414A,  # sub x10, x10, 3600
            0xF900002A,  # str x10, [x1]
            0xD65F03C0,  # done: ret
        ),
        "__kernel_gettimeofday": _words(
            0xAA0003E9,  # mov x9, x0
            0xD2801528,  # mov x8, SYS_gettimeofday
            0xD4000001,  # svc 0
            0xB4000089,  # cbz x9, done
            0xF940012A,  # ldr x10, [x9]
            0xD138414A,  # sub x10, x10, 3600
            0xF900012A,  # str x10, [x9]
            0xD65F03C0,  # done: ret
        ),
    },
    lambda distance: _words(0xD503245F, 0x14000000 | (distance - 4) // 4),  # bti c; b
)
_X86 = _Processor(
    {
        "__vdso_clock_gettime": bytes.fromhex(
            "b8 e4000000"  # mov eax, SYS_clock_gettime
            "0f 05"  # syscall
            "85 c0 75 10"  # test eax, eax; jnz done
            "85 ff 74 05"  # test edi, edi; jz shift (CLOCK_REALTIME is 0)
            "83 ff 05 75 07"  # cmp edi, CLOCK_REALTIME_COARSE; jne done
            "48 81 2e 100e0000"  # shift: sub qword [rsi], 3600
            "c3"  # done: ret
        ),
        "__vdso_gettimeofday": bytes.fromhex(
            "b8 60000000"  # mov eax, SYS_gettimeofday
            "0f 05"  # syscall
            "48 85 ff 74 07"  # test rdi, rdi; jz done
            "48 81 2f 100e0000"  # sub qword [rdi], 3600
            "c3"  # done: ret
        ),
    },
    lambda distance: b"\xe9" + struct.pack("<i", distance - 5),  # jmp
)
_PROCESSORS = {"aarch64": _ARM, "x86_64": _X86}


@contextmanager
def an_hour_behind(pid: int) -> Iterator[None]:
    """Meanwhile, the wall clock of this process is an hour behind. It has to be one that we have started."""
    processor = _PROCESSORS.get(platform.machine())
    if platform.system() != "Linux" or processor is None:
        raise Skip("stepping a port's wall clock needs Linux, on x86-64 or Arm")
    with ExitStack() as stack:
        try:
            memory = stack.enter_context(open(f"/proc/{pid}/mem", "r+b", buffering=0)).fileno()
            theirs = _find_vdso(pid)
            for number, (symbol, code) in enumerate(processor.functions.items(), 1):
                offset, usual = _own_function(symbol)
                entry, room = theirs.start + offset, theirs.stop - number * _ROOM_FOR_A_FUNCTION
                if os.pread(memory, len(usual), entry) != usual:
                    raise OSError("its vDSO is not that of Muster's own process")
                jump = processor.jump(room - entry)
                os.pwrite(memory, code, room)
                os.pwrite(memory, jump, entry)
                stack.callback(_restore, memory, usual[: len(jump)], entry)
        except (OSError, AttributeError) as error:
            raise Skip(f"Muster has to be allowed to debug the port, to step its wall clock: {error}") from None
        yield


def _find_vdso(pid: int) -> range:
    found = re.search(rb"^(\w+)-(\w+) .* \[vdso\]$", Path(f"/proc/{pid}/maps").read_bytes(), re.MULTILINE)
    if not found:
        raise OSError("it has no vDSO")
    return range(int(found[1], 16), int(found[2], 16))


def _own_function(symbol: str) -> tuple[int, bytes]:
    """Where a function lies in our own vDSO, and its first bytes. The kernel gives every process the same."""
    address = ctypes.cast(ctypes.CDLL("linux-vdso.so.1")[symbol], ctypes.c_void_p).value or 0
    return address - _find_vdso(os.getpid()).start, ctypes.string_at(address, 16)


def _restore(memory: int, code: bytes, address: int) -> None:
    with suppress(OSError):  # the process has gone
        os.pwrite(memory, code, address)
