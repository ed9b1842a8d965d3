"""The worker's side of the supervisor profile: `run_worker(agent)` makes an async function a worker."""

from muster.core.supervisor.worker import Decision, Exchange
from muster.runtime.worker.turn import Turn
from muster.runtime.worker.worker import Agent, run_worker

__all__ = ["Agent", "Decision", "Exchange", "Turn", "run_worker"]
