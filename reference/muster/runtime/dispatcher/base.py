"""The files around the table: sidecars, markers, deliverables and logs. No path is built from an unsafe wid."""

import errno
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from muster.core.deliverables import Deliverable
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

_PLAIN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a link is not followed, and a FIFO does not hang us
_NOT_THERE = errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR


class Base:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.table = self.path / "registry.tsv"
        self.results = self.path / "results"
        self.workspaces = self.path / "workspaces"
        self.watcher_log, self.alerts_log = Log(self.path / "watcher.log"), Log(self.path / "alerts.log")

    # Sidecars

    def sidecars(self, wid: str, names: Iterable[str] = SIDECARS) -> dict[str, str]:
        """Those that exist. Raises `OSError` or `UnicodeError` if one exists and cannot be read."""
        found = {}
        with _unless_missing(), self._sidecar_folder(wid) as folder:
            for name in names:
                with _unless_missing():
                    text = _read_regular(name, folder).decode("utf-8" if name == ".brief" else "utf-8-sig")
                    found[name] = text if name == ".brief" else text.rstrip("\r\n")
        return found

    def short_names(self, wids: Iterable[str]) -> dict[str, str]:
        """For display, so one that cannot be read is left out."""
        names = {}
        for wid in wids:
            with suppress(OSError, UnicodeError):
                names[wid] = self.sidecars(wid, [".taskname"]).get(".taskname", "")
        return names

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
                data = _read_regular(real, limit=MAX_BODY_BYTES + 1)
                if len(data) <= MAX_BODY_BYTES and b"\0" not in data and (text := data.decode("utf-8-sig")).strip():
                    return text
        rule = "the absolute path of a regular file of UTF-8 text, of at most 1 MiB, inside briefRoots"
        raise Refusal("bad-input", f"give a brief, or a briefFile that is {rule} (by default, workspaces/)")

    # Evidence

    def has_marker(self, wid: str, suffix: str) -> bool:
        return is_safe(wid) and os.path.lexists(f"{self.results}/{wid}{suffix}")

    def write_marker(self, wid: str, suffix: str) -> None:
        if is_safe(wid):
            self.results.mkdir(exist_ok=True)
            replace_file(f"{self.results}/{wid}{suffix}", b"", durable=False)

    def deliverables(self, table: Table, wids: Collection[str]) -> dict[str, Deliverable]:
        """DSP-23, from one listing of the results and one reading of the inbox."""
        found = find_deliverables(self.results, table, wids)
        if without := {wid for wid, deliverable in found.items() if deliverable.outcome == "none"}:
            try:
                with open(self.path / INBOX, "rb", opener=lambda path, _: os.open(path, os.O_NONBLOCK)) as inbox:
                    found |= dict.fromkeys(without & who_delivered(_regular(inbox)), Deliverable("ok"))
            except FileNotFoundError:
                pass
            except OSError as error:
                found |= dict.fromkeys(without, Deliverable("unknown", reason=str(error)))
        return found


def lies_under(real_path: str, roots: Iterable[str]) -> bool:
    return any(is_inside(real_path + "/", os.path.realpath(root)) for root in roots)


def _read_regular(path: str, folder: int | None = None, limit: int = -1) -> bytes:
    with open(path, "rb", opener=lambda name, _: os.open(name, _PLAIN, dir_fd=folder)) as file:
        return _regular(file).read(limit)


def _regular(file: BufferedReader) -> BufferedReader:
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        raise OSError(errno.EINVAL, "not a regular file", file.name)
    return file


@contextmanager
def _unless_missing() -> Iterator[None]:
    """A link or a folder in a sidecar's place is no sidecar. Any other error is not evidence that there is none."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise
