"""Speaks Muster's adapter protocol: one JSON request on each line of stdin, one reply on each line of stdout."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import registry


def hello(protocol: int) -> dict[str, Any]:
    return {
        "protocol": 1,
        "name": "my port",
        "pid": os.getpid(),
        "profiles": ["registry"],
        # Cases that need anything else are skipped: "zones", "provisioning", "stop", "lone-surrogates".
        "capabilities": ["pid", "clock"],
        "extensions": [],
    }


HANDLERS: dict[str, Callable[..., dict[str, Any] | None]] = {
    "hello": hello,
    "registry.read": registry.read,
    "registry.find": registry.find,
    "registry.numbers": registry.numbers,
    "registry.age": registry.age,
    "registry.summary": registry.summary,
    "registry.add": registry.add,
    "registry.set": registry.set_tokens,
    "registry.move": registry.move,
}

replies, sys.stdout = sys.stdout, sys.stderr  # stdout is for replies alone

for line in sys.stdin:
    request = json.loads(line)
    reply: dict[str, Any]
    try:
        reply = {"result": HANDLERS[request["op"]](**request["args"]) or {}}
    except registry.Refusal as refusal:
        reply = {"refused": refusal.args[0]}
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps({"id": request["id"], **reply}), file=replies, flush=True)
