"""Judges what writers that raced were told, by the table that they left: INV-4 and INV-7, over a whole history."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from muster.core.refusal import Code


class Answer(NamedTuple):
    """What came of one change. One whose outcome is `unknown`, as after a kill, may or may not have been made."""

    writer: str
    wid: str
    outcome: Literal["acknowledged", "refused", "unknown"]
    code: str = ""
    counted: int | None = None


class Contradiction(NamedTuple):
    """`answers` are the places of those that the table, or each other, contradict."""

    kind: Literal["told twice", "lost", "several rows", "refused", "not taken", "miscounted"]
    message: str
    answers: list[int]


def of_additions(answers: Sequence[Answer], rows_by_wid: Mapping[str, int]) -> Iterator[Contradiction]:
    """A wid is added at most once, and has a row exactly if it was."""
    places: dict[str, list[int]] = {}
    for place, answer in enumerate(answers):
        places.setdefault(answer.wid, []).append(place)
    for wid, own in places.items():
        rows, last = rows_by_wid.get(wid, 0), answers[own[-1]]
        told = [place for place in own if answers[place].outcome == "acknowledged"]
        writers = [answers[place].writer for place in told]
        if len(told) > 1:
            message = f"{writers[0]} and {writers[1]} were both told that they had added {wid}"
            yield Contradiction("told twice", message, told[:2])
        if told and not rows:
            yield Contradiction("lost", f"{writers[0]} acknowledged the row {wid}, and it is lost", told)
        if rows > 1:
            yield Contradiction("several rows", f"the table has {rows} rows for {wid}", own)
        if rows and all(answers[place].outcome == "refused" for place in own):
            message = f"{last.writer} refused the row {wid} as {last.code}, and yet the table has it"
            yield Contradiction("refused", message, own)
        if not rows and any(answers[place].code == Code.WID_TAKEN for place in own):
            yield Contradiction("not taken", f"{wid} was refused as taken, and the table has no such row", own)


def of_increments(answers: Sequence[Answer], saved: str | None, most_unknown: int) -> Iterator[Contradiction]:
    """Each increment gives another count, and the counter has them all. `most_unknown` more may have been made."""
    first_with: dict[int, int] = {}
    for place, answer in enumerate(answers):
        if answer.counted is not None and (first := first_with.setdefault(answer.counted, place)) != place:
            message = f"{answers[first].writer} and {answer.writer} both raised the counter to {answer.counted}"
            yield Contradiction("told twice", message, [first, place])
    if saved not in [str(len(first_with) + maybe) for maybe in range(most_unknown + 1)]:
        message = f"{len(first_with)} increments were acknowledged, and the counter is {saved or 'gone'}"
        yield Contradiction("miscounted", message, [])
