"""HTTP requests: good ones, with at most one part spoiled, since a second defect would hide the first."""

from typing import Any, NamedTuple

from muster.core.dispatcher import api
from muster.core.dispatcher.messages import read_arguments
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Refusal
from muster_conformance.fuzz.draw import Draw
from muster_conformance.profiles.dispatcher.fuzz.model import DispatcherModel
from muster_conformance.profiles.dispatcher.messages import Listen
from muster_conformance.profiles.dispatcher.steps.http import Exchange
from muster_conformance.profiles.dispatcher.steps.workers import AddWorker, SetSession
from muster_conformance.steps.files import Write

_TOKEN = "open-sesame"
_HEADERS: dict[str, list[Any]] = {
    TOKEN_HEADER: [None, "", _TOKEN[:-1], _TOKEN + "!", _TOKEN.upper()],
    "Content-Type": [None, "text/plain", "text/plain; x=application/json", "application/json;charset=UTF-8"],
    "Origin": ["null", "https://page.example", "https://page.example.org"],
    "Host": ["localhost", "[::1]:80", "page.example", "127.0.0.1.page.example"],
    "Sec-Fetch-Site": ["cross-site", "same-origin"],
    "X-Forwarded-For": ["192.0.2.1"],
}
_ARGUMENTS: dict[str, list[Any]] = {
    "wid": [None, 7, ["W1"]],
    "title": [None, " ", 7, {}],
    "autoDelete": [None, True, "false", 0],
    "reportTo": [None, "", False],
}
# Each path below the case's folder, and whether it leads to a brief that may be read.
_BRIEF_FILES = {
    "workspaces/brief": True,
    "workspaces/../workspaces/brief": True,
    "workspaces/../private/key": False,
    "workspaces/link": False,
    "workspaces/door/key": False,
    "workspaces2/key": False,
    "private/key": False,
}


class _Request(NamedTuple):
    """A good request, and how `rule` has it answered. A spawn with no `body` gets a new wid, and may be spoiled."""

    line: str
    body: dict[str, Any] | None = None
    answer: dict[str, Any] = {"ok": True}
    status: int = 200
    rule: str = "DSP-46"


def _preset(session: str, **answer: Any) -> _Request:
    body = {"sessionId": session, "agentPreset": "code"}
    return _Request("POST /preset", body, answer, 200 if answer["ok"] else 409, "DSP-50")


_SPAWN = _Request("POST /spawn")
_REQUESTS = [
    *[_SPAWN] * 8,
    _Request("POST /spawn", {"wid": "Old", "brief": "Count."}, {"ok": False, "step": "validate"}, 409, "DSP-7"),
    _Request("GET /presets"),
    _Request("GET /usage?wid=Old&sessionId=session-boss", answer={"ok": True, "sessionId": "session-boss"}),
    _Request("GET /usage?wid=Nobody", answer={"ok": False}, status=404),
    _Request("POST /archive", {"wid": "Old"}, {"ok": True, "sessionId": "session-Old"}),
    _Request("POST /archive", {"sessionId": "session-lost"}, {"ok": False}, 502),
    _preset("session-new", ok=True, agentPreset="code"),
    _preset("session-Old", ok=False, code="agent-preset-locked"),
    _preset("session-lost", ok=False, code="agentPreset.select-refused"),
]


class Requests(DispatcherModel):
    rule = "DSP-46"
    needs = ("dispatcher-http",)
    independent = True

    def run(self, draw: Draw) -> None:
        self.open({"token": draw.pick(["", _TOKEN, _TOKEN]), **draw.some(allowedOrigins=[["https://page.example"]])})
        self.ask(Listen(), save={"port": "port"})
        self.do(AddWorker(wid="Old"))
        self.do(SetSession(id="session-new", state="blank"))
        files = {"workspaces/brief": "Count.", "private/key": "hunter2", "workspaces2/key": "hunter2"}
        self.do(Write(files=files, links={"workspaces/link": "private/key", "workspaces/door": "private"}))
        for number, each in enumerate(draw.several(8, 16)):
            self._send(each, f"W{number}")

    def _send(self, draw: Draw, wid: str) -> None:
        good = draw.pick(_REQUESTS)
        headers: dict[str, Any] = {TOKEN_HEADER: _TOKEN, "Content-Type": "application/json", "Host": "127.0.0.1"}
        body = {"wid": wid, "brief": "Count."} if good is _SPAWN else good.body
        spoiled = draw.weighted({"nothing": 2, "header": 4, "argument": 2, "briefFile": 2})
        if spoiled == "header":
            headers |= _odd(draw, _HEADERS)
        if spoiled == "argument" and body and good is _SPAWN:
            body |= _odd(draw, _ARGUMENTS)
        rule = self._broken_rule(good, headers, body)
        if spoiled == "briefFile" and body and good is _SPAWN:
            path = draw.pick(list(_BRIEF_FILES))
            body |= {"brief": " ", "briefFile": f"${{dir}}/{path}"}
            rule = None if _BRIEF_FILES[path] else "DSP-49"

        def exchange(rule: str, **expect: Any) -> None:
            self.do(Exchange(request=good.line, headers=headers, json=body, expect=expect), rule)

        if rule or (good.status != 200 and good.rule == "DSP-46"):
            exchange(rule or good.rule, refused=True)
        elif good.status == 200:
            exchange(good.rule, status=200, json=good.answer)
        else:
            exchange(good.rule, json=good.answer)
        if not rule and good.status != 200 and self.has("dispatcher-statuses"):
            exchange("DSP-51", status=good.status)  # it changed nothing, so it can be sent twice

    def _broken_rule(self, good: _Request, headers: dict[str, Any], body: Any) -> str | None:
        """Asks the core whether it refuses the headers or a spawn's arguments, and names the requirement if so."""
        present = {name.lower(): value for name, value in headers.items() if value is not None}
        try:
            api.check_access(good.line.split()[0], present, "127.0.0.1", self.settings, is_open=True)
            if good is _SPAWN:
                read_arguments(body, api.SPAWN.takes)
        except Refusal as refusal:
            return {"bad-token": "DSP-47", "bad-input": "DSP-6"}.get(refusal.code, "DSP-48")
        return None


def _odd(draw: Draw, choices: dict[str, list[Any]]) -> dict[str, Any]:
    """Draws one name, with one of its odd values."""
    return draw.pick([{name: value} for name, values in choices.items() for value in values])
