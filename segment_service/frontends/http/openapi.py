"""`/openapi.json`: every native route. Tests hold it to the router and to the server."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from aiohttp import web

from segment_service import __version__
from segment_service.core.decode import UUID_VERSIONS
from segment_service.core.kinds import Kind
from segment_service.core.segment import MAX_LEASE

from . import admin, admin_series, health, metrics, reading, series, series_reading
from .auth import reads_no_tag
from .dashboard import data as dashboard
from .health import HEALTH_CHECKS
from .issuing import paths_of
from .openapi_schemas import SCHEMAS as _SCHEMAS
from .operations import (
    AS_IDS,
    STRING,
    Operation,
    Schema,
    as_json,
    count_parameter,
    ref,
)
from .replies import SERVICE

routes = web.RouteTableDef()

OPERATIONS = {
    "get /openapi.json": Operation("openapi", "This document", as_json({"type": "object"}))
}

_PROBLEMS = {
    400: "`bad_request`: the detail names the argument and what it may be.",
    401: "`unauthorized`: the token is missing, unknown or revoked.",
    403: "`forbidden`: the token is for other tags, is read-only, or is not an admin token.",
    404: "`unknown_tag`: no tag or generator has this name.",
    409: "The `code` names the conflict, such as `exhausted`, `disabled`, `exists` or `void`.",
    413: "`too_large`: the body is too large.",
    503: "`unavailable` or `clock`: try again, or try another server.",
}
_PROBLEM_HEADERS = {401: "WWW-Authenticate", 503: "Retry-After"}
_NAME: Schema = {"type": "string", "minLength": 1}
_IN_PATH = {
    "tag": {**_NAME, "examples": ["demo"]},
    "name": {**_NAME, "examples": ["default"]},
    "id": {**_NAME, "examples": ["017f22e2-79b0-7cc3-98c4-dc0c0c07398f"]},
    "version": {"type": "integer", "enum": list(UUID_VERSIONS)},
}
_BEARER: list[dict[str, list[str]]] = [{"token": []}]


@routes.get("/openapi.json")
@reads_no_tag
async def openapi(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    kinds = [generator.kind for generator in service.generators.values()]
    return web.json_response(document(kinds, service.needs_token))


def _issuing(kind: Kind) -> Iterator[tuple[str, Operation]]:
    errors, paths = (400, 404, 409, 503), paths_of(kind)
    count = (count_parameter("Exactly this many.", kind.most),)
    for id, path in zip((kind.name, f"named{kind.name.title()}"), paths, strict=False):
        yield f"get {path}", Operation(id, kind.summary, AS_IDS, errors, count, group="issue")
    if kind.leases:
        id = "lease" if kind.name == "segment" else f"{kind.name}Lease"
        summary, most = (
            "A range of IDs, to count through",
            count_parameter("At most this many.", MAX_LEASE),
        )
        yield (
            f"post {paths[-1]}/lease",
            Operation(id, summary, as_json(ref("Lease")), errors, (most,), group="issue"),
        )


def _operations(kinds: Iterable[Kind]) -> dict[str, Operation]:
    """By method and path. A module's own entry replaces the one that every kind gets."""
    operations = dict(each for kind in kinds for each in _issuing(kind)) | OPERATIONS
    for module in (
        admin,
        admin_series,
        dashboard,
        health,
        metrics,
        reading,
        series,
        series_reading,
    ):
        operations |= module.OPERATIONS
    return operations


def _problem(status: int) -> Schema:
    response = {
        "description": _PROBLEMS[status],
        "content": {"application/problem+json": {"schema": ref("Problem")}},
    }
    if header := _PROBLEM_HEADERS.get(status):
        return response | {"headers": {header: {"required": True, "schema": STRING}}}
    return response


def _described(path: str, given: Operation, guarded: bool) -> Schema:
    responses: Schema = {
        str(given.status): {"description": given.summary, "content": given.content}
    }
    for status in sorted({*given.errors, *((401, 403, 503) if guarded else ())}):
        responses[str(status)] = {"$ref": f"#/components/responses/{status}"}
    listed = {each["name"] for each in given.parameters if each["in"] == "path"}
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _IN_PATH.get(name, _NAME)}
        for name in re.findall(r"{(\w+)}", path)
        if name not in listed
    ]
    operation: Schema = {"operationId": given.id, "summary": given.summary, "tags": [given.group]}
    operation |= {"parameters": [*in_path, *given.parameters], "responses": responses}
    if given.body:
        operation["requestBody"] = {"required": True, "content": as_json(ref(given.body))}
    return operation | {"security": _BEARER * guarded}


def document(kinds: Iterable[Kind], needs_token: bool) -> dict[str, Any]:
    """As this server behaves: without `needs_token`, only changes ask for a token."""
    paths: dict[str, Schema] = {}
    for route, given in _operations(kinds).items():
        method, path = route.split()
        guarded = given.admin or (needs_token and path not in HEALTH_CHECKS)
        paths.setdefault(path, {})[method] = _described(path, given, guarded)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "segment-service",
            "version": __version__,
            "description": "IDs come as text, one to a line, or as JSON if `Accept` lists "
            "`application/json`. In JSON an ID is always a string.",
        },
        "paths": paths,
        "components": {
            "schemas": _SCHEMAS
            | reading.SCHEMAS
            | series.SCHEMAS
            | series_reading.SCHEMAS
            | admin_series.SCHEMAS,
            "responses": {str(status): _problem(status) for status in _PROBLEMS},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
