"""All that the steps of one running case act on: its variables, its `folder`, and the `port`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any, TypeVar

from muster_conformance import profiles
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.adapters.protocol import Greeting, Message, operation_for
from muster_conformance.errors import Mismatch
from muster_conformance.scenes import patterns, templates
from muster_conformance.scenes.case_folder import CaseFolder
from muster_conformance.scenes.conversation import MAIN, Conversation
from muster_conformance.scenes.folders import Folders
from muster_conformance.scenes.lasting import Lasting
from muster_conformance.scenes.observer import Observer
from muster_conformance.scenes.transcript import Transcript
from muster_conformance.scenes.variables import Variables
from muster_conformance.scenes.witness import Witness
from muster_conformance.text import show_tail

T = TypeVar("T")
A = TypeVar("A", bound=Message)


class Scene:
    def __init__(
        self,
        launcher: Launcher,
        adapter: Adapter,
        greeting: Greeting,
        folders: Folders,
        lasting: Lasting,
        recording: dict[int, Any] | None,
    ) -> None:
        self.launcher = launcher
        self.lasting = lasting
        self.step = 0
        self.variables = Variables(folders.take())
        self.transcript = Transcript()
        self.observer = Observer(self.variables["path"], greeting.declares, self._witness_for, lambda: self.step)
        self.port = Conversation(
            launcher, adapter, greeting, self.variables, self.transcript, self.observer, self._respond, folders.prepare
        )
        self.callbacks = self.port.callbacks
        self.folder = CaseFolder(self.variables, self.transcript, self.observer, self.port.is_at_work)
        self.cleanup = ExitStack()
        self._recording = recording or {}
        self._parts: dict[Callable[..., Any], Any] = {}

    def part(self, kind: Callable[["Scene"], T]) -> T:
        """This scene's one instance of a profile's helper, such as a mock host."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        part: T = self._parts[kind]
        return part

    def fill(self, value: Any) -> Any:
        return self.variables.fill(value)

    def expect(self, pattern: Any, actual: Any, where: str) -> None:
        if found := patterns.difference(self.fill(pattern), actual, where):
            if self.step not in self._recording:
                raise Mismatch(found)
            self._recording[self.step] = templates.literals(_in_the_shape_of(pattern, actual), self.variables["dir"])

    def _respond(self, op: str, arguments: Message) -> Message:
        profiles.load(op.partition(".")[0], "steps")
        if op not in _RESPONDERS:
            raise Mismatch(f"the port called {op}, which this case does not expect")
        return _RESPONDERS[op](self, arguments)

    def _witness_for(self, profile: str) -> Witness | None:
        kind = _witness_kind(profile)
        return self.part(kind) if kind else None

    def evidence(self) -> dict[str, str]:
        """What a port's author needs to see of a case that failed."""
        details = {"steps": self.transcript.render().replace(self.variables["dir"] + "/", "")}
        for name, adapter in self.port.adapters.items():
            if stderr := adapter.take_stderr():
                details["adapter's stderr" if name == MAIN else f"stderr of adapter {name}"] = show_tail(stderr)
        return details

    def close(self) -> None:
        self.observer.dismiss()
        with self.cleanup:
            self.port.close()


_RESPONDERS: dict[str, Callable[[Scene, Any], Message]] = {}


def responds(*callbacks: type[A]) -> Callable[[Callable[[Scene, A], Message]], None]:
    """Registers the usual answer to these callbacks."""

    def register(responder: Callable[[Scene, A], Message]) -> None:
        _RESPONDERS.update({operation_for(args).name: responder for args in callbacks})

    return register


@cache
def _witness_kind(profile: str) -> Callable[[Scene], Witness] | None:
    module = profiles.load(profile, "witness")
    return module.ProfileWitness if module else None


def _in_the_shape_of(pattern: Any, actual: Any) -> Any:
    """Leaves out the fields that the old pattern left out, so that a new recording is no stricter than it was."""
    if isinstance(pattern, dict) and isinstance(actual, dict) and not any(key.startswith("$") for key in pattern):
        return {key: _in_the_shape_of(inner, actual.get(key)) for key, inner in pattern.items()}
    if isinstance(pattern, list) and isinstance(actual, list) and pattern:
        return [_in_the_shape_of(pattern[min(index, len(pattern) - 1)], item) for index, item in enumerate(actual)]
    return actual
