"""The cases as pytest items. Each is played by the same judge as in `muster check`."""

from __future__ import annotations

import os
import shlex
import warnings
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pytest
from click import unstyle

from muster_conformance import profiles
from muster_conformance.adapters.launcher import DEFAULT_TIMEOUT, REFERENCE_ADAPTER, Launcher
from muster_conformance.catalogue.capabilities import obstacles
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.selection import Selection
from muster_conformance.errors import SuiteError
from muster_conformance.judging import known_failures
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import FAILING, Result
from muster_conformance.judging.runner import Breaker, nothing_ran
from muster_conformance.judging.verdicts import gaps_of, leaves_a_gap, verdicts_of
from muster_conformance.reports.terminal import explain
from muster_conformance.reports.wording import counted, gap_text
from muster_tools.pytest_arguments import NODE_PREFIX, named_part, wanted_cases

_RESULT = "muster"


class Suite:
    """One adapter serves all the items of one pytest process."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._resources = ExitStack()
        config.add_cleanup(self._resources.close)
        config.addinivalue_line("markers", "muster: a case of the Muster conformance suite")
        try:
            self._timeout = float(self._setting("timeout") or DEFAULT_TIMEOUT)
            self._command = self._adapter_command()
            cases, self._known = self._select()
        except (SuiteError, OSError, ValueError) as error:
            raise pytest.UsageError(f"muster: {error}") from None
        self._cases = wanted_cases(config, cases)
        self.strict = bool(self._setting("strict"))
        self._breaker = Breaker(self._timeout)
        self._results: list[Result] = []
        self._complaints: list[str] = []
        self._has_cases = False
        self._is_cut_short = False

    def _setting(self, name: str) -> Any:
        return self._config.getoption(f"muster_{name}") or self._config.getini(f"muster_{name}")

    def _folder_of(self, name: str) -> Path:
        """Gives the folder from which a setting's paths start: the ini file's, if the setting stands there."""
        config = self._config
        is_in_ini = not config.getoption(f"muster_{name}")
        return config.inipath.parent if config.inipath and is_in_ini else config.invocation_params.dir

    def _path(self, name: str) -> Path:
        return Path(os.path.relpath(self._folder_of(name) / self._setting(name)))

    def _adapter_command(self) -> list[str]:
        if (adapter := self._setting("adapter")) == "reference":
            return REFERENCE_ADAPTER
        folder = self._folder_of("adapter")
        entering = [] if folder == Path.cwd() else ["sh", "-c", 'cd "$0" && exec "$@"', str(folder)]
        return entering + shlex.split(adapter)

    def _select(self) -> tuple[list[Case], dict[str, list[known_failures.Entry]]]:
        only = self._setting("profiles").split()
        if unknown := set(only) - set(profiles.NAMES):
            raise SuiteError(f"{min(unknown)} is not one of the profiles {', '.join(profiles.NAMES)}")
        paths = [self._path("cases")] if self._setting("cases") else []
        self._selection = Selection(paths=paths, profiles=only, shard=self._setting("shard") or "1/1")
        cases = self._selection.load()
        is_listed = self._setting("known_failures")
        known = known_failures.read_known_failures(self._path("known_failures")) if is_listed else []
        if stale := known_failures.stale_entries(known, cases, paths):
            raise SuiteError("\n".join(stale))
        return cases, known_failures.listed_cases(known, cases)

    @pytest.hookimpl(tryfirst=True)  # before pytest looks for a file of each name
    def pytest_collection(self) -> None:
        self._config.args = [word for word in self._config.args if named_part(self._config, word) is None]

    @pytest.hookimpl(tryfirst=True)  # before -k and -m choose among the items
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        for case in self._cases:
            item = CaseItem.from_parent(session, name=case.id, nodeid=NODE_PREFIX + case.id, suite=self, case=case)
            item.add_marker("muster")
            item.extra_keyword_matches.update(case.requirements)
            self._config.hook.pytest_itemcollected(item=item)
            items.append(item)

    @cached_property
    def _judge(self) -> Judge | SuiteError:
        """An adapter that cannot be judged is tried only once."""
        launcher = self._resources.enter_context(Launcher(self._command, self._timeout))
        try:
            judge = self._resources.enter_context(Judge(launcher, self.strict))
        except SuiteError as error:
            return error
        in_the_way = list(obstacles(judge.greeting, self._selection.profiles))
        return SuiteError("; ".join(in_the_way)) if in_the_way else judge

    def judge(self, case: Case, session: pytest.Session) -> Result | None:
        """The case's result, or None if its profile is neither declared nor asked for."""
        if isinstance(judge := self._judge, SuiteError):
            session.shouldfail = "muster: the adapter cannot be judged"
            pytest.fail(str(judge), pytrace=False)
        if not self._selection.asks_for(case.profile, judge.greeting.profiles):
            return None
        result = self._breaker.judge(judge, case)
        if self._breaker.gave_up:
            session.shouldfail = f"muster: {self._breaker.gave_up}"
            pytest.fail(self._breaker.gave_up, pytrace=False)
        result.repeat = shlex.join([*self._selection.command, "-k", case.id, "--strict", "--", *judge.launcher.command])
        known_failures.excuse(result, self._known, self._setting("allow_incomplete"))
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Under pytest-xdist a result reaches the main process only inside its report."""
        if report.when == "call" and report.nodeid.startswith(NODE_PREFIX):
            self._has_cases = True
            if encoded := dict(report.user_properties).get(_RESULT):
                self._results.append(msgspec.json.decode(str(encoded), type=Result))
            elif report.failed:
                self._is_cut_short = True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.shouldfail or session.shouldstop or session.exitstatus == pytest.ExitCode.INTERRUPTED:
            self._is_cut_short = True
        self._complaints = nothing_ran(self._results, self._selection)
        if self._has_cases and not self._results and not self._is_cut_short:
            self._complaints = ["no case ran: the adapter declares none of their profiles"]
        if self._complaints and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._cases:
            terminalreporter.write_line(f"muster: no case ran, as other tests are named. Add {NODE_PREFIX} to run them")
        for note in [*map(gap_text, gaps_of(self._results, self.strict)), *self._complaints]:
            terminalreporter.write_line(f"muster: {note}")
        for profile, verdict in verdicts_of(self._results, self.strict).items():
            if verdict == "conforms" and self._is_cut_short:
                verdict = "incomplete"
            judged = sum(result.profile == profile for result in self._results)
            terminalreporter.write_line(f"muster: {profile} {verdict}, in the {counted(judged, 'case')} selected")


class CaseItem(pytest.Item):
    def __init__(self, *, suite: Suite, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self._suite, self._case = suite, case

    def runtest(self) -> None:
        result = self._suite.judge(self._case, self.session)
        if result is None:
            pytest.skip(f"the adapter does not declare the profile {self._case.profile}")
        brief = msgspec.structs.replace(result, details={}, about="", repeat="")
        self.user_properties.append((_RESULT, msgspec.json.encode(brief).decode()))
        if result.outcome in FAILING:
            pytest.fail(unstyle(explain(result)).partition("\n")[2].lstrip(), pytrace=False)  # less the heading
        elif leaves_a_gap(result, self._suite.strict) and not result.excused:
            pytest.fail(f"not judged: {result.message}. --muster-allow-incomplete accepts that", pytrace=False)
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
