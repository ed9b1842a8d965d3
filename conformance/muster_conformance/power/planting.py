"""Changes a copy of the reference, to test the suite itself.

A planted fault must be caught. The variant differs only as the spec allows, and must pass. Both are edits to
a throwaway copy of the `muster` package, so the reference has no switch for either.
"""

import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

import muster
from muster_conformance import profiles
from muster_conformance.errors import SuiteError

VARIANT = "variant"
REFERENCE = Path(muster.__file__).parent


class Edit(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Replaces `old`, which must occur exactly once in `file`, a path inside the `muster` package."""

    file: str
    old: str
    new: str


class Change(Edit, kw_only=True):
    """One edit, with `also` for any others that belong to it."""

    about: str
    also: list[Edit] = []

    @property
    def edits(self) -> list[Edit]:
        return [self, *self.also]


class Fault(Change, kw_only=True):
    id: str
    requirement: str


def faults(only: Sequence[str] = ()) -> list[Fault]:
    return msgspec.convert(_entries("faults.toml", "fault", only), list[Fault])


def variant() -> list[Change]:
    return msgspec.convert(_entries("variant.toml", "change", ()), list[Change])


def _entries(name: str, key: str, only: Sequence[str]) -> list[object]:
    files = [profiles.FOLDER / profile / name for profile in profiles.NAMES if not only or profile in only]
    return [entry for file in files for entry in tomllib.loads(file.read_text("utf-8"))[key]]


def edits_named(name: str) -> list[Edit]:
    changes: Sequence[Change] = variant() if name == VARIANT else [f for f in faults() if f.id == name]
    if not changes:
        raise SuiteError(f"no planted fault is called {name}; `muster mutants --list` names them")
    return [edit for change in changes for edit in change.edits]


@contextmanager
def planted(edits: Sequence[Edit], reference_command: Sequence[str]) -> Iterator[list[str]]:
    """The command of an adapter that imports the edited copy in place of the reference."""
    with tempfile.TemporaryDirectory(prefix="muster-planted-") as folder:
        copy = Path(shutil.copytree(REFERENCE, Path(folder, "muster")))
        for edit in edits:
            source = (copy / edit.file).read_text("utf-8")
            if (found := source.count(edit.old)) != 1:
                raise SuiteError(f"cannot plant: {edit.file} has {found} places that read {edit.old!r}")
            (copy / edit.file).write_text(source.replace(edit.old, edit.new), "utf-8")
        yield ["env", f"PYTHONPATH={folder}", *reference_command]
