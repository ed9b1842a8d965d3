"""Short forms for the tool calls that most engine cases make, and checks of reports and receipts."""

import os
import re
import stat
from typing import Any, Literal

import msgspec

from muster.core.engine.deliverables import reports_by_wid
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table
from muster.core.registry.tokens import write
from muster_conformance.errors import AdapterBroke, Allowed, Mismatch, PortError
from muster_conformance.profiles.engine.messages import Turn, TurnResult
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene, responds
from muster_conformance.scenes.templates import literal
from muster_conformance.scenes.variables import CONSTANTS, TABLE
from muster_conformance.steps import Step, step
from muster_conformance.steps.callbacks import ScriptCalls
from muster_conformance.steps.polling import eventually
from muster_conformance.text import show_value

_USUAL_REPLY = "There are 12."
_RECEIPT = re.compile(r"WORKER_(?P<wid>.+?)_(?P<word>DONE|FAILED|STOPPED)(?: .*)?", re.DOTALL)
_AGREEING = {Status.DONE: ["DONE"], Status.FAILED: ["FAILED"], Status.STOPPED: ["STOPPED", "FAILED"]}


@responds(Turn)
def _turn(_: Scene, __: Turn) -> TurnResult:
    return TurnResult(reply=_USUAL_REPLY)


class ToolStep(Step, kw_only=True):
    expect: Any = msgspec.field(default_factory=lambda: {"ok": True})
    on: str = MAIN

    def call(self, scene: Scene, name: str, given: dict[str, Any], may_refuse: bool = False) -> dict[str, Any]:
        """Calls a tool with what is not null in `given`, and judges its output."""
        before = scene.folder.read(TABLE) if may_refuse else None
        present = {key: value for key, value in scene.fill(given).items() if value is not None}
        output: dict[str, Any] = scene.port.request("engine.tool", {"name": name, "input": present}, self.on)["output"]
        if may_refuse and output.get("step") == "validate" and scene.folder.read(TABLE) == before:
            raise Allowed(f"{name} refused it")
        try:
            scene.expect(self.expect, output, name)
        except Mismatch as mismatch:
            mismatch.details[f"what {name} returned"] = show_value(output)
            raise
        return output


@step("engine.spawn")
class Spawn(ToolStep, kw_only=True):
    """Calls `spawn_worker` with `wid`, a brief and `report_to: "host"`, to which `input` adds; a null removes. Its
    turn is given `reply` or `error`, or is held. Then it settles, and saves the session's id as `save`. With
    `or_refused`, a failure at `validate` that leaves the table as it was passes the case.
    """

    wid: str = "W1"
    input: dict[str, Any] = {}
    reply: str | None = _USUAL_REPLY
    error: str | None = None
    hold: bool = False
    save: str = "session"
    or_refused: bool = False

    def run(self, scene: Scene) -> None:
        if self.hold or self.error is not None or self.reply != _USUAL_REPLY:
            then: Literal["hold", "answer"] = "hold" if self.hold else "answer"
            ScriptCalls(op="engine.turn", result={"reply": self.reply}, error=self.error, then=then).run(scene)
        given = {"wid": self.wid, "brief": "Count the files.", "report_to": "host", **self.input}
        output = self.call(scene, "spawn_worker", given, self.or_refused)
        if "sessionId" in output:
            scene.variables[self.save] = output["sessionId"]
        scene.port.settle()


@step("engine.send")
class Send(ToolStep, kw_only=True):
    """Calls `session_send_message`, and settles."""

    target: str = "${session}"
    content: str = "Hello."

    def run(self, scene: Scene) -> None:
        self.call(scene, "session_send_message", {"target": self.target, "content": self.content})
        scene.port.settle()


@step("engine.status")
class AskStatus(ToolStep, kw_only=True):
    """Calls `worker_status`."""

    wid: str | None = None

    def run(self, scene: Scene) -> None:
        self.call(scene, "worker_status", {"wid": self.wid})


@step("engine.deliver")
class Deliver(Step):
    """Gives each of `wids` this deliverable. For `unknown`, it puts a file where the results folder should be."""

    wids: list[str]
    deliverable: Literal["ok", "failed", "none", "unknown"]

    def run(self, scene: Scene) -> None:
        if self.deliverable == "unknown":
            scene.folder.write("results", "Not a folder.\n")
            return
        scene.folder.path("results").mkdir(exist_ok=True)
        for wid in self.wids if self.deliverable != "none" else ():
            status = "OK" if self.deliverable == "ok" else "ERR: out of quota"
            scene.folder.write(f"results/{wid}-task.md", f"# Worker {wid}\n\n- status: {status}\n\n## Reply\n")


@step("engine.annotate")
class Annotate(Step):
    """Adds `words` to the end of the table's last line, as a person might."""

    words: str

    def run(self, scene: Scene) -> None:
        scene.folder.write(TABLE, literal(scene.folder.table().to_bytes().removesuffix(b"\n")) + f" {self.words}\n")


@step("engine.edit")
class Edit(Step):
    """Changes the row of `wid` as another writer might, or with `remove` removes it. If there is none, it adds one."""

    wid: str
    status: Literal["RUNNING", "FAILED", "STOPPED"] | None = None
    started_at: str | None = None
    tokens: dict[str, str] = {}
    remove: bool = False

    def run(self, scene: Scene) -> None:
        scene.folder.write(TABLE, literal(self.applied_to(scene.folder.table()).to_bytes()))

    def applied_to(self, table: Table) -> Table:
        if self.remove:
            return Table(b"".join(line + b"\n" for line in table.lines() if not Table(line).find(self.wid)))
        row = table.find(self.wid)
        old = row or Row(self.wid, CONSTANTS["stamp"], Status.RUNNING, "")
        status = Status(self.status or old.status)
        new = Row(old.wid, self.started_at or old.started_at, status, write(old.extra, self.tokens))
        return table.replace(new) if row else table.append(new)


@step("engine.move")
class Move(Step):
    """Renames the file `path`, as a person might."""

    path: str
    to: str

    def run(self, scene: Scene) -> None:
        with scene.observer.editing():
            scene.folder.path(self.path).replace(scene.folder.path(self.to))
        scene.transcript.note(f"move {scene.folder.path(self.path)} to {scene.folder.path(self.to)}")


@step("engine.round")
class TryRound(Step):
    """Sends `engine.tick`, which may be refused or end in an error."""

    def run(self, scene: Scene) -> None:
        try:
            scene.port.finish(scene.port.begin("engine.tick"))
        except PortError as error:
            if isinstance(error, AdapterBroke):
                raise


@step("engine.closed")
class AwaitVerdict(Step):
    """Waits until the row of `wid` has a verdict."""

    wid: str = "W1"

    def run(self, scene: Scene) -> None:
        def is_closed() -> bool:
            row = scene.folder.table().find(self.wid)
            return row is not None and row.status != Status.RUNNING

        if not eventually(scene, is_closed):
            raise Mismatch(f"{self.wid} gets no verdict")


@step("engine.private")
class CheckPrivacy(Step):
    """Checks that other users cannot read any file in the results folder."""

    def run(self, scene: Scene) -> None:
        folder = scene.folder.path("results")
        for path in folder.iterdir():
            if folder.stat().st_mode & stat.S_IXOTH and path.stat().st_mode & stat.S_IROTH:
                raise Mismatch(f"every user can read {path.name}, whose mode is {stat.S_IMODE(path.stat().st_mode):o}")


@step("engine.report")
class CheckReport(Step, kw_only=True):
    """Checks that `wid` has exactly one report, and matches its text against `expect`."""

    wid: str = "W1"
    expect: Any

    def run(self, scene: Scene) -> None:
        wid, folder = scene.fill(self.wid), scene.folder.path("results")
        names = sorted(os.listdir(folder)) if folder.is_dir() else []
        own = reports_by_wid(names, [wid]).get(wid, [])
        if len(own) != 1:
            raise Mismatch(f"expected one report for {wid}, and the results folder holds {show_value(names)}")
        scene.expect(self.expect, (folder / own[0]).read_bytes().decode(errors="replace"), own[0])


@step("engine.receipts")
class CheckReceipts(Step):
    """Settles, polls the session `to`, and matches the contents against `expect`, if given. Each must be a receipt
    that agrees with its row, and no wid may have two.
    """

    expect: Any = None
    to: str = "host"
    on: str = MAIN

    def run(self, scene: Scene) -> None:
        scene.port.settle()
        messages = scene.port.request("engine.poll", {"session": scene.fill(self.to)}, self.on)["messages"]
        lines = [message["content"] for message in messages]
        _check_receipts(lines, scene.folder.table())
        if self.expect is not None:
            scene.expect(self.expect, lines, "receipts")


def _check_receipts(lines: list[str], table: Table) -> None:
    seen = set()
    for line in lines:
        if not (found := _RECEIPT.fullmatch(line)):
            raise Mismatch(f"expected a receipt, got {show_value(line)}")
        wid = found["wid"]
        if wid in seen:
            raise Mismatch(f"{wid} has a second receipt: {show_value(line)}")
        seen.add(wid)
        row = table.find(wid)
        if not (row and found["word"] in _AGREEING.get(row.status, ())):
            raise Mismatch(f"the row of {wid} is {row.status if row else 'missing'}, but it sent {show_value(line)}")
