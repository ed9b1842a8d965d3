"""Finds where in a JavaScript port an `await`, a catch, a `finally`, a guard or a clean-up can be dropped."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_NOT_THE_PORT = {"adapter.mjs", "test-agent.mjs", "run-export.mjs"}
# These choose what is signalled or deleted. Elsewhere, only the functions that do either are left alone.
_DESTRUCTIVE_FILES = {"child.mjs", "descendants.mjs", "deletion.mjs", "paths.mjs"}
_DESTRUCTIVE = re.compile(rb"\b(kill\w*|signal|unlink\w*|rm|rmSync|rmdir\w*)\(")
_EFFECTFUL = re.compile(rb'"node:(fs|net|http|child_process|timers)|\b(await|async|Promise|setTimeout|socket)\b')
_CLEAN_UP = re.compile(rb"#?(abort|clear|close|delete|destroy|end|off|purge|release|remove|stop)([A-Z]\w*)?")
_WAYS_OUT = {"return_statement", "throw_statement", "continue_statement", "break_statement"}


class Mutant(NamedTuple):
    """`new` takes the place of the bytes from `start` to `end`. The id stays the same while other code changes."""

    id: str
    kind: str
    file: str
    line: int
    start: int
    end: int
    old: str
    new: str

    def apply(self, source: bytes) -> bytes:
        return source[: self.start] + self.new.encode() + source[self.end :]


def all_mutants(port: Path) -> Iterator[Mutant]:
    parser = Parser(Language(tree_sitter_javascript.language()))
    for path in sorted(port.rglob("*.mjs")):
        file, source = str(path.relative_to(port)), path.read_bytes()
        if path.name in _NOT_THE_PORT | _DESTRUCTIVE_FILES or not _EFFECTFUL.search(source):
            continue
        repeats: Counter[tuple[str, bytes]] = Counter()
        for node in _walk(parser.parse(source).root_node):
            for kind, new in _drops(node):
                old = _text(node)
                repeats[kind, old] += 1
                digest = hashlib.sha256(b"%d %s" % (repeats[kind, old], old)).hexdigest()[:6]
                place = node.start_point.row + 1, node.start_byte, node.end_byte
                yield Mutant(f"{file}:{kind}:{digest}", kind, file, *place, old.decode(), new.decode())


def profiles_served(port: Path, file: str) -> list[str]:
    """Gives the file's own profile, and then those whose adapters import it, however indirectly."""
    served = [file.partition("/")[0]]
    for adapter in sorted(port.resolve().glob("*/adapter.mjs")):
        reached = [adapter]
        for module in reached:
            imported = {(module.parent / name).resolve() for name in re.findall(r'"(\.\S*\.mjs)"', module.read_text())}
            reached += imported.difference(reached)
        if (port / file).resolve() in reached:
            served.append(adapter.parent.name)
    return list(dict.fromkeys(served))


def _walk(node: Node) -> Iterator[Node]:
    is_definition = node.parent and node.parent.type in ("program", "class_body")
    is_class = b"class " in _text(node).partition(b"{")[0]
    if is_definition and not is_class and _DESTRUCTIVE.search(_text(node)):
        return
    yield node
    for child in node.named_children:
        yield from _walk(child)


def _drops(node: Node) -> Iterator[tuple[str, bytes]]:
    """Gives the kind of each thing that can be dropped from this node, and the node's text without it."""
    field = node.child_by_field_name
    match node.type:
        case "await_expression":
            yield "await", b"(%s)" % _text(node.named_children[0])
        case "try_statement":
            body, handler, finalizer = (_text(field(name)) for name in ("body", "handler", "finalizer"))
            if handler:
                yield "catch", b"try %s %s" % (body, finalizer or b"finally {}")
            if finalizer:
                yield "finally", b"try %s %s finally {}" % (body, handler)
        case "if_statement" if not field("alternative") and _is_way_out(field("consequence")):
            yield "guard", b"{}"
        case "expression_statement" if _CLEAN_UP.fullmatch(_called(node.named_children[0])):
            yield "clean-up", b"{}"
        case "call_expression":
            yield from _drops_from_call(node)


def _drops_from_call(call: Node) -> Iterator[tuple[str, bytes]]:
    function, argument_list = call.named_children[0], call.named_children[-1]
    receiver = _text(function.child_by_field_name("object"))
    match _called(call), [_text(argument) for argument in argument_list.named_children]:
        case (b"catch", _) | (b"on" | b"once", [b'"error"', _]) if receiver:
            yield "catch", receiver
        case b"then", [on_success, _]:
            yield "catch", b"%s.then(%s)" % (receiver, on_success)
        case b"attempt", [step]:  # the port's own word for a try with an empty catch
            yield "catch", b"(%s)()" % step
        case b"finally", _:
            yield "finally", receiver


def _is_way_out(statement: Node | None) -> bool:
    if statement and statement.type == "statement_block":
        return any(child.type in _WAYS_OUT for child in statement.named_children)
    return statement is not None and statement.type in _WAYS_OUT


def _called(expression: Node) -> bytes:
    """Gives the name of the function or method that the expression calls, if it is a call."""
    if expression.type == "await_expression":
        return _called(expression.named_children[0])
    if expression.type != "call_expression":
        return b""
    function = expression.named_children[0]
    return _text(function.child_by_field_name("property") or function)


def _text(node: Node | None) -> bytes:
    return (node.text or b"") if node else b""
