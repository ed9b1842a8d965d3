"""Finds a piece of Python by its syntax tree and replaces it, so that layout, quotes and comments do not matter.

In the piece that is sought, `...` is a gap: it stands for any expression, or any run of arguments or statements.
The gaps of the replacement are filled, in order, with what those of the piece stood for.
"""

import ast
from collections.abc import Iterator
from typing import Any

# What each gap stood for, by the gap's line and column.
Gaps = dict[tuple[int, int], Any]


def definitions(scope: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[str, range]]:
    """Yields the dotted name and the lines of each function, class and variable of a module or its classes."""
    for node in scope.body:
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield prefix + node.name, lines
            case ast.ClassDef():
                yield prefix + node.name, lines
                yield from definitions(node, f"{prefix}{node.name}.")
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                yield from ((prefix + name.id, lines) for name in ast.walk(target) if isinstance(name, ast.Name))


def replace(module: ast.Module, lines: range, old: str, new: str) -> int:
    """Counts the occurrences of `old` that begin on one of these lines, and replaces the first."""
    sought: list[Any] = ast.parse(old).body
    replacement: list[Any] = ast.parse(new).body or [ast.Pass()]
    if all(len(piece) == 1 and isinstance(piece[0], ast.Expr) for piece in (sought, replacement)):
        sought, replacement = [sought[0].value], [replacement[0].value]

    places = [
        (parent, field, start, gaps)
        for parent in ast.walk(module)
        for field, value in ast.iter_fields(parent)
        for siblings in [value if isinstance(value, list) else [value]]
        for start, child in enumerate(siblings)
        if getattr(child, "lineno", 0) in lines
        and (gaps := _match(sought, siblings[start : start + len(sought)])) is not None
    ]
    for parent, field, start, gaps in places[:1]:
        if isinstance(children := getattr(parent, field), list):
            children[start : start + len(sought)] = _filled(replacement, gaps)
        else:
            setattr(parent, field, *_filled(replacement, gaps))
    return len(places)


def _is_gap(node: object) -> bool:
    node = node.value if isinstance(node, ast.Expr) else node
    return isinstance(node, ast.Constant) and node.value is ...


def _match(sought: Any, found: Any) -> Gaps | None:
    """Returns what the gaps stood for, or None if the two differ."""
    if _is_gap(sought):
        return {(sought.lineno, sought.col_offset): found}
    if type(sought) is not type(found):
        return None
    if isinstance(sought, ast.AST):
        fields = [name for name in sought._fields if name != "ctx"]
        return _match_pairs([(getattr(sought, name, None), getattr(found, name, None)) for name in fields])
    if not isinstance(sought, list):
        return {} if sought == found else None
    if not any(map(_is_gap, sought)):
        return _match_pairs(list(zip(sought, found, strict=True))) if len(sought) == len(found) else None
    at = list(map(_is_gap, sought)).index(True)
    for end in range(at, len(found) + 1):
        gaps = _match_pairs([(sought[:at], found[:at]), (sought[at], found[at:end]), (sought[at + 1 :], found[end:])])
        if gaps is not None:
            return gaps
    return None


def _match_pairs(pairs: list[tuple[Any, Any]]) -> Gaps | None:
    gaps: Gaps = {}
    for sought, found in pairs:
        if (more := _match(sought, found)) is None:
            return None
        gaps |= more
    return gaps


def _filled(replacement: list[Any], gaps: Gaps) -> list[Any]:
    holder = ast.Module(replacement, [])
    places = sorted({(node.lineno, node.col_offset) for node in ast.walk(holder) if _is_gap(node)})  # type: ignore[attr-defined]
    fillings = dict(zip(places, (gaps[place] for place in sorted(gaps)), strict=False))

    class Filler(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            return fillings.get((node.lineno, node.col_offset), node) if _is_gap(node) else self.generic_visit(node)

    Filler().visit(holder)
    return holder.body
