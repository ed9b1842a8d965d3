"""What a dispatcher needs of the program that runs the sessions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from muster.core.dispatcher.sessions import Preset, PresetOutcome, Session


class Created(NamedTuple):
    session: str
    preset: str | None = None


class Logs(NamedTuple):
    """The absolute path of every session's log, and the folder under which all of them belong.

    `are_apart` vouches that each log's folder is a real one, directly in `root`, and is that session's alone. A
    deletion then looks up its own path, and not every other (DSP-44).
    """

    root: str
    paths: Mapping[str, str]
    are_apart: bool = False


class SessionHost(Protocol):
    """A call fails by raising any `Exception`, whose text is the reason. Several calls may be under way at once."""

    async def workspace(self, path: str) -> str:
        """Gives the id of the workspace at `path`, which is created if need be."""

    async def create(self, workspace_id: str | None, cwd: str | None, preset: str | None) -> Created:
        """Makes a blank session, in the workspace or else in `cwd`."""

    async def rename(self, session: str, title: str) -> None: ...

    async def select_model(self, session: str, provider: str, model: str, effort: str) -> None: ...

    async def prompt(self, session: str, text: str) -> None:
        """Queues a turn. From when this returns until that turn ends, `sessions` must show the session running."""

    async def sessions(self) -> Sequence[Session]:
        """Lists every session, archived ones included. A host that cannot list them all raises."""

    async def archive(self, session: str) -> None: ...

    async def presets(self) -> Sequence[Preset]: ...

    async def select_preset(self, session: str, preset: str) -> tuple[PresetOutcome, str | None]:
        """Gives the outcome, and any detail of a refusal."""

    async def cancel(self, session: str, wait_ms: int) -> bool:
        """Stops the present turn, and keeps queued ones. Tells whether the session is idle within `wait_ms`."""

    async def locate(self) -> Logs: ...

    async def detach(self, session: str) -> int:
        """Takes the session out of every workspace that lists it, and says how many did."""

    async def drop_cache(self, session: str) -> None: ...
