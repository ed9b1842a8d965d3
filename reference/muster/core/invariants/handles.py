"""The invariants of a supervisor. It keeps no table, so a turn stands for a row, and its outcome for the verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muster.core.invariants.breach import Breach

FINAL = "STOPPED", "FAILED"


class Standing(NamedTuple):
    """One look at a handle. `outcomes` has the request id and the outcome of each turn that has ended."""

    state: str
    outcomes: Sequence[tuple[str, str]] = ()


def breaches_of(worker: str, before: Standing, after: Standing, begun: Sequence[str]) -> Iterator[Breach]:
    """Judges two looks at a handle. `begun` has the id of each turn that the port took before the second."""
    outcomes = dict(after.outcomes)
    for turn, outcome in before.outcomes:
        if turn not in outcomes:
            yield Breach("INV-1", worker, f"the outcome of the turn {turn} of {worker} has vanished")
        elif outcomes[turn] != outcome:
            yield Breach("INV-2", worker, f"the turn {turn} of {worker} was {outcome}, and is {outcomes[turn]}")
    for turn, count in Counter(turn for turn, _ in after.outcomes).items():
        if count > 1:
            yield Breach("INV-2", worker, f"the turn {turn} of {worker} has {count} outcomes")
    if before.state in FINAL and after.state != before.state:
        yield Breach("INV-2", worker, f"the handle of {worker} was {before.state}, and is {after.state}")
    for turn, count in Counter(begun).items():
        if count > 1:
            yield Breach("INV-4", worker, f"{count} turns of {worker} have the id {turn}")
        if after.state in FINAL and turn not in outcomes:
            yield Breach(
                "INV-9", worker, f"the handle of {worker} is {after.state}, and its turn {turn} has no outcome"
            )
