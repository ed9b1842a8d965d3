"""Gives a new file the permissions of the one that it replaces: the owner, the group, the mode and the ACL."""

import errno
import os
import stat
import struct
import sys
from contextlib import suppress

# Linux keeps an ACL in this attribute: a version, and then a tag, some permission bits and an id for each entry.
_ACL = "system.posix_acl_access"
_ACL_HEADER, _ACL_ENTRY = struct.pack("<I", 2), struct.Struct("<HHI")
_OWNER, _NAMED_USER, _GROUP, _NAMED_GROUP, _OTHERS = 0x01, 0x02, 0x04, 0x08, 0x20
_NO_ID = 0xFFFFFFFF

_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4  # from macOS's copyfile.h


def copy_permissions(path: str, old: os.stat_result, descriptor: int) -> None:
    """Copies them from the file at `path`, whose status is `old`, to the file that is open as `descriptor`."""
    # LCK-25: only root may give a file away, but any member of a group may keep it in that group.
    for owner in old.st_uid, -1:
        with suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
            break
    # LCK-26, LCK-29: the ACL comes before the mode, whose group bits would otherwise be the group's for a time.
    _copy_attributes(path, old, descriptor)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))  # LCK-18


def _copy_attributes(path: str, old: os.stat_result, descriptor: int) -> None:
    """Copies the ACL or raises. Other extended attributes, such as a security label, are copied if they can be."""
    if sys.platform == "darwin":
        import ctypes

        with open(path, "rb") as file:
            if ctypes.CDLL(None, use_errno=True).fcopyfile(
                file.fileno(), descriptor, None, _COPYFILE_ACL | _COPYFILE_XATTR
            ):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    else:
        try:
            names = os.listxattr(path)
        except OSError as error:
            if error.errno == errno.ENOTSUP:
                return
            raise
        for name in set(names) - {_ACL}:
            with suppress(OSError):
                os.setxattr(descriptor, name, os.getxattr(path, name))
        if _ACL in names:
            os.setxattr(descriptor, _ACL, _for_new_owner(os.getxattr(path, _ACL), old, os.fstat(descriptor)))
        elif _ACL in os.listxattr(descriptor):  # the folder's default, which the old file did not have
            os.removexattr(descriptor, _ACL)


def _for_new_owner(acl: bytes, old: os.stat_result, new: os.stat_result) -> bytes:
    """Names the old owner and the old group in the ACL, if the new file could not be given to them."""
    entries = {(tag, who): bits for tag, bits, who in _ACL_ENTRY.iter_unpack(acl.removeprefix(_ACL_HEADER))}
    if new.st_uid != old.st_uid:
        entries[_NAMED_USER, old.st_uid] = entries[_OWNER, _NO_ID]
    if new.st_gid != old.st_gid:
        entries[_NAMED_GROUP, old.st_gid] = entries.get((_NAMED_GROUP, old.st_gid), 0) | entries[_GROUP, _NO_ID]
        entries[_GROUP, _NO_ID] = entries.get((_NAMED_GROUP, new.st_gid), entries[_OTHERS, _NO_ID])
    return _ACL_HEADER + b"".join(_ACL_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(entries.items()))
