"""Runs workers as child processes. The workers' own side is `muster.runtime.worker`."""

from muster.core.supervisor.handle import Outcome, State, Timing, Turn
from muster.runtime.supervisor.child import Launch
from muster.runtime.supervisor.handle import WorkerHandle
from muster.runtime.supervisor.supervisor import Supervisor
from muster.runtime.supervisor.view import View

__all__ = ["Launch", "Outcome", "State", "Supervisor", "Timing", "Turn", "View", "WorkerHandle"]
