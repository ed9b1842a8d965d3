"""One adapter process, and the lines that pass to and from it.

Every pipe is non-blocking and every buffer bounded, so an adapter that hangs, floods or stops reading can
cost the suite nothing but a timeout.
"""

import json
import os
import select
import shlex
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from muster_conformance.adapters import integers
from muster_conformance.adapters.protocol import VERSION, Call, Greeting, Reply
from muster_conformance.errors import AdapterBroke, AdapterExited, ProtocolError
from muster_conformance.text import shorten, show_bytes, visible

_MAX_LINE_BYTES = 64 << 20
_STDERR_BYTES = 1 << 16
_encode = json.JSONEncoder(separators=(",", ":")).encode

Trace = Callable[[str], None]


class Adapter:
    greeting: Greeting
    shares_pids: bool

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str] | None = None, trace: Trace | None = None
    ) -> None:
        pipe = subprocess.PIPE
        try:
            self._process = process = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                bufsize=0,
                env=os.environ | dict(env or {}),
                start_new_session=True,
            )
        except OSError as error:
            hint = ". Give the command as separate words, without quotes" if " " in command[0] else ""
            raise AdapterBroke(f"cannot start {shlex.join(command)}: {error.strerror}{hint}") from None
        assert process.stdin and process.stdout and process.stderr
        self._input, self._output, self._errors = self._pipes = process.stdin, process.stdout, process.stderr
        for end in self._pipes:
            os.set_blocking(end.fileno(), False)
        self._readable = [self._output.fileno(), self._errors.fileno()]
        self._unsent = bytearray()
        self._partial_line = bytearray()
        self._stderr = b""
        self._lines: deque[bytes] = deque()
        self._open_requests: set[int] = set()
        self._last_id = 0
        self._trace = trace

    @property
    def is_running(self) -> bool:
        return not self._output.closed

    @property
    def outputs(self) -> list[int]:
        """The descriptors on which it may yet speak, for a caller that waits on more than adapters."""
        return self._readable

    @property
    def has_unfinished_line(self) -> bool:
        return bool(self._partial_line)

    def _sees_port(self) -> bool:
        """Whether the pid in `hello` names the port here too. A container's names nobody, or an older process."""
        if self.greeting.pid == self._process.pid:
            return True
        import psutil

        try:
            return psutil.Process(self.greeting.pid).create_time() >= psutil.Process(self._process.pid).create_time()
        except (psutil.Error, ValueError, OverflowError):
            return False

    def greet(self, timeout: float) -> None:
        self.send_request("hello", {"protocol": VERSION})
        if not self._speaks_within(timeout):
            raise AdapterBroke(self._why_silent(timeout))
        reply = self.receive()
        if not isinstance(reply, Reply) or reply.result is None:
            raise AdapterBroke(f"the adapter answered hello with no result: {visible(shorten(repr(reply)))}")
        if (spoken := reply.result.get("protocol")) != VERSION:
            raise AdapterBroke(f"the adapter speaks protocol {spoken!r}; this suite speaks version {VERSION}")
        try:
            self.greeting = msgspec.convert(reply.result, Greeting)
        except ValueError as error:
            raise AdapterBroke(f"the result of hello is malformed: {error}") from None
        self.shares_pids = self._sees_port()

    def send_request(self, op: str, args: dict[str, Any]) -> int:
        self._last_id += 1
        self._open_requests.add(self._last_id)
        self.send({"id": self._last_id, "op": op, "args": args})
        return self._last_id

    def send(self, message: dict[str, Any]) -> None:
        line = _encode(message).encode() + b"\n"
        self._show(">", line)
        self._unsent += line
        self._write()

    def receive(self) -> Reply | Call | None:
        """The next message that has arrived, if any."""
        if self._lines:
            return self._parse(self._lines.popleft())
        if self.is_running and self._output.fileno() not in self._readable:
            raise AdapterExited(f"the adapter {self._how_it_ended()}")
        return None

    def take_stderr(self) -> str:
        """The end of what was printed there since the last call."""
        tail, self._stderr = self._stderr, b""
        return tail.decode(errors="replace")

    def signal(self, number: int) -> None:
        """Signals the adapter's process group. Its leader is not yet reaped, so the id is still ours."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS gives EPERM for a group of zombies
                os.killpg(self._process.pid, number)

    def kill(self) -> None:
        if self.is_running:
            self.signal(signal.SIGKILL)
            self._process.wait()
            self._read(self._errors.fileno())
            self._lines.clear()
            for end in self._pipes:
                end.close()

    def close(self) -> None:
        """Gives the adapter a second to exit by itself, which lets coverage tools save their data."""
        if self.is_running:
            self._input.close()
            deadline = time.monotonic() + 1
            while self._output.fileno() in self._readable and wait_for_any([self], deadline):
                self._lines.clear()
                self._partial_line.clear()
            self.kill()

    def _speaks_within(self, seconds: float) -> bool:
        """Waits for a whole line, or for the end of the output."""
        deadline = time.monotonic() + seconds
        while not self._lines and self._output.fileno() in self._readable:
            if not wait_for_any([self], deadline):
                return False
        return True

    def _why_silent(self, timeout: float) -> str:
        if self._partial_line:
            return f"the adapter's line does not end in LF: {show_bytes(bytes(self._partial_line))}"
        self._input.close()
        if self._speaks_within(1) and self._lines:
            return "the adapter answered only when its input ended. It has to flush after each line"
        return f"the adapter did not answer hello within {timeout:g} s"

    def _parse(self, line: bytes) -> Reply | Call:
        try:
            # Unlike msgspec, json accepts half a surrogate pair. That is the port's fault, not the adapter's.
            data = integers.decode(line.decode())
            if not isinstance(data, dict):
                raise ValueError
        except (ValueError, RecursionError):
            problem = "the adapter printed a line that is not a JSON object. Logs belong on stderr"
            raise ProtocolError(f"{problem}: {show_bytes(line)}") from None
        try:
            if "call" in data:
                return msgspec.convert(data, Call)
            if "op" in data and "args" in data:
                raise ValueError("it is the request, echoed")
            reply = msgspec.convert(data, Reply)
            if [reply.result, reply.refused, reply.error].count(None) != 2:
                raise ValueError("it needs exactly one of result, refused and error")
            if reply.id not in self._open_requests:
                raise ValueError(f"no request with id {reply.id} is waiting")
        except ValueError as error:
            raise ProtocolError(f"the adapter's line is not a reply, as {error}: {show_bytes(line)}") from None
        self._open_requests.remove(reply.id)
        return reply

    def _how_it_ended(self) -> str:
        # A launcher such as a shell may outlive the port by a moment, and its stderr says why.
        deadline = time.monotonic() + 0.5
        while self._readable and wait_for_any([self], deadline):
            pass
        self.kill()
        status = self._process.returncode
        return f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"

    def _show(self, mark: str, *chunks: bytes) -> None:
        if self._trace:
            for line in b"\n".join(chunks).splitlines():
                self._trace(f"{self._process.pid} {mark} {line.decode(errors='surrogateescape')}")

    def _write(self) -> None:
        try:
            del self._unsent[: self._input.write(self._unsent) or 0]
        except BrokenPipeError:
            self._unsent.clear()  # the end of its output will tell how it died

    def _read(self, descriptor: int) -> None:
        try:
            chunk = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return
        if not chunk:
            self._readable = [other for other in self._readable if other != descriptor]
        elif descriptor == self._errors.fileno():
            self._show("!", chunk)
            self._stderr = (self._stderr + chunk)[-_STDERR_BYTES:]
        elif len(self._partial_line) + len(chunk.partition(b"\n")[0]) > _MAX_LINE_BYTES:
            raise ProtocolError(f"the adapter printed over {_MAX_LINE_BYTES >> 20} MiB with no LF")
        else:
            self._partial_line += chunk
            if b"\n" in chunk:
                *lines, rest = bytes(self._partial_line).split(b"\n")
                self._show("<", *lines)
                self._lines += lines
                self._partial_line[:] = rest


def wait_for_any(adapters: Iterable[Adapter], deadline: float) -> bool:
    """Moves bytes to and from the adapters, once any can move. False if the deadline has passed."""
    remaining = deadline - time.monotonic()
    if remaining <= 0:
        return False
    poll, owners = select.poll(), {}
    for adapter in adapters:
        for descriptor in adapter._readable:
            poll.register(descriptor, select.POLLIN)
            owners[descriptor] = adapter
        if adapter._unsent and not adapter._input.closed:
            poll.register(adapter._input, select.POLLOUT)
            owners[adapter._input.fileno()] = adapter
    for descriptor, _ in poll.poll(remaining * 1000):
        if descriptor in owners[descriptor]._readable:
            owners[descriptor]._read(descriptor)
        else:
            owners[descriptor]._write()
    return True
