"""HTTP requests: good ones, with none or a few of their parts spoiled."""

from functools import partial
from itertools import count
from typing import Any, NamedTuple

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, just, sampled_from

from muster.core.dispatcher import api
from muster.core.dispatcher.messages import read_arguments
from muster.core.dispatcher.settings import read_settings
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Refusal
from muster_conformance.fuzz.choices import action
from muster_conformance.fuzz.drafts import Draft, runs
from muster_conformance.fuzz.targets import Example, Setting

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


def examples(setting: Setting) -> SearchStrategy[Example]:
    def changes(choices: dict[str, list[Any]]) -> SearchStrategy[dict[str, Any]]:
        pairs = [(name, value) for name, values in choices.items() for value in values]
        return st.lists(sampled_from(pairs), max_size=2).map(dict)

    files = sampled_from([{}] * 6 + [{"brief": " ", "briefFile": path} for path in _BRIEF_FILES])
    send = action(
        "send", sampled_from(_REQUESTS), changes(_HEADERS), st.builds(dict.__or__, changes(_ARGUMENTS), files)
    )
    optional: dict[str, SearchStrategy[Any]] = {"token": just(_TOKEN), "allowedOrigins": just(["https://page.example"])}
    settings = st.fixed_dictionaries({}, optional=optional)
    return runs(partial(_Model, setting), settings, actions=st.lists(send, min_size=8, max_size=16))


class _Model(Draft):
    def __init__(self, setting: Setting, settings: dict[str, Any]) -> None:
        super().__init__()
        self._has, self._settings, self._numbers = setting.has, settings, count()
        self.do("dispatcher.open", args={"settings": settings})
        self.do("dispatcher.listen", save={"port": "port"})
        self.do("dispatcher.worker", wid="Old")
        self.do("dispatcher.session", id="session-new", state="blank")
        files = {"workspaces/brief": "Count.", "private/key": "hunter2", "workspaces2/key": "hunter2"}
        self.do("write", files=files, links={"workspaces/link": "private/key", "workspaces/door": "private"})

    def send(self, good: _Request, odd_headers: dict[str, str | None], odd_arguments: dict[str, Any]) -> None:
        headers = {TOKEN_HEADER: _TOKEN, "Content-Type": "application/json", "Host": "127.0.0.1", **odd_headers}
        wid = f"W{next(self._numbers)}"
        body = {"wid": wid, "brief": "Count.", **odd_arguments} if good is _SPAWN else None
        rule = _broken_rule(good.line, headers, body, self._settings)
        if body and "briefFile" in body:
            body["briefFile"] = f"${{dir}}/{body['briefFile']}"
        exchange = partial(self.do, "dispatcher.http", request=good.line, headers=headers, json=body or good.body)
        if rule:
            exchange(rule, expect={"refused": True})
        elif good.status == 200:
            exchange(good.rule, expect={"status": 200, "json": good.answer})
        else:
            exchange(good.rule, expect={"refused": True} if good.rule == "DSP-46" else {"json": good.answer})
            if self._has("dispatcher-statuses"):  # it changes nothing, so it can be sent twice
                exchange("DSP-51", expect={"status": good.status})


def _broken_rule(line: str, headers: dict[str, Any], body: Any, settings: dict[str, Any]) -> str | None:
    present = {name.lower(): value for name, value in headers.items() if value is not None}
    try:
        api.check_access(
            line.split()[0], present, "127.0.0.1", read_settings({"workerBase": "/", **settings}), is_open=True
        )
        if body:
            read_arguments(body, api.SPAWN.takes)
    except Refusal as refusal:
        return {"bad-token": "DSP-47", "bad-input": "DSP-6"}.get(refusal.code, "DSP-48")
    return "DSP-49" if body and not _BRIEF_FILES.get(body.get("briefFile", ""), True) else None
