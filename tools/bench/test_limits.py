"""Each stated limit, under caps on memory and processor time: at the limit the job is done, and past it refused."""

import json
import os
import resource
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

MIB = 1 << 20
ROW = "W{}\t2026-03-01_11:00:07Z\tRUNNING\tproc=4000 state=idle brief=" + "核对账单" * 18 + "\n"
ADAPTER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {"protocol": 1, "name": "wordy", "pid": os.getpid(), "profiles": ["registry"], "rows": []}
    reply = json.dumps({"id": request["id"], "result": result})
    print(reply.ljust(int(sys.argv[1]) * (request["op"] != "hello")), flush=True)
"""
FRAME = """
import sys
from muster.core.connection import Connection
sender, size = Connection("W", "worker"), int(sys.argv[1])
frame = sender.send("event", "R", kind="text", data="")
receiver = Connection("W", "supervisor")
received = receiver.feed(size.to_bytes(4)) + receiver.feed(frame[4:].ljust(min(size, 1 << 21)))
sys.exit(receiver.failure.code if receiver.failure else len(received) - 1)
"""
MAILBOX = """
import sys
from muster.runtime.engine.mailbox import Mailbox, Message
mailbox = Mailbox()
for number in range(int(sys.argv[1])):
    mailbox.send("host", Message(f"{number:1000}"))
"""
SIDECAR = """
import sys
from pathlib import Path
from muster.runtime.dispatcher.sidecars import Sidecars
sidecars = Sidecars(Path(sys.argv[1]))
text = sidecars.read_brief(sys.argv[2], None) if sys.argv[2:] else sidecars.read("W1")[".brief"]
sys.exit(len(text) != Path(sys.argv[1], "W1/.brief").stat().st_size)
"""
LOG = """
import sys
from muster.runtime.logs import Log
log = Log(sys.argv[1])
for _ in range(20_000):
    log.append(0, "x" * 3000)
"""


def cap(mebibytes, seconds, pid=0):
    resource.prlimit(pid, resource.RLIMIT_DATA, (mebibytes * MIB,) * 2)
    resource.prlimit(pid, resource.RLIMIT_CPU, (seconds,) * 2)


@pytest.fixture
def capped(figure, tmp_path):
    """Runs Python with these arguments. It has to succeed, or else to fail with the words of `refusal`."""

    def run(label, *arguments, mebibytes=64, seconds=2, refusal=None):
        def work():
            began, command = time.monotonic(), [sys.executable, *map(str, arguments)]
            with open(tmp_path / "printed", "w+") as printed:
                output = printed if refusal else subprocess.DEVNULL
                limit = partial(cap, mebibytes, seconds)
                status = subprocess.call(command, stdout=output, stderr=printed, preexec_fn=limit)
                printed.seek(0)
                text = printed.read()
            assert (status > 0 and refusal in text) if refusal else status == 0, text
            return f"{time.monotonic() - began:>10.2f} s  {'refused' if refusal else 'done'} within {mebibytes} MiB"

        figure(label, work)

    return run


def write_table(path, size):
    with path.open("wb") as file:
        for number in range(size // 290):
            file.write(ROW.format(number).encode())
        file.write(b"last\t2026-03-01_11:00:07Z\tDONE\tbrief=".ljust(size - file.tell() - 1, b"x") + b"\n")
    assert path.stat().st_size == size
    return path


@pytest.fixture(scope="module")
def full_table(tmp_path_factory):
    yield (path := write_table(tmp_path_factory.mktemp("full") / "registry.tsv", 512 * MIB))
    path.unlink()


COMMANDS = {
    "row set": "row set {} W7 state=busy --pid=4000",
    "lint": "lint {}",
    "show": "show {}",
    "show --json": "show {} --json",
    "explain": "explain {}",
}


@pytest.mark.parametrize("name", ["row set", *(pytest.param(n, marks=pytest.mark.slow) for n in [*COMMANDS][1:])])
def test_a_table_at_its_limit(capped, full_table, name):
    words = [word.format(full_table) for word in COMMANDS[name].split()]
    capped(f"muster {name}, 512 MiB", "-m", "muster_tools", *words, mebibytes=4 * 512, seconds=200)


def test_a_row_that_would_pass_the_limit(capped, full_table):
    arguments = "-m", "muster_tools", "row", "add", full_table, "new"
    capped("muster row add, 512 MiB", *arguments, mebibytes=4 * 512, seconds=20, refusal="512 MiB at most")
    assert full_table.stat().st_size == 512 * MIB


@pytest.mark.parametrize("name", COMMANDS)
def test_a_table_past_its_limit(capped, tmp_path, name):
    (path := tmp_path / "registry.tsv").touch()
    os.truncate(path, 512 * MIB + 1)
    words = [word.format(path) for word in COMMANDS[name].split()]
    capped(f"muster {name}, one byte more", "-m", "muster_tools", *words, refusal="512 MiB at most")


def test_an_endless_table(capped):
    arguments = "-m", "muster_tools", "lint", "/dev/zero"
    capped("muster lint, an endless stream", *arguments, mebibytes=576, seconds=5, refusal="512 MiB at most")


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize("command", ["fixtures record {0} {0}.json", "fuzz --profile=registry --seconds=1 --corpus={}"])
def test_a_sample(capped, tmp_path, command, excess):
    path = write_table(tmp_path / "sample.tsv", 16 * MIB + excess)
    words = [word.format(path) for word in command.split()]
    caps = {"mebibytes": 128, "refusal": "16 MiB at most"} if excess else {"mebibytes": 768, "seconds": 60}
    capped(f"muster {words[0]}, a sample of 16 MiB + {excess}", "-m", "muster_tools", *words, **caps)


@pytest.mark.parametrize("excess", [0, 1])
def test_an_adapters_line(capped, excess):
    command = "check", "-k", "registry/lines/empty/no-bytes", "--", sys.executable, "-c", ADAPTER, 64 * MIB + excess
    label, refusal = f"An adapter's line of 64 MiB + {excess}", "over 64 MiB" if excess else None
    capped(label, "-m", "muster_tools", *command, mebibytes=384, seconds=10, refusal=refusal)


@pytest.mark.parametrize("size", [MIB, MIB + 1, 2**32 - 1])
def test_a_frame(capped, size):
    capped(f"A frame of {size:,} bytes", "-c", FRAME, size, refusal="too-long" if size > MIB else None)


@pytest.mark.parametrize("messages", [10_000, 10_001])
def test_a_mailbox(capped, messages):
    refusal = "10000 unread messages" if messages > 10_000 else None
    capped(f"{messages:,} unread messages", "-c", MAILBOX, messages, refusal=refusal)


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize(("name", "limit", "refusal"), [("briefFile", 1, "1 MiB"), ("sidecar", 256, "268,435,456")])
def test_a_brief_on_disk(capped, tmp_path, name, limit, refusal, excess):
    (brief := tmp_path / "W1/.brief").parent.mkdir()
    brief.write_bytes(b"x" * (limit * MIB + excess))
    caps = {"refusal": refusal} if excess else {"mebibytes": 64 + 2 * limit}
    capped(f"A {name} of {limit} MiB + {excess}", "-c", SIDECAR, tmp_path, *[brief] * (name == "briefFile"), **caps)
    brief.unlink()


def test_a_log(capped, tmp_path):
    capped("60 MB of events into a log", "-c", LOG, tmp_path / "logs/alerts.log", seconds=10)
    sizes = {file.name: file.stat().st_size for file in (tmp_path / "logs").iterdir()}
    assert sizes.keys() == {"alerts.log", "alerts.log.1"}
    assert 5 * MIB <= max(sizes.values()) < 5 * MIB + 3000


def test_the_server(figure, serve):
    server = serve("--", "sh")
    cap(384, 30, server.process.pid)  # its workers inherit this

    def outcome(wid, script):
        server.ask("/spawn", wid=wid, brief=script)
        return server.receipt(wid)

    def work():
        for size, code in (MIB, None), (MIB + 1, "too-large"), (400 * MIB, "too-large"):
            body = {"wid": "W", "brief": "true", "title": ""}
            body["title"] = " " * (size - len(json.dumps(body)))
            assert server.ask("/spawn", **body).get("code") == code
        assert "_DONE" in outcome("A", f"yes | head -c {2 * MIB}")
        assert "left out" not in server.report("A")
        assert "_DONE" in outcome("B", f"yes | head -c {2 * MIB + 1}")
        assert "[1 bytes are left out" in server.report("B")
        assert "_DONE" in outcome("C", f"yes | head -c {1024 * MIB}; yes | head -c {1024 * MIB} >&2")

        server.ask("/spawn", wid="E", brief="sleep 300")
        server.until("/output?wid=E", lambda answer: answer["text"])
        assert [server.ask("/message", wid="E", text="x" * 1_000_000)["ok"] for _ in range(101)].index(False) == 100
        server.ask("/delete", wid="E")

        log = server.base / "sessions" / server.row("C").get("sess") / "output.log"
        assert 32 * MIB <= log.stat().st_size < 33 * MIB
        return f"{psutil.Process(server.process.pid).memory_info().rss // MIB:>10} MiB afterwards, within 384 MiB"

    figure("The server at and past its limits on bodies, output and mail", work)
