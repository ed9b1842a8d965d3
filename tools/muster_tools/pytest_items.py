"""The cases as pytest items. Each is played by the same judge as in `muster check`."""

import shlex
import warnings
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from click import unstyle

from muster_conformance import profiles
from muster_conformance.adapters.launcher import DEFAULT_TIMEOUT, Launcher
from muster_conformance.catalogue.cases import Case, load_cases, shard
from muster_conformance.errors import SuiteError
from muster_conformance.judging import known_failures
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import FAILING, Result
from muster_conformance.judging.runner import Breaker
from muster_conformance.reports.terminal import explain
from muster_tools.options import REFERENCE_ADAPTER


class Suite:
    """One adapter serves all the items of one pytest process."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._resources = ExitStack()
        config.add_cleanup(self._resources.close)
        config.addinivalue_line("markers", "muster: a case of the Muster conformance suite")
        try:
            self._timeout = float(self._setting("timeout") or DEFAULT_TIMEOUT)
            self._cases, self._known = self._select()
        except (SuiteError, OSError, ValueError) as error:
            raise pytest.UsageError(f"muster: {error}") from None

    def _setting(self, name: str) -> Any:
        return self._config.getoption(f"muster_{name}") or self._config.getini(f"muster_{name}")

    def _select(self) -> tuple[list[Case], dict[str, known_failures.Entry]]:
        only = self._setting("profiles").split()
        if unknown := set(only) - set(profiles.NAMES):
            raise SuiteError(f"{min(unknown)} is not one of the profiles {', '.join(profiles.NAMES)}")
        paths = [Path(self._setting("cases"))] if self._setting("cases") else []
        self._paths = [word for path in paths for word in ("--cases", str(path))]
        cases = shard(load_cases(paths, only), self._setting("shard") or "1/1")
        listed = self._setting("known_failures")
        known = known_failures.read_known_failures(Path(listed)) if listed else []
        if stale := known_failures.stale_entries(known, cases, paths):
            raise SuiteError("\n".join(stale))
        return cases, known_failures.listed_cases(known, cases)

    @pytest.hookimpl(tryfirst=True)  # before -k and -m choose among the items
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        for case in self._cases:
            item = CaseItem.from_parent(session, name=case.id, nodeid=f"muster::{case.id}", suite=self, case=case)
            item.add_marker("muster")
            item.extra_keyword_matches.update(case.requirements)
            self._config.hook.pytest_itemcollected(item=item)
            items.append(item)

    @cached_property
    def _court(self) -> tuple[Judge, Breaker] | SuiteError:
        """An adapter that gives no handshake is tried only once."""
        adapter = self._setting("adapter")
        command = REFERENCE_ADAPTER if adapter == "reference" else shlex.split(adapter)
        launcher = self._resources.enter_context(Launcher(command, self._timeout))
        try:
            return self._resources.enter_context(Judge(launcher, self._setting("strict"))), Breaker(self._timeout)
        except SuiteError as error:
            return error

    def judge(self, case: Case, session: pytest.Session) -> Result:
        if isinstance(self._court, SuiteError):
            session.shouldfail = "muster: the adapter gave no handshake"
            pytest.fail(str(self._court), pytrace=False)
        judge, breaker = self._court
        result = breaker.hear(judge, case)
        result.repeat = shlex.join(
            ["muster", "check", *self._paths, "-k", case.id, "--strict", "--", *judge.launcher.command]
        )
        known_failures.excuse(result, self._known)
        return result


class CaseItem(pytest.Item):
    def __init__(self, *, suite: Suite, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self._suite, self._case = suite, case

    def runtest(self) -> None:
        result = self._suite.judge(self._case, self.session)
        if result.outcome in FAILING:
            pytest.fail(unstyle(explain(result)).partition("\n")[2].lstrip(), pytrace=False)  # less the heading
        elif result.outcome == "skipped":
            pytest.skip(result.message)
        elif result.outcome == "xfailed":
            pytest.xfail(result.message)
        elif result.outcome == "warned":
            warnings.warn(f"{', '.join(result.requirements)}: {result.message}", stacklevel=1)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        """A traceback says nothing of a port, and takes pytest a hundred times as long as the case."""
        is_verdict = isinstance(excinfo.value, pytest.fail.Exception)
        return str(excinfo.value) if is_verdict else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
