"""Compares what a port did with what a case expects. A pattern fixes only what it mentions."""

import re
from typing import Any

from muster_conformance.errors import SuiteError
from muster_conformance.text import show_value

OPERATORS = ("$any", "$all", "$not", "$exactly", "$regex", "$between", "$contains", "$unordered", "$each")


def difference(pattern: Any, actual: Any, where: str) -> str | None:
    """The first way in which `actual` departs from `pattern`, or None if it fits."""
    if isinstance(pattern, dict):
        if len(pattern) == 1 and (operator := next(iter(pattern))).startswith("$"):
            return _apply(operator, pattern[operator], actual, where)
        if isinstance(actual, dict):
            for key, inner in pattern.items():
                if found := difference(inner, actual.get(key), f"{where}.{key}"):
                    return found
            return None
    elif isinstance(pattern, list):
        if isinstance(actual, list):
            if len(pattern) != len(actual):
                return f"{where}: expected {len(pattern)} items, got {len(actual)}: {show_value(actual)}"
            for index, inner in enumerate(pattern):
                if found := difference(inner, actual[index], f"{where}[{index}]"):
                    return found
            return None
    elif pattern == actual and isinstance(pattern, bool) == isinstance(actual, bool):
        return None
    return _expected(_describe(pattern), actual, where)


def fits(pattern: Any, actual: Any) -> bool:
    return difference(pattern, actual, "") is None


def _apply(operator: str, operand: Any, actual: Any, where: str) -> str | None:
    match operator, actual:
        case "$all", _:
            return next(filter(None, (difference(inner, actual, where) for inner in operand)), None)
        case "$each", list():
            return difference([operand] * len(actual), actual, where)
        case "$exactly", dict():
            return difference(dict.fromkeys(actual) | operand, actual, where)
        case "$any", _:
            holds = any(fits(inner, actual) for inner in operand)
        case "$not", _:
            holds = not fits(operand, actual)
        case "$regex", str():
            holds = re.fullmatch(operand, actual, re.DOTALL) is not None
        case "$between", int() | float():
            holds = operand[0] <= actual <= operand[1]
        case "$contains", str():
            holds = all(part in actual for part in operand)
        case "$contains", list():
            holds = _each_finds_its_own(operand, actual)
        case "$unordered", list():
            holds = len(operand) == len(actual) and _each_finds_its_own(operand, actual)
        case _ if operator in OPERATORS:
            holds = False
        case _:
            raise SuiteError(f"{operator} is not one of {', '.join(OPERATORS)}")
    return None if holds else _expected(_describe({operator: operand}), actual, where)


def _each_finds_its_own(patterns: list[Any], items: list[Any]) -> bool:
    """Bipartite matching, since taking the first fit could rob a stricter pattern of its only item."""
    holders: dict[int, int] = {}

    def place(pattern: int, tried: set[int]) -> bool:
        for index, item in enumerate(items):
            if index not in tried and fits(patterns[pattern], item):
                tried.add(index)
                if index not in holders or place(holders[index], tried):
                    holders[index] = pattern
                    return True
        return False

    return all(place(pattern, set()) for pattern in range(len(patterns)))


def _describe(pattern: Any) -> str:
    match pattern:
        case None:
            return "nothing"
        case dict() if not pattern:
            return "one"
        case {"$any": options}:
            return " or ".join(map(_describe, options))
        case {"$not": inner}:
            return "something" if inner is None else f"anything but {_describe(inner)}"
        case {"$regex": expression}:
            return f"text matching {show_value(expression)}"
        case {"$between": [low, high]}:
            return f"a number from {low} to {high}"
        case {"$contains": parts}:
            return f"all of {show_value(parts)} in it"
        case {"$unordered": items}:
            return f"{show_value(items)} in any order"
    return show_value(pattern)


def _expected(description: str, actual: Any, where: str) -> str:
    if description == f"anything but {show_value(actual)}":
        return f"{where}: expected it to differ from {show_value(actual)}"
    return f"{where}: expected {description}, got {'nothing' if actual is None else show_value(actual)}"
