"""What a supervisor owes after one of its calls has failed or waited (SUP-50)."""

import os
from collections.abc import Iterator

from muster.core.invariants.handles import FINAL
from muster_conformance.catalogue.cases import Case
from muster_conformance.profiles.supervisor.processes import SCRIPTED_WORKER, CaseProcesses
from muster_conformance.steps.polling import eventually
from muster_conformance.sweeps import steps
from muster_conformance.sweeps.outcomes import Outcome
from muster_conformance.sweeps.points import Fault, Trouble
from muster_conformance.sweeps.sight import Sight
from muster_conformance.sweeps.subject import Broken, Subject

steps.register("supervisor")


class ProfileSubject(Subject):
    """It is not killed: a supervisor keeps nothing that a restart could find."""

    troubles = "error", "lasting-error", "stall"
    on_errors = on_waits = "SUP-50"
    unfit = {"supervisor.pause", "supervisor.leaks", "supervisor.adopt"}
    also_stopped = "socket", "process"
    waits_for_cues = True
    most_leaky_plays = 12  # SUP-27

    @classmethod
    def suits(cls, case: Case, trouble: Trouble) -> bool:
        """The test agent's calls are not the supervisor's. And a time that runs out during a stall is no fault."""
        is_timed = any(step.get("times") and (trouble == "stall" or not step.get("manual")) for step in case.steps)
        return super().suits(case, trouble) and not is_timed and not any(step.get("agent") for step in case.steps)

    def sight(self) -> Sight:
        return Sight(str(self.scene.part(CaseProcesses).folder), spared=SCRIPTED_WORKER)

    def end_waits(self) -> None:
        """Kills each worker as soon as it appears, until its handle is final."""
        processes = self.scene.part(CaseProcesses)

        def has_ended() -> bool:
            processes.kill_all()
            return not any(self._unfinished())

        with self.scene.transcript.paused():
            eventually(self.scene, has_ended)

    def _workers(self) -> list[str]:
        return [each.args["worker"] for each in self.scene.port.sent if each.op.name == "supervisor.start"]

    def _unfinished(self) -> Iterator[str]:
        for worker in dict.fromkeys(self._workers()):
            if (state := self.scene.port.request("supervisor.status", {"worker": worker})["state"]) not in FINAL:
                yield f"the handle of {worker} stays {state}, though its process has ended"

    def conclude(self, fault: Fault | None, control: Outcome | None) -> Iterator[Broken]:
        processes = self.scene.part(CaseProcesses)
        yield from (("INV-9", what) for what in self._unfinished())
        for pending in self.scene.port.sent:
            if pending.reply and pending.reply.error is not None:
                yield "SUP-50", f"{pending.op.name} ends in an error, which is not a refusal"
        could_remove = not (fault and fault.at.is_in_folder and (fault.at.is_look or fault.at.call == "unlink"))
        if could_remove and (left := os.listdir(processes.folder)):
            yield "SUP-27", f"every handle is final, and {left[0]} is still in the supervisor's folder"
        if fault and fault.trouble != "stall" and self.is_open():
            self.do("supervisor.launch", worker="afterwards", to="IDLE")
