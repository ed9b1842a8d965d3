"""The requirements, cases and planted faults hold together."""

import json
import re
from collections import Counter

import jsonschema
import pytest

from muster.core import spec
from muster_conformance import profiles
from muster_conformance.adapters.protocol import operation
from muster_conformance.catalogue.cases import FIXTURES, fixture_files, load_cases
from muster_conformance.catalogue.requirements import requirements, unknown_names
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
    cited = {found for text in texts for found in re.findall(r"\b(?:REG|LCK|ENG|DSP|FRM|SUP)-\d+", text)}
    assert cited == requirements().keys()


def test_every_requirement_has_a_case_written_from_its_rule(cases):
    assert {name for case in cases if not case.golden for name in case.requirements} == requirements().keys()


def test_every_must_has_a_planted_fault():
    musts = {name for name, requirement in requirements().items() if requirement.level == "MUST"}
    assert musts - {fault.requirement for fault in planting.faults()} == set()


def test_every_need_is_named_in_the_spec(cases):
    text = "".join(chapter.read_text() for chapter in spec.FOLDER.glob("*.md"))
    assert [need for need in {need for case in cases for need in case.needs} if f"`{need}`" not in text] == []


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


def test_every_name_that_the_reference_declares_is_in_a_chapter():
    names = [name for declared in DECLARED.values() for kind in declared.values() for name in kind]
    assert unknown_names([*names, "zone"]) == ["zone"]
