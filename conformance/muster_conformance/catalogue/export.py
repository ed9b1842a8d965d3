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
from muster_conformance.catalogue.portable import portable
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.catalogue.vectors.derive import derive
from muster_conformance.errors import SuiteError
from muster_conformance.scenes.conversation import signature
from muster_conformance.scenes.variables import CONSTANTS

_README = """\
# Muster cases

Exported by `muster fixtures export`, which replaces `vectors.json`, `cases/`, `spec/`, `manifest.json` and this file.

- `vectors.json` is the place to start: the registry's and the frames' cases, as single requests with the values that
  each may give. `spec/vectors.md` says how to run them, which takes about 50 lines in any language.
- `cases/` has a file of whole scenarios for each profile. `spec/cases.md` defines their format. Here every table of
  examples is expanded and every request has all of its arguments, so a runner needs the variables, patterns and steps.
- `spec/` is the specification that they test. Each chapter ends with the requests of its profile.
- `manifest.json` gives the versions, the values of the constant variables, each requirement's level, and the steps that
  each file of cases uses. Its `without_vectors` names every case that has no vector, and says why.

No file has a lone surrogate, or a number that a JSON reader would change.
"""


def export(cases: list[Case], folder: Path) -> int:
    """Gives the number of vectors."""
    manifest = folder / "manifest.json"
    if folder.exists() and any(folder.iterdir()):
        if not (manifest.exists() and b'"muster"' in manifest.read_bytes()):
            raise SuiteError(f"{folder} holds other files; export into a new folder, or over an earlier export")
        for name in "cases", "spec":
            shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "cases").mkdir(parents=True, exist_ok=True)
    shutil.copytree(spec.FOLDER, folder / "spec")

    cases = [msgspec.structs.replace(case, steps=list(map(_with_every_argument, case.steps))) for case in cases]
    files = {}
    for profile in dict.fromkeys(case.profile for case in cases):
        chosen = [case for case in cases if case.profile == profile]
        spelt = [
            msgspec.structs.replace(case, steps=portable(case.steps), table=portable(case.table)) for case in chosen
        ]
        write_fixture(folder / f"cases/{profile}.json", Fixture(format=1, cases=spelt))
        steps = sorted({step.do for case in chosen for step in case.program})
        files[f"cases/{profile}.json"] = {"cases": len(chosen), "steps": steps}
    vectors, without_vectors = derive(cases)
    (folder / "vectors.json").write_bytes(b"[\n" + b",\n".join(map(msgspec.json.encode, vectors)) + b"\n]\n")
    described = {
        "muster": version("muster-spec"),
        "spec": spec.version(),
        "format": FORMAT,
        "protocol": protocol.VERSION,
        "variables": CONSTANTS,
        "files": files,
        "vectors": len(vectors),
        "without_vectors": without_vectors,
        "levels": {name: requirement.level for name, requirement in requirements().items()},
    }
    manifest.write_text(json.dumps(described, indent=1) + "\n")
    (folder / "README.md").write_text(_README)
    return len(vectors)


def _with_every_argument(step: dict[str, Any]) -> dict[str, Any]:
    declared = protocol.operation(step["do"])
    if declared is None or step["do"] == "settle":
        return step
    defaults, required = signature(declared)
    return step | {"args": {name: f"${{{name}}}" for name in required} | defaults | step.get("args", {})}
