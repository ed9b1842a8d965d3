"""The server's soak. It takes minutes, so it runs only when MUSTER_SOAK gives a seed: `make soak` runs five."""

import os
import random
import resource
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import psutil
import pytest

from muster import parse_table

SPAWNS = 300
PAUSE_SECONDS = 20

# A task is a shell script, which leaves a file when it begins, and another just before it exits with 0.
BEHAVIOURS = {
    "plain": "sleep 0.3",
    "slow": "sleep 25",
    "forks": "timeout 600 sleep 600 & setsid sleep 600 & (setsid sleep 600 &); sleep 1",
    "floods": r"yes | head -c 3000000; yes | head -c 3000000 >&2; printf '\351'",
    "ignores-sigterm": "trap '' TERM; (setsid sleep 600 &); sleep 2",
    "fails": "sleep 0.3; exit 3",
    "hangs": "trap '' TERM; setsid sleep 600 & sleep 600",
}
SCRIPT = """mkdir began/$MUSTER_WID || mkdir twice/$MUSTER_WID
{}
echo "the reply of $MUSTER_WID"; mkdir succeeded/$MUSTER_WID"""
COMMAND = "--", "sh"
PROGRAM = """
import asyncio
from muster.runtime.worker import run_worker
async def agent(turn):
    with open(f"output/{turn.request_id}", "w+b") as output:
        task = await asyncio.create_subprocess_shell(turn.text, stdout=output)
        if await task.wait():
            raise RuntimeError("the script failed")
        output.seek(0)
        return output.read().decode(errors="replace")
run_worker(agent)
"""


class Soak:
    """Three servers on one folder, of which the last runs worker programs, and the mishaps that befall them."""

    def __init__(self, serve, seed):
        self.chance = random.Random(seed)
        self.kinds = [COMMAND, COMMAND, ("--max-workers=40", "--frames", "--", sys.executable, "-c", PROGRAM)]
        self.start = lambda place: serve(*self.kinds[place], SOAK_MARK=self.mark)
        self.mark = f"{os.getpid()}-{seed}"
        self.servers = [self.start(place) for place in range(3)]
        self.acknowledged = {}  # the server of each wid
        self.hanging, self.harmed, self.killed_servers = set(), set(), set()
        self.mishaps = Counter()
        self.is_over = threading.Event()

    def spawn(self, number):
        """Tries one server after another, each with a new wid, until one acknowledges the spawn."""
        chance = random.Random(f"{self.chance.random()}")
        [behaviour] = chance.choices(list(BEHAVIOURS), [6, 2, 3, 2, 3, 1, 1])
        for attempt in range(200):
            server, wid = chance.choice(self.servers), f"W{number}x{attempt}"
            with suppress(OSError, HTTPException):
                if server.ask("/spawn", wid=wid, brief=SCRIPT.format(BEHAVIOURS[behaviour]))["ok"]:
                    self.acknowledged[wid] = server
                    if behaviour == "hangs":
                        self.hanging.add(wid)
                    time.sleep(chance.uniform(0, 2))
                    return
            time.sleep(0.3)
        raise AssertionError("no server takes a spawn")

    def make_mishaps(self, place):
        """Puts the server in this place through each mishap, in a random order, again and again."""
        chance = random.Random(f"{self.chance.random()}")
        mishaps = [self.pause, self.fill_disk, self.use_up_descriptors, self.kill_a_worker, self.cancel_a_worker]
        while not self.is_over.is_set():
            for mishap in chance.sample(mishaps, len(mishaps)) + [self.kill_server] * (place != 0):
                if self.is_over.wait(chance.uniform(1, 4)):
                    return
                mishap(place, chance)
                self.mishaps[mishap.__name__] += 1

    def pause(self, place, _):
        self.servers[place].process.send_signal(signal.SIGSTOP)
        time.sleep(PAUSE_SECONDS)
        self.servers[place].process.send_signal(signal.SIGCONT)

    def fill_disk(self, place, chance):
        self._limit(place, resource.RLIMIT_FSIZE, chance.choice([0, 100, 5000, 20_000]))

    def use_up_descriptors(self, place, _):
        self._limit(place, resource.RLIMIT_NOFILE, 3)

    def _limit(self, place, kind, value):
        """Lowers a limit of the server's for three seconds. A helper that it starts meanwhile would inherit that."""
        server = psutil.Process(self.servers[place].process.pid)
        before = server.rlimit(kind)
        server.rlimit(kind, (value, before[1]))
        time.sleep(3)
        server.rlimit(kind, before)
        for process in server.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(kind, before)

    def kill_a_worker(self, place, chance):
        with suppress(psutil.Error, IndexError):
            descendants = psutil.Process(self.servers[place].process.pid).children(recursive=True)
            victim = chance.choice([each for each in descendants if "MUSTER_WID" in each.environ()])
            self.harmed.add(victim.environ()["MUSTER_WID"])
            parent = victim.parent()
            is_root = "MUSTER_WID" not in parent.environ()
            (parent if is_root and parent.children() == [victim] and chance.random() < 0.5 else victim).kill()

    def cancel_a_worker(self, place, chance):
        if recent := [wid for wid, server in list(self.acknowledged.items()) if server is self.servers[place]][-3:]:
            self.harmed.add(wid := chance.choice(recent))
            self.servers[place].ask("/cancel", wid=wid)

    def kill_server(self, place, _):
        self.killed_servers.add(victim := self.servers[place])
        victim.process.kill()
        self.servers[place] = self.start(place)

    def processes(self):
        """Gives the command of each process that a server of this soak started, or that descends from one."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SOAK_MARK") == self.mark:
                    found.append(process.cmdline())
        return found


@pytest.mark.skipif("MUSTER_SOAK" not in os.environ or sys.platform != "linux", reason="`make soak` runs it, on Linux")
def test_no_result_is_lost_and_no_process_is_left(serve, muster, eventually, tmp_path):
    for folder in "began", "twice", "succeeded", "output":
        (tmp_path / folder).mkdir()
    soak = Soak(serve, os.environ["MUSTER_SOAK"])
    with ThreadPoolExecutor(3) as troublemakers, ThreadPoolExecutor(6) as clients:
        troubles = [troublemakers.submit(soak.make_mishaps, place) for place in range(3)]
        try:
            list(clients.map(soak.spawn, range(SPAWNS)))
        finally:
            soak.is_over.set()
        for trouble in troubles:
            trouble.result()

    for wid in soak.hanging:
        if soak.acknowledged[wid] not in soak.killed_servers and soak.chance.random() < 0.2:
            soak.acknowledged[wid].ask("/cancel", wid=wid)  # the others are left to the shutdown
    first, table = soak.servers[0], soak.servers[0].base / "registry.tsv"
    ending = set(soak.acknowledged) - soak.hanging
    eventually(lambda: ending <= {row.wid for row in parse_table(table.read_bytes()).rows if row.get("ended_at")})
    assert [server.stop() for server in soak.servers] == [0, 0, 0]
    eventually(lambda: not soak.processes())

    rows = parse_table(table.read_bytes()).rows
    receipts = [line.split()[1] for line in muster("workers", "--base", first.base, "receipts").stdout.splitlines()]
    assert (len(soak.acknowledged), len(soak.mishaps)) == (SPAWNS, 6)
    assert (muster("lint", table).stdout, os.listdir(tmp_path / "twice")) == ("", [])
    assert {row.status for row in rows} == {"DONE", "FAILED"}
    owed = []
    for wid, server in soak.acknowledged.items():
        [row] = [row for row in rows if row.wid == wid]
        assert [each for each in receipts if each.startswith(f"WORKER_{wid}_")] == [f"WORKER_{wid}_{row.status}"]
        has_succeeded = (tmp_path / "succeeded" / wid).exists()
        if has_succeeded and server not in soak.killed_servers and wid not in soak.harmed:
            owed.append(wid)
            assert (wid, row.status, row.get("fail")) == (wid, "DONE", None)
        if row.status == "DONE" and wid not in soak.harmed:
            assert (wid, has_succeeded, f"the reply of {wid}\n" in first.report(wid)) == (wid, True, True)
    assert len(owed) > SPAWNS // 6
    reasons = Counter((row.get("fail") or "DONE")[:45] for row in rows)
    print(f"\n{len(owed)} tasks succeeded under a server that lived on; {dict(soak.mishaps)}; {dict(reasons)}")
