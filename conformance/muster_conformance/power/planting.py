"""Changes a copy of the reference, to test the suite itself.

A planted fault must be caught. The variant differs only as the spec allows, and must pass. Both are edits to
a throwaway copy of the `muster` package, so the reference has no switch for either. docs/architecture.md
describes how an edit is written.
"""

import ast
import re
import shutil
import tempfile
import threading
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

import msgspec

import muster
from muster.core import spec
from muster_conformance import profiles
from muster_conformance.errors import SuiteError
from muster_conformance.power import syntax

VARIANT = "variant"
REFERENCE = Path(muster.__file__).parent

_parsing = threading.Lock()  # before Python 3.11.8, `ast.parse` can fail when two threads call it


class Edit(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Replaces `old`, which must occur exactly once in the definitions whose dotted names end with `anchor`."""

    anchor: str = msgspec.field(name="in")
    old: str
    new: str
    imports: str = ""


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

    @property
    def profile(self) -> str:
        return self.id.partition("/")[0]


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


def planted(edits: Sequence[Edit], reference_command: Sequence[str]) -> AbstractContextManager[list[str]]:
    """Gives the command of an adapter that imports an edited copy in place of the reference."""
    with _parsing:
        return with_files(edited_files(edits, reference_files()), reference_command)


@contextmanager
def with_files(files: Mapping[str, str], reference_command: Sequence[str]) -> Iterator[list[str]]:
    """Gives the command of an adapter that imports a copy of the reference in which these files are replaced."""
    with tempfile.TemporaryDirectory(prefix="muster-planted-") as folder:
        copy = Path(shutil.copytree(REFERENCE, Path(folder, "muster"), ignore=shutil.ignore_patterns("spec")))
        shutil.copytree(spec.FOLDER, copy / "spec")
        for name, text in files.items():
            (copy / name).write_text(text, "utf-8")
        yield ["env", f"PYTHONPATH={folder}", *reference_command]


@cache
def reference_files() -> dict[str, str]:
    """Reads each file that an edit may change, by its path inside an installed `muster` package."""
    code = {path.relative_to(REFERENCE): path for path in REFERENCE.rglob("*.py")}
    rules = [*spec.FOLDER.glob("tables/*.toml"), *spec.FOLDER.glob("grammar/*.lark")]
    paths = code | {path.relative_to(spec.FOLDER.parent): path for path in rules}
    return {name.as_posix(): path.read_text("utf-8") for name, path in paths.items()}


def edited_files(edits: Sequence[Edit], files: Mapping[str, str]) -> dict[str, str]:
    """Returns the new text of each of the files that these edits change."""
    changed: dict[str, str] = {}
    for edit in edits:
        last_name, places = edit.anchor.rpartition(".")[2], []
        for name, text in {**files, **changed}.items():
            if last_name in text:
                module, _, suffix = name.replace("/", ".").rpartition(".")
                try:
                    count, new_text = _EDITORS[suffix](edit, module, text)
                except (SyntaxError, tomllib.TOMLDecodeError) as error:
                    raise SuiteError(f"cannot plant in {edit.anchor}: the edit does not parse: {error}") from None
                if count:
                    places += [name] * count
                    changed[name] = new_text
        if len(places) != 1:
            raise SuiteError(f"cannot plant in {edit.anchor}: {edit.old!r} is in {' and '.join(places) or 'no place'}")
    return changed


def _is_anchor(edit: Edit, module: str, name: str) -> bool:
    return f".{module}.{name}".endswith(f".{edit.anchor}")


@cache
def _definitions(text: str) -> list[tuple[str, range]]:
    return list(syntax.definitions(ast.parse(text)))


def _edit_python(edit: Edit, module: str, text: str) -> tuple[int, str]:
    spans = [lines for name, lines in _definitions(text) if _is_anchor(edit, module, name)]
    if not spans:
        return 0, text
    tree = ast.parse(text)
    count = sum(syntax.replace(tree, lines, edit.old, edit.new) for lines in spans)
    tree.body[1:1] = ast.parse(edit.imports).body  # below the module's docstring
    return count, ast.unparse(tree)


def _edit_table(edit: Edit, module: str, text: str) -> tuple[int, str]:
    table, count = tomllib.loads(text), 0
    for rule in [*table.get("rules", ()), *table.get("transitions", ())]:
        name = rule.get("name") or rule["event"]
        if _is_anchor(edit, module, name) and (old := tomllib.loads(edit.old)).items() <= rule.items():
            for key in old:
                del rule[key]
            rule |= tomllib.loads(edit.new)
            count += 1
    return count, msgspec.toml.encode(table).decode()


def _edit_grammar(edit: Edit, module: str, text: str) -> tuple[int, str]:
    """A terminal is a regular expression, so here `old` is a piece of the text of its definition."""
    for definition in re.finditer(r"^(\w+)[^:\n]*:.*(\n\s*\|.*)*", text, re.MULTILINE):
        if _is_anchor(edit, module, definition[1]):
            new = definition[0].replace(edit.old, edit.new)
            return definition[0].count(edit.old), text[: definition.start()] + new + text[definition.end() :]
    return 0, text


_EDITORS = {"py": _edit_python, "toml": _edit_table, "lark": _edit_grammar}
