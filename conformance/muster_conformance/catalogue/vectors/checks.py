"""A vector, and the checks that stand for a pattern."""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from muster_conformance.steps.requests import Judged


class Check(msgspec.Struct, forbid_unknown_fields=True):
    """The value `at` a JSON Pointer into what was seen `is` one of `values`, or none of them. A missing one is null."""

    at: str
    is_: Literal["one of", "none of"] = msgspec.field(name="is")
    values: list[Any]


Outcomes = list[list[Check]]
"""Any one of the lists will do, if all of its checks hold."""


class Vector(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """One request on one `table`. It passes if every check holds in any one list of `accept`."""

    id: str
    spec: str
    requirements: list[str]
    level: Literal["MUST", "SHOULD"]
    needs: list[str]
    table: bytes | None
    op: str
    args: dict[str, Any] | str
    accept: Outcomes


class Draft(msgspec.Struct, kw_only=True):
    """A vector whose case is still being read. Later steps add to `accept`, and never to the `early_ends`.

    `needs` and `requirements` are those that the vector has beyond its case's.
    """

    op: str
    args: dict[str, Any]
    accept: Outcomes
    early_ends: Outcomes = []
    table: bytes | None = None
    needs: list[str] = []
    requirements: list[str] = []


class NoVector(Exception):
    """Says why a case cannot be flattened."""


class Universe(NamedTuple):
    """What makes an open pattern finite: the `texts` that a `$regex` could meet, and the most `items` in a list."""

    texts: Collection[str] = ()
    items: int = 0


def pointer(*keys: object) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def one_of(at: str, *values: Any) -> Outcomes:
    return [[Check(at, "one of", list(values))]]


def none_of(at: str, *values: Any) -> Outcomes:
    return [[Check(at, "none of", list(values))]]


def every(parts: Iterable[Outcomes]) -> Outcomes:
    return [[check for checks in chosen for check in checks] for chosen in itertools.product(*parts)]


def either(parts: Iterable[Outcomes]) -> Outcomes:
    """Outcomes that differ only in one value become one check, with a list of values."""
    outcomes = [checks for part in parts for checks in part]
    kinds = {(checks[0].at, checks[0].is_) if len(checks) == 1 else None for checks in outcomes}
    if len(kinds) == 1 and (kind := kinds.pop()) and kind[1] == "one of":
        return one_of(kind[0], *(value for [check] in outcomes for value in check.values))
    return outcomes


def fitting(pattern: Any, at: str, universe: Universe = Universe()) -> Outcomes:  # noqa: B008
    """The outcomes in which the value at a pointer fits a pattern of spec/cases.md."""
    match pattern:
        case {"$any": options}:
            return either(fitting(option, at, universe) for option in options)
        case {"$all": parts}:
            return every(fitting(part, at, universe) for part in parts)
        case {"$not": None | bool() | int() | str() as value}:
            return none_of(at, value)
        case {"$regex": expression} if texts := [t for t in universe.texts if re.fullmatch(expression, t, re.DOTALL)]:
            return one_of(at, *texts)
        case {"$contains": list(parts)} if len(parts) <= universe.items:
            places = itertools.permutations(range(universe.items), len(parts))
            return either(_items(parts, at, chosen, universe) for chosen in places)
        case dict() if operators := [key for key in pattern if key.startswith("$")]:
            raise NoVector(f"no list of values stands for its pattern {operators[0]} at {at}")
        case dict():
            fields = every(fitting(inner, at + pointer(key), universe) for key, inner in pattern.items())
            return fields if _needs_a_value(fields) else every([none_of(at, None), fields])
        case [_, *_]:
            return every([_items(pattern, at, range(len(pattern)), universe), one_of(at + pointer(len(pattern)), None)])
    return one_of(at, pattern)


def _items(patterns: Sequence[Any], at: str, places: Sequence[int], universe: Universe) -> Outcomes:
    return every(fitting(each, at + pointer(place), universe) for each, place in zip(patterns, places, strict=True))


def _needs_a_value(outcomes: Outcomes) -> bool:
    """Whether none of the outcomes can hold if every value is missing."""
    return all(any((None in check.values) != (check.is_ == "one of") for check in checks) for checks in outcomes)


def drafted(step: Judged, op: str, args: dict[str, Any], result: Outcomes) -> Draft:
    """A request that has to give this `result`, unless the step expects a refusal or allows one."""
    accept = one_of("/refused", *step.refused) if step.refused else result
    early_ends = one_of("/refused", *step.or_refused) if step.or_refused else []
    return Draft(op=op, args=args, accept=accept, early_ends=early_ends)
