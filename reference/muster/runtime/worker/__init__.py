"""The worker's side of the supervisor profile: `run_worker(agent)` makes an async function a worker."""

from muster.runtime.worker.turn import Decision, Exchange, Turn
from muster.runtime.worker.worker import Agent, run_worker

__all__ = ["Agent", "Decision", "Exchange", "Turn", "run_worker"]
