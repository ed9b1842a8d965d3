"""The OpenAPI descriptions of the routes, from the declarations that also serve them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from muster.core.dispatcher import api
from muster.core.dispatcher.messages import Failure
from muster.core.dispatcher.settings import Settings
from muster.core.legacy import TOKEN_HEADER
from muster.core.server import routes as server_routes
from muster.core.server import tools
from muster.core.server.events import Event

_REFERENCE = "#/components/schemas/{name}"


def documents() -> Iterator[tuple[str, str]]:
    about = "See DSP-46 to DSP-51. `muster serve` has more routes, which are in server-openapi.json."
    yield "dispatcher-openapi.json", _document("The routes of a Muster dispatcher", about, api.ROUTES)
    about = "A dispatcher's routes, and those that the reference adds. A port needs only the former."
    yield "server-openapi.json", _document("The routes of muster serve", about, server_routes.ROUTES)


def _document(title: str, about: str, routes: Sequence[api.Route]) -> str:
    bodies = [route.takes for route in routes if route.method == "POST"]
    kinds = [Failure, *bodies, *(Event if route is server_routes.EVENTS else route.gives for route in routes)]
    _, schemas = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    for tool in tools.TOOLS.values():
        if tool.route in routes:
            for name, meaning in tool.fields.items():
                schemas[tool.takes.__name__]["properties"][name]["description"] = meaning
    for schema in schemas.values():
        if "ok" in schema["properties"]:
            schema["properties"]["ok"] = {"const": schema["properties"]["ok"]["default"]}
            schema["required"] = ["ok", *schema["required"]]
    schemas["Failure"]["required"].remove("code")  # the reference always has one, but only DSP-50 asks for it
    prefix = {"default": Settings(worker_base="/").route_prefix, "description": "The setting routePrefix."}
    document = {
        "openapi": "3.1.0",
        "info": {"title": title, "version": "1", "description": about},
        "servers": [{"url": "{prefix}", "variables": {"prefix": prefix}}],
        "security": [{"token": []}],
        "paths": {route.path: {route.method.lower(): _operation(route)} for route in routes},
        "components": {
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": TOKEN_HEADER}},
            "responses": {"Failure": {"description": "DSP-51 gives the status of each cause.", **_content(Failure)}},
            "schemas": schemas,
        },
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _operation(route: api.Route) -> dict[str, Any]:
    responses = {"200": {"description": "Done.", **_content(route.gives)}}
    if route is server_routes.EVENTS:
        responses["200"] = {"description": "The data of each event is this.", **_content(Event, "text/event-stream")}
    name = route.path.rpartition("/")[2]
    operation: dict[str, Any] = {"operationId": name, "summary": route.about, "responses": responses}
    if route.is_public:
        return operation | {"security": []}
    responses |= {statuses: {"$ref": "#/components/responses/Failure"} for statuses in ("4XX", "5XX")}
    if route.method == "POST":
        return operation | {"requestBody": {"required": True, **_content(route.takes)}}
    return operation | {"parameters": list(_parameters(route))}


def _parameters(route: api.Route) -> Iterator[dict[str, Any]]:
    for field in msgspec.structs.fields(route.takes):
        schema = msgspec.json.schema(field.type)
        parameter = {"name": field.encode_name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
        yield parameter | {"required": True} if field.required else parameter


def _content(kind: type, media_type: str = "application/json") -> dict[str, Any]:
    return {"content": {media_type: {"schema": {"$ref": _REFERENCE.format(name=kind.__name__)}}}}
