"""A dictionary of faults: for each planted fault, the cases that it fails.

A mistake in something basic, such as the order of a header's bytes, fails the cases of many other requirements too. No
set-up can prevent that, but it can be recognised. `make signatures` measures the dictionary, and each profile keeps its
part in `signatures.json`. One that is out of date costs only some grouping: no outcome or verdict depends on it.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from muster_conformance import profiles


class Signature(msgspec.Struct, frozen=True):
    fault: str
    requirement: str
    cases: frozenset[str]


def _file_of(profile: str) -> Path:
    return profiles.FOLDER / profile / "signatures.json"


@cache
def signatures_of(profile: str) -> list[Signature]:
    return msgspec.json.decode(_file_of(profile).read_bytes(), type=list[Signature])


def write_signatures(profile: str, signatures: Sequence[Signature]) -> None:
    lines = [msgspec.json.encode(signature, order="deterministic").decode() for signature in signatures]
    _file_of(profile).write_text("[\n" + ",\n".join(lines) + "\n]\n", "utf-8")
