"""Which scenarios `muster explore` searches beside one partner, and how deep. It goes in rounds.

The first round is the least on which a "yes" may rest, and is small enough for a command that is slow to start. The
second has every start, every kind of trouble and three writers. Each later round allows one more pre-emption.
"""

from collections.abc import Iterator
from typing import get_args

import msgspec

from muster_conformance.explore.schedules import Role, Scenario, Start

LEAST_ROUNDS, USUAL_ROUNDS = 1, 2


class Abilities(msgspec.Struct, frozen=True):
    """Whether both kinds of writer refuse a wid that is taken, and can count; whether either obeys `timeout_ms`; and
    whether both can do without the `flock` that the port calls.
    """

    refuses_taken_wid: bool
    counts: bool
    has_settings: bool
    flock_is_optional: bool


def round_of(number: int, partner: Role, abilities: Abilities) -> Iterator[tuple[Scenario, int]]:
    """The scenarios of a round, counted from 0, each with its bound on pre-emptions."""
    pair: tuple[Role, ...] = ("port", partner)
    if number == 0:
        yield Scenario(pair, coarse=True), 2
        yield Scenario(pair, "dead-holder", coarse=True), 2
        if partner == "port":
            yield Scenario(pair, trouble="power-cut"), 0
            yield Scenario(pair, trouble="kill"), 0
        return
    first = dict(round_of(0, partner, abilities))
    for scenario, bound in _usual(partner, abilities):
        if bound + number - 1 > first.get(scenario, -1):
            yield scenario, bound + number - 1


def _usual(partner: Role, abilities: Abilities) -> Iterator[tuple[Scenario, int]]:
    """The cheap come first, so that a search that runs out of time has been everywhere."""
    pairs, trios = _teams(partner, 2), _teams(partner, 3)
    for writers, start in _with_each_start(pairs):
        yield Scenario(writers, start, coarse=True), 2
    if abilities.refuses_taken_wid:
        yield Scenario(pairs[0], work="same-row"), 1
    if abilities.counts:
        yield Scenario(pairs[0], work="counter"), 1
    for writers in trios:
        yield Scenario(writers, "live-lock", coarse=True), 1
    for start in "table", "no-table":
        yield Scenario(pairs[0], start, trouble="power-cut"), 0
    for writers, start in _with_each_start(pairs):
        yield Scenario(writers, start), 1
        yield Scenario(writers, start, trouble="kill"), 0
        if abilities.has_settings and start == "live-lock":
            yield Scenario(writers, start, waits=False), 1
    for writers, start in _with_each_start(pairs):
        yield Scenario(writers, start, trouble="error"), 0
    for writers in pairs if abilities.flock_is_optional else ():
        yield Scenario(writers, "live-lock", trouble="error", flock=False), 0
        yield Scenario(writers, "live-lock", trouble="kill", coarse=True, flock=False), 1
    for writers, start in _with_each_start(trios):
        yield Scenario(writers, start, coarse=True), 2 if start == "table" else 1


def _teams(partner: Role, size: int) -> list[tuple[Role, ...]]:
    """Each is led by the writer whose lock is there at the start, and who is in the majority."""
    own: tuple[Role, ...] = ("port", partner, "port")
    theirs: tuple[Role, ...] = (partner, "port", partner)
    return [own[:size]] if partner == "port" else [own[:size], theirs[:size]]


def _with_each_start(teams: list[tuple[Role, ...]]) -> Iterator[tuple[tuple[Role, ...], Start]]:
    for start in get_args(Start):
        is_symmetrical = start in ("table", "no-table") and len(teams[0]) == 2
        for team in teams[:1] if is_symmetrical else teams:
            yield team, start
