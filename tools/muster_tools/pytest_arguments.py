"""Reads from pytest's command line which of the cases are wanted."""

import os
from pathlib import Path

import pytest

from muster_conformance.catalogue.cases import Case

NODE_PREFIX = "muster::"


def named_part(config: pytest.Config, argument: str) -> str | None:
    """Gives what follows `muster::` in a node id of ours. In a subfolder, pytest prints `../` before it."""
    path, separator, part = argument.partition("::")
    places = config.invocation_params.dir / "muster", config.rootpath / "muster"
    return part if separator and _absolute(config, path) in places else None


def wanted_cases(config: pytest.Config, cases: list[Case]) -> list[Case]:
    """Picks the cases that node ids name. With no such id, it picks all, unless only other tests are asked for."""
    arguments: list[str] = config.getoption("file_or_dir")
    parts = [part for argument in arguments if (part := named_part(config, argument)) is not None]
    if not parts:
        return cases if not arguments or _mentions_muster(config) or _covers_every_test(config, arguments) else []
    wanted: set[str] = set()
    for part in parts:
        if not (under := {case.id for case in cases if _is_under(case.id, part)}):
            raise pytest.UsageError(f"muster: {NODE_PREFIX}{part} names no case of those that the settings select")
        wanted |= under
    return [case for case in cases if case.id in wanted]


def _is_under(name: str, part: str) -> bool:
    return part in ("", name) or name.startswith(part.removesuffix("/") + "/")


def _mentions_muster(config: pytest.Config) -> bool:
    typed = config.invocation_params.args
    return "muster" in config.getoption("markexpr") or any(str(word).startswith("--muster-") for word in typed)


def _covers_every_test(config: pytest.Config, arguments: list[str]) -> bool:
    usual = [config.rootpath / path for path in config.getini("testpaths") or ["."]]
    return all(any(path.is_relative_to(_absolute(config, argument)) for argument in arguments) for path in usual)


def _absolute(config: pytest.Config, path: str) -> Path:
    return Path(os.path.normpath(config.invocation_params.dir / path))
