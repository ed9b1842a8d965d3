"""Finds where the reference applies a requirement. It cites the requirement's id at each such place."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import muster
from muster.core import spec

_PACKAGE = Path(muster.__file__).parent
_Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class Citation(NamedTuple):
    file: str
    line: int
    definition: str


def citations_of(requirement: str) -> list[Citation]:
    """The first citation in each definition or table: the core's, then the tables', then the runtime's."""
    cited = re.compile(rf"\b{requirement}\b")
    found: dict[tuple[str, str], Citation] = {}
    for name, source in _sources().items():
        if requirement not in source:
            continue
        tree = ast.parse(source) if name.endswith(".py") else None
        for number, line in enumerate(source.split("\n"), 1):
            if cited.search(line):
                definition = ".".join(_enclosing(tree, number)) if tree else ""
                found.setdefault((name, definition), Citation(name, number, definition))
    return list(found.values())


@cache
def _sources() -> dict[str, str]:
    """The text of each file that may cite a requirement, by the name that is shown for it."""
    tables = sorted((spec.FOLDER / "tables").glob("*.toml"))
    files = {
        **{f"muster/{file.relative_to(_PACKAGE)}": file for file in sorted(_PACKAGE.glob("core/**/*.py"))},
        **{f"spec/tables/{file.name}": file for file in tables if file.stem != "capabilities"},
        **{f"muster/{file.relative_to(_PACKAGE)}": file for file in sorted(_PACKAGE.glob("runtime/**/*.py"))},
    }
    return {name: file.read_text("utf-8") for name, file in files.items()}


def _enclosing(node: ast.AST, line: int) -> Iterator[str]:
    """The names of the classes and functions around a line, from the outside in."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Definition) and child.lineno <= line <= (child.end_lineno or child.lineno):
            yield child.name
            yield from _enclosing(child, line)
