"""Says which file a call means, however its path is spelt.

A path may be relative to the caller's working folder or to a descriptor, and may lead through `..`, symbolic links,
`/proc/self` or a bind mount. So text is never compared. The kernel is asked to walk the path as the caller would, by
way of `/proc/<thread>/`, and the folder at which it arrives is recognised by its inode.
"""

import os
import re

from muster_conformance.gate.calls import Call

_AT_FDCWD = -100
_MAX_LINKS = 40
_PROC_OF_PID = re.compile(r"/proc/([0-9]+)(?:/|$)")
_OWN_PROC = re.compile(r"/proc/(?:self|thread-self)(?=/)|/dev(?=/fd/)")


class Locator:
    """Gives each file in one folder, at any depth, its name from there. The folder's own name is `.`.

    If the folder `is_new`, no link or mount can lead into it yet. An absolute path then has to spell the folder's name,
    and most calls are told by their text alone, until a process makes a symbolic link.
    """

    def __init__(self, folder: str, is_new: bool = False) -> None:
        self._prefix = f"{folder}/"
        self._basename = os.path.basename(folder)
        self._identity = os.stat(folder)
        self._is_new = is_new

    def name_at(self, call: Call, base: int | None, text: str) -> str | None:
        """The name that a path of the call stands for, or None if that is outside the folder."""
        if call.syscall.kind == "symlink":
            self._is_new = False
        if self._is_new and text.startswith("/"):
            rest = text.removeprefix(self._prefix)
            if "/" not in rest and rest != "..":
                return rest or "."
            if self._basename not in text and not text.startswith(("/proc/", "/dev/fd/", "/dev/std")):
                return None
        path = _as_seen_by(call, base, text)
        name = self._name_of_entry(path)
        if call.follows_link() or text.endswith("/"):
            for _ in range(_MAX_LINKS):
                if not os.path.islink(path):
                    break
                path = os.path.join(os.path.dirname(path), os.readlink(path))
                # A link that leads nowhere may be a lock, whose target is only its holder's name.
                if name is None or os.path.lexists(path) or call.flags() & os.O_CREAT:
                    name = self._name_of_entry(path) or name
        return name

    def name_of_descriptor(self, call: Call, index: int) -> str | None:
        """The name that the descriptor's file has now. If it has none left, the one under which it was opened."""
        link = call.link_to(index)
        target = os.readlink(link)
        name = self._name_of_entry(target.removesuffix(" (deleted)")) if target.startswith("/") else None
        if name is not None and target.endswith(" (deleted)"):
            inode = os.stat(link).st_ino
            with os.scandir(self._prefix) as entries:
                return next((entry.name for entry in entries if entry.inode() == inode), name)
        return name

    def names(self, call: Call) -> list[str | None]:
        """A name for each file of the call, in the order of its arguments."""
        syscall = call.syscall
        if syscall.descriptor is not None:
            indexes = [syscall.descriptor] if syscall.source is None else [syscall.source, syscall.descriptor]
            return [self.name_of_descriptor(call, index) for index in indexes]
        names = []
        for base, index in syscall.paths:
            if text := call.text(index):
                names.append(self.name_at(call, base, text))
            elif base is not None:  # AT_EMPTY_PATH: the call is on the descriptor itself
                names.append(self.name_of_descriptor(call, base))
        return names

    def _name_of_entry(self, path: str) -> str | None:
        parent, last = os.path.split(path)
        if last in (".", "..", ""):
            return self._name_of_folder(path)
        folder = self._name_of_folder(parent)
        if folder is None:
            return "." if last == self._basename and self._name_of_folder(path) == "." else None
        return last if folder == "." else f"{folder}/{last}"

    def _name_of_folder(self, path: str) -> str | None:
        try:
            handle = os.open(path, os.O_PATH)
        except FileNotFoundError:  # a call may name a file in a subfolder that is not there at this moment
            return self._name_of_entry(path) if os.path.basename(path) not in (".", "..", "") else None
        except OSError:
            return None
        try:
            if os.path.samestat(os.fstat(handle), self._identity):
                return "."
            real = os.readlink(f"/proc/self/fd/{handle}")
            return real[len(self._prefix) :] if real.startswith(self._prefix) else None
        finally:
            os.close(handle)


def probed_pid(call: Call) -> int | None:
    """The process that the call asks after, by `kill(pid, 0)` or in `/proc`."""
    if call.syscall.kind == "probe":
        return call.integer(0)
    found = _PROC_OF_PID.match(call.text(call.syscall.paths[0][1])) if call.syscall.paths else None
    return int(found[1]) if found else None


def _as_seen_by(call: Call, base: int | None, text: str) -> str:
    """A path that leads the suite to where `text` leads the caller."""
    home = f"/proc/{call.thread}"
    text = text.rstrip("/") or "/"
    if own := _OWN_PROC.match(text):
        return home + text[own.end() :]
    if text.startswith("/"):
        return f"{home}/root{text}"
    if base is None or call.integer(base) == _AT_FDCWD:
        return f"{home}/cwd/{text}"
    return f"{call.link_to(base)}/{text}"
