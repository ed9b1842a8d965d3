"""Runs a script's filter on some bytes. The table's lock is held meanwhile, so its time and its output are bounded."""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress

from muster.runtime.files import MAX_TABLE_BYTES
from muster_conformance.errors import SuiteError


def run_filter(command: Sequence[str], data: bytes, seconds: float) -> bytes:
    """Gives the filter's output, if it exits with status 0. If it is cut off, so is all that it started."""
    with tempfile.TemporaryFile() as source:
        source.write(data)
        source.seek(0)
        with subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, start_new_session=True) as process:
            try:
                output = _output_of(process, time.monotonic() + seconds)
            except subprocess.TimeoutExpired:
                raise SuiteError(f"the filter did not finish within {seconds:g} s; nothing was written") from None
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    if process.returncode is None:  # it is not yet reaped, so the id of its group is still ours
                        os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise SuiteError(f"the filter ended with status {process.returncode}; nothing was written")
    return output


def _output_of(process: "subprocess.Popen[bytes]", deadline: float) -> bytes:
    assert process.stdout
    output = bytearray()
    while select.select([process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
        chunk = os.read(process.stdout.fileno(), 1 << 20)
        if not chunk:
            process.wait(max(0, deadline - time.monotonic()))
            return bytes(output)
        output += chunk
        if len(output) > MAX_TABLE_BYTES:
            raise SuiteError(f"the filter printed over {MAX_TABLE_BYTES >> 20} MiB; nothing was written")
        if time.monotonic() > deadline:
            break
    raise subprocess.TimeoutExpired(process.args, 0)
