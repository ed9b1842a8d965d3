"""The JSON Schemas of the engine's tools."""

import json
from collections.abc import Iterator

from muster.core.engine import arguments


def documents() -> Iterator[tuple[str, str]]:
    tools = map(arguments.describe, arguments.TOOLS)
    document = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The arguments of the engine's tools",
    }
    lines = ",\n".join(
        f'  "{tool["name"]}": {json.dumps({"description": tool["description"], **tool["schema"]})}' for tool in tools
    )
    yield "engine-tools.json", f'{json.dumps(document)[:-1]}, "$defs": {{\n{lines}\n}}}}\n'
