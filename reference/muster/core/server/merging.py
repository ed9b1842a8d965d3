"""Joins the answers of the servers on one folder. All have every row, but only its owner knows a worker's state."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from muster.core.server import messages as s

E = TypeVar("E", bound=s.Entry)


def entries(lists: Sequence[Sequence[E]]) -> list[E]:
    merged: dict[str, E] = {}
    for entry in (entry for each in lists for entry in each):
        if entry.state != "unknown" or entry.wid not in merged:
            merged[entry.wid] = entry
    return list(merged.values())


def worker_lists(answers: Sequence[s.WorkerList], wanted: s.ListWorkers) -> s.WorkerList:
    workers = entries([answer.workers for answer in answers])[: wanted.limit]
    count = answers[0].count if wanted.include_dead else sum(answer.count for answer in answers)
    return msgspec.structs.replace(answers[0], count=count, workers=workers)


def statuses(answers: Sequence[s.Status]) -> s.Status:
    first = answers[0]
    if len(answers) == 1:
        return first
    live = {state: sum(answer.by_state[state] for answer in answers) for state in (*s.AT_WORK, "idle")}
    by_state = first.by_state | live | {"gone": max(0, first.total - sum(live.values())), "unknown": 0}
    return msgspec.structs.replace(first, by_state=by_state, workers=entries([answer.workers for answer in answers]))


def waits(answers: Sequence[s.Waited], wids: Sequence[str]) -> s.Waited:
    workers = {worker.wid: worker for answer in answers for worker in answer.workers}
    unfinished = [wid for answer in answers for wid in answer.unfinished]
    return s.Waited(
        all_done=all(answer.all_done for answer in answers),
        timed_out=bool(unfinished),
        unfinished=unfinished,
        workers=[workers[wid] for wid in wids],
    )
