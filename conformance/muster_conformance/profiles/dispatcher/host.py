"""The session host that the suite plays: its sessions, and its usual answer to each call."""

from itertools import count

from msgspec.structs import replace

from muster.core.dispatcher.sessions import Preset, Session
from muster_conformance.adapters.protocol import Nothing
from muster_conformance.errors import Mismatch
from muster_conformance.profiles.dispatcher import messages as m
from muster_conformance.scenes.callbacks import CallFailed
from muster_conformance.scenes.scene import Scene, responds


class Host:
    def __init__(self, scene: Scene) -> None:
        self.sessions = {m.BOSS: Session(session_id=m.BOSS)}
        self.logs: dict[str, str] = {}
        self.workspaces: dict[str, str] = {}
        self.in_workspace: set[str] = set()
        self.accepted: list[m.Prompt] = []
        self.numbers = count(1)
        self._scene = scene

    def add(self, session: Session, log: str | None = None) -> None:
        name = session.session_id
        self.sessions[name] = session
        path = self._scene.folder.path(log or self.logs.get(name) or f"sessions/{name}/log")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.logs[name] = str(path)

    def change(self, name: str, **changes: object) -> Nothing:
        if name not in self.sessions:
            raise CallFailed(f"no session {name}")
        self.sessions[name] = replace(self.sessions[name], **changes)
        return Nothing()


@responds(m.Workspace)
def _workspace(scene: Scene, call: m.Workspace) -> m.WorkspaceId:
    known = scene.part(Host).workspaces
    return m.WorkspaceId(workspace_id=known.setdefault(call.path, f"workspace-{len(known) + 1}"))


@responds(m.Create)
def _create(scene: Scene, call: m.Create) -> m.Created:
    host = scene.part(Host)
    name = f"session-{next(host.numbers)}"
    host.add(Session(session_id=name, blank=True, agent_preset=call.agent_preset))
    if call.workspace_id:
        host.in_workspace.add(name)
    return m.Created(session_id=name, agent_preset=call.agent_preset)


@responds(m.Rename)
def _rename(scene: Scene, call: m.Rename) -> Nothing:
    return scene.part(Host).change(call.session_id, title=call.title)


@responds(m.SelectModel, m.Archive)
def _acknowledge(scene: Scene, call: m.OfSession) -> Nothing:
    """The session has to exist, and nothing that the list shows of it changes."""
    return scene.part(Host).change(call.session_id)


@responds(m.Prompt)
def _prompt(scene: Scene, call: m.Prompt) -> m.Prompted:
    host = scene.part(Host)
    host.change(call.session_id, blank=False, running=True)
    title = host.sessions[call.session_id].title or ""
    wid, dot, _ = title.partition("·")
    twins = [
        name for name, other in host.sessions.items() if other.running and (other.title or "").startswith(wid + dot)
    ]
    if dot and len(twins) > 1:
        raise Mismatch(f"the worker {wid} runs twice, in {' and '.join(twins)}")
    host.accepted.append(call)
    return m.Prompted(accepted=True)


@responds(m.Sessions)
def _sessions(scene: Scene, _: m.Sessions) -> m.SessionList:
    return m.SessionList(items=list(scene.part(Host).sessions.values()))


@responds(m.Presets)
def _presets(scene: Scene, _: m.Presets) -> m.PresetList:
    names = "standard", "cordis", "minimal", "code"
    return m.PresetList(presets=[Preset(name=name, trust="system", is_default=name == "standard") for name in names])


@responds(m.SelectPreset)
def _select_preset(scene: Scene, call: m.SelectPreset) -> m.Selection:
    session = scene.part(Host).sessions.get(call.session_id)
    if session is None:
        return m.Selection(outcome="no-agent", detail="it is not loaded")
    return m.Selection(outcome="selected" if session.blank else "locked")


@responds(m.Cancel)
def _cancel(scene: Scene, call: m.Cancel) -> m.Cancelled:
    scene.part(Host).change(call.session_id, running=False)
    return m.Cancelled(idle=True)


@responds(m.Locate)
def _locate(scene: Scene, _: m.Locate) -> m.Located:
    return m.Located(root=str(scene.folder.path("sessions")), logs=scene.part(Host).logs)


@responds(m.Detach)
def _detach(scene: Scene, call: m.Detach) -> m.Detached:
    host = scene.part(Host)
    was_listed = call.session_id in host.in_workspace
    host.in_workspace.discard(call.session_id)
    return m.Detached(detached=int(was_listed))


@responds(m.DropCache)
def _drop_cache(scene: Scene, _: m.DropCache) -> Nothing:
    return Nothing()
