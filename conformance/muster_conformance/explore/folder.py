"""The folder of one run: which file has which name, and who changed it last.

Names such as `registry.tsv.tmp-4211-9f2c` differ from run to run, and so do inodes. So a file is known by its maker and
a number, and a name that the spec does not fix by an alias: `A2` is the second such name that A was the first to use.
The model is corrected from the real folder after each call that may have changed it, and never predicts an outcome.
"""

import os
import shutil
import stat
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress

import msgspec

from muster_conformance.explore.history import EARLIER, FileId, TableState
from muster_conformance.explore.schedules import TABLE, is_specified

_AN_HOUR = 3600


class Entry(msgspec.Struct, frozen=True):
    """A file, a folder or a symbolic link, as it is saved in a snapshot."""

    mode: int
    content: bytes = b""


Snapshot = Mapping[str, Entry]


class File(msgspec.Struct, eq=False, gc=False):
    """`handle` keeps the inode from being used again. `name` is the last that the file was given.

    `edit` stands for the last change of its content, and is None while it is empty. `lockers` has the descriptor by
    which each writer locked it.
    """

    id: FileId
    handle: int
    is_folder: bool
    name: str
    edit: tuple[str, int] | None = None
    lockers: dict[str, int] = {}
    synchronous_for: set[str] = set()

    @property
    def path(self) -> str:
        return f"/proc/self/fd/{self.handle}"

    def content(self) -> bytes:
        with suppress(OSError), open(self.path, "rb", buffering=0, opener=_without_blocking) as file:
            return file.readall()
        return b""


class Folder:
    def __init__(self, path: str, start: Snapshot) -> None:
        self.path = path
        self.files: dict[str, File] = {}
        self._by_inode: dict[tuple[int, int], File] = {}
        self._aliases: dict[str, str] = {}
        self._named: Counter[str] = Counter()
        self._made: Counter[str] = Counter()
        os.mkdir(path)
        self.device = os.stat(path).st_dev
        for name, entry in {".": None, **start}.items():
            if entry:
                _restore(f"{path}/{name}", entry)
            self.look_at(name, EARLIER)
            self.files[name].edit = EARLIER, 0
        self.age()

    def alias(self, name: str, writer: str) -> str:
        if name not in self._aliases:
            if is_specified(name):
                self._aliases[name] = name
            else:
                self._named[writer] += 1
                self._aliases[name] = f"{writer}{self._named[writer]}"
        return self._aliases[name]

    def with_inode(self, status: os.stat_result) -> File | None:
        return self._by_inode.get((status.st_dev, status.st_ino))

    def adopt(self, path: str, name: str, writer: str, flags: int = 0) -> File:
        """The file at `path`. If it is new to the model, `writer` has made it."""
        handle = os.open(path, os.O_PATH | flags)
        status = os.fstat(handle)
        if known := self.with_inode(status):
            os.close(handle)
            return known
        self._made[writer] += 1
        file = File(FileId(writer, self._made[writer]), handle, stat.S_ISDIR(status.st_mode), name)
        self._by_inode[status.st_dev, status.st_ino] = file
        return file

    def look_at(self, name: str, writer: str) -> None:
        """Brings a name up to date, after a call by `writer` that may have changed it."""
        before = self.files.get(name)
        try:
            file = self.adopt(f"{self.path}/{name}", name, writer, os.O_NOFOLLOW)
        except OSError:
            file = None
        if file is before:
            return
        if before:
            del self.files[name]
            for inner in [other for other in self.files if other.startswith(f"{name}/")] if before.is_folder else ():
                del self.files[inner]
        if file:
            self.files[name], file.name = file, name
            for inner in os.listdir(file.path) if file.is_folder and name != "." else ():
                self.look_at(f"{name}/{inner}", writer)

    def entries(self, name: str) -> Hashable:
        """What a listing of this folder shows."""
        return frozenset(file.id for other, file in self.files.items() if (os.path.dirname(other) or ".") == name)

    def table(self) -> TableState:
        file = self.files.get(TABLE)
        return TableState(file.id, file.content()) if file else TableState(None, b"")

    def age(self) -> None:
        """A file that is old already is left alone, since to date it again would renew its ctime."""
        then = time.time() - _AN_HOUR
        for name in self.files:
            with suppress(FileNotFoundError):
                if os.fstat(self.files[name].handle).st_mtime > then:
                    os.utime(f"{self.path}/{name}", (then, then), follow_symlinks=False)

    def is_as_modelled(self) -> bool:
        """False if something has changed the folder's names by a call that the gate did not see."""
        return set(self._real_names()) == self.files.keys() - {"."}

    def snapshot(self) -> Snapshot:
        return {name: _saved(f"{self.path}/{name}") for name in sorted(self._real_names())}

    def clear(self) -> None:
        """Removes all but the table, so that no writer has anything left to wait for."""
        for name in self.files.keys() - {".", TABLE}:
            if self.files[name].is_folder:
                shutil.rmtree(f"{self.path}/{name}", ignore_errors=True)
            else:
                with suppress(OSError):
                    os.unlink(f"{self.path}/{name}")

    def remove(self) -> None:
        for file in self._by_inode.values():
            os.close(file.handle)
        try:  # most runs leave the table alone, and `rmtree` would take a tenth of their time
            os.unlink(f"{self.path}/{TABLE}")
            os.rmdir(self.path)
        except OSError:
            shutil.rmtree(self.path, ignore_errors=True)

    def _real_names(self) -> Iterator[str]:
        for parent, folders, files in os.walk(self.path):
            for name in folders + files:
                yield os.path.relpath(f"{parent}/{name}", self.path)


def _saved(path: str) -> Entry:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return Entry(mode, os.fsencode(os.readlink(path)))
    if stat.S_ISREG(mode):
        with open(path, "rb") as file:
            return Entry(mode, file.read())
    return Entry(mode)


def _restore(path: str, entry: Entry) -> None:
    if stat.S_ISDIR(entry.mode):
        os.mkdir(path)
    elif stat.S_ISLNK(entry.mode):
        os.symlink(entry.content, path)
    elif stat.S_ISREG(entry.mode):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, stat.S_IMODE(entry.mode))
        os.write(descriptor, entry.content)
        os.close(descriptor)
    else:
        os.mknod(path, entry.mode)


def _without_blocking(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
