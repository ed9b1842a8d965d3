"""The small files in `workspaces/<wid>/` that hold what a retry needs. An unsafe wid has none (DSP-9)."""

import errno
import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from muster.core.dispatcher.api import MAX_BODY_BYTES
from muster.core.dispatcher.targets import is_inside
from muster.core.dispatcher.workers import SIDECARS
from muster.core.refusal import Code, Refusal
from muster.core.registry.wids import is_safe
from muster.runtime.files import PLAIN, is_link, opened, replace_file, resolve_links, size_of_regular

_MAX_SIDECAR_BYTES = 256 << 20
_NOT_THERE = errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR


class Sidecars:
    def __init__(self, workspaces: Path) -> None:
        self._workspaces = workspaces

    def read(self, wid: str) -> dict[str, str]:
        """Gives those that exist. Raises `OSError` or `UnicodeError` if one exists and cannot be read."""
        found = {}
        with _unless_missing(), opened(self._folder_of(wid), PLAIN | os.O_DIRECTORY) as folder:
            for name in SIDECARS:
                with _unless_missing():
                    data = _read_regular(name, folder)
                    found[name] = data.decode() if name == ".brief" else _line(data)
        return found

    def short_names(self, wids: Iterable[str]) -> dict[str, str]:
        """Gives the short name of each wid. They are for display, so one that cannot be read is left out."""
        names = {}
        for wid in wids:
            try:
                names[wid] = _line(_read_regular(f"{self._folder_of(wid)}/.taskname"))
            except (OSError, UnicodeError):
                continue
        return names

    def has(self, wid: str, name: str) -> bool:
        return is_safe(wid) and os.path.isfile(f"{self._folder_of(wid)}/{name}")

    def write(self, wid: str, texts: Mapping[str, str], remove_others: bool = False) -> list[OSError]:
        """Writes as many as it can, and gives what went wrong."""
        errors = []
        try:
            folder = self._folder_of(wid)
            os.makedirs(folder, 0o700, exist_ok=True)
            if is_link(folder):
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

    def remove(self, wid: str) -> None:
        with _unless_missing(), opened(self._folder_of(wid), PLAIN | os.O_DIRECTORY) as folder:
            for name in SIDECARS:
                with _unless_missing():
                    os.unlink(name, dir_fd=folder)
        with suppress(OSError):  # anything else in there is not ours to remove
            os.rmdir(self._folder_of(wid))

    def read_brief(self, path: str, roots: Iterable[str] | None) -> str:
        """Reads a `briefFile` (DSP-49). Every refusal reads the same, so that none tells which files exist."""
        with suppress(OSError, ValueError):
            real = resolve_links(path)
            folders = map(resolve_links, [str(self._workspaces)] if roots is None else roots)
            if os.path.isabs(path) and any(is_inside(real + "/", folder) for folder in folders):
                data = _read_regular(real, limit=MAX_BODY_BYTES)
                if b"\0" not in data and (text := data.decode("utf-8-sig")).strip():
                    return text
        rule = "the absolute path of a regular file of UTF-8 text, of at most 1 MiB, inside briefRoots"
        raise Refusal(Code.BAD_INPUT, f"give a brief, or a briefFile that is {rule} (by default, workspaces/)")

    def _folder_of(self, wid: str) -> str:
        if not is_safe(wid):
            raise FileNotFoundError(errno.ENOENT, "an unsafe wid has no sidecars")
        return f"{self._workspaces}/{wid}"


def _line(data: bytes) -> str:
    return data.removeprefix(BOM_UTF8).decode().rstrip("\r\n")


def _read_regular(path: str, folder: int | None = None, limit: int = _MAX_SIDECAR_BYTES) -> bytes:
    descriptor = os.open(path, PLAIN, dir_fd=folder)
    try:
        if (size := size_of_regular(descriptor, path)) > limit:
            raise OSError(errno.EFBIG, f"it has over {limit:,} bytes", path)
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


@contextmanager
def _unless_missing() -> Iterator[None]:
    """A link or a folder in a sidecar's place is no sidecar. Any other error is not evidence that there is none."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise
