"""Makes a signal unwind the command, which ends our adapters and releases our locks."""

import signal
import sys
import time

_CLEAN_UP_SECONDS = 3


def unwind_on_signals() -> None:
    """From now on SIGINT, SIGTERM and SIGHUP raise `KeyboardInterrupt`, unless our parent had us ignore them."""
    deaf_until = 0.0

    def interrupt(*_: object) -> None:
        # Signals often come in pairs, as from `timeout`, and the second must not break off the clean-up.
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEAN_UP_SECONDS
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    def repeat_if_lost(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops what is raised in a finalizer or a collector's callback.
        nonlocal deaf_until
        if lost.exc_type is KeyboardInterrupt:
            deaf_until = 0
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = repeat_if_lost
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, interrupt)
