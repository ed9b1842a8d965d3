"""To JSON Schema `1.0` is an integer, and some languages write every number so. msgspec holds that it is none."""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_LARGEST_EXACT = 2**53


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= _LARGEST_EXACT else number


decode = json.JSONDecoder(parse_float=_number).decode


def convert(value: Any, kind: type[T]) -> T:
    """Gives a JSON value its type. Where `1.0` fits as it is, it stays, since a case may mean to send just that."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return msgspec.convert(decode(json.dumps(value)), kind)
