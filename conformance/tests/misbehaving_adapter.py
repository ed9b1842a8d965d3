"""An adapter that misbehaves as its first argument says, on requests for the stamp "bad"."""

import json
import os
import subprocess
import sys
import threading

MODE = sys.argv[1]
child = subprocess.Popen(
    ["sleep", "300"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
)
with open("pids", "a") as pids:
    print(os.getpid(), child.pid, file=pids)


def say(message):
    print(json.dumps(message), flush=MODE != "no-flush")


def misbehave(request):
    print("about to \x1b[31mmisbehave", file=sys.stderr, flush=True)
    match MODE:
        case "exit":
            sys.exit(3)
        case "hang":
            threading.Event().wait()
        case "echo":
            say(request)
        case "prose":
            print("listening on port 80", flush=True)
        case "flood" | "flood-stderr":
            while True:
                os.write(1 if MODE == "flood" else 2, b"x" * 65536)
        case "nested":
            print("[" * 100_000, flush=True)
        case "wrong-id":
            say({"id": 999, "result": {}})
        case "no-outcome":
            say({"id": request["id"]})
        case "wrong-shape":
            say({"id": request["id"], "result": {"at": "noon"}})
        case "throw":
            say({"id": request["id"], "error": "TypeError: x is undefined"})
        case "unknown-callback":
            say({"call": 1, "op": "registry.read", "args": {}})


sys.stdout.reconfigure(write_through=False, line_buffering=False)
for line in sys.stdin:
    request = json.loads(line)
    if request["args"].get("stamp") == "bad" or sys.argv[2:] == ["at-hello"]:
        misbehave(request)
    elif request["op"] == "hello":
        greeting = {
            "protocol": 2 if MODE == "future" else 1,
            "name": MODE,
            "pid": os.getpid(),
            "profiles": ["registry"],
        }
        say({"id": request["id"], "result": greeting})
    else:
        say({"id": request["id"], "result": {}})
