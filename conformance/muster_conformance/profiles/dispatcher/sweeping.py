"""What a dispatcher owes after one of its calls has failed (DSP-70) or waited (DSP-71), and how another takes over."""

from collections.abc import Iterator

from muster.core.registry.row import Status
from muster_conformance.sweeps import outcomes, steps
from muster_conformance.sweeps.outcomes import Outcome
from muster_conformance.sweeps.points import LOG, Fault, Point
from muster_conformance.sweeps.subject import SECOND, Broken
from muster_conformance.sweeps.tables import NEW_WID, TableSubject

steps.register("dispatcher")

_MARKER, _PROMPT = "results/*.auto-receipt", "dispatcher.prompt"
_ROUNDS = {"dispatcher.patrol", "dispatcher.advance"}
_MAY_FAIL = {"dispatcher.open", "dispatcher.patrol"}
_FINISHING = {"dispatcher.patrol", "dispatcher.spawn_worker", "dispatcher.delete_worker"}


class ProfileSubject(TableSubject):
    troubles = "error", "lasting-error", "outage", "stall", "round", "stop", "kill", "rival"
    on_errors, on_waits = "DSP-70", "DSP-71"
    unfit = {"lock.hold", "lock.confine", "dispatcher.fifo", "dispatcher.http"}
    timeouts = "timeoutMs", "hostTimeoutMs", "workerBase", "real_timer"

    def open_second(self) -> None:
        port, opening = self.scene.port, self.sent("dispatcher.open")[-1].args
        now = opening["now"] + sum(each.args["ms"] for each in self.sent("dispatcher.advance"))
        changes = [each.args for each in self.sent("dispatcher.configure") if each.reply and each.reply.result]
        port.request("dispatcher.open", opening | {"pid": self.scene.variables[f"{SECOND}.pid"], "now": now}, SECOND)
        for change in changes:
            port.request("dispatcher.configure", change, SECOND)

    def begin_round(self, on: str) -> None:
        self.scene.port.begin("dispatcher.patrol", on=on)

    def begin_stop(self) -> None:
        for row in self.scene.folder.table().rows[:1]:
            self.scene.port.begin("dispatcher.delete_worker", {"arguments": {"wid": row.wid}})

    def after_error(self, fault: Fault, control: Outcome, seen: Outcome) -> Iterator[Broken]:
        at, ops = fault.at, {op for op, _ in seen.replies}
        is_alone, is_round = fault.trouble != "outage", bool(ops & _ROUNDS)
        for op, reply in seen.replies:
            if reply.error is not None and op not in _MAY_FAIL:
                yield "DSP-70", f"{op} ends in an error, which is not a refusal"
        if is_alone and at.file == LOG:
            yield from (("DSP-38", what) for what in outcomes.differences(control, seen))
        if is_alone and at.file.startswith("workspaces") and not at.is_look and "dispatcher.delete_worker" not in ops:
            broken = "DSP-26" if is_round else "DSP-19"
            yield from ((broken, what) for what in outcomes.differences(control, seen))
        if is_round and not at.is_on_table and (at.is_look or at.call == "dispatcher.sessions"):
            yield from (("DSP-70", what) for what in outcomes.wrong_moves(control, seen))
        if at.file == _MARKER and at.is_look and seen.callbacks[_PROMPT] > control.callbacks[_PROMPT]:
            yield "DSP-35", "a receipt is sent, though its marker says that it has gone already"
        unlike = list(outcomes.unlike_rows(control.after, seen.after))
        if is_round and fault.trouble == "error" and _is_of_one_worker(at) and len(unlike) > 1:
            yield "DSP-63", f"more than one row suffers: {'; '.join(unlike)}"
        if not (at.is_on_table or (fault.trouble == "outage" and not at.is_callback)):
            yield from (("DSP-70", what) for what in _left_provisioning(control, seen))
        yield from super().after_error(fault, control, seen)

    def after_wait(self, control: Outcome, seen: Outcome) -> Iterator[Broken]:
        if (op := seen.replies[-1][0]) in _FINISHING:
            yield from (("DSP-71", f"{op} is answered while {what}") for what in outcomes.differences(control, seen))

    def conclude(self, fault: Fault | None, control: Outcome | None) -> Iterator[Broken]:
        port = self.scene.port
        if SECOND not in port.adapters and not self.is_open():
            return
        if fault and SECOND not in port.adapters:
            answer = port.request("dispatcher.spawn_worker", {"arguments": {"wid": NEW_WID, "brief": "Count."}})
            if not answer["ok"]:
                yield "DSP-70", f"a later spawn fails: {answer.get('error')}"
        self.do("conclude")


def _is_of_one_worker(point: Point) -> bool:
    is_own_file = point.file.startswith(("results/*.", "workspaces/*"))
    return is_own_file or (point.is_callback and point.call != "dispatcher.sessions")


def _left_provisioning(control: Outcome, seen: Outcome) -> Iterator[str]:
    for row in outcomes.comparable_rows(seen.after):
        others = seen.before.find(row.wid), control.after.find(row.wid)
        if row.status == Status.PROVISIONING and not any(other and other.status == row.status for other in others):
            yield f"{row.wid} stays PROVISIONING, though nothing is at work on it and the table can be written"
