"""The requests of the registry profile."""

from typing import Literal

from muster_conformance.adapters.protocol import Message, request


class RowView(Message):
    """`tokens` has those of the requested keys that have a value."""

    wid: str
    started_at: str
    status: str
    tokens: dict[str, str | None] = {}


class Rows(Message):
    rows: list[RowView]


@request("registry.read", returns=Rows)
class Read(Message):
    """Lists the rows, each with the values of `keys`."""

    path: str
    keys: list[str] = []


class Found(Message):
    row: RowView | None = None


@request("registry.find", returns=Found)
class Find(Message):
    """Looks up one wid, whoever owns it."""

    path: str
    wid: str
    keys: list[str] = []


class Numbers(Message):
    """`owner` is null if there is none or it is unknown. `retries` is null if the count is malformed."""

    owner: int | None = None
    retries: int | None = None


@request("registry.numbers", returns=Numbers)
class ReadNumbers(Message):
    """Reads the owner and the retry count of a row that exists."""

    path: str
    wid: str


class Age(Message):
    """`at` is the instant, or null if the stamp is unreadable. `reached` is null if the age is unknown."""

    at: int | None = None
    reached: bool | None = None


@request("registry.age", returns=Age)
class ReadAge(Message):
    """Reads a stamp, and says whether it is `limit_ms` old at `now`."""

    stamp: str
    now: int
    limit_ms: int = 0
    zone: str = "UTC"


class Counts(Message):
    total: int
    by_status: dict[str, int]
    by_state: dict[str, int]


@request("registry.summary", returns=Counts)
class Summarise(Message):
    """Counts the rows of process `pid`."""

    path: str
    pid: int


@request("registry.add")
class Add(Message):
    """Adds a row."""

    path: str
    pid: int
    now: int
    wid: str
    status: Literal["RUNNING", "PROVISIONING"] = "RUNNING"
    tokens: dict[str, str] = {}


@request("registry.set")
class Set(Message):
    """Sets tokens of a row."""

    path: str
    pid: int
    wid: str
    tokens: dict[str, str]


@request("registry.move")
class Move(Message):
    """Changes the status of a row."""

    path: str
    pid: int
    now: int
    wid: str
    event: Literal["start", "retry", "finish", "fail", "stop"]
    reason: str = ""
