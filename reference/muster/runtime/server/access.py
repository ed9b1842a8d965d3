"""How an operator or a worker finds a running server, and proves the right to use it."""

import fcntl
import os
import secrets
import stat
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from muster.core.registry.ownership import Process
from muster.runtime import processes
from muster.runtime.files import is_flocked, replace_file, temporary_beside, write_all
from muster.runtime.server import presence

TOKEN_VARIABLE = "MUSTER_TOKEN"
BASE_VARIABLE = "MUSTER_BASE"
TOKEN_FILE = "token"

_STARTING = "starting"


def given_token(environment: MutableMapping[str, str] = os.environ) -> str | None:
    """Takes the token out of the environment, since workers would inherit it."""
    text = environment.pop(TOKEN_VARIABLE, "")
    return _usable_token(text, TOKEN_VARIABLE) if text else None


def ensure_token(base: Path, token: str | None = None) -> str:
    """Gives the folder's token, which is made if there is none. Servers that start together all get the same."""
    with temporary_beside(str(base / TOKEN_FILE), 0o600) as draft, suppress(FileExistsError):
        write_all(draft, (token or secrets.token_urlsafe(32)).encode() + b"\n")
        os.fsync(draft.fileno())
        os.link(draft.name, base / TOKEN_FILE)
    return stored_token(base)


def issue_token(session_folder: Path) -> str:
    """Makes a worker's own token. It is in a file, since workers print their environments into logs and replies."""
    token = f"{session_folder.name}.{secrets.token_urlsafe(32)}"
    with open(session_folder / TOKEN_FILE, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(f"{token}\n")
    return token


def stored_token(base: Path) -> str:
    file = base / TOKEN_FILE
    if not file.exists():
        raise OSError(f"there is no {file}; set {TOKEN_VARIABLE} to the token with which the server was started")
    status = file.stat()
    if stat.S_IMODE(status.st_mode) & 0o077 or os.geteuid() not in (0, status.st_uid):
        raise PermissionError(f"{file} is open to other users, so it is no secret; remove it to get a new token")
    return _usable_token(file.read_text("utf-8-sig", "replace"), str(file))


def _usable_token(text: str, source: str) -> str:
    token = text.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise OSError(f"{source} does not hold a token: it has to be one line of printable ASCII")
    return token


class _Announcement(Process, frozen=True, kw_only=True):
    url: str


@contextmanager
def announced(base: Path, url: str) -> Iterator[Callable[[], None]]:
    """Leaves this server's address in the folder while it runs, and clears away those of dead ones.

    It gives a function that writes the address again.
    """
    me, folder = processes.this_process(), base / presence.SERVERS
    folder.mkdir(exist_ok=True)
    for file, server in _announcements(base):
        if presence.liveness(base, server) == "dead":
            file.unlink(missing_ok=True)
    file = folder / f"{me.pid}-{secrets.token_hex(4)}.json"

    def announce() -> None:
        replace_file(file, msgspec.json.encode(_Announcement(me.pid, me.inst, url=url)), durable=False)

    announce()
    try:
        yield announce
    finally:
        with suppress(OSError):  # the address of a dead server is never used
            file.unlink()


@contextmanager
def starting(base: Path) -> Iterator[None]:
    """Shows that a server is on its way, so that a spawn which follows `muster serve &` in a script waits for it."""
    (base / presence.SERVERS).mkdir(exist_ok=True)
    with temporary_beside(str(base / presence.SERVERS / _STARTING), 0o644) as mark:
        with suppress(OSError):  # the server's own lock says what is wrong
            fcntl.flock(mark, fcntl.LOCK_EX)
        yield


def is_starting(base: Path) -> bool:
    return any(is_flocked(str(mark)) for mark in base.glob(f"{presence.SERVERS}/{_STARTING}.*"))


def live_servers(base: Path) -> dict[int, str]:
    """Gives addresses by pid. A dead server's port may be a stranger's by now, and must not be sent the token."""
    return {server.pid: server.url for _, server in _announcements(base) if processes.liveness(server) == "alive"}


def _announcements(base: Path) -> Iterator[tuple[Path, _Announcement]]:
    for file in sorted(base.glob(f"{presence.SERVERS}/*.json")):
        with suppress(OSError, ValueError):
            yield file, msgspec.json.decode(file.read_bytes(), type=_Announcement)
