"""Fills in the `${…}` placeholders of a case."""

import json
import re
from collections.abc import Mapping
from typing import Any

_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")
_BYTE = re.compile(r"0x([89A-F][0-9A-F])")
_SURROGATE = re.compile(r"U\+(D[89A-F][0-9A-F]{2})")
_NUMBER = re.compile(r"\$\{=(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)\}")
_REPEAT = re.compile(r"(.+)\*([0-9]{1,8})", re.DOTALL)


def fill(value: Any, variables: Mapping[str, Any], *, final: bool = True) -> Any:
    """Replaces the variables in a JSON value and, if this is the `final` pass, the literals too.

    A string that is one variable and nothing else becomes that variable's value, of whatever type.
    """
    if isinstance(value, str):
        if "${" not in value:
            return value
        if value[0] == "$" and value[-1] == "}" and value[2:-1] in variables:
            return variables[value[2:-1]]
        if number := _NUMBER.fullmatch(value):
            return json.loads(number[1])
        return _PLACEHOLDER.sub(lambda found: _text(found, variables, final), value)
    if isinstance(value, dict):
        return {fill(key, variables, final=final): fill(item, variables, final=final) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, variables, final=final) for item in value]
    return value


def _text(found: re.Match[str], variables: Mapping[str, Any], final: bool) -> str:
    name = found[1]
    if name in variables:
        return str(variables[name])
    if not final:
        return found[0]
    if byte := _BYTE.fullmatch(name):
        return chr(0xDC00 + int(byte[1], 16))  # which surrogateescape encodes as that byte
    if surrogate := _SURROGATE.fullmatch(name):
        return chr(int(surrogate[1], 16))
    if repeat := _REPEAT.fullmatch(name):
        return repeat[1] * int(repeat[2])
    if name == "$":
        return "$"
    raise LookupError(f"{found[0]} is not a variable; write ${{$}}{{ for a literal ${{")


def literal(content: str | bytes) -> str:
    """The template that stands for exactly this text, or these bytes."""
    text = content.decode(errors="surrogateescape") if isinstance(content, bytes) else content
    return re.sub("[\udc80-\udcff]", lambda byte: f"${{0x{ord(byte[0]) - 0xDC00:X}}}", text.replace("${", "${$}{"))


def literals(value: Any, folder: str | None = None) -> Any:
    """The template that stands for exactly this JSON value, wherever the case's `folder` may be."""
    if isinstance(value, dict):
        return {literal(key): literals(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [literals(item, folder) for item in value]
    if isinstance(value, str):
        return "${dir}".join(map(literal, value.split(folder))) if folder else literal(value)
    return value
