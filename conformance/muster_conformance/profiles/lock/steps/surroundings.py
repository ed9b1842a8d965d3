"""Steps that give the table an ACL, or an adapter a clock or pids of its own. All need Linux."""

import errno
import os
import struct
import sys
import time
from pathlib import Path

from muster_conformance.errors import Skip
from muster_conformance.scenes.namespaces import start_unshared
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step

# Linux keeps an ACL in an attribute: a version, and then a tag, some permission bits and an id for each entry.
_ACL_HEADER, _ACL_ENTRY = struct.pack("<I", 2), struct.Struct("<HHI")
_TAGS = {"user:": 0x01, "user:me": 0x02, "group:": 0x04, "group:mine": 0x08, "mask:": 0x10, "other:": 0x20}
_BITS = ["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"]

# The adapter is the namespace's first process, so its neighbour ends with it.
_WITH_NEIGHBOUR = """
echo $(($1 - 1)) > /proc/sys/kernel/ns_last_pid
sleep 3600 > /dev/null 2>&1 &
[ $! = "$1" ] && shift && exec "$@"
"""


@step("lock.acl")
class Acl(Step):
    """Gives the table the ACL `set`, or with `default` gives that to the folder for its new files. Or checks that the
    table's ACL is `expect`; an empty text means none. `me` and `mine` are the suite's user and group.
    """

    set: str | None = None
    default: bool = False
    expect: str = ""

    def run(self, scene: Scene) -> None:
        path = scene.folder.path("." if self.default else "${path}")
        if self.set is None:
            scene.expect(self.expect, _read_acl(path), f"the ACL of {path.name}")
        else:
            _write_acl(path, "default" if self.default else "access", scene.fill(self.set))
            scene.transcript.note(f"setfacl {'--default ' if self.default else ''}--set {scene.fill(self.set)} {path}")


def _write_acl(path: Path, kind: str, text: str) -> None:
    ids = {"user:me": os.getuid(), "group:mine": os.getgid()}
    entries = (entry.rsplit(":", 1) for entry in text.split(","))
    packed = [_ACL_ENTRY.pack(_TAGS[whom], _BITS.index(bits), ids.get(whom, 0)) for whom, bits in entries]
    if sys.platform != "linux":
        raise Skip("the suite can set an ACL only on Linux")
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", _ACL_HEADER + b"".join(packed))
    except OSError as error:
        raise Skip(f"this file system takes no ACL: {error.strerror}") from None


def _read_acl(path: Path) -> str:
    try:
        entries = _ACL_ENTRY.iter_unpack(os.getxattr(path, "system.posix_acl_access").removeprefix(_ACL_HEADER))
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOENT):
            return ""
        raise
    names = {tag: whom for whom, tag in _TAGS.items()}
    return ",".join(f"{names[tag]}:{_BITS[bits]}" for tag, bits, _ in entries)


@step("lock.shift")
class Shift(Step):
    """Starts the adapter `on` in a time namespace, where the machine seems to have booted `seconds` earlier.
    With null, it seems to have booted just now, after every process that is running.
    """

    on: str
    seconds: int | None

    def run(self, scene: Scene) -> None:
        if sys.platform != "linux":
            raise Skip("only Linux has time namespaces")
        if (offset := self.seconds) is None:
            uptime = time.clock_gettime(time.CLOCK_BOOTTIME)
            offset = -int(uptime) - 1
            scene.port.pause(1 - uptime % 1)  # the offset is in whole seconds, and may not lead to a time before 0
        start_unshared(scene, self.on, "time", ["--time", f"--boottime={offset}", "--fork"])


@step("lock.contain")
class Contain(Step):
    """Starts the adapter `on` in a pid namespace, with the `/proc` of the namespace around it. In the new one,
    `${holder.pid}` is a process that lives, whatever has that pid outside.
    """

    on: str

    def run(self, scene: Scene) -> None:
        inside = ["sh", "-c", _WITH_NEIGHBOUR, "sh", str(scene.variables["holder.pid"])]
        start_unshared(scene, self.on, "pid", ["--pid", "--fork"], inside)
