"""`python command_adapter.py COMMAND` is an adapter whose port is a plain command.

For each `lock.add` it has the shell run the command, with `{table}` and `{wid}` filled in. Exit status 0 acknowledges
the row. Any other is an error and not a refusal, since nothing says that the table is then as it was.
"""

import ctypes
import json
import os
import shlex
import signal
import sys
import time

LEAVES_A_PROCESS = "left a process running"

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1


def add(command: str, table: str, wid: str) -> dict[str, object]:
    script = command.replace("{table}", shlex.quote(table)).replace("{wid}", shlex.quote(wid))
    streams = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
    ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
    shell = os.posix_spawn(
        "/bin/sh", ["sh", "-c", script], os.environ, file_actions=streams, setsigdef=ignored_by_python
    )
    status = os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1])
    if has_children():
        # The suite tells the two apart: a helper that is on its way out, and one that goes on to write the table.
        print(json.dumps({"call": 1, "op": "exited", "args": {}}), flush=True)
        deadline = time.monotonic() + _GRACE_SECONDS
        while has_children():
            if time.monotonic() > deadline:
                return {"error": LEAVES_A_PROCESS}
            time.sleep(0.002)
    return {"error": f"exit status {status}"} if status else {"result": {}}


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def main(command: str) -> None:
    # What the command leaves behind becomes a child of ours, so that we know of it and the suite may inspect it.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, object]
        if request["op"] == "hello":
            reply = {"result": {"protocol": 1, "name": command, "pid": os.getpid(), "profiles": ["lock"]}}
        else:
            reply = add(command, request["args"]["path"], request["args"]["wid"])
        print(json.dumps({"id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
