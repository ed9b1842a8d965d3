"""Runs Hypothesis for a fuzzer's ends: seeded, silent, and stopped when we say so."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky, HypothesisWarning
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

# Hypothesis caches Unicode tables, by default in the working directory, which is the user's project.
set_hypothesis_home_dir(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "muster"))


class Enough(BaseException):
    """Ends the search at once. Hypothesis would take an ordinary exception for a failure to shrink."""


class _Interesting(Exception):
    pass


def explore(strategy: SearchStrategy[T], is_interesting: Callable[[T], bool], count: int, key: str) -> None:
    """Tries `count` values, the same ones for the same `key`. After an interesting one, tries ever simpler ones."""

    @seed(key)
    @settings(
        settings.get_profile("default"),
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(strategy)
    def attempt(value: T) -> None:
        if is_interesting(value):
            raise _Interesting

    with suppress(_Interesting, Enough, Flaky), warnings.catch_warnings(action="ignore", category=HypothesisWarning):
        attempt()
