"""Runs cases on a port, as `muster check --strict` does. The trial starts it in a sandbox, and reads its JSON.

With no ids on stdin, it runs every case, and gives the seconds that each took to pass. Otherwise it runs those cases in
their order, and stops at the first that fails twice, since a busy machine can fail one once.
"""

import json
import sys

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import FAILING

_TRIES = 4


def time_all(judge: Judge) -> dict[str, float]:
    results = [judge.judge(case)[0] for case in load_cases()]
    for result in results:
        if result.outcome != "passed":
            print(f"left out: {result.id}: {result.message}", file=sys.stderr)
    return {result.id: result.seconds for result in results if result.outcome == "passed"}


def first_failure(judge: Judge, ids: list[str]) -> dict[str, str]:
    cases = {case.id: case for case in load_cases()}
    for case in sorted((cases[name] for name in ids), key=lambda case: case.is_survey):
        if (result := judge.judge(case)[0]).outcome in FAILING and any(
            judge.judge(case)[0].outcome in FAILING for _ in range(_TRIES - 1)
        ):
            return {"case": result.id, "message": result.message}
    return {}


if __name__ == "__main__":
    wanted = sys.stdin.read().split()
    with Launcher(sys.argv[1:]) as launcher:
        try:
            started = Judge(launcher, strict=True)
        except SuiteError as error:
            print(json.dumps({"case": "hello", "message": str(error)}))
            sys.exit(0 if wanted else 2)
        with started:
            print(json.dumps(first_failure(started, wanted) if wanted else time_all(started)))
