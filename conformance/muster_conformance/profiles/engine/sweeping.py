"""What an engine owes after one of its calls has failed (ENG-75) or waited (ENG-76), and how another takes over."""

from collections.abc import Iterator

from muster.core.edits import is_terminal
from muster.core.registry.ownership import owner_of
from muster.core.registry.row import Row, Status
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.sweeps import outcomes, steps
from muster_conformance.sweeps.outcomes import Outcome
from muster_conformance.sweeps.points import LOG, Fault
from muster_conformance.sweeps.subject import SECOND, Broken
from muster_conformance.sweeps.tables import NEW_WID, TableSubject

steps.register("engine")

_ROUNDS = {"engine.tick", "engine.recover"}
_MAY_FAIL = {"engine.open", *_ROUNDS}
_LAST_TRIES = {"engine.shutdown", "engine.release"}  # ENG-40: nothing need be saved after these


class ProfileSubject(TableSubject):
    troubles = "error", "lasting-error", "outage", "stall", "round", "stop", "kill", "rival"
    on_errors, on_waits = "ENG-75", "ENG-76"
    unfit = {"lock.hold", "lock.confine", "engine.recv", "engine.watch"}
    timeouts = ("lock_timeout_ms",)

    def open_second(self) -> None:
        variables, opening = self.scene.variables, self.sent("engine.open")[0].args
        now = self.sent("engine.open", "engine.clock")[-1].args["now"]
        self.scene.port.request("engine.open", opening | {"pid": variables[f"{SECOND}.pid"], "now": now}, SECOND)

    def begin_round(self, on: str) -> None:
        self.scene.port.begin("engine.tick" if on == MAIN else "engine.recover", on=on)

    def begin_stop(self) -> None:
        self.scene.port.begin("engine.shutdown")

    def after_error(self, fault: Fault, control: Outcome, seen: Outcome) -> Iterator[Broken]:
        at, ops = fault.at, {op for op, _ in seen.replies}
        is_alone = fault.trouble != "outage"
        for op, reply in seen.replies:
            if reply.error is not None and op not in _MAY_FAIL:
                yield "ENG-75", f"{op} ends in an error, which is not a refusal"
        if at.file == LOG and is_alone:
            yield from (("ENG-37", what) for what in outcomes.differences(control, seen))
        if at.is_on_table and is_alone and not ops & _MAY_FAIL:
            yield from (("ENG-40", what) for what in outcomes.unlike_replies(control, seen))
        if ops & _ROUNDS and at.is_look:
            yield from (("ENG-30", what) for what in outcomes.wrong_moves(control, seen))
        yield from super().after_error(fault, control, seen)

    def conclude(self, fault: Fault | None, control: Outcome | None) -> Iterator[Broken]:
        scene, has_second = self.scene, SECOND in self.scene.port.adapters
        if not scene.port.adapters[MAIN].is_running:
            yield from self._recover()
        elif not self.is_open():
            return
        elif fault and not (has_second or self.sent(*_LAST_TRIES)):
            if control and "engine.tick" in dict(control.replies):
                yield from self._repeat_round(fault, control)
            self._start_new_worker()
        self.do("conclude")
        is_unsaved = fault and fault.trouble in ("error", "lasting-error") and fault.at.is_on_table
        if is_unsaved and control and not dict(control.replies).keys() & (_MAY_FAIL | _LAST_TRIES):
            yield from (("ENG-40", what) for what in self._other_verdicts(control))

    def _recover(self) -> Iterator[Broken]:
        self.scene.port.request("engine.recover", on=SECOND)
        self.scene.port.settle()
        table, results = self.scene.folder.table(), self.scene.folder.path("results")
        if not results.exists() or all(path.is_file() and not path.is_symlink() for path in results.glob("*")):
            for row in outcomes.comparable_rows(table):
                if self._was_the_firsts(row) and not results.is_file():
                    yield "INV-9", f"{row.wid} is still RUNNING, though another process has recovered the table"

    def _was_the_firsts(self, row: Row) -> bool:
        owner, host = owner_of(row), self.sent("engine.open")[0].args["host"]
        is_firsts = owner is not None and owner.pid == self.scene.variables["main.pid"]
        return is_firsts and row.status == Status.RUNNING and row.get("host") in (None, host)

    def _repeat_round(self, fault: Fault, control: Outcome) -> Iterator[Broken]:
        """ENG-54: the next round makes up for the one that failed."""
        if fault.trouble in ("error", "lasting-error") and not fault.at.is_callback:
            self.do("engine.tick")
            self.scene.port.settle()
            if fault.at.is_on_table:
                return
            table = self.scene.folder.table()
            for usual in outcomes.comparable_rows(control.after):
                row = table.find(usual.wid)
                if row and is_terminal(usual.status) and not is_terminal(row.status):
                    yield "ENG-54", f"the next round leaves {row.wid} {row.status}, and should make it {usual.status}"

    def _start_new_worker(self) -> None:
        """The invariants then ask for its row, its verdict and its receipt."""
        self.do("engine.spawn", wid=NEW_WID, input={"report_to": self.sent("engine.open")[0].args["host"]})

    def _other_verdicts(self, control: Outcome) -> Iterator[str]:
        table = self.scene.folder.table()
        for usual in outcomes.comparable_rows(control.after):
            row = table.find(usual.wid)
            if row is None or (is_terminal(usual.status) and row.status != usual.status):
                yield f"{usual.wid} ends {outcomes.standing(row)}, and with no trouble {usual.status}"
