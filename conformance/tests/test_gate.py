"""The gate, on real processes."""

import ctypes
import errno
import os
import queue
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from muster_conformance.gate import descriptors, enter, pidfds
from muster_conformance.gate.gate import Gate
from muster_conformance.gate.paths import Locator
from muster_conformance.gate.syscalls import PROCESSORS, SYSCALLS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the gate needs Linux")

PATIENCE = 120


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "表 folder").mkdir()
    return path


@contextmanager
def gated(folder, script, is_wanted, is_new=False):
    """Runs a Python script in the folder. Gives the gate, the process, and a queue of the wanted calls, which wait."""
    locator, stopped = Locator(str(folder), is_new), queue.Queue()

    def decide(call):
        try:
            names = locator.names(call)
        except PermissionError:  # where only an ancestor may inspect a process, an orphan is out of sight
            names = ["unknown"]
        except OSError:
            names = []
        stopped.put((call, names)) if any(names) and is_wanted(call) else gate.allow(call)

    with ExitStack() as stack:
        gate = stack.enter_context(closing(Gate()))
        stack.enter_context(gate.serving(decide))
        command = [
            *gate.wrapper,
            sys.executable,
            "-I",
            "-S",
            "-c",
            f"import os, sys\nf = sys.argv[1]\n{script}",
            folder,
        ]
        process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True))
        stack.callback(gate.kill)
        yield gate, process, lambda: stopped.get(timeout=PATIENCE)


def of_kind(*kinds):
    return lambda call: call.syscall.kind in kinds


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_numbers_are_those_that_libseccomp_knows(name):
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("libseccomp is not installed")
    processor = PROCESSORS[name]
    library.seccomp_arch_resolve_name.restype = ctypes.c_uint32
    assert library.seccomp_arch_resolve_name(name.encode()) == processor.audit_arch

    def number_of(call):
        number = library.seccomp_syscall_resolve_name_arch(ctypes.c_uint32(processor.audit_arch), call.encode())
        return number if number >= 0 else None

    assert {s.name: s.numbers[processor.column] for s in SYSCALLS} == {s.name: number_of(s.name) for s in SYSCALLS}
    others = {"seccomp": processor.seccomp, **pidfds.NUMBERS}
    assert others == {name: number_of(name) for name in others}


@pytest.mark.parametrize("is_new", [False, True])
def test_a_file_is_known_however_its_path_is_spelt(folder, is_new):
    spellings = [
        "f + '/x'",
        "f + '//./x'",
        "f + '/sub/../x'",
        "'x'",
        "'../' + os.path.basename(f) + '/x'",
        "'x', dir_fd=d",
        "'../x', dir_fd=os.open('sub', 0)",
        "f'/proc/self/fd/{d}/x'",
        "f'/dev/fd/{d}/x'",
        "'/proc/self/cwd/x'",
        "os.symlink(f, alias) or alias + '/x'",
    ]
    script = "os.mkdir('sub'); d = os.open(f, 0); alias = os.path.dirname(f) + '/alias'\n" + "".join(
        f"open('x', 'w').close(); os.unlink({spelling})\n" for spelling in spellings
    )
    with gated(folder, script, of_kind("unlink"), is_new) as (gate, process, next_call):
        for spelling in spellings:
            call, names = next_call()
            assert names == ["x"], spelling
            gate.allow(call)
        assert process.wait(PATIENCE) == 0


def test_both_paths_of_a_rename_are_seen_and_a_last_link_is_followed_only_where_the_call_does(folder):
    (folder / "x").touch()
    (folder.parent / "outside").symlink_to(folder / "x")
    script = "os.lstat('../outside'); os.stat('../outside'); os.rename('../outside', 'y'); os.fstat(os.open('y', 0))"
    seen = []
    with gated(folder, script, of_kind("stat", "rename")) as (gate, _, next_call):
        for _ in range(3):
            call, names = next_call()
            seen.append((call.syscall.kind, names))
            gate.allow(call)
    assert seen == [("stat", ["x"]), ("rename", [None, "y"]), ("stat", ["x"])]


def test_a_call_in_a_thread_of_a_child_can_be_failed(folder):
    script = """
import threading
def make():
    try: os.mkdir('x')
    except OSError as error: print(error.errno, flush=True)
if os.fork(): os.wait()
else: threading.Thread(target=make).start()
"""
    with gated(folder, script, of_kind("mkdir")) as (gate, process, next_call):
        gate.fail(next_call()[0], errno.ENOSPC)
        assert process.communicate(timeout=PATIENCE)[0] == f"{errno.ENOSPC}\n"
    assert os.listdir(folder) == []


@pytest.mark.parametrize("is_old_kernel", [False, True])
def test_a_held_call_that_a_signal_interrupts_is_still_one_call(folder, tmp_path, monkeypatch, is_old_kernel):
    if is_old_kernel:
        with open(enter.__file__) as source:
            (tmp_path / "enter.py").write_text(source.read().replace("1 << 5", "1 << 30"))
        monkeypatch.setattr("muster_conformance.gate.gate.__file__", str(tmp_path / "gate.py"))
    script = """
import signal
signal.signal(signal.SIGUSR1, lambda *_: None); signal.siginterrupt(signal.SIGUSR1, False)
os.mkdir('x'); os.mkdir('y')
"""
    with gated(folder, script, of_kind("mkdir")) as (gate, process, next_call):
        held, _ = next_call()
        first_arrival = held.id
        process.send_signal(signal.SIGUSR1)
        while is_old_kernel and held.id == first_arrival:
            assert process.poll() is None
            time.sleep(0.001)
        gate.allow(held)
        assert next_call()[1] == ["y"]
    assert os.listdir(folder) == ["x"]


def test_a_kill_reaches_a_process_that_has_left_the_group_and_its_parent(folder):
    script = "if os.fork(): os._exit(0)\nos.setsid(); os.mkdir('x')"
    with gated(folder, script, of_kind("mkdir")) as (gate, _, next_call):
        stray = psutil.Process(next_call()[0].thread)
        gate.kill()
        try:
            assert stray.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
        except psutil.NoSuchProcess:
            assert not stray.is_running()
    assert os.listdir(folder) == []


@pytest.mark.parametrize("function", ["flock", "lockf"])
def test_a_lock_that_would_block_is_known_beforehand(folder, function):
    script = f"""
import fcntl
fcntl.{function}(held := open('x', 'w+'), fcntl.LOCK_SH)
if os.fork(): os.wait()
else: fcntl.{function}(open('x', 'r+'), fcntl.LOCK_SH); fcntl.{function}(again := open('x', 'r+'), fcntl.LOCK_EX)
"""
    contended = []
    with gated(folder, script, of_kind("lock")) as (gate, _, next_call):
        for _ in range(3):
            call, _ = next_call()
            contended.append(descriptors.lock_request(call).is_contended(str(folder / "x")))
            gate.allow(call)
    assert contended == [False, False, True]


def test_io_uring_is_said_to_be_missing(folder):
    script = "import ctypes; c = ctypes.CDLL(None, use_errno=True); c.syscall(425, 1, 0); print(ctypes.get_errno())"
    with gated(folder, script, of_kind()) as (gate, process, _):
        assert process.communicate(timeout=PATIENCE)[0] == f"{errno.ENOSYS}\n"
        assert "io_uring" in str(gate.why_blind())


def test_a_kernel_that_refuses_the_gate_gives_its_reason():
    """A process can have only one listener, so a gate inside a gate is refused."""
    with closing(Gate()) as outer, closing(Gate()) as inner, outer.serving(outer.allow), inner.serving(inner.allow):
        assert subprocess.run([*outer.wrapper, *inner.wrapper, "true"], timeout=PATIENCE).returncode == 1
    assert os.strerror(errno.EBUSY) in inner.refusal
