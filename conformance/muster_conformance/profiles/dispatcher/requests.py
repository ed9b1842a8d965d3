"""The fuzzer's HTTP requests: good ones, with none or a few of their parts spoiled."""

from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.dispatcher import api
from muster.core.dispatcher.messages import read_arguments
from muster.core.dispatcher.settings import read_settings
from muster.core.refusal import Refusal
from muster_conformance.fuzz.targets import Check, Example, without_each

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
    "workspaces2/key": False,
    "private/key": False,
}
_SETUP: list[dict[str, Any]] = [
    {"do": "dispatcher.listen", "save": {"port": "port"}},
    {"do": "dispatcher.worker", "wid": "Old"},
    {
        "do": "write",
        "files": {"workspaces/brief": "Count.", "private/key": "hunter2", "workspaces2/key": "hunter2"},
        "links": {"workspaces/link": "private/key"},
    },
]

# The request line, changes to its headers, and changes to the arguments of a spawn.
Request = tuple[str, dict[str, str | None], dict[str, Any]]


def requests() -> SearchStrategy[Example]:
    def changes(choices: dict[str, list[Any]]) -> SearchStrategy[dict[str, Any]]:
        pairs = [(name, value) for name, values in choices.items() for value in values]
        return st.lists(sampled_from(pairs), max_size=2).map(dict)

    files = sampled_from([{}] * 6 + [{"brief": " ", "briefFile": path} for path in _BRIEF_FILES])
    line = sampled_from(["POST /spawn", "POST /spawn", "GET /presets", "GET /usage?wid=Old&sessionId=session-boss"])
    request = st.tuples(line, changes(_HEADERS), st.builds(dict.__or__, changes(_ARGUMENTS), files))
    settings = st.fixed_dictionaries(
        {}, optional={"token": st.just(_TOKEN), "allowedOrigins": st.just(["https://page.example"])}
    )
    return st.builds(_example, settings, st.lists(request, min_size=8, max_size=16))


def _example(settings: dict[str, Any], sent: list[Request]) -> Example:
    checks = [Check(step) for step in ({"do": "dispatcher.open", "args": {"settings": settings}}, *_SETUP)]
    for number, (line, spoiled, changed) in enumerate(sent):
        headers = {api.TOKEN_HEADER: _TOKEN, "Content-Type": "application/json", "Host": "127.0.0.1", **spoiled}
        body = {"wid": f"W{number}", "brief": "Count.", **changed} if line == "POST /spawn" else None
        rule = _broken_rule(line, headers, body, settings)
        if body and "briefFile" in body:
            body["briefFile"] = f"${{dir}}/{body['briefFile']}"
        answer = {"ok": True, "sessionId": "session-boss"} if "usage" in line else {"ok": True}
        expect = {"refused": True} if rule else {"status": 200, "json": answer}
        step = {"do": "dispatcher.http", "request": line, "headers": headers, "json": body, "expect": expect}
        checks.append(Check(step, rule or "DSP-46"))
    return Example(checks, None, lambda: (_example(settings, fewer) for fewer in without_each(sent)))


def _broken_rule(line: str, headers: dict[str, Any], body: Any, settings: dict[str, Any]) -> str | None:
    present = {name.lower(): value for name, value in headers.items() if value is not None}
    try:
        api.check_access(line.split()[0], present, "127.0.0.1", read_settings({"workerBase": "/", **settings}))
        if body:
            read_arguments(body, api.SPAWN.takes)
    except Refusal as refusal:
        return {"bad-token": "DSP-47", "bad-input": "DSP-6"}.get(refusal.code, "DSP-48")
    return "DSP-49" if body and not _BRIEF_FILES.get(body.get("briefFile", ""), True) else None
