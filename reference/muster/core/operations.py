"""Runs an operation: a generator that yields each effect that it needs, and is sent the result or thrown the error.

A writer's change under the lock is one, and so is each of a dispatcher's spawns, rounds and deletions.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

E = TypeVar("E")
T = TypeVar("T")


def run(operation: Generator[E, Any, T], carry_out: Callable[[E], Any]) -> T:
    """Runs an operation to its end, for a `carry_out` that has each result at once."""
    try:
        effect = next(operation)
        while True:
            try:
                result = carry_out(effect)
            except BaseException as error:  # even after a Ctrl-C, a writer has to release its lock
                effect = operation.throw(error)
            else:
                effect = operation.send(result)
    except StopIteration as end:
        answer: T = end.value
        return answer
