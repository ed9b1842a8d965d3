"""Mail among sessions that have no driver."""

from muster.core.engine.arguments import Spawn
from muster.core.engine.effects import Outcome
from muster.core.engine.mail import Message, Receiver
from muster.core.engine.sessions import Session
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Action
from muster_conformance.profiles.engine import messages as m
from muster_conformance.profiles.engine.fuzz.model import EngineModel
from muster_conformance.profiles.engine.steps import Send
from muster_conformance.steps.requests import Await, Settle

# No title is a workspace too, since a port may pool them.
_TITLES, _WORKSPACES = ["Audit", "audit", "host"], ["/srv", "/srv/my books"]


class Mail(EngineModel):
    rule = "ENG-3"

    def run(self, draw: Draw) -> None:
        self._sessions = ["host"]
        self._waits: dict[str, tuple[str, Receiver]] = {}  # by the name of the wait
        self._served: dict[str, Message | None] = {}
        self.open(draw, mailbox_cap=draw.pick([None, 1, 2]) if self.has("mailbox-cap") else None)
        self.act(draw, 10, 30)
        self.release()
        self._compare("ENG-5")
        self.do(Send(target="host", expect={"ok": False, "step": "registry"}), "ENG-15")

    def actions(self) -> dict[Action, float]:
        weights: dict[Action, float] = {self.make: 4, self.send: 9, self.recv: 4, self.report: 2, self.poll: 1}
        return weights | {self.purge: 1, self.abort: 1 if self._waits else 0}

    def _compare(self, rule: str, *sessions: str) -> None:
        """Checks which waits have ended and with what, and how much mail these sessions have."""
        for session in sessions:
            self.ask(m.Pending(session=self.ids[session]), rule, expect={"count": self.oracle.mail.pending(session)})
        self._waits = {name: wait for name, wait in self._waits.items() if name not in self._served}
        for name in self._waits:  # these first, since a wait that is wrongly passed over shows only as a hang
            self.do(Await(request=name, waiting=True), rule)
        for name in list(self._served):
            self.do(Await(request=name, expect={"message": _pattern(self._served.pop(name))}), rule)

    def _pick(self, draw: Draw) -> str:
        """Mostly picks one of the first two sessions, so that messages and receivers meet."""
        return draw.pick(self._sessions if draw.chance(0.4) else self._sessions[:2])

    def make(self, draw: Draw) -> None:
        title, workspace = draw.pick([None, *_TITLES]), draw.pick([None, *_WORKSPACES])
        for _ in draw.several(2, 12) if draw.chance(0.25) else [draw]:
            session = self.oracle.sessions.add(Session(self.oracle.sessions.new_id(), title, workspace)).id
            self._sessions.append(session)
            expect = {"id": self.new_id(session)}
            making = m.MakeSession(title=title, workspace=workspace)
            self.ask(making, "ENG-1", self.advice("ENG-58"), expect=expect, save={session: "id"})

    def send(self, draw: Draw) -> None:
        target = draw.pick(_TITLES + _WORKSPACES) if draw.chance(0.35) else self._pick(draw)
        self.send_to(target, f"message {len(self.checks)}", "ENG-2")
        self._compare("ENG-4" if self._served else "ENG-3", *{target}.intersection(self._sessions))

    def report(self, draw: Draw) -> None:
        """A worker ends, and its receipt takes no notice of the cap."""
        recipient = draw.pick(self._sessions)
        self.spawn_worker(Spawn(f"W{len(self.checks)}", "Go.", report_to=recipient))
        self.end_turn_of(list(self.ids)[-1], Outcome("Twelve."))
        self.do(Settle())
        self._compare("ENG-7" if self.oracle.settings.mailbox_cap else "ENG-24", recipient)

    def recv(self, draw: Draw) -> None:
        session, name = self._pick(draw), f"wait{len(self.checks)}"

        def receiver(message: Message | None) -> bool:
            self._served[name] = message
            return True

        self._waits[name] = session, receiver
        self.oracle.mail.receive(session, receiver)
        self.ask(m.Receive(session=self.ids[session], name=name), begin=name)
        self.do(Settle())
        self._compare("ENG-3")

    def poll(self, draw: Draw) -> None:
        session = draw.pick(self._sessions)
        messages = [_pattern(message) for message in self.oracle.mail.poll(session)]
        self.ask(m.Poll(session=self.ids[session]), "ENG-3", expect={"messages": messages})
        self._compare("ENG-3", session)

    def purge(self, draw: Draw) -> None:
        self.oracle.mail.purge(session := draw.pick(self._sessions))
        self.ask(m.Purge(session=self.ids[session]))
        self.do(Settle())
        self._compare("ENG-6", session, *[other for other in self._sessions if self.oracle.mail.pending(other)])

    def abort(self, draw: Draw) -> None:
        name = draw.pick(list(self._waits))
        self.oracle.mail.abort(*self._waits[name])
        self._served[name] = None
        self.ask(m.Abort(name=name))
        self._compare("ENG-5")


def _pattern(message: Message | None) -> object:
    """A receipt's prose is free."""
    if message and message.is_receipt:
        return {"content": {"$regex": f"WORKER_{message.sender}_DONE.*"}}
    return message and {"content": message.content}
