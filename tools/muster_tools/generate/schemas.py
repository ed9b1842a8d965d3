"""JSON Schemas, from the declarations that also validate the messages."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from muster_conformance import profiles
from muster_conformance.adapters import protocol
from muster_conformance.catalogue.cases import Fixture
from muster_conformance.catalogue.vectors.checks import Vector
from muster_conformance.judging.results import Run


def documents() -> Iterator[tuple[str, str]]:
    envelopes = {kind.__name__: kind for kind in (protocol.Request, protocol.Reply, protocol.Call, protocol.Answer)}
    yield "protocol.json", schema_document("The adapter protocol", envelopes | _messages(""))
    for profile in profiles.NAMES:
        if messages := _messages(profile):
            yield f"{profile}.json", schema_document(f"The adapter's messages in the {profile} profile", messages)
    yield "fixture.json", schema_document("A file of cases", {"Fixture": Fixture}, root="Fixture")
    yield "vectors.json", schema_document("A file of vectors", {"Vectors": list[Vector]}, root="Vectors")
    yield "run.json", schema_document("The results of a run", {"Run": Run}, root="Run")


def _messages(profile: str) -> dict[str, Any]:
    return {
        f"{declared.name}.{part}": getattr(declared, part)
        for declared in protocol.operations_of(profile)
        for part in ("args", "result")
    }


def schema_document(title: str, named: dict[str, Any], root: str | None = None) -> str:
    """A schema with each type under its name in `$defs`."""
    references, definitions = msgspec.json.schema_components(named.values())
    document: dict[str, Any] = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
    if root:
        document["$ref"] = f"#/$defs/{root}"
    for definition in definitions.values():
        if "description" in definition:
            definition["description"] = " ".join(definition["description"].split())
    entries = (dict(zip(named, references, strict=True)) | definitions).items()
    # One definition to a line keeps the file short, and its diffs local.
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry, ensure_ascii=False)}" for name, entry in entries)
    return f'{json.dumps(document)[:-1]}, "$defs": {{\n{lines}\n}}}}\n'
