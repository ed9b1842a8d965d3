"""Compiles rules of the registry grammar into regular expressions.

No rule refers to itself, so each one is a regular language, and `re` reads it a hundred times faster than a
parser would. Property tests hold these expressions to lark's reading of the same file.
"""

import re

from muster.core import spec

_DEFINITIONS: dict[str, str] = dict(
    re.findall(r"^(\w+)(?:\.\d+)?: (.+)$", spec.grammar_source("registry"), re.MULTILINE)
)
_SYMBOL = re.compile(r"(\w+)(\??)|(\()| ")
_ONE_REPEATED = re.compile(r"(.|\[[^]]+])\+")


def expression(name: str, *captured: str, initial: str = "") -> str:
    """The expression for a rule or terminal.

    It has a named group for each terminal in `captured`, and one for the first character of the terminal `initial`.
    """
    definition = _DEFINITIONS[name]
    if name.isupper():
        return definition[1:-1]

    def translate(symbol: re.Match[str]) -> str:
        inner_name, optional, bracket = symbol.groups()
        if not inner_name:
            return "(?:" if bracket else ""
        inner = expression(inner_name, *captured, initial=initial)
        if optional and _ONE_REPEATED.fullmatch(inner):
            inner, optional = inner[:-1] + "*+", ""  # much faster than `(?:x+)?`; a lexer gives nothing back either
        group = f"?P<{inner_name}>" if inner_name in captured else "?:"
        return "(?=(.))" * (inner_name == initial) + f"({group}{inner}){optional}"

    return _SYMBOL.sub(translate, definition)


def pattern(name: str, *captured: str) -> re.Pattern[str]:
    return re.compile(expression(name, *captured))
