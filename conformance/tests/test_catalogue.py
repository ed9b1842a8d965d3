"""The requirements, cases and planted faults hold together."""

import fnmatch
import json
import re
from collections import Counter

import jsonschema
import pytest

from muster.core import spec
from muster_conformance import profiles
from muster_conformance.adapters.protocol import Greeting, operation
from muster_conformance.catalogue.capabilities import capabilities_by_profile, capability, known_names, with_included
from muster_conformance.catalogue.cases import FIXTURES, fixture_files, load_cases
from muster_conformance.catalogue.causes import causes, requirement_of
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.power import planting
from muster_tools.adapter.declared import DECLARED


@pytest.fixture(scope="module")
def cases():
    return load_cases()


def test_every_heading_with_an_id_is_read_as_one_requirement():
    headings = [
        found
        for chapter in spec.FOLDER.glob("*.md")
        for found in re.findall(r"^#+ *([A-Z]{3}-\d+)", chapter.read_text(), re.M)
    ]
    assert Counter(headings) == Counter(requirements().keys())


def test_every_id_that_the_spec_or_the_docs_cite_exists(root):
    texts = [file.read_text() for folder in ("spec", "docs") for file in (root / folder).rglob("*") if file.is_file()]
    cited = {found for text in texts for found in re.findall(r"\b(?:REG|LCK|ENG|DSP|FRM|SUP|INV)-\d+", text)}
    assert cited == requirements().keys()


def test_every_requirement_has_a_case_written_from_its_rule(cases):
    assert {name for case in cases if not case.golden for name in case.requirements} == requirements().keys()


def test_every_must_has_a_planted_fault():
    musts = {name for name, requirement in requirements().items() if requirement.level == "MUST"}
    assert musts - {fault.requirement for fault in planting.faults()} == set()


def test_fixtures_fit_the_published_schema():
    schema = json.loads((spec.FOLDER / "schema/fixture.json").read_text())
    for file in fixture_files([FIXTURES / name for name in profiles.NAMES]):
        jsonschema.validate(json.loads(file.read_text()), schema)


def test_the_worked_transcript_fits_the_published_schemas():
    def check(document, name, value):
        schema = json.loads((spec.FOLDER / f"schema/{document}.json").read_text())
        jsonschema.validate(value, schema | {"$ref": f"#/$defs/{name}"})

    lines = re.findall(r'^([<>]) (\{"(?:id|call)".*)$', (spec.FOLDER / "adapter.md").read_text(), re.M)
    assert len(lines) == 10
    for direction, line in lines:
        message = json.loads(line)
        envelope = {">id": "Request", "<id": "Reply", "<call": "Call", ">call": "Answer"}[
            direction + next(iter(message))
        ]
        check("protocol", envelope, message)
        if "op" in message:
            op = operation(message["op"])
        for part in {"args", "result"} & message.keys() if op else ():
            check(op.name.rpartition(".")[0] or "protocol", f"{op.name}.{part}", message[part])


def test_the_reference_declares_every_capability_and_extension():
    names = {name for declared in DECLARED.values() for kind in declared.values() for name in kind}
    greeting = with_included(Greeting(protocol=1, name="", pid=1, profiles=[], capabilities=list(names)))
    assert set(greeting.capabilities) == known_names()


def test_the_suites_own_fixtures_pass_the_checks_that_a_users_get(cases):
    assert len(load_cases([FIXTURES / name for name in profiles.NAMES])) == len(cases)


def test_no_optional_part_excuses_a_must_that_is_not_about_it(cases):
    def applies_to_every_port(case):
        needed = [capability(need, case.profile) for need in case.needs]
        levels = {requirements()[name].level for name in case.requirements}
        return levels == {"MUST"} and all(each and each.kind == "control" for each in needed)

    judged = {name for case in cases if applies_to_every_port(case) for name in case.requirements}
    musts = {name for name, requirement in requirements().items() if requirement.level == "MUST"}
    tables = capabilities_by_profile().values()
    assert musts - judged == {name for table in tables for each in table.values() for name in each.binds}


def test_every_requirement_has_its_harm_and_no_must_is_cosmetic():
    mistakes = causes().mistakes
    assert {name for name in mistakes if "/" not in name} == requirements().keys()
    levels = {name: requirements()[requirement_of(name)].level for name in mistakes}
    assert [name for name, mistake in mistakes.items() if (levels[name], mistake.harm) == ("MUST", "cosmetic")] == []


def test_every_glob_among_the_causes_matches_a_case(cases):
    globs = causes().beside_others + [glob for mistake in causes().mistakes.values() for glob in mistake.cases]
    ids = [case.id for case in cases]
    assert [glob for glob in globs if not fnmatch.filter(ids, glob)] == []
    assert [name for name, mistake in causes().mistakes.items() if ("/" in name) != bool(mistake.cases)] == []
