"""Runs workers as child processes. The workers' own side is `muster.runtime.worker`."""

from muster.core.supervisor.handle import State, Timing
from muster.core.supervisor.turns import Outcome, Turn
from muster.runtime.supervisor.handle import Launch, WorkerHandle
from muster.runtime.supervisor.supervisor import Supervisor
from muster.runtime.supervisor.view import View

__all__ = ["Launch", "Outcome", "State", "Supervisor", "Timing", "Turn", "View", "WorkerHandle"]
