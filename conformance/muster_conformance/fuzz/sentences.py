"""Draws sentences from a grammar that lark has loaded."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import lark
from lark.grammar import Symbol

from muster_conformance.fuzz.draw import Draw

_DEEPEST = 12


class Sentences:
    """`terminals` draws each terminal that is a regular expression, so that it can aim at where languages differ."""

    def __init__(self, grammar: lark.Lark, terminals: Mapping[str, Callable[[Draw], str]]) -> None:
        self._terminals = terminals
        self._literals = {each.name: each.pattern.value for each in grammar.terminals if each.pattern.type == "str"}
        self._expansions: dict[str, list[Sequence[Symbol]]] = defaultdict(list)
        # The first expansion has the fewest rules in it, so choosing it every time comes to an end.
        for rule in sorted(grammar.rules, key=lambda rule: sum(not symbol.is_term for symbol in rule.expansion)):
            self._expansions[rule.origin.name].append(rule.expansion)

    def of(self, name: str, draw: Draw, depth: int = 0) -> str:
        """Draws a text of the rule or terminal with that name."""
        if name in self._literals:
            return self._literals[name]
        draw = draw.part()
        if name in self._terminals:
            return self._terminals[name](draw)
        expansion = draw.pick(self._expansions[name][: None if depth < _DEEPEST else 1])
        return "".join([self.of(symbol.name, draw, depth + 1) for symbol in expansion])
