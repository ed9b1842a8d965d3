"""The vectors of a list of cases, and the reasons for which some have none."""

import json
from collections.abc import Sequence

from muster.core import spec
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.portable import is_portable
from muster_conformance.catalogue.requirements import is_advisory, requirements
from muster_conformance.catalogue.vectors import frames, registry
from muster_conformance.catalogue.vectors.checks import Draft, NoVector, Vector
from muster_conformance.scenes.templates import fill
from muster_conformance.scenes.variables import CONSTANTS, TABLE

_DRAFTERS = {"registry": registry.drafts_of, "frames": frames.drafts_of}
PROFILES = tuple(_DRAFTERS)


def derive(cases: Sequence[Case]) -> tuple[list[Vector], dict[str, str]]:
    """The requests of `cases` have every argument. The reasons are by case, or by a glob for a whole profile."""
    vectors: list[Vector] = []
    reasons = {}
    for case in cases:
        if case.profile not in PROFILES:
            reasons[f"{case.profile}/*"] = "this profile's cases need processes, callbacks or state"
            continue
        try:
            drafts = _drafts(case)
            vectors += [_vector(case, draft, number) for number, draft in enumerate(drafts, 1)]
        except NoVector as reason:
            reasons[case.id] = str(reason)
    return vectors, reasons


def _drafts(case: Case) -> list[Draft]:
    if any(step["do"] in ("start", "leaks") or "on" in step or "begin" in step for step in case.steps):
        raise NoVector("it needs a process of its own, to set its environment or to measure it")
    first = [] if case.table is None else [{"do": "write", "files": {TABLE: case.table}}]
    try:
        steps = fill([*first, *case.steps], CONSTANTS | {"path": TABLE} | frames.SAVED)
    except LookupError:
        raise NoVector("it uses a variable whose value is known only as it runs") from None
    return _DRAFTERS[case.profile](steps)


def _vector(case: Case, draft: Draft, number: int) -> Vector:
    cited = case.requirements + draft.requirements
    extensions = [extension for name in cited if (extension := requirements()[name].extension)]
    return Vector(
        id=f"{case.id}#{number}",
        spec=spec.version(),
        requirements=cited,
        level="SHOULD" if is_advisory(cited) else "MUST",
        needs=list(dict.fromkeys([case.profile, *case.needs, *extensions, *draft.needs])),
        table=draft.table,
        op=draft.op,
        args=draft.args if is_portable(draft.args) else json.dumps(draft.args),
        accept=draft.accept + draft.early_ends,
    )
