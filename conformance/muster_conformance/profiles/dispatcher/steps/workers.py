"""Steps that set up workers and sessions, and look at what the host was given."""

import os
from collections.abc import Set
from typing import Any, Literal

import msgspec

from muster.core.dispatcher.sessions import Session
from muster.core.registry.stamps import format_stamp
from muster_conformance.profiles.dispatcher.host import Host
from muster_conformance.profiles.dispatcher.messages import BOSS
from muster_conformance.scenes import pattern_checks
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.templates import literal
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps import Step, step
from muster_conformance.steps.base import refuse_beside
from muster_conformance.text import show_value

State = Literal["running", "blank", "idle", "absent"]
Report = Literal["ok", "failed", "none"]

_REPORTS = {"ok": "# Report\n\nAll is done.\n", "failed": "# Report\n\n- status: ERR: out of paper\n"}


@step("dispatcher.session")
class SetSession(Step):
    """Gives a session this `state`, and these `fields` of a list item. It is `id`, or else the `sess`, if any, in the
    row `of` a wid. `log` says where its log is.
    """

    id: str = ""
    of: str = ""
    state: State = "idle"
    fields: dict[str, Any] = {}
    log: str | None = None

    def validate(self, given: Set[str]) -> None:
        if not (self.id or self.of):
            raise ValueError("it needs `id` or `of`, to say which session it means")
        refuse_beside(given, "of", "id")
        pattern_checks.check(self.fields, Session, "fields")  # the host would drop a field that it does not know

    def run(self, scene: Scene) -> None:
        row = scene.folder.table().find(self.of) if self.of else None
        host, name, fields = scene.part(Host), row.get("sess") if row else scene.fill(self.id), scene.fill(self.fields)
        if not name:
            return
        scene.transcript.note(f"the session {name} is {self.state} {show_value(fields) if fields else ''}")
        if self.state == "absent":
            host.sessions.pop(name, None)
            host.logs.pop(name, None)
            return
        before = msgspec.to_builtins(host.sessions.get(name, Session(session_id=name)))
        state = {"running": self.state == "running", "blank": self.state == "blank"}
        host.add(msgspec.convert(before | state | fields, Session), self.log)


@step("dispatcher.worker")
class AddWorker(Step):
    """Appends the row of a worker that was spawned `age` ms ago, with the tokens `proc=${pid}`, `sess=session-<wid>`,
    and `source`, `parent` and `report_to` all `session-boss`. `tokens` overrides those, and null removes one. Its
    session is titled `<wid>·job`. Its sidecars agree with the row, and its brief is `Do the job.`; its report is
    `results/<wid>-job.md`.
    """

    wid: str = "W1"
    status: str = "RUNNING"
    age: int = 600_000
    tokens: dict[str, Any] = {}
    session: State = "idle"
    report: Report = "none"

    def run(self, scene: Scene) -> None:
        wid = self.wid
        usual = {"proc": "${pid}", "sess": f"session-{wid}", "source": BOSS, "parent": BOSS, "report_to": BOSS}
        tokens = {key: value for key, value in scene.fill(usual | self.tokens).items() if value is not None}
        extra = " ".join(f"{key}={value}" for key, value in tokens.items())
        line = f"{wid}\t{format_stamp(scene.variables['now'] - self.age)}\t{self.status}\t{extra}\n"
        scene.folder.write(TABLE, literal(scene.folder.table().to_bytes() + line.encode()))

        sidecars = {
            ".brief": "Do the job.",
            ".taskname": "job",
            ".retries": tokens.get("retries", "0"),
            ".autoDelete": tokens.get("autodel"),
            ".reportTo": tokens.get("report_to"),
            ".reportFile": scene.folder.path(f"results/{wid}-job.md"),
        }
        folder = scene.folder.path(f"workspaces/{wid}")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in sidecars.items():
            if text is not None:
                (folder / name).write_text(str(text), "utf-8")
        scene.transcript.note(f"write the sidecars of {wid}")
        if self.report != "none":
            scene.folder.path("results").mkdir(exist_ok=True)
            scene.folder.write(f"results/{wid}-job.md", _REPORTS[self.report])
        if "sess" in tokens:
            SetSession(id=tokens["sess"], state=self.session, fields={"title": f"{wid}·job"}).run(scene)


@step("dispatcher.prompts")
class CheckPrompts(Step):
    """Matches the texts of the prompts that the host has accepted for the session `to`, or with null for any other
    than `session-boss`.
    """

    expect: Any
    to: str | None = BOSS

    def run(self, scene: Scene) -> None:
        accepted, to = scene.part(Host).accepted, scene.fill(self.to)
        texts = [call.text for call in accepted if (call.session_id == to if to else call.session_id != BOSS)]
        scene.expect(self.expect, texts, f"the prompts to {to or 'workers'}")


@step("dispatcher.fifo")
class MakeFifo(Step):
    """Creates a named pipe, to which nothing writes."""

    path: str

    def run(self, scene: Scene) -> None:
        scene.folder.path(self.path).parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(scene.folder.path(self.path))
        scene.transcript.note(f"make the FIFO {scene.folder.path(self.path)}")
