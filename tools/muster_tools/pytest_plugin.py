"""Offers the cases as pytest items. Until it is asked for, it imports nothing and does nothing.

Every pytest in Muster's environment loads this module, however old it is.
"""

from __future__ import annotations

import pytest

_OLDEST_PYTEST = 7
_SETTINGS = {
    "adapter": "Run Muster's cases against this adapter command. `reference` means Muster's own.",
    "profiles": "Only these profiles, separated by spaces.",
    "cases": "A fixture file or folder, in place of the suite's own cases.",
    "known-failures": "A list of the cases that are expected to fail.",
    "shard": "Only the I-th of N equal parts of the cases, as I/N.",
    "timeout": "How many seconds to wait for one reply.",
}
_SWITCHES = {
    "strict": "Fail on a SHOULD, too.",
    "allow-incomplete": "Accept that some requirements cannot be judged.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("muster")
    for name, description in _SETTINGS.items():
        group.addoption(f"--muster-{name}", help=description)
        parser.addini(f"muster_{name.replace('-', '_')}", description)
    for name, description in _SWITCHES.items():
        group.addoption(f"--muster-{name}", action="store_true", help=description)
        parser.addini(f"muster_{name.replace('-', '_')}", description, type="bool")


def pytest_configure(config: pytest.Config) -> None:
    if not (config.getoption("muster_adapter") or config.getini("muster_adapter")):
        return
    if int(pytest.__version__.partition(".")[0]) < _OLDEST_PYTEST:
        raise pytest.UsageError(f"muster: the cases need pytest {_OLDEST_PYTEST} or later")
    from muster_tools import installation

    if complaint := installation.complaint():
        raise pytest.UsageError(f"muster: {complaint}")
    from muster_tools.pytest_items import Suite

    config.pluginmanager.register(Suite(config))
