"""The OpenAPI description of the routes, from the declarations that also serve them."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from muster.core.dispatcher import api
from muster.core.dispatcher.messages import Failure
from muster.core.dispatcher.settings import Settings
from muster.core.legacy import TOKEN_HEADER

_REFERENCE = "#/components/schemas/{name}"


def documents() -> Iterator[tuple[str, str]]:
    bodies = [route.takes for route in api.ROUTES if route.method == "POST"]
    kinds = [Failure, *bodies, *(route.gives for route in api.ROUTES)]
    _, schemas = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    for schema in schemas.values():
        if "ok" in schema["properties"]:
            schema["properties"]["ok"] = {"const": schema["properties"]["ok"]["default"]}
            schema["required"] = ["ok", *schema["required"]]
    schemas["Failure"]["required"].remove("code")  # the reference always has one, but only DSP-50 asks for it
    prefix = {"default": Settings(worker_base="/").route_prefix, "description": "The setting routePrefix."}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "The routes of a Muster dispatcher", "version": "1", "description": "See DSP-46 to DSP-51."},
        "servers": [{"url": "{prefix}", "variables": {"prefix": prefix}}],
        "security": [{"token": []}],
        "paths": {route.path: {route.method.lower(): _operation(route)} for route in api.ROUTES},
        "components": {
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": TOKEN_HEADER}},
            "responses": {"Failure": {"description": "DSP-51 gives the status of each cause.", **_content(Failure)}},
            "schemas": schemas,
        },
    }
    yield "dispatcher-openapi.json", json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _operation(route: api.Route) -> dict[str, Any]:
    responses = {"200": {"description": "Done.", **_content(route.gives)}}
    operation: dict[str, Any] = {"operationId": route.path[1:], "summary": route.about, "responses": responses}
    if route.is_public:
        return operation | {"security": []}
    responses |= {statuses: {"$ref": "#/components/responses/Failure"} for statuses in ("4XX", "5XX")}
    if route.method == "POST":
        return operation | {"requestBody": {"required": True, **_content(route.takes)}}
    names = route.takes.__struct_encode_fields__
    return operation | {"parameters": [{"name": name, "in": "query", "schema": {"type": "string"}} for name in names]}


def _content(kind: type) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _REFERENCE.format(name=kind.__name__)}}}}
