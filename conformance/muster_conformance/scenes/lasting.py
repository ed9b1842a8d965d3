"""Helpers that are too slow to make for each case, such as a search's processes. They last as long as their judge."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

T = TypeVar("T")


class Lasting:
    def __init__(self) -> None:
        self._stack = ExitStack()
        self._made: dict[str, Any] = {}

    def get(self, name: str, make: Callable[[], AbstractContextManager[T]]) -> T:
        """The helper of this name, which is made when it is first asked for."""
        if name not in self._made:
            self._made[name] = self._stack.enter_context(make())
        helper: T = self._made[name]
        return helper

    def close(self) -> None:
        self._stack.close()
