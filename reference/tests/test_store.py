"""What the lock profile's cases cannot see through an adapter."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from unittest.mock import Mock

import pytest

from muster import Refusal, Table
from muster.core.decisions import decision_table
from muster.runtime import files, lockfiles
from muster.runtime.store import FileStore, LockSettings, MemoryStore


def grow(table):
    return Table(table.to_bytes() + b"\n")


@pytest.fixture
def store(tmp_path):
    return FileStore(tmp_path / "registry.tsv")


def every_combination(name):
    table = decision_table(name)
    for values in product(*table.evidence.values()):
        yield values, table.decide(**dict(zip(table.evidence, values, strict=True))).then


def test_liveness_for_all_evidence():
    for (place, probe, zombie, start), verdict in every_combination("liveness"):
        is_seen = place == "here" and probe in ("ok", "EPERM")
        is_dead = place == "earlier-boot" or (place, probe) == ("here", "ESRCH")
        is_dead |= is_seen and (zombie or start == "differs")
        assert verdict == ("dead" if is_dead else "alive" if is_seen else "unknown")


def test_breaking_for_all_evidence():
    for (flock, holder, stale), verdict in every_combination("lock"):
        is_abandoned = holder == "dead" or (stale and holder in ("nobody", "self"))
        assert (verdict == "break") == (flock == "free" or (flock == "unsaid" and is_abandoned))


@pytest.mark.parametrize("in_memory", [True, False])
def test_threads_take_turns_though_every_lock_is_stale(store, in_memory):
    store = MemoryStore() if in_memory else FileStore(store.path, LockSettings(stale_ms=0, timeout_ms=120_000))
    with ThreadPoolExecutor(8) as pool:
        sizes = [len(table.to_bytes()) for table in pool.map(store.update, [grow] * 200)]
    assert sorted(sizes) == list(range(1, 201))


def test_a_change_of_nothing_writes_nothing(store):
    store.update(lambda table: Table(b""))
    assert os.listdir(store.path.parent) == []


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.EIO, "the caller's own")])
def test_an_error_in_the_change_passes_through_and_leaves_nothing(store, error):
    def change(table):
        raise error

    with pytest.raises(type(error)) as caught:
        store.update(change)
    assert (caught.value, os.listdir(store.path.parent)) == (error, [])


def test_a_failed_release_neither_fails_the_change_nor_blocks_the_next(store, monkeypatch):
    remove = lockfiles.remove
    with monkeypatch.context() as patch:
        patch.setattr(lockfiles, "remove", lambda name: os.rmdir(name) if name.endswith(".lock") else remove(name))
        store.update(grow)
    assert sorted(os.listdir(store.path.parent)) == ["registry.tsv", "registry.tsv.lock"]
    assert store.update(grow).to_bytes() == b"\n\n"


def test_a_file_system_without_flock_gets_a_lock_without_the_mark(store, monkeypatch):
    monkeypatch.setattr(lockfiles.fcntl, "flock", Mock(side_effect=OSError(errno.ENOLCK, "no locks")))
    lock = store.update(lambda _: Table(store.path.with_name("registry.tsv.lock").read_bytes())).to_bytes()
    assert (lock.startswith(b"%d\t" % os.getpid()), b"flock" in lock) == (True, False)


def test_a_table_never_grows_past_what_can_be_read(store, monkeypatch):
    monkeypatch.setattr(files, "MAX_TABLE_BYTES", 1)
    store.update(grow)
    with pytest.raises(OSError, match="at most"):
        store.update(grow)
    assert store.read().to_bytes() == b"\n"


def test_a_dead_breakers_guard_is_cleared_away(store):
    store.path.with_name("registry.tsv.lock.break").write_text("9000002\t0\tt1\n")
    store.update(grow)
    assert os.listdir(store.path.parent) == ["registry.tsv"]


def test_a_pipe_is_not_replaced(store):
    os.mkfifo(store.path)
    with pytest.raises(OSError, match="regular file"):
        store.update(grow)


def test_a_file_with_the_longest_name_can_be_replaced(tmp_path):
    path = tmp_path / ("表" * 85)
    files.replace_file(path, b"private", mode=0o600)
    assert (path.read_bytes(), path.stat().st_mode & 0o777, os.listdir(tmp_path)) == (b"private", 0o600, [path.name])


def test_a_holder_in_another_pid_namespace_is_respected_until_it_dies(store):
    unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run(["env", *unshare, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let us make a pid namespace")
    program = (
        "import os, sys\n"
        "from muster.runtime.store import FileStore\n"
        "FileStore(sys.argv[1]).update(lambda _: (print(flush=True), sys.stdin.read(), os._exit(0)))"
    )
    store.settings = LockSettings(stale_ms=0, timeout_ms=0)
    pipe = subprocess.PIPE
    with subprocess.Popen([*unshare, sys.executable, "-c", program, store.path], stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        with pytest.raises(Refusal, match="process 1, which cannot be seen from here"):
            store.update(grow)
    assert store.update(grow).to_bytes() == b"\n"
