"""The two texts that a dispatcher sends."""

from collections.abc import Callable
from typing import NamedTuple

from muster.core.dispatcher import receipts, workers
from muster.core.dispatcher.settings import Settings
from muster.core.row import Row


class Wording(NamedTuple):
    """The defaults are the chapter's. A host that writes its workers' reports itself wants others."""

    prompt: Callable[[workers.Worker, Settings], str] = workers.prompt
    receipt: Callable[[Row, str], str] = receipts.receipt
