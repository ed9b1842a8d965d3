"""The supervisor's models: lives of scripted workers, conversations with the port's own agent, and failed starts."""

from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Model, as_fixture, request
from muster_conformance.profiles.supervisor.fuzz.commands import StaleCommands
from muster_conformance.profiles.supervisor.fuzz.conversations import Conversations
from muster_conformance.profiles.supervisor.fuzz.lives import Lives
from muster_conformance.profiles.supervisor.messages import Start, Status
from muster_conformance.profiles.supervisor.steps import CheckLeaks, OpenSupervisor


class Starts(Model):
    """Starts a command that exits with the number of its arguments, or with none, does not exist."""

    rule = "SUP-10"
    share = 0.1
    independent = True

    def run(self, draw: Draw) -> None:
        arguments = [draw.pick(["a b", "; exit 9", "*"])] * draw.below(5)
        command = ["/bin/sh", "-c", "exit $#", "sh", *arguments] if arguments else ["${dir}/missing"]
        self.do(OpenSupervisor())
        self.ask(Start(worker="once", command=command), refused=["start-failed"])
        again = request(Start(worker="${round}", command=command), refused=["start-failed"])
        self.do(CheckLeaks(steps=[as_fixture(again)]), "SUP-27")
        self.ask(Status(worker="once"), "SUP-5", needs=["envelope"], expect={"exit_code": len(arguments) or None})


MODELS = [Lives, Conversations, StaleCommands, Starts]
