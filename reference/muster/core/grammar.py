"""The spec's grammars, as lark loads them, and regular expressions built from what it loaded.

No rule of the registry's grammar refers to itself, so each is a regular language, and `re` reads it a hundred times
faster than a parser would. The parser is called on when a text does not fit, to say where and why. Property tests hold
the two to the same reading.

Loading lark takes longer than most commands do. So `make generate` saves the expressions in spec/grammar/registry.json,
and they are built again only if the grammar has changed since.
"""

import re
import zlib
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from muster.core import spec

if TYPE_CHECKING:
    import lark

_ONE_CHARACTER_REPEATED = re.compile(r"(\(\?:\(\?#\w+\)(?:[^\\]|\[[^]]+]))\+\)")


class Mistake(NamedTuple):
    """The offset of the first character that does not fit a rule, and the terminals that could have stood there."""

    offset: int
    expected: list[str]


class Expressions(msgspec.Struct):
    """An expression for each rule and terminal. In a rule's, each terminal is a group that begins `(?:(?#NAME)`."""

    checksum: int
    by_name: dict[str, str]


@cache
def parser(grammar: str, *rules: str) -> "lark.Lark":
    """Loads one of the spec's grammars, to parse texts of these rules."""
    import lark

    return lark.Lark(spec.grammar_file(f"{grammar}.lark"), parser="lalr", start=list(rules))


def first_mistake(grammar: str, rule: str, text: str) -> Mistake | None:
    """Has lark parse the text as that rule, and returns what stopped it, if anything did."""
    import lark

    loaded = parser(grammar, rule)
    try:
        loaded.parse(text)
    except lark.UnexpectedCharacters as error:
        offset, names = error.pos_in_stream, error.allowed
    except lark.UnexpectedToken as error:
        offset, names = len(text) if error.token.type == "$END" else error.pos_in_stream, error.accepts
    else:
        return None
    shown = {
        each.name: repr(each.pattern.value) if each.pattern.type == "str" else each.name for each in loaded.terminals
    }
    return Mistake(offset or 0, sorted(shown.get(name, "the end") for name in names))


def expression(name: str, *captured: str) -> str:
    """Gives the expression for a rule or terminal of the registry's grammar, with a named group for each `captured`."""
    text = _expressions()[name]
    for terminal in captured:
        text = text.replace(f"(?:(?#{terminal})", f"(?P<{terminal}>")
    return text


def pattern(name: str, *captured: str) -> re.Pattern[str]:
    return re.compile(expression(name, *captured))


@cache
def _expressions() -> dict[str, str]:
    source = spec.grammar_file("registry.lark")
    saved = msgspec.json.decode(spec.grammar_file("registry.json"), type=Expressions)
    return (saved if saved.checksum == zlib.crc32(source.encode()) else build_expressions(source)).by_name


def build_expressions(source: str) -> Expressions:
    """Has lark load a grammar in which no rule refers to itself, and translates each definition."""
    from lark.load_grammar import load_grammar

    loaded, _ = load_grammar(source, "registry.lark", [], False)  # type: ignore[no-untyped-call]
    rules = {str(name): tree for name, _, tree, _ in loaded.rule_defs}
    terminals = {terminal.name: terminal.pattern.to_regexp() for terminal in loaded.compile(list(rules), set())[0]}

    def translate(tree: Any) -> str:
        match tree.data, tree.children:
            case "expansions", options:
                return f"(?:{'|'.join(map(translate, options))})" if len(options) > 1 else translate(options[0])
            case "expansion", parts:
                return "".join(map(translate, parts))
            case "expr", [inner, "?"] if found := _ONE_CHARACTER_REPEATED.fullmatch(translate(inner)):
                return f"{found[1]}*+)"  # much faster than `(?:x+)?`, and a lexer gives nothing back either
            case "expr", [inner, operator]:
                return f"(?:{translate(inner)}){operator}"
            case "value", [symbol] if name := getattr(symbol, "name", None):
                return f"(?:(?#{name}){terminals[name]})" if symbol.is_term else translate(rules[name])
        raise ValueError(f"a rule of the registry's grammar may hold only names, brackets, |, ?, * and +, not {tree}")

    return Expressions(zlib.crc32(source.encode()), terminals | {name: translate(tree) for name, tree in rules.items()})
