"""Visits every world that can be reached, nearest first, and looks for one that breaks a promise."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from muster_tools.interleavings.world import Move, Setting, World, first_world, moves
from muster_tools.interleavings.writers import End

HARMS: dict[str, Callable[[World], bool]] = {
    "two holders": lambda world: sum(writer.holds for writer in world.writers if writer) > 1,
    "a lost row": lambda world: not world.acknowledged <= set(map(int, world.table.split())),
    "a refused write": lambda world: world.has_refused,
}
STUCK = "survivors that cannot finish"


class SearchResult(NamedTuple):
    """`harm` is None if there is none. Otherwise no shorter list of moves leads to it."""

    worlds: int
    harm: str | None
    moves: list[Move]


def search(setting: Setting, harms: Mapping[str, Callable[[World], bool]] = HARMS) -> SearchResult:
    worlds = [first_world(setting)]
    numbers = {worlds[0]: 0}
    arrivals: list[tuple[int, Move] | None] = [None]
    sources: list[list[int]] = [[]]

    def found(harm: str, number: int) -> SearchResult:
        path = []
        while arrival := arrivals[number]:
            number, move = arrival
            path.append(move)
        return SearchResult(len(worlds), harm, path[::-1])

    for number, world in enumerate(worlds):
        for harm, is_done in harms.items():
            if is_done(world):
                return found(harm, number)
        for move, following in moves(world, setting):
            if (target := numbers.setdefault(following, len(worlds))) == len(worlds):
                worlds.append(following)
                arrivals.append((number, move))
                sources.append([])
            if move.step != End("crash"):
                sources[target].append(number)

    # Walk back from the worlds in which all who can break a lock have ended. A further crash is no way out.
    can_finish = [number for number, world in enumerate(worlds) if not any(world.writers[setting.older :])]
    stuck = set(range(len(worlds))) - set(can_finish)
    for number in can_finish:
        can_finish += (freed := stuck.intersection(sources[number]))
        stuck -= freed
    return found(STUCK, min(stuck)) if stuck else SearchResult(len(worlds), None, [])
