"""A model of sessions and their mailbox."""

from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.engine.sessions import Ambiguous, Session, Sessions
from muster.core.refusal import Refusal
from muster_conformance.fuzz.choices import action, weighted, which
from muster_conformance.fuzz.drafts import Draft, runs
from muster_conformance.fuzz.targets import Example, Setting


def examples(setting: Setting) -> SearchStrategy[Example]:
    titles, workspaces = ["Audit", "audit", "host"], ["/srv", "/srv/my books"]
    names = sampled_from([None, *titles]), sampled_from([None, *workspaces])
    any_action = weighted(
        (3, action("make", *names)),
        (1, action("make_many", st.integers(2, 12), *names)),
        (2, action("report", which)),
        (6, action("send", which)),
        (3, action("send", sampled_from(titles + workspaces))),
        (4, action("recv", which)),
        *((1, action(name, which)) for name in ("poll", "purge", "abort")),
    )
    caps = sampled_from([None, 1, 2] if setting.has("mailbox-cap") else [None])
    actions = st.lists(any_action, min_size=10, max_size=30).map(lambda drawn: [*drawn, ("release",)])
    return runs(_Model, caps, actions=actions)


class _Model(Draft):
    """A session's id here is a template for the id that the port gave it."""

    def __init__(self, cap: int | None) -> None:
        super().__init__(needs=["mailbox-cap"] * bool(cap))
        self.do("engine.open", args={"mailbox_cap": cap})
        self._cap = cap
        self._sessions = Sessions()
        self._queues: dict[str, list[Any]] = {}  # patterns for the contents
        self._waits: list[tuple[str, str]] = []  # the session, and the name of the wait
        self._add(Session("host"))

    def make_many(self, count: int, title: str | None, workspace: str | None) -> None:
        for _ in range(count):
            self.make(title, workspace)

    def make(self, title: str | None, workspace: str | None) -> None:
        name, expect = f"session{len(self.checks)}", {"id": {"$not": {"$any": list(self._queues)}}}
        self.do(
            "engine.session", "ENG-1", args={"title": title, "workspace": workspace}, expect=expect, save={name: "id"}
        )
        self._add(Session(f"${{{name}}}", title, workspace))

    def send(self, target: int | str) -> None:
        """Titles and workspaces never share a name here, since a port may pool them."""
        target = self._pick(target) if isinstance(target, int) else target
        content = f"message {len(self.checks)}"
        try:
            session = self._sessions.resolve(target).id
        except Refusal as refusal:
            candidates = [{"id": each.id} for each in refusal.candidates] if isinstance(refusal, Ambiguous) else None
            failure = {"step": "resolve"} | ({"candidates": candidates} if candidates else {})
            return self.do("engine.send", "ENG-2", target=target, expect=failure)
        if self._cap and len(self._queues[session]) >= self._cap:
            return self.do("engine.send", "ENG-7", target=target, expect={"ok": False, "step": "deliver"})
        self.do("engine.send", "ENG-2", target=target, content=content, expect={"ok": True, "target": session})
        return self._arrive(session, content, "ENG-3")

    def report(self, which: int) -> None:
        """A worker ends, and its receipt takes no notice of the cap."""
        session, wid = self._pick(which), f"W{len(self.checks)}"
        self.do("engine.spawn", "ENG-10", wid=wid, input={"report_to": session})
        is_full = self._cap and len(self._queues[session]) >= self._cap
        self._arrive(session, {"$regex": f"WORKER_{wid}_DONE.*"}, "ENG-7" if is_full else "ENG-24")

    def recv(self, which: int) -> None:
        session, name = self._pick(which), f"wait{len(self.checks)}"
        if queue := self._queues[session]:
            self.do("engine.recv", "ENG-3", args={"session": session}, expect={"message": {"content": queue.pop(0)}})
        else:
            self.do("engine.recv", args={"session": session, "name": name}, begin=name)
            self._waits.append((session, name))
        self._check_waits("ENG-3", session)

    def poll(self, which: int) -> None:
        session = self._pick(which)
        expect = {"messages": [{"content": content} for content in self._queues[session]]}
        self.do("engine.poll", "ENG-3", args={"session": session}, expect=expect)
        self._queues[session] = []
        self._check_waits("ENG-3", session)

    def purge(self, which: int) -> None:
        self.do("engine.purge", args={"session": self._pick(which)})
        self._queues[self._pick(which)] = []
        self._check_waits("ENG-6", *self._queues)

    def abort(self, which: int) -> None:
        if self._waits:
            _, name = self._waits.pop(which % len(self._waits))
            self.do("engine.abort", args={"name": name})
            self.do("await", "ENG-5", request=name, expect={"message": None})

    def release(self) -> None:
        self.do("engine.release")
        for _, name in self._waits:
            self.do("await", "ENG-5", request=name, expect={"message": None})
        self.do("engine.send", "ENG-15", target="host", expect={"ok": False, "step": "registry"})

    def _arrive(self, session: str, content: Any, rule: str) -> None:
        if wait := next((wait for wait in self._waits if wait[0] == session), None):
            self._waits.remove(wait)
            self._check_waits("ENG-4", session)
            return self.do("await", "ENG-4", request=wait[1], expect={"message": {"content": content}})
        self._queues[session].append(content)
        return self._check_waits(rule, session)

    def _check_waits(self, rule: str, *sessions: str) -> None:
        self.do("settle")
        for session in sessions:
            self.do("engine.pending", rule, args={"session": session}, expect={"count": len(self._queues[session])})
        for _, name in self._waits:
            self.do("await", rule, request=name, waiting=True)

    def _add(self, session: Session) -> None:
        self._queues[self._sessions.add(session).id] = []

    def _pick(self, which: int) -> str:
        return list(self._queues)[which % len(self._queues)]
