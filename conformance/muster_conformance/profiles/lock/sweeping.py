"""What a writer owes after one of its calls has failed or waited (LCK-40)."""

from collections.abc import Iterator

from muster_conformance.adapters.protocol import UNSAVED, Reply
from muster_conformance.catalogue.cases import Case
from muster_conformance.scenes.conversation import MAIN, describe
from muster_conformance.sweeps import steps
from muster_conformance.sweeps.outcomes import Outcome
from muster_conformance.sweeps.points import GUARD, LOCK, Fault, Trouble
from muster_conformance.sweeps.subject import SECOND, Broken
from muster_conformance.sweeps.tables import NEW_WID, TableSubject

steps.register("lock")


class ProfileSubject(TableSubject):
    troubles = "error", "lasting-error", "outage", "stall", "kill"
    on_errors = on_waits = "LCK-40"
    unfit = {
        f"lock.{name}" for name in ("begin", "confine", "race", "replay", "search", "shift", "trace", "acl", "chown")
    }

    @classmethod
    def suits(cls, case: Case, trouble: Trouble) -> bool:
        """A case that sets the lock's times may well be refused because of a wait."""
        is_timed = any("timeout_ms" in step.get("args", ()) for step in case.steps)
        return super().suits(case, trouble) and not (is_timed and trouble == "stall")

    def after_error(self, fault: Fault, control: Outcome, seen: Outcome) -> Iterator[Broken]:
        for (op, usual), (_, reply) in zip(control.replies, seen.replies, strict=False):
            if reply.error is not None:
                yield "LCK-40", f"{op} ends in an error, which is not a refusal"
            elif reply.refused not in (None, UNSAVED) and seen.after.to_bytes() != seen.before.to_bytes():
                yield "LCK-2", f"{op} is refused, and the table has changed all the same"
            elif usual.refused and reply.result is not None:
                yield "LCK-40", f"{op} succeeds, and with no trouble it gets {describe(usual)}"
            elif _owner(reply) == "dead" != _owner(usual):
                yield "LCK-40", f"an owner that is {_owner(usual)} is taken for dead"
        yield from super().after_error(fault, control, seen)

    def conclude(self, fault: Fault | None, control: Outcome | None) -> Iterator[Broken]:
        if not fault:
            return
        port, folder = self.scene.port, self.scene.folder
        for path in folder.path(LOCK), folder.path(GUARD):
            if str(path) in folder.remembered and folder.read(path.name) == folder.remembered[str(path)]:
                path.unlink(missing_ok=True)
        on = SECOND if SECOND in port.adapters else MAIN
        port.request("lock.add", {"wid": NEW_WID}, on)
        if fault.at.is_start_up and port.declares("inst"):
            port.start(SECOND)
            if port.request("lock.owner", {"wid": NEW_WID}, SECOND)["owner"] == "dead":
                yield "LCK-20", "it writes an inst by which another process takes it for dead"


def _owner(reply: Reply) -> str | None:
    return reply.result.get("owner") if reply.result else None
