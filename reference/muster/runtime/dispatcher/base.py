"""The files around the table: sidecars, markers, deliverables and logs. No path is built from an unsafe wid."""

import errno
import os
import stat
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from muster.core.deliverables import NOTHING, Deliverable
from muster.core.dispatcher.api import MAX_BODY_BYTES
from muster.core.dispatcher.inbox import who_delivered
from muster.core.dispatcher.targets import is_inside
from muster.core.dispatcher.workers import SIDECARS
from muster.core.refusal import Refusal
from muster.core.table import Table
from muster.core.wids import is_safe
from muster.runtime.files import replace_file
from muster.runtime.logs import Log
from muster.runtime.results import find_deliverables

INBOX = "coplanner/mailbox/coordinator/inbox.jsonl"

_MAX_SIDECAR_BYTES = 256 << 20
_PLAIN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a link is not followed, and a FIFO does not hang us
_NOT_THERE = errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR


class Base:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.table = self.path / "registry.tsv"
        self.results = self.path / "results"
        self.workspaces = self.path / "workspaces"
        self.watcher_log, self.alerts_log = Log(self.path / "watcher.log"), Log(self.path / "alerts.log")
        self._one_listing, self._listed_at = threading.Lock(), 0

    # Sidecars

    def sidecars(self, wid: str) -> dict[str, str]:
        """Those that exist. Raises `OSError` or `UnicodeError` if one exists and cannot be read."""
        found = {}
        with _unless_missing(), self._sidecar_folder(wid) as folder:
            for name in SIDECARS:
                with _unless_missing():
                    data = _read_regular(name, folder)
                    found[name] = data.decode() if name == ".brief" else _line(data)
        return found

    def short_names(self, wids: Iterable[str]) -> dict[str, str]:
        """For display, so one that cannot be read is left out."""
        names = {}
        for wid in wids:
            try:
                names[wid] = _line(_read_regular(f"{self._folder_of(wid)}/.taskname"))
            except (OSError, UnicodeError):
                continue
        return names

    def has_sidecar(self, wid: str, name: str) -> bool:
        return is_safe(wid) and os.path.isfile(f"{self._folder_of(wid)}/{name}")

    def write_sidecars(self, wid: str, texts: Mapping[str, str], remove_others: bool = False) -> list[OSError]:
        """Writes as many as it can, and gives what went wrong."""
        errors = []
        try:
            folder = self._folder_of(wid)
            os.makedirs(folder, 0o700, exist_ok=True)
            if os.path.islink(folder):
                raise OSError(errno.ELOOP, "sidecars are not written through a link", folder)
        except OSError as error:
            return [error]
        for name in SIDECARS:
            try:
                if name in texts:
                    replace_file(f"{folder}/{name}", texts[name].encode(), mode=0o600, durable=False)
                elif remove_others:
                    Path(folder, name).unlink(missing_ok=True)
            except OSError as error:
                errors.append(error)
        return errors

    def remove_sidecars(self, wid: str) -> None:
        with _unless_missing(), self._sidecar_folder(wid) as folder:
            for name in SIDECARS:
                with _unless_missing():
                    os.unlink(name, dir_fd=folder)
        with suppress(OSError):  # anything else in there is not ours to remove
            os.rmdir(self._folder_of(wid))

    def _folder_of(self, wid: str) -> str:
        if not is_safe(wid):
            raise FileNotFoundError(errno.ENOENT, "an unsafe wid has no sidecars")
        return f"{self.workspaces}/{wid}"

    @contextmanager
    def _sidecar_folder(self, wid: str) -> Iterator[int]:
        folder = os.open(self._folder_of(wid), _PLAIN | os.O_DIRECTORY)
        try:
            yield folder
        finally:
            os.close(folder)

    def read_brief(self, path: str, roots: Iterable[str] | None) -> str:
        """DSP-49. Every refusal reads the same, so that none tells which files exist."""
        with suppress(OSError, ValueError):
            real = os.path.realpath(path)
            if os.path.isabs(path) and lies_under(real, [str(self.workspaces)] if roots is None else roots):
                data = _read_regular(real, limit=MAX_BODY_BYTES)
                if b"\0" not in data and (text := data.decode("utf-8-sig")).strip():
                    return text
        rule = "the absolute path of a regular file of UTF-8 text, of at most 1 MiB, inside briefRoots"
        raise Refusal("bad-input", f"give a brief, or a briefFile that is {rule} (by default, workspaces/)")

    # Evidence

    def has_marker(self, wid: str, suffix: str) -> bool:
        return is_safe(wid) and os.path.lexists(f"{self.results}/{wid}{suffix}")

    def write_marker(self, wid: str, suffix: str) -> None:
        if is_safe(wid):
            if not os.path.isdir(self.results):
                self.results.mkdir(exist_ok=True)
            os.close(os.open(f"{self.results}/{wid}{suffix}", _PLAIN | os.O_CREAT, 0o666))

    def left_by(self, wid: str) -> Deliverable:
        """What an earlier worker of this wid delivered. Spawns that ask together share one listing."""
        asked = time.monotonic_ns()
        with self._one_listing:
            if self._listed_at <= asked:
                self._listed_at = time.monotonic_ns()
                try:
                    self._listing: str | None = "/" + "/".join(os.listdir(self.results))
                except OSError:
                    self._listing = None
            may_have_report = self._listing is None or f"/{wid}-" in self._listing or f"/{wid}." in self._listing
        # A file that fits a longer wid is in the way too: that wid, if the table has it, clashes with this one.
        found = find_deliverables(self.results, Table(wid.encode()), [wid]) if may_have_report else {wid: NOTHING}
        return self._with_inbox(found)[wid]

    def deliverables(self, table: Table, wids: Collection[str]) -> dict[str, Deliverable]:
        """DSP-23, from one listing of the results and one reading of the inbox."""
        return self._with_inbox(find_deliverables(self.results, table, wids))

    def _with_inbox(self, found: dict[str, Deliverable]) -> dict[str, Deliverable]:
        if without := {wid for wid, deliverable in found.items() if deliverable.outcome == "none"}:
            try:
                with open(self.path / INBOX, "rb", opener=lambda path, _: os.open(path, os.O_NONBLOCK)) as inbox:
                    _size_of_regular(inbox.fileno(), INBOX)
                    found |= dict.fromkeys(without & who_delivered(inbox), Deliverable("ok"))
            except FileNotFoundError:
                pass
            except OSError as error:
                found |= dict.fromkeys(without, Deliverable("unknown", reason=str(error)))
        return found


def lies_under(real_path: str, roots: Iterable[str]) -> bool:
    return any(is_inside(real_path + "/", os.path.realpath(root)) for root in roots)


def _line(data: bytes) -> str:
    return data.removeprefix(BOM_UTF8).decode().rstrip("\r\n")


def _read_regular(path: str, folder: int | None = None, limit: int = _MAX_SIDECAR_BYTES) -> bytes:
    descriptor = os.open(path, _PLAIN, dir_fd=folder)
    try:
        if (size := _size_of_regular(descriptor, path)) > limit:
            raise OSError(errno.EFBIG, f"it has over {limit:,} bytes", path)
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


def _size_of_regular(descriptor: int, path: str) -> int:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL, "not a regular file", path)
    return status.st_size


@contextmanager
def _unless_missing() -> Iterator[None]:
    """A link or a folder in a sidecar's place is no sidecar. Any other error is not evidence that there is none."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise
