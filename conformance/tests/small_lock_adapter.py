"""`small_lock_adapter.py STYLE` is a writer with few calls and a lock of that style, for tests of the search."""

import fcntl
import json
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

STYLE = sys.argv[1]


@contextmanager
def locked(table):
    lock = f"{table}.mutex"
    if STYLE in ("flock", "lockf", "flock-and-unlink", "threads"):
        with open(lock, "a") as file:
            (fcntl.lockf if STYLE == "lockf" else fcntl.flock)(file, fcntl.LOCK_EX)
            yield
            if STYLE == "flock-and-unlink":
                with suppress(FileNotFoundError):
                    os.unlink(lock)
    elif STYLE in ("mkdir", "looks-thrice"):
        while True:
            with suppress(FileExistsError):
                os.mkdir(lock)
                break
            with suppress(FileNotFoundError):
                if STYLE == "looks-thrice" and all(time.time() - os.stat(lock).st_mtime > 60 for _ in range(3)):
                    os.rmdir(lock)
            time.sleep(1)
        yield
        with suppress(FileNotFoundError):
            os.rmdir(lock)
    elif STYLE == "socket":
        with socket.socket(socket.AF_UNIX) as mutex:
            while True:
                with suppress(OSError):
                    mutex.bind(f"\0{table}"[-100:].rjust(101, "\0"))
                    break
                time.sleep(0.01)
            yield
    else:
        yield


def read(table):
    with suppress(FileNotFoundError), open(table) as file:
        return file.read()
    return ""


def save(table, text):
    with open(new := f"{table}.{os.getpid()}", "w") as file:
        file.write(text)
    os.rename(new, table)


def elsewhere(function, *arguments):
    """In a thread of its own, as in a pool of them."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()


def add(table, wid):
    row = f"{wid}\t2026-03-01_12:00:00Z\tRUNNING\t\n"
    if STYLE == "daemon":
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(sys.argv[2])
            daemon.sendall(f"{table}\n{row}".encode())
            daemon.recv(1)
        return
    run = elsewhere if STYLE == "threads" else lambda function, *arguments: function(*arguments)
    with locked(table):
        run(save, table, run(read, table) + row)


for line in sys.stdin:
    request = json.loads(line)
    result = {"protocol": 1, "name": STYLE, "pid": os.getpid(), "profiles": ["lock"]}
    if request["op"] != "hello":
        add(request["args"]["path"], request["args"]["wid"])
    print(json.dumps({"id": request["id"], "result": result}), flush=True)
