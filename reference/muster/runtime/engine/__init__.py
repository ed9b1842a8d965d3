"""Runs workers inside the host's own process, on asyncio. docs/engine.md shows how to use it."""

from muster.core.engine.arguments import Spawn
from muster.core.engine.sessions import Session, Sessions
from muster.runtime.engine.engine import Engine
from muster.runtime.engine.mailbox import Mailbox, Message
from muster.runtime.engine.reports import Reporter
from muster.runtime.engine.runner import Agent
from muster.runtime.engine.tools import Tools
from muster.runtime.engine.watchdog import Watchdog

__all__ = ["Agent", "Engine", "Mailbox", "Message", "Reporter", "Session", "Sessions", "Spawn", "Tools", "Watchdog"]
