"""Tells the failures that are typical of a slip in the adapter, where the port itself may be right."""

import re

# Only what passes through the adapter counts: a result, a tool's output or a callback, and not a file.
_DIFFERENCE = re.compile(
    r"(?:result|callbacks|[a-z]+_[a-z_]+)[.\[]\S*: "
    r'expected (?P<expected>nothing|true|false|-?[0-9]+|"[^"]*"), got (?P<got>.*)'
)


def likely_slip(message: str) -> str:
    """What the adapter has probably forgotten to convert, judging by the two values that differ."""
    if not (found := _DIFFERENCE.fullmatch(message)):
        return ""
    expected, got = found["expected"], found["got"]
    if expected == "nothing" and got in ('""', '"-"', '"null"', '"undefined"', '"None"', "-1", "[]", "{}"):
        return f"the port's {got} for a value that is absent has to become null"
    if got == f'"{expected}"' or expected == f'"{got}"':
        return "the value is right, and only its JSON type is wrong"
    if (expected, got) in (("true", "1"), ("false", "0")):
        return "a number has to become a boolean"
    if expected.isdecimal() and got.isdecimal() and int(expected) >= 1000 and int(got) == int(expected) // 1000:
        return "seconds have to become milliseconds"
    return ""
