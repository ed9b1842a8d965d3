"""Runs cases against one adapter, one at a time, and replaces the adapter when it breaks."""

import os
import re
import time
from typing import Any, Self

from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.adapters.protocol import Greeting
from muster_conformance.catalogue.capabilities import why_not_run, with_included
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.requirements import is_advisory
from muster_conformance.errors import (
    AdapterBroke,
    Allowed,
    Breached,
    CaseEnded,
    Mismatch,
    NotApplicable,
    PortError,
    ProtocolError,
    Skip,
    SuiteError,
    WrongShape,
)
from muster_conformance.judging.results import Outcome, Result
from muster_conformance.judging.survey import Survey
from muster_conformance.scenes.folders import Folders
from muster_conformance.scenes.lasting import Lasting
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps import Step
from muster_conformance.text import visible


class Judge:
    def __init__(self, launcher: Launcher, strict: bool = False, survey: Survey | None = None) -> None:
        self.launcher = launcher
        self._survey = survey or Survey()
        self._strict = strict
        try:
            self.adapter: Adapter = launcher.greet(launcher.spawn())
        except AdapterBroke as broke:
            raise SuiteError("\n".join([f"no handshake: {broke}", *broke.details.values()])) from None
        self.greeting: Greeting = with_included(self.adapter.greeting)
        self._folders = Folders()
        self._lasting = Lasting()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lasting.close()
        self.adapter.close()
        self._folders.close()

    def judge(self, case: Case) -> tuple[Result, CaseEnded | None]:
        """The result, and what ended the case early, if anything did."""
        began, ending = time.monotonic(), None
        try:
            self.play(case)
            if case.is_survey:
                self._survey.conclude(self, case)
        except Allowed:
            pass
        except CaseEnded as ended:
            ending = ended
        seconds = time.monotonic() - began
        self._survey.note(self.adapter, case, ending is None, seconds)
        return self.result(case, ending, seconds), ending

    def why_not_run(self, case: Case) -> Skip | None:
        return why_not_run(case.profile, case.requirements, case.needs, self.greeting)

    def play(self, case: Case, recording: dict[int, Any] | None = None) -> None:
        """Runs the steps in a new folder. Raises `CaseEnded` unless all of them hold.

        A step whose index is in `recording` does not fail on a difference, but leaves there what it saw.
        """
        if skip := self.why_not_run(case):
            raise skip
        if not self.adapter.is_running:
            self.adapter = self.launcher.greet(self.launcher.spawn())
        self.adapter.take_stderr()
        scene = Scene(self.launcher, self.adapter, self.greeting, self._folders, self._lasting, recording)
        scene.observer.is_strict = self._strict
        try:
            _play(case, scene)
        except (Allowed, Skip):
            raise
        except CaseEnded as ended:
            if isinstance(ended, AdapterBroke):
                for adapter in scene.port.adapters.values():
                    adapter.kill()
            if not isinstance(ended, Breached):
                ended.step = scene.step
            ended.details = scene.evidence() | ended.details
            raise
        except SuiteError as error:
            raise SuiteError(
                f"case {case.id} is malformed at its step {case.program[scene.step].do}: {error}"
            ) from error
        finally:
            scene.close()

    def result(self, case: Case, ending: CaseEnded | None, seconds: float = 0) -> Result:
        return Result(
            id=case.id,
            profile=case.profile,
            requirements=_blamed(case, ending),
            outcome=self._outcome(case, ending),
            applicable=not isinstance(ending, NotApplicable),
            about=visible(case.about),
            breaks_protocol=isinstance(ending, WrongShape | ProtocolError),
            message=visible(str(ending or "")),
            details=ending.details if ending else {},
            seconds=round(seconds, 6),
        )

    def _outcome(self, case: Case, ending: CaseEnded | None) -> Outcome:
        match ending:
            case None:
                return "passed"
            case Skip():
                return "skipped"
            case Mismatch():
                return "warned" if case.is_advisory and not self._strict else "failed"
        return "error"


def _play(case: Case, scene: Scene) -> None:
    """A case that fails by its own steps is blamed on its own requirements, which say more than an invariant does."""
    try:
        if case.table is not None:
            scene.folder.write(TABLE, case.table)
        for scene.step, step in enumerate(case.program):
            _run(step, scene)
            scene.observer.look()
        scene.callbacks.confirm_premises()
    except (Allowed, Skip):
        scene.observer.check()
        raise
    except Mismatch as mismatch:
        if not isinstance(mismatch, Breached) and (breached := scene.observer.first_breach()):
            mismatch.details[f"it also breaks {breached.requirement}"] = visible(str(breached))
        raise
    scene.observer.check()


def _blamed(case: Case, ending: CaseEnded | None) -> list[str]:
    """A breach is the invariant's. But a port that lacks a SHOULD on which the case relies may have been misled."""
    if not (isinstance(ending, Breached) and ending.requirement):
        return case.requirements
    return list(dict.fromkeys([ending.requirement, *(name for name in case.requirements if is_advisory([name]))]))


def _run(step: Step, scene: Scene) -> None:
    try:
        step.run(scene)
    except re.error as error:
        raise SuiteError(f"bad $regex: {error}") from None
    except FileNotFoundError as error:
        name = os.path.relpath(error.filename, scene.variables["dir"]) if error.filename else "a file"
        raise Mismatch(f"{step.do}: expected {visible(name)} to exist, and it does not") from None
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, OSError) as error:
        # A schema cannot rule out every value that a step might choke on, and one case must not end the run.
        problem = f"the step {step.do} cannot use what the port gave or left behind: {visible(repr(error))}"
        raise PortError(f"{problem}. If the port is right, this is a fault of the suite; please report it") from error
