"""Finds the mistakes in a pattern before it is used, since a pattern that is wrong passes or blames any port."""

import re
from functools import cache
from typing import Any

from msgspec import inspect

from muster_conformance.scenes.patterns import OPERATORS

_ANYTHING = inspect.AnyType()
_type_info = cache(inspect.type_info)


def check(pattern: Any, shape: Any, where: str) -> None:
    """Raises `ValueError` if `pattern` is malformed, or names a field that no value of the type `shape` has."""
    _check(pattern, _type_info(shape), where)


def _check(pattern: Any, shape: inspect.Type, where: str) -> None:
    if isinstance(shape, inspect.UnionType):
        options = [option for option in shape.types if not isinstance(option, inspect.NoneType)]
        shape = options[0] if len(options) == 1 else _ANYTHING
    if isinstance(pattern, list):
        for index, inner in enumerate(pattern):
            _check(inner, _item_of(shape), f"{where}[{index}]")
    elif isinstance(pattern, dict):
        operators = [key for key in pattern if key.startswith("$") and not key.startswith("${")]
        if operators and len(pattern) > 1:
            raise ValueError(f"{where}: {operators[0]} has to be the only key of its object; join patterns with $all")
        if operators:
            _check_operator(operators[0], pattern[operators[0]], shape, where)
        else:
            for key, inner in pattern.items():
                _check(inner, _field_of(shape, key, where), f"{where}.{key}")


def _check_operator(operator: str, operand: Any, shape: inspect.Type, where: str) -> None:
    match operator, operand:
        case _ if operator not in OPERATORS:
            raise ValueError(f"{where}: {operator} is not one of {', '.join(OPERATORS)}")
        case "$not", {"$any": []}:
            pass  # the fuzzer saves "no id that has been used" even before the first
        case "$any" | "$all", [_, *_]:
            for inner in operand:
                _check(inner, shape, where)
        case ("$not", _) | ("$exactly", dict()) | ("$contains" | "$unordered", list()):
            _check(operand, shape, where)
        case "$each", _:
            _check(operand, _item_of(shape), where)
        case "$regex", str():
            _check_regex(operand, where)
        case "$between", [int() | float() as low, int() | float() as high] if low <= high:
            pass
        case "$between", [_, _] if any(map(is_variable, operand)):
            pass
        case _ if not is_variable(operand):
            wanted = {"$regex": "a string", "$exactly": "an object", "$between": "[low, high]"}.get(operator)
            raise ValueError(f"{where}: {operator} takes {wanted or 'an array of patterns'}")


def _check_regex(expression: str, where: str) -> None:
    try:
        re.compile(re.sub(r"\$\{[^{}]+\}", "x", expression))
    except re.error as error:
        raise ValueError(f"{where}: bad $regex: {error}") from None


def is_variable(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("${")


def _item_of(shape: inspect.Type) -> inspect.Type:
    return shape.item_type if isinstance(shape, inspect.CollectionType) else _ANYTHING


def _field_of(shape: inspect.Type, key: str, where: str) -> inspect.Type:
    if isinstance(shape, inspect.DictType):
        return shape.value_type
    if (
        not isinstance(shape, inspect.StructType | inspect.NamedTupleType)
        or getattr(shape.cls, "has_more_fields", False)
        or "${" in key
    ):
        return _ANYTHING
    fields = {field.encode_name: field.type for field in shape.fields}
    if key not in fields:
        raise ValueError(f"{where}: there is no field {key!r}; there are {', '.join(fields) or 'none'}")
    return fields[key]
