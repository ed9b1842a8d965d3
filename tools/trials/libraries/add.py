"""`python add.py KIND TABLE WID` adds a row under a `FileLock` or `SoftFileLock` of the library filelock.

All but the lock is as the spec asks. `confirm.py` sets HOLD, to stop the writer at a point of its choice.
"""

import os
import sys

import filelock

kind, table, wid = sys.argv[1:]


def hold_at(point):
    if os.environ.get("HOLD") == point:
        del os.environ["HOLD"]
        print("held", flush=True)
        sys.stdin.read(1)


def hold_before_breaking(event, arguments):
    if event in ("os.rename", "os.remove") and os.fspath(arguments[0]) == f"{table}.lock":
        hold_at("break")


sys.addaudithook(hold_before_breaking)

with getattr(filelock, kind)(f"{table}.lock", timeout=5):
    try:
        with open(table) as file:
            rows = file.readlines()
    except FileNotFoundError:
        rows = []
    if any(row.startswith(f"{wid}\t") for row in rows):
        sys.exit(f"{wid} is taken")
    with open(temporary := f"{table}.tmp-{os.getpid()}-new", "w") as file:
        file.writelines([*rows, f"{wid}\t2026-03-01_12:00:00Z\tRUNNING\t\n"])
        file.flush()
        os.fsync(file.fileno())
    hold_at("save")
    os.rename(temporary, table)
    os.fsync(os.open(os.path.dirname(table), os.O_RDONLY))
