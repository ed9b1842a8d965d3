"""Turns a stopped call into an action on the folder: what it uses, and what it would see if it ran now.

`locate` runs as a call arrives, and only says whether it concerns the folder. `describe` runs when the call is the next
of its writer, at a moment that the schedule fixes, so that names get the same aliases in every run.
"""

import os
import stat
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache

import msgspec

from muster_conformance.explore.conflicts import Use
from muster_conformance.explore.folder import File, Folder
from muster_conformance.explore.history import ELSEWHERE, Verb
from muster_conformance.explore.schedules import TABLE, Fault, is_specified
from muster_conformance.gate.calls import Call
from muster_conformance.gate.descriptors import LockRequest, holds_lock, lock_request
from muster_conformance.gate.paths import Locator, probed_pid

CHANGING_NAMES = frozenset({"create", "create-new", "overwrite", "link", "symlink", "mkdir", "rename", "unlink"})
CHANGING_CONTENT = frozenset({"overwrite", "write", "truncate", "touch"})


class Action(msgspec.Struct, eq=False, gc=False):
    """A call on `names`, or on the `file` of a descriptor, or a probe of the process `pid`.

    `label` is how a schedule names the call. `counts_links` marks an `fstat` by which the holder of a `flock` can see
    whether the file still has its name.
    """

    call: Call
    verb: Verb
    names: tuple[str, ...] = ()
    file: File | None = None
    pid: int | None = None
    label: str = ""
    uses: tuple[Use, ...] = ()
    lock: LockRequest | None = None
    counts_links: bool = False
    is_synchronous: bool = False

    @property
    def changes_table(self) -> bool:
        if self.verb in ("rename", "unlink", "overwrite", "truncate"):
            return TABLE in self.names
        return self.verb in ("write", "link") and self.names[-1] == TABLE

    @property
    def may_be_a_try(self) -> bool:
        """Whether a writer could wait for a lock by making this call again and again."""
        if self.verb == "lock" or self.verb == "list":
            return True
        return self.file is None and self.names[-1] not in (".", TABLE)

    def errors(self) -> tuple[Fault, ...]:
        """The ways in which the search makes this call fail."""
        if self.verb == "probe":
            return "EPERM", "EIO"
        if self.verb == "write":
            return ("ENOSPC", "half") if self.call.syscall.name == "write" else ("ENOSPC",)
        return ("EIO",)


def locate(call: Call, writer: str, folder: Folder, locator: Locator) -> Action | None:
    """The action, if the call concerns the folder or asks after a process."""
    syscall = call.syscall
    if syscall.descriptor is not None:
        file = _file_of(call, syscall.descriptor, writer, folder, locator)
        if file:
            return Action(call, syscall.kind, file=file)
        source = None if syscall.source is None else _file_of(call, syscall.source, writer, folder, locator)
        return Action(call, "read", file=source) if source else None
    if not syscall.paths:
        if syscall.kind == "probe":
            return Action(call, "probe", pid=probed_pid(call))
        return Action(call, "sync-all", (".",)) if syscall.kind == "sync-all" else None

    names = []
    for base, index in syscall.paths:
        text = call.text(index)
        if not text and base is not None:  # AT_EMPTY_PATH: the call is on the descriptor itself
            file = _file_of(call, base, writer, folder, locator)
            if len(syscall.paths) == 1:
                return Action(call, syscall.kind, file=file) if file else None
        if text.startswith("/proc/") and "/fd/" not in text and (pid := probed_pid(call)):
            return Action(call, "probe", pid=pid)
        names.append(locator.name_at(call, base, text) if text else None)
    if not any(names):
        return None
    if syscall.kind == "open":
        flags = call.flags()
        return Action(call, _opening(flags), (names[0] or ELSEWHERE,), is_synchronous=bool(flags & os.O_DSYNC))
    return Action(call, syscall.kind, tuple([name or ELSEWHERE for name in names]))


def name_changed_by(call: Call) -> str | None:
    """The path, as it is spelt, that the call would remove or would create exclusively."""
    kind = call.syscall.kind
    with suppress(OSError):
        if kind in ("mkdir", "link", "symlink", "unlink") or (kind == "open" and call.flags() & os.O_EXCL):
            return call.text(call.syscall.paths[-1][1])
    return None


def _opening(flags: int) -> Verb:
    if flags & os.O_PATH:  # as `mv` asks whether its target is a folder
        return "stat"
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return "create-new"
    if flags & os.O_TRUNC:
        return "overwrite"
    return "create" if flags & os.O_CREAT else "open"


def _file_of(call: Call, index: int, writer: str, folder: Folder, locator: Locator) -> File | None:
    link = call.link_to(index)
    status = os.stat(link)
    if known := folder.with_inode(status):
        return known
    kind = call.syscall.kind
    name = locator.name_of_descriptor(call, index) if status.st_dev == folder.device else None
    # Outside the folder, a file may be the writers' lock, or be synced there and then renamed into it.
    matters = kind in ("lock", "sync") and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode))
    return folder.adopt(link, name or ELSEWHERE, writer) if name or matters else None


def describe(action: Action, writer: str, folder: Folder) -> None:
    """Fills in the label and the uses of an action that is no probe."""
    call, file = action.call, action.file
    if file is None:
        aliases = tuple([folder.alias(name, writer) for name in action.names])
        parents = tuple([folder.alias(name.rpartition("/")[0] or ".", writer) for name in action.names])
        action.label, action.uses = _by_name(action.verb, aliases, parents)
        return
    action.names = (file.name,)
    if action.verb == "lock":
        request = lock_request(call)
        if request.releases:
            action.verb = "unlock"
        elif writer not in file.lockers or not holds_lock(call):
            action.lock = request
    action.counts_links = action.verb == "stat" and file.lockers.get(writer) == call.integer(0)
    alias = folder.alias(file.name, writer)
    action.label, action.uses = _by_descriptor(action.verb, alias, action.counts_links)
    if call.syscall.source is not None and action.verb == "write":
        source = folder.with_inode(os.stat(call.link_to(call.syscall.source)))
        if source:
            action.uses += (Use("content", folder.alias(source.name, writer), False),)


@lru_cache(4096)
def _by_name(verb: Verb, aliases: tuple[str, ...], parents: tuple[str, ...]) -> tuple[str, tuple[Use, ...]]:
    uses = []
    for position, (alias, parent) in enumerate(zip(aliases, parents, strict=True)):
        changes_name = verb in CHANGING_NAMES and (verb, position) != ("link", 0)
        if alias != ".":
            uses += [Use("name", alias, changes_name), Use("name", parent, False)]
        if changes_name:
            uses.append(Use("entries", parent, True))
        if verb in CHANGING_CONTENT or verb == "stat":
            uses.append(Use("content", alias, verb != "stat"))
        if verb in ("stat", "rename", "unlink") and alias != ".":  # in case it is a folder
            uses.append(Use("entries", alias, False))
    return _label(verb, aliases), tuple(uses)


@lru_cache(4096)
def _by_descriptor(verb: Verb, alias: str, counts_links: bool) -> tuple[str, tuple[Use, ...]]:
    if verb in ("lock", "unlock"):
        uses = [Use("lock", alias, True)]
    elif verb == "list":
        uses = [Use("entries", alias, False)]
    else:
        uses = [] if verb == "chmod" else [Use("content", alias, verb in CHANGING_CONTENT)]
    if counts_links:
        uses.append(Use("name", alias, False))
    return _label(verb, (alias,)), tuple(uses)


def _label(verb: Verb, aliases: tuple[str, ...]) -> str:
    return " ".join([verb, *(alias if is_specified(alias) else "*" for alias in aliases)])


def would_see(action: Action, writer: str, folder: Folder) -> Hashable:
    """All that can decide the outcome of the call, if it were made now."""
    file = action.file
    if file is None:
        return tuple([_view(folder.files.get(name), writer, folder) for name in action.names])
    if action.verb == "lock":
        return is_locked_out(action, writer)
    if action.verb == "list":
        return folder.entries(file.name)
    return _view(file, writer, folder), action.counts_links and folder.files.get(file.name) is file


def is_locked_out(action: Action, writer: str) -> bool:
    """Whether the action asks for a lock, and another writer's is in its way."""
    if action.lock is None or action.file is None or action.file.lockers.keys() <= {writer}:
        return False
    return action.lock.is_contended(action.file.path)


OWN = "own"


def _view(file: File | None, writer: str, folder: Folder) -> Hashable:
    if file is None:
        return None
    if file.is_folder and file.name != ".":
        return file.id, folder.entries(file.name)
    edit = OWN if file.edit and file.edit[0] == writer else file.edit
    if file.id.maker == writer and edit in (None, OWN):
        return OWN  # a writer that polls makes a new file in each round, and learns nothing from it
    return file.id, edit
