"""Confirms, with no gate, each race that `muster explore` finds in the writers beside this file.

`python confirm.py PYTHON` runs in Muster's environment. It needs npm's proper-lockfile and lockfile on NODE_PATH, and
a PYTHON that has filelock. Each writer stops itself where HOLD says, and the script fails unless the harm comes about.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
WRITERS = {
    "proper-lockfile": ["node", HERE / "add.cjs", "proper-lockfile"],
    "lockfile": ["env", "FILETIME=mtime", "node", HERE / "add.cjs", "lockfile"],
    "FileLock": [sys.argv[1], HERE / "add.py", "FileLock"],
    "SoftFileLock": [sys.argv[1], HERE / "add.py", "SoftFileLock"],
    "flock on another file": [HERE / "add.sh", "flock"],
    "flock on the lock": [HERE / "add.sh", "lock"],
}
# `muster row add`, which stops itself as it is about to remove the lock, or to save.
REFERENCE = """
import os, sys
def hold(event, arguments):
    point = {"os.remove": "break", "os.rename": "save"}.get(event)
    if point and point == os.environ.get("HOLD") and (point == "save" or arguments[0].endswith(".lock")):
        del os.environ["HOLD"]
        print("held", flush=True)
        sys.stdin.read(1)
sys.addaudithook(hold)
from muster_tools.__main__ import main
main()
"""
MUSTER = [sys.executable, "-c", REFERENCE, "row", "add"]


def held(writer, table, wid, point):
    pipe = subprocess.PIPE
    process = subprocess.Popen([*writer, table, wid], env=os.environ | {"HOLD": point}, stdin=pipe, stdout=pipe)
    assert process.stdout.readline() == b"held\n", f"{wid} did not reach the point {point}"
    return process


def acknowledges(process):
    process.communicate(b"\n")
    assert process.returncode == 0


def age(table):
    for path in table.parent.iterdir():
        os.utime(path, (time.time() - 3600,) * 2)


def leave_dead_lock(writer, table):
    with held(writer, table, "D", "save") as dying:
        dying.kill()
    age(table)


def two_breakers(writer, table, first=None, second=None):
    """A is about to break a dead holder's lock. B breaks it and takes it, and then A removes B's."""
    leave_dead_lock(writer, table)
    a = held(first or writer, table, "A", "break")
    b = held(second or writer, table, "B", "save")
    acknowledges(a)
    acknowledges(b)


def reference_breaks_too(writer, table):
    two_breakers(writer, table, first=MUSTER)


def breaks_the_references(writer, table):
    two_breakers(writer, table, second=MUSTER)


def reference_walks_in(writer, table):
    """B holds its lock and is paused. The reference does not see that lock, or takes it for an abandoned one."""
    b = held(writer, table, "B", "save")
    age(table)
    subprocess.run([*MUSTER, table, "A"], check=True)
    acknowledges(b)


FINDINGS = [
    ("proper-lockfile", two_breakers),
    ("lockfile", breaks_the_references),
    ("lockfile", reference_walks_in),
    ("FileLock", reference_walks_in),
    ("SoftFileLock", reference_breaks_too),
    ("flock on another file", reference_walks_in),
    ("flock on the lock", reference_walks_in),
]

for name, race in FINDINGS:
    with tempfile.TemporaryDirectory() as folder:
        race(WRITERS[name], table := Path(folder, "registry.tsv"))
        wids = [line.partition("\t")[0] for line in table.read_text().splitlines()]
    assert wids == ["B"], (name, wids)
    print(f"{name}, {race.__name__}: A and B were both acknowledged, and A's row is lost")

# A writer that is killed between creating its lock and filling it leaves an empty one.
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "registry.tsv.lock").touch()
    age(table := Path(folder, "registry.tsv"))
    tries = [subprocess.run([*WRITERS["SoftFileLock"], table, "A"], capture_output=True) for _ in range(3)]
assert all(b"Timeout" in finished.stderr for finished in tries)
print("SoftFileLock: an empty lock that is an hour old keeps every writer out")
