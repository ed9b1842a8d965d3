"""Makes a folder fit for a server: private where it holds briefs and replies, and hidden from git."""

import stat
from contextlib import suppress
from pathlib import Path

from muster.runtime.dispatcher.folder import BaseFolder
from muster.runtime.files import hide_from_git
from muster.runtime.server.access import TOKEN_FILE
from muster.runtime.server.feed import FEED
from muster.runtime.server.presence import SERVERS
from muster.runtime.server.receipts import OLDER_RECEIPTS, RECEIPTS
from muster.runtime.server.records import SESSIONS

ARCHIVED = "archived"

# The folder may also hold files of the user's, so ours are named one by one.
_OWN_FILES = TOKEN_FILE, f"{TOKEN_FILE}.tmp-*", "registry.tsv", "registry.tsv.*", RECEIPTS, OLDER_RECEIPTS, FEED


def prepare(base: Path) -> None:
    """Creates what is missing. It has to come before the token is written."""
    folder = BaseFolder(base)
    folder.create()
    hide_from_git(base, *(f"/{name}" for name in (*_OWN_FILES, f"{SERVERS}/", f"{SESSIONS}/", f"{ARCHIVED}/")))
    folder.results.mkdir(0o700, exist_ok=True)
    for path in folder.results, base / RECEIPTS, base / OLDER_RECEIPTS, base / FEED:
        with suppress(OSError):  # it is missing, or another user's
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~stat.S_IRWXO)
