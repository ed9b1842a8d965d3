"""The reference's adapter, altered: `altered_adapter.py CODE` runs CODE on each `request` and its `reply`."""

import json
import subprocess
import sys
import threading

reference = subprocess.Popen(
    [sys.executable, "-P", "-m", "muster_tools.adapter"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
)
requests = {}


def forward():
    for line in sys.stdin.buffer:
        request = json.loads(line)
        requests[request.get("id")] = request
        reference.stdin.write(line)
        reference.stdin.flush()
    reference.stdin.close()


threading.Thread(target=forward, daemon=True).start()
for line in reference.stdout:
    reply = json.loads(line)
    if "id" in reply:
        request = requests[reply["id"]]
        names = {"op": request["op"], "args": request["args"], "reply": reply, "result": reply.get("result")}
        exec(sys.argv[1], names | {"hello": names["result"] if request["op"] == "hello" else {}})
    print(json.dumps(reply), flush=True)
