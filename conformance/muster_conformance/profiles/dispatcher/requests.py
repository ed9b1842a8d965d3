"""The fuzzer's HTTP requests: good ones, with none or a few of their parts spoiled."""

from functools import partial
from typing import Any, NamedTuple

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.dispatcher import api
from muster.core.dispatcher.messages import read_arguments
from muster.core.dispatcher.settings import read_settings
from muster.core.refusal import Refusal
from muster_conformance.fuzz.targets import Check, Example, Setting, without_each

_TOKEN = "open-sesame"
_HEADERS: dict[str, list[Any]] = {
    api.TOKEN_HEADER: [None, "", _TOKEN[:-1], _TOKEN + "!", _TOKEN.upper()],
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
_SETUP: list[dict[str, Any]] = [
    {"do": "dispatcher.listen", "save": {"port": "port"}},
    {"do": "dispatcher.worker", "wid": "Old"},
    {"do": "dispatcher.session", "id": "session-new", "state": "blank"},
    {
        "do": "write",
        "files": {"workspaces/brief": "Count.", "private/key": "hunter2", "workspaces2/key": "hunter2"},
        "links": {"workspaces/link": "private/key", "workspaces/door": "private"},
    },
]


class Call(NamedTuple):
    """A good request, and how `rule` has it answered. A spawn with no `body` gets a new wid, and may be spoiled."""

    line: str
    body: dict[str, Any] | None = None
    answer: dict[str, Any] = {"ok": True}
    status: int = 200
    rule: str = "DSP-46"


def _preset(session: str, **answer: Any) -> Call:
    body = {"sessionId": session, "agentPreset": "code"}
    return Call("POST /preset", body, answer, 200 if answer["ok"] else 409, "DSP-50")


_SPAWN = Call("POST /spawn")
_CALLS = [
    *[_SPAWN] * 8,
    Call("POST /spawn", {"wid": "Old", "brief": "Count."}, {"ok": False, "step": "validate"}, 409, "DSP-7"),
    Call("GET /presets"),
    Call("GET /usage?wid=Old&sessionId=session-boss", answer={"ok": True, "sessionId": "session-boss"}),
    Call("GET /usage?wid=Nobody", answer={"ok": False}, status=404),
    Call("POST /archive", {"wid": "Old"}, {"ok": True, "sessionId": "session-Old"}),
    Call("POST /archive", {"sessionId": "session-lost"}, {"ok": False}, 502),
    _preset("session-new", ok=True, agentPreset="code"),
    _preset("session-Old", ok=False, code="agent-preset-locked"),
    _preset("session-lost", ok=False, code="agentPreset.select-refused"),
]

# A call, changes to its headers, and changes to the arguments of a spawn.
Request = tuple[Call, dict[str, str | None], dict[str, Any]]


def requests(setting: Setting) -> SearchStrategy[Example]:
    def changes(choices: dict[str, list[Any]]) -> SearchStrategy[dict[str, Any]]:
        pairs = [(name, value) for name, values in choices.items() for value in values]
        return st.lists(sampled_from(pairs), max_size=2).map(dict)

    files = sampled_from([{}] * 6 + [{"brief": " ", "briefFile": path} for path in _BRIEF_FILES])
    request = st.tuples(sampled_from(_CALLS), changes(_HEADERS), st.builds(dict.__or__, changes(_ARGUMENTS), files))
    settings = st.fixed_dictionaries(
        {}, optional={"token": st.just(_TOKEN), "allowedOrigins": st.just(["https://page.example"])}
    )
    return st.builds(
        partial(_example, setting.has("dispatcher-statuses")), settings, st.lists(request, min_size=8, max_size=16)
    )


def _example(has_statuses: bool, settings: dict[str, Any], sent: list[Request]) -> Example:
    checks = [Check(step) for step in ({"do": "dispatcher.open", "args": {"settings": settings}}, *_SETUP)]
    for number, (call, spoiled, changed) in enumerate(sent):
        headers = {api.TOKEN_HEADER: _TOKEN, "Content-Type": "application/json", "Host": "127.0.0.1", **spoiled}
        body = {"wid": f"W{number}", "brief": "Count.", **changed} if call is _SPAWN else None
        rule = _broken_rule(call.line, headers, body, settings)
        if body and "briefFile" in body:
            body["briefFile"] = f"${{dir}}/{body['briefFile']}"
        step = {"do": "dispatcher.http", "request": call.line, "headers": headers, "json": body or call.body}
        if rule:
            checks.append(Check(step | {"expect": {"refused": True}}, rule))
        elif call.status == 200:
            checks.append(Check(step | {"expect": {"status": 200, "json": call.answer}}, call.rule))
        else:  # it changes nothing, so it can be sent twice
            expect = {"refused": True} if call.rule == "DSP-46" else {"json": call.answer}
            checks.append(Check(step | {"expect": expect}, call.rule))
            checks += [Check(step | {"expect": {"status": call.status}}, "DSP-51")] * has_statuses
    return Example(checks, None, lambda: (_example(has_statuses, settings, fewer) for fewer in without_each(sent)))


def _broken_rule(line: str, headers: dict[str, Any], body: Any, settings: dict[str, Any]) -> str | None:
    present = {name.lower(): value for name, value in headers.items() if value is not None}
    try:
        api.check_access(line.split()[0], present, "127.0.0.1", read_settings({"workerBase": "/", **settings}))
        if body:
            read_arguments(body, api.SPAWN.takes)
    except Refusal as refusal:
        return {"bad-token": "DSP-47", "bad-input": "DSP-6"}.get(refusal.code, "DSP-48")
    return "DSP-49" if body and not _BRIEF_FILES.get(body.get("briefFile", ""), True) else None
