"""Takes the steps of `muster.core.lock.writer` on the real disk. It decides nothing."""

import fcntl
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from muster.core.lock import steps
from muster.core.lock.holders import lock_content
from muster.core.lock.steps import Draft, LockFile, Step
from muster.core.registry.table import Table
from muster.runtime import files, processes
from muster.runtime.clock import wall_clock

_CONTENT_BYTES = 4096

_held_here: set[bytes] = set()  # the content of each lock that a writer in this process has, or is about to take


class Disk:
    """The folder of the table at `path`, as one writer sees it. A new table gets `mode`, less the umask.

    `known` is the table as it was last seen. It saves work on the pages that are found unchanged.
    """

    def __init__(self, path: Path, mode: int, known: Table | None = None) -> None:
        self._table = str(path)
        self._mode = mode
        self._known = known
        self._temporaries: dict[str, ExitStack] = {}

    def take(self, step: Step) -> object:
        """Takes one step, and gives its answer."""
        match step:
            case steps.Look(name):
                return _look(name)
            case steps.JudgeProcess(process):
                return processes.liveness(process)
            case steps.TryFlock(name):
                return "free" if files.is_flocked(name) is False else "held"
            case steps.WriteDraft():
                return self._write_draft()
            case steps.Link(draft, name):
                return _link(draft, name)
            case steps.Remove(name):
                _remove(name)
            case steps.ListFolder():
                folder, table = os.path.split(self._table)
                return [os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(table + ".")]
            case steps.ReadTable():
                return files.read_table(Path(self._table), self._known)
            case steps.WriteTable(pieces):
                return self._write_table(pieces)
            case steps.Rename(temporary):
                files.put_in_place(temporary, self._table)
            case steps.Discard(temporary):
                self._temporaries.pop(temporary).close()
            case steps.ReadClock():
                return time.monotonic() * 1000
            case steps.Pause(ms):
                time.sleep(ms / 1000)
        return None

    def _write_draft(self) -> Draft:
        with ExitStack() as stack, files.blaming(self._table):
            file = stack.enter_context(files.temporary_beside(self._table, 0o644))
            os.fchmod(file.fileno(), 0o644)  # whatever our umask, other users have to read who holds the lock
            # LCK-23: the kernel drops the flock when we die, which shows our death to those who cannot see our pid.
            keeps_flock = False
            with suppress(OSError):  # not every file system has it
                fcntl.flock(file, fcntl.LOCK_EX)
                keeps_flock = True
            content = lock_content(processes.this_process(), wall_clock(), os.urandom(8).hex(), keeps_flock)
            files.write_all(file, content)
            _held_here.add(content)
            stack.callback(_held_here.discard, content)
            self._temporaries[file.name] = stack.pop_all()
        return Draft(file.name, content)

    def _write_table(self, pieces: list[bytes]) -> str:
        if sum(map(len, pieces)) > files.MAX_TABLE_BYTES:
            raise files.too_large(self._table)
        stack = ExitStack()
        temporary = stack.enter_context(files.written_beside(self._table, pieces, self._mode))
        self._temporaries[temporary] = stack  # closed however the change ends (LCK-35)
        return temporary


def _look(name: str) -> LockFile | None:
    try:
        with files.opened(name, files.PLAIN) as descriptor:
            content, modified_ns = os.read(descriptor, _CONTENT_BYTES), os.fstat(descriptor).st_mtime_ns
    except FileNotFoundError:
        return None
    except OSError:  # if the folder is at fault, the attempt to create the lock will say so
        return LockFile(None) if os.path.lexists(name) else None
    return LockFile(content, modified_ns, (time.time_ns() - modified_ns) // 1_000_000, content in _held_here)


def _link(draft: Draft, name: str) -> bool:
    try:
        os.link(draft.name, name)
    except (FileExistsError, FileNotFoundError):  # a writer that cannot see our pid may have swept the draft away
        return False
    except OSError as error:  # LCK-28: an error is not a holder, and is not waited for
        raise OSError(error.errno, f"cannot create it as a hard link: {error.strerror}", name) from None
    _remove(draft.name)
    return True


def _remove(name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name)
