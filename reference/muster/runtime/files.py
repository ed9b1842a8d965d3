"""Reads a table from disk, and replaces a file so that nobody sees it half written."""

import errno
import fcntl
import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import islice, takewhile
from pathlib import Path

from muster.core.registry.table import Table
from muster.runtime.permissions import copy_permissions

MAX_TABLE_BYTES = 512 << 20
PLAIN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a link is not followed, and a FIFO does not hang us

_PIECES_AT_ONCE = 1024  # IOV_MAX, on Linux and macOS
_STEM_BYTES = 224  # leaves room for the suffix in a name of 255 bytes
_LEADS_NOWHERE = errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG


def exists(path: str | Path) -> bool:
    """Raises `OSError` if it cannot tell, where `os.path.lexists` would say no (DSP-70)."""
    return _mode_of(path) is not None


def is_link(path: str | Path) -> bool:
    """Raises `OSError` if it cannot tell."""
    return stat.S_ISLNK(_mode_of(path) or 0)


def _mode_of(path: str | Path) -> int | None:
    try:
        return os.lstat(path).st_mode
    except OSError as error:
        if error.errno not in _LEADS_NOWHERE:
            raise
        return None


def resolve_links(path: str | Path) -> str:
    """The path need not exist. Raises `OSError` if a part cannot be examined, since that may be a link (DSP-44)."""
    try:
        return os.path.realpath(path, strict=True)
    except OSError as error:
        if error.errno not in _LEADS_NOWHERE:
            raise
        return os.path.realpath(path)


def read_table(path: Path, known: Table | None = None) -> Table:
    """Reads a file or a pipe. One past the size limit is refused before it fills memory.

    Every byte is read. As far as the file begins as `known` does, the two tables share their pages.
    """
    with path.open("rb") as file:  # REG-50
        size = os.fstat(file.fileno()).st_size
        if size <= MAX_TABLE_BYTES:
            known, same = known or Table(), []
            if size and len(pieces := known.pieces()) > 2:  # the last page may have grown, and is not compared
                same = list(takewhile(lambda piece: os.read(file.fileno(), len(piece)) == piece, pieces[:-1]))
                os.lseek(file.fileno(), sum(map(len, same)), os.SEEK_SET)
            rest = file.read(-1 if size else MAX_TABLE_BYTES + 1)  # a pipe has no size
            if len(rest) <= MAX_TABLE_BYTES:
                return known.read_again(len(same), rest)
    raise too_large(path)


def too_large(path: str | Path) -> OSError:
    return OSError(errno.EFBIG, f"a table may hold {MAX_TABLE_BYTES >> 20} MiB at most", str(path))


def replace_file(path: str | Path, data: bytes, *, mode: int = 0o666, durable: bool = True) -> None:
    """Gives `path` all of `data`, or raises and leaves it as it was. A link at `path` is replaced, not followed.

    A new file gets `mode`, less the umask; an old one keeps its permissions. A `durable` change survives a power cut.
    """
    with written_beside(os.fspath(path), [data], mode, durable) as temporary:
        put_in_place(temporary, os.fspath(path), durable)


@contextmanager
def written_beside(path: str, pieces: list[bytes], mode: int, durable: bool = True) -> Iterator[str]:
    """Writes a temporary file that is fit to take the place of `path`, and gives its name."""
    old = _regular_file(path)
    with blaming(path), temporary_beside(path, 0o600 if old else mode) as file:
        if old:
            copy_permissions(path, old, file.fileno())
        write_all(file, *pieces)
        if durable:
            _sync(file.fileno())  # LCK-16
        yield file.name


def put_in_place(temporary: str, path: str, durable: bool = True) -> None:
    try:
        os.replace(temporary, path)  # LCK-15
    except OSError as error:
        is_mounted = error.errno == errno.EBUSY
        cause = "it is mounted as a single file; mount its folder instead" if is_mounted else error.strerror
        raise OSError(error.errno, f"cannot replace it: {cause}", path) from None
    if durable:
        # LCK-17: the change is visible already, so an error here must not be reported as a change that was not made.
        with suppress(OSError), opened(os.path.dirname(path) or ".", os.O_RDONLY) as descriptor:
            _sync(descriptor)


def hide_from_git(folder: Path, *patterns: str) -> None:
    """Adds the patterns that it lacks to the folder's `.gitignore`. A new one of those hides itself too."""
    path = folder / ".gitignore"
    if not path.exists():
        patterns = ("/.gitignore", *patterns)
    known = path.read_bytes() if path.exists() else b""
    if missing := [pattern for pattern in patterns if pattern.encode() not in known.splitlines()]:
        with path.open("a", encoding="utf-8") as file:
            if known and not known.endswith(b"\n"):
                file.write("\n")
            file.writelines(f"{pattern}\n" for pattern in missing)


@contextmanager
def temporary_beside(path: str, mode: int) -> Iterator[FileIO]:
    """Opens a new file whose name no other writer uses (LCK-15), and removes that name afterwards (LCK-19)."""
    folder, name = os.path.split(path)
    stem = os.fsencode(name)[:_STEM_BYTES].decode(errors="ignore")
    temporary = os.path.join(folder, f"{stem}.tmp-{os.getpid()}-{os.urandom(6).hex()}")
    try:
        with FileIO(temporary, "x", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
    finally:
        with suppress(OSError):
            os.unlink(temporary)


@contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def is_flocked(path: str) -> bool | None:
    """Tells whether someone has an exclusive flock on the file. Gives None if it is missing, or that cannot be told."""
    try:
        with opened(path, PLAIN) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)  # shared, so two who ask do not see each other
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Makes an error name `path`, which the user knows, and not a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write in its folder: {error.strerror}", path) from None


def write_all(file: FileIO, *pieces: bytes) -> None:
    """Writes the pieces in order, without joining them first."""
    rest = deque(memoryview(piece) for piece in pieces if piece)
    while rest:  # a disk that is nearly full takes a part, and reports no error until the next write
        written = os.writev(file.fileno(), list(islice(rest, _PIECES_AT_ONCE)))
        while rest and written >= len(rest[0]):
            written -= len(rest.popleft())
        if written:
            rest[0] = rest[0][written:]


def size_of_regular(descriptor: int, path: str) -> int:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL, "not a regular file", path)
    return status.st_size


def _regular_file(path: str) -> os.stat_result | None:
    with suppress(FileNotFoundError):
        if stat.S_ISREG((status := os.lstat(path)).st_mode):
            return status
    return None


def _sync(descriptor: int) -> None:
    """LCK-16: on macOS, `fsync` leaves the data in the drive's cache. Not every file system there has the remedy."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)
