"""The variables of one running case. spec/cases.md lists those that every case begins with."""

from typing import Any

from muster.core.registry.stamps import format_stamp
from muster_conformance.errors import SuiteError
from muster_conformance.scenes import templates

TABLE = "registry.tsv"
# Above the largest pid of Linux and macOS, so neither is ever a live process.
CONSTANTS: dict[str, Any] = {
    "pid": 9_000_001,
    "other": 9_000_002,
    "now": 1_772_366_400_000,
    "stamp": format_stamp(1_772_366_400_000),
}


class Variables(dict[str, Any]):
    def __init__(self, folder: str) -> None:
        super().__init__(CONSTANTS, dir=folder, path=f"{folder}/{TABLE}")

    def fill(self, value: Any) -> Any:
        try:
            return templates.fill(value, self)
        except LookupError as error:
            raise SuiteError(str(error)) from None
