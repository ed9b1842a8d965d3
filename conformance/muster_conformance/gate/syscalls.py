"""The system calls that the gate stops: their numbers on each processor, and where their arguments are.

A test compares the numbers with libseccomp's. Arm has only the newer forms, such as `renameat` for `rename`.
"""

from typing import Literal

import msgspec

Kind = Literal[
    "open",
    "stat",
    "read",
    "list",
    "write",
    "truncate",
    "touch",
    "chmod",
    "sync",
    "sync-all",
    "link",
    "symlink",
    "mkdir",
    "rename",
    "unlink",
    "lock",
    "probe",
    "sleep",
    "io_uring",
    "socket",
    "process",
]
# These are stopped only for an owner that asks for them.
OPTIONAL_KINDS: tuple[Kind, ...] = "sleep", "socket", "process"


class Processor(msgspec.Struct, frozen=True):
    """`audit_arch` is from <linux/audit.h>, and `column` says which of a call's `numbers` holds."""

    audit_arch: int
    column: int
    seccomp: int


PROCESSORS = {"x86_64": Processor(0xC000003E, 0, seccomp=317), "aarch64": Processor(0xC00000B7, 1, seccomp=277)}


class Syscall(msgspec.Struct, frozen=True):
    """Each small number is the index of an argument.

    `paths` has, for each path, the folder that it is relative to (None for the working folder) and its text. `source`
    is a second descriptor, from which a write takes its data. `follows` says whether a last symbolic link is followed
    unless a flag forbids it. With `only_if`, the call is stopped only when that argument has one of those values.
    """

    name: str
    kind: Kind
    numbers: tuple[int | None, int | None]
    paths: tuple[tuple[int | None, int], ...] = ()
    descriptor: int | None = None
    source: int | None = None
    flags: int | None = None
    follows: bool = False
    only_if: tuple[int, tuple[int, ...]] | None = None


_PATH = ((None, 0),)
_PATH_AT = ((0, 1),)
_TWO_PATHS = ((None, 0), (None, 1))
_TWO_PATHS_AT = ((0, 1), (2, 3))

F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW = _LOCK_COMMANDS = 5, 6, 7, 36, 37, 38
_FILE_MAPPINGS = 1, 2  # MAP_SHARED and MAP_PRIVATE, with no MAP_ANONYMOUS

# `close` is left out on purpose. A signal can make any stopped call fail with EINTR, and a shell whose `close` of a
# pipe fails waits for ever.
SYSCALLS = (
    Syscall("open", "open", (2, None), _PATH, flags=1, follows=True),
    Syscall("creat", "open", (85, None), _PATH, follows=True),
    Syscall("openat", "open", (257, 56), _PATH_AT, flags=2, follows=True),
    Syscall("openat2", "open", (437, 437), _PATH_AT, follows=True),
    Syscall("stat", "stat", (4, None), _PATH, follows=True),
    Syscall("lstat", "stat", (6, None), _PATH),
    Syscall("fstat", "stat", (5, 80), descriptor=0),
    Syscall("newfstatat", "stat", (262, 79), _PATH_AT, flags=3, follows=True),
    Syscall("statx", "stat", (332, 291), _PATH_AT, flags=2, follows=True),
    Syscall("access", "stat", (21, None), _PATH, follows=True),
    Syscall("faccessat", "stat", (269, 48), _PATH_AT, follows=True),
    Syscall("faccessat2", "stat", (439, 439), _PATH_AT, flags=3, follows=True),
    Syscall("readlink", "stat", (89, None), _PATH),
    Syscall("readlinkat", "stat", (267, 78), _PATH_AT),
    Syscall("read", "read", (0, 63), descriptor=0),
    Syscall("readv", "read", (19, 65), descriptor=0),
    Syscall("pread64", "read", (17, 67), descriptor=0),
    Syscall("preadv", "read", (295, 69), descriptor=0),
    Syscall("preadv2", "read", (327, 286), descriptor=0),
    Syscall("mmap", "read", (9, 222), descriptor=4, only_if=(3, _FILE_MAPPINGS)),
    Syscall("getdents", "list", (78, None), descriptor=0),
    Syscall("getdents64", "list", (217, 61), descriptor=0),
    Syscall("write", "write", (1, 64), descriptor=0),
    Syscall("writev", "write", (20, 66), descriptor=0),
    Syscall("pwrite64", "write", (18, 68), descriptor=0),
    Syscall("pwritev", "write", (296, 70), descriptor=0),
    Syscall("pwritev2", "write", (328, 287), descriptor=0),
    Syscall("fallocate", "write", (285, 47), descriptor=0),
    Syscall("sendfile", "write", (40, 71), descriptor=0, source=1),
    Syscall("splice", "write", (275, 76), descriptor=2, source=0),
    Syscall("copy_file_range", "write", (326, 285), descriptor=2, source=0),
    Syscall("truncate", "truncate", (76, 45), _PATH, follows=True),
    Syscall("ftruncate", "truncate", (77, 46), descriptor=0),
    Syscall("utime", "touch", (132, None), _PATH, follows=True),
    Syscall("utimes", "touch", (235, None), _PATH, follows=True),
    Syscall("futimesat", "touch", (261, None), _PATH_AT, follows=True),
    Syscall("utimensat", "touch", (280, 88), _PATH_AT, flags=3, follows=True),
    Syscall("chmod", "chmod", (90, None), _PATH, follows=True),
    Syscall("fchmod", "chmod", (91, 52), descriptor=0),
    Syscall("fchmodat", "chmod", (268, 53), _PATH_AT, follows=True),
    Syscall("chown", "chmod", (92, None), _PATH, follows=True),
    Syscall("lchown", "chmod", (94, None), _PATH),
    Syscall("fchown", "chmod", (93, 55), descriptor=0),
    Syscall("fchownat", "chmod", (260, 54), _PATH_AT, flags=4, follows=True),
    Syscall("fsync", "sync", (74, 82), descriptor=0),
    Syscall("fdatasync", "sync", (75, 83), descriptor=0),
    Syscall("sync", "sync-all", (162, 81)),
    Syscall("syncfs", "sync-all", (306, 267)),
    Syscall("link", "link", (86, None), _TWO_PATHS),
    Syscall("linkat", "link", (265, 37), _TWO_PATHS_AT),
    Syscall("symlink", "symlink", (88, None), ((None, 1),)),
    Syscall("symlinkat", "symlink", (266, 36), ((1, 2),)),
    Syscall("mkdir", "mkdir", (83, None), _PATH),
    Syscall("mkdirat", "mkdir", (258, 34), _PATH_AT),
    Syscall("mknod", "mkdir", (133, None), _PATH),
    Syscall("mknodat", "mkdir", (259, 33), _PATH_AT),
    Syscall("rename", "rename", (82, None), _TWO_PATHS),
    Syscall("renameat", "rename", (264, 38), _TWO_PATHS_AT),
    Syscall("renameat2", "rename", (316, 276), _TWO_PATHS_AT),
    Syscall("unlink", "unlink", (87, None), _PATH),
    Syscall("rmdir", "unlink", (84, None), _PATH),
    Syscall("unlinkat", "unlink", (263, 35), _PATH_AT),
    Syscall("flock", "lock", (73, 32), descriptor=0),
    Syscall("fcntl", "lock", (72, 25), descriptor=0, only_if=(1, _LOCK_COMMANDS)),
    Syscall("kill", "probe", (62, 129), only_if=(1, (0,))),
    Syscall("nanosleep", "sleep", (35, 101)),
    Syscall("clock_nanosleep", "sleep", (230, 115)),
    Syscall("socket", "socket", (41, 198)),
    Syscall("socketpair", "socket", (53, 199)),
    Syscall("pipe", "socket", (22, None)),
    Syscall("pipe2", "socket", (293, 59)),
    Syscall("bind", "socket", (49, 200)),
    Syscall("listen", "socket", (50, 201)),
    Syscall("accept", "socket", (43, 202)),
    Syscall("accept4", "socket", (288, 242)),
    Syscall("sendto", "socket", (44, 206), descriptor=0),
    Syscall("fork", "process", (57, None)),
    Syscall("vfork", "process", (58, None)),
    Syscall("clone", "process", (56, 220), flags=0),
    Syscall("clone3", "process", (435, 435)),
    Syscall("execve", "process", (59, 221)),
    Syscall("io_uring_setup", "io_uring", (425, 425)),
)


def numbered(processor: Processor) -> dict[int, Syscall]:
    """The calls that this processor has, by their numbers on it."""
    return {number: syscall for syscall in SYSCALLS if (number := syscall.numbers[processor.column]) is not None}
