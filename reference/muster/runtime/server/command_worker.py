"""Makes any command a worker: `python -m muster.runtime.server.command_worker REPLY_FILE COMMAND…`.

Each turn runs the command once. The turn's text is its stdin, its stdout is the reply, and its exit status the
outcome. The reply is left in a file, since with JSON's escapes it might not fit in a frame. The command shares this
process's group, so it dies with it, and with the supervisor.
"""

import asyncio
import codecs
import sys
from contextlib import closing
from pathlib import Path

from muster.runtime.worker import Turn, run_worker

STDIN, STDOUT, STDERR = 0, 1, 2
MAX_BYTES = {STDOUT: 1_000_000, STDERR: 16_000_000}
# Something that the command left running may hold its pipes open for ever.
_DRAIN_SECONDS = 1


class _Run(asyncio.SubprocessProtocol):
    def __init__(self, turn: Turn) -> None:
        self.printed = {STDOUT: bytearray(), STDERR: bytearray()}
        self.flooded: int | None = None
        self.is_over = asyncio.Event()
        self.is_drained = asyncio.Event()
        self._turn = turn
        self._decoders = {pipe: codecs.getincrementaldecoder("utf-8")("replace") for pipe in self.printed}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self.flooded is None:
            self.printed[fd] += data
            self._turn.write(self._decoders[fd].decode(data))
            if len(self.printed[fd]) > MAX_BYTES[fd]:
                self.flooded = fd
                self.is_over.set()
                self.is_drained.set()

    def process_exited(self) -> None:
        self.is_over.set()
        asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self.is_drained.set)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_drained.set()


async def run_command(turn: Turn) -> str:
    reply_file, *command = sys.argv[1:]
    try:
        process, run = await asyncio.get_running_loop().subprocess_exec(lambda: _Run(turn), *command)
    except OSError as error:
        raise RuntimeError(f"cannot start {command[0]}: {error.strerror}") from None
    with closing(process):  # which kills the command if it still runs
        stdin = process.get_pipe_transport(STDIN)
        assert isinstance(stdin, asyncio.WriteTransport)
        stdin.write(turn.text.encode())
        stdin.write_eof()
        await run.is_over.wait()
        await run.is_drained.wait()

    if run.flooded:
        pipe = "stdout" if run.flooded == STDOUT else "stderr"
        raise RuntimeError(f"the command printed over {MAX_BYTES[run.flooded]:,} bytes on {pipe}")
    if status := process.get_returncode():
        ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        last_words = run.printed[STDERR][-2000:].decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"the command {ending}: {last_words}".removesuffix(": "))
    try:
        run.printed[STDOUT].decode()
    except UnicodeDecodeError as error:
        raise RuntimeError(f"the command's output is not UTF-8, at byte {error.start}") from None
    Path(reply_file).write_bytes(run.printed[STDOUT])
    return ""


if __name__ == "__main__":
    run_worker(run_command)
