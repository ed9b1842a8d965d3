"""What the lock profile's cases cannot see through an adapter."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from unittest.mock import Mock

import pytest

from muster import Refusal, Table
from muster.core.decisions import decision_table
from muster.core.lock.liveness import Place, Probe, identify, judge_liveness, start_since_boot
from muster.runtime import files, lock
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
    remove = lock._remove
    with monkeypatch.context() as patch:
        patch.setattr(lock, "_remove", lambda name: os.rmdir(name) if name.endswith(".lock") else remove(name))
        store.update(grow)
    assert sorted(os.listdir(store.path.parent)) == ["registry.tsv", "registry.tsv.lock"]
    assert store.update(grow).to_bytes() == b"\n\n"


def test_a_file_system_without_flock_gets_a_lock_without_the_mark(store, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOLCK, "no locks")))
    content = store.update(lambda _: Table(store.path.with_name("registry.tsv.lock").read_bytes())).to_bytes()
    assert (content.startswith(b"%d\t" % os.getpid()), b"flock" in content) == (True, False)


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
    unshare = in_a_namespace("--pid", "--fork", "--mount-proc")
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


def in_a_namespace(*options):
    unshare = ["unshare", "--map-root-user", *options]
    if subprocess.run(["env", *unshare, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let us make that namespace")
    return unshare


def test_a_table_that_is_mounted_alone_is_refused_with_the_remedy(store, tmp_path):
    for path in store.path, tmp_path / "outside.tsv":
        path.touch()
    script = 'mount --bind outside.tsv registry.tsv && exec "$0" -m muster_tools row add registry.tsv W1'
    command = [*in_a_namespace("--mount"), "sh", "-c", script, sys.executable]
    assert "mount its folder" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr


@pytest.mark.parametrize("offset_ns", [0, 10**12, 1, 9_999_999, -(10**12) - 1])
@pytest.mark.parametrize("start_ns", [12_340_000_000, 12_349_999_999])
def test_no_time_namespace_makes_a_process_a_stranger(start_ns, offset_ns):
    here = Place("m", "b", "n")
    plain, shifted = (start_since_boot((start_ns + ns) % 2**64 // 10**7, ns, 100) for ns in (0, offset_ns))
    for recorded, probed in (plain, shifted), (shifted, plain):
        assert judge_liveness(identify(7, here, recorded), here, Probe("ok", start=probed)) == "alive"
    assert judge_liveness(identify(7, here, "1237"), here, Probe("ok", start=shifted)) == "dead"


def test_threads_take_turns_without_flock_too(store, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOLCK, "no locks")))
    store.settings = LockSettings(stale_ms=0, timeout_ms=0)
    with pytest.raises(Refusal, match="is held by"):
        store.update(lambda _: store.update(grow))


@pytest.mark.parametrize(("error", "plain_syncs"), [(None, 0), (OSError(errno.ENOTSUP, "not here"), 2)])
def test_macos_is_asked_to_flush_the_drive(store, monkeypatch, error, plain_syncs):
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", Mock(side_effect=error))
    monkeypatch.setattr(os, "fsync", Mock())
    store.update(grow)
    assert ([call.args[1] for call in fcntl.fcntl.mock_calls], os.fsync.call_count) == ([51, 51], plain_syncs)


@pytest.mark.skipif(sys.platform != "linux", reason="Python has extended attributes only on Linux")
def test_a_table_keeps_its_extended_attributes(store):
    store.update(grow)
    try:
        os.setxattr(store.path, "user.team", b"blue")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    store.update(grow)
    assert os.getxattr(store.path, "user.team") == b"blue"


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setfacl"), reason="it takes root, setfacl and setpriv")
def test_a_user_whom_the_acl_names_does_not_shut_out_the_owner(store):
    store.update(grow)
    os.chown(store.path, 1234, 5678)
    subprocess.run(["setfacl", "--set", "u::rw,u:0:rw,g::r,o::-", store.path], check=True)
    without_chown = ["setpriv", "--bounding-set=-chown", "--inh-caps=-chown"]
    subprocess.run([*without_chown, sys.executable, "-m", "muster_tools", "row", "add", store.path, "W1"], check=True)
    assert subprocess.check_output(["getfacl", "-cnp", store.path], text=True).split() == [
        *["user::rw-", "user:0:rw-", "user:1234:rw-"],
        *["group::---", "group:5678:r--", "mask::rw-", "other::---"],
    ]
