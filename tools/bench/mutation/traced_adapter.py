"""The reference's adapter, logging which lines of the core each case reaches.

The file `argv[1]` names the present case. Lines are appended to `argv[2]` at once, since adapters get killed.
"""

import os
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any

_log = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_case = Path(sys.argv[1]).read_text()
_seen: set[tuple[str, str, int]] = set()


def _trace(frame: FrameType, event: str, _: object) -> Any:
    global _case
    file = frame.f_code.co_filename.partition("/muster/core/")[2]
    if frame.f_code.co_name == "_receive":
        _case = Path(sys.argv[1]).read_text()
    if file and (hit := (_case, file, frame.f_lineno)) not in _seen:
        _seen.add(hit)
        os.write(_log, ("\t".join(map(str, hit)) + "\n").encode())
    return _trace if file else None


if __name__ == "__main__":
    from muster_tools.adapter.server import serve

    threading.settrace(_trace)
    sys.settrace(_trace)
    serve()
