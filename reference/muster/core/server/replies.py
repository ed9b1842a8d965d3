"""Finds a worker's reply in its report, and cuts it to what a model can be shown."""

import hashlib
import re

from muster.core.registry.row import Row

REPLY_LIMIT = 8000
_ANSWER_LIMIT = 40_000
_LEAST_SHARE = 200

_BRIEF, _REPLY = b"\n## Brief\n\n", b"\n\n## Reply\n\n"


def reply_in(report: bytes, row: Row) -> str:
    """Gives the reply of a task that is DONE. In a report that some other program wrote, that is the whole text.

    A brief may itself hold the reply's heading. The true one is where the text so far has the row's digest (DSP-10).
    """
    rest, digest, hashed = report.partition(_BRIEF)[2], hashlib.sha1(usedforsecurity=False), 0
    start, wanted = rest.find(_REPLY), row.get("brief")
    if start < 0:
        return report.decode(errors="replace")
    for heading in re.finditer(b"(?=%s)" % _REPLY, rest):
        digest.update(rest[hashed : heading.start()])
        hashed = heading.start()
        if digest.hexdigest()[:12] == wanted:
            start = hashed
            break
    return rest[start + len(_REPLY) :].removesuffix(b"\n").decode(errors="replace")


def share_of(workers: int) -> int:
    """Says how many characters of each reply an answer about this many workers has."""
    return max(_LEAST_SHARE, min(REPLY_LIMIT, _ANSWER_LIMIT // workers))


def cut(text: str, limit: int, whole: str) -> str:
    """Keeps the beginning and the end, where a conclusion tends to be. `whole` names the file that has the rest."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[cut here; the whole text is in {whole}]\n{text[-(limit // 2) :]}"
