"""A dispatcher on real files. `http` serves it, and is not imported here, since aiohttp is slow to load."""

from muster.core.dispatcher.wording import Wording
from muster.runtime.dispatcher.dispatcher import Dispatcher
from muster.runtime.dispatcher.host import SessionHost

__all__ = ["Dispatcher", "SessionHost", "Wording"]
