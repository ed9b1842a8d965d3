"""Writes the cases as a set that a port can keep in its own repository, and run without Python."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from muster.core import spec
from muster_conformance.adapters import protocol
from muster_conformance.catalogue.cases import FORMAT, Case, Fixture, write_fixture
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.errors import SuiteError
from muster_conformance.scenes.conversation import signature
from muster_conformance.scenes.variables import CONSTANTS

_README = """\
# Muster cases

Exported by `muster fixtures export`, which replaces `cases/`, `spec/`, `manifest.json` and this file.

- `cases/` has a file for each profile. `spec/cases.md` defines their format. Here every table of examples is already
  expanded and every request has all of its arguments, so a runner needs only the variables, patterns and steps.
- `spec/` is the specification that these cases test. Each chapter ends with the requests of its profile.
- `manifest.json` gives the versions, the values of the constant variables, each requirement's level, and for each
  file the steps that it uses. Skip a case whose steps or `needs` your runner lacks.

To run a case, make an empty folder, write its `table` there as `registry.tsv`, and carry out its steps in order. A
runner in the port's own test framework can call the port directly, and skip the few cases that `start` a process.
Muster's repository has an example in Node: `conformance/ports/node/run-export.mjs`.
"""


def export(cases: list[Case], folder: Path) -> None:
    manifest = folder / "manifest.json"
    if folder.exists() and any(folder.iterdir()):
        if not (manifest.exists() and b'"muster"' in manifest.read_bytes()):
            raise SuiteError(f"{folder} holds other files; export into a new folder, or over an earlier export")
        for name in "cases", "spec":
            shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "cases").mkdir(parents=True, exist_ok=True)
    shutil.copytree(spec.FOLDER, folder / "spec")

    files = {}
    for profile in dict.fromkeys(case.profile for case in cases):
        chosen = [case for case in cases if case.profile == profile]
        whole = [msgspec.structs.replace(case, steps=list(map(_with_every_argument, case.steps))) for case in chosen]
        write_fixture(folder / f"cases/{profile}.json", Fixture(format=1, cases=whole))
        steps = sorted({step.do for case in chosen for step in case.program})
        files[f"cases/{profile}.json"] = {"cases": len(chosen), "steps": steps}
    described = {
        "muster": version("muster-spec"),
        "format": FORMAT,
        "protocol": protocol.VERSION,
        "variables": CONSTANTS,
        "files": files,
        "levels": {name: requirement.level for name, requirement in requirements().items()},
    }
    manifest.write_text(json.dumps(described, indent=1) + "\n")
    (folder / "README.md").write_text(_README)


def _with_every_argument(step: dict[str, Any]) -> dict[str, Any]:
    declared = protocol.operation(step["do"])
    if declared is None or step["do"] == "settle":
        return step
    defaults, required = signature(declared)
    return step | {"args": {name: f"${{{name}}}" for name in required} | defaults | step.get("args", {})}
