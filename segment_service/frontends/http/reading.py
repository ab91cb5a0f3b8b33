"""The routes that read an ID or a code, and issue nothing."""

import re
from functools import partial

from aiohttp import web

from segment_service.core.decode import bounds, decode
from segment_service.core.layout import find_layout
from segment_service.core.times import parse_time
from segment_service.errors import BadInputError
from segment_service.settings.generators import known_layouts

from .auth import Access, reads_no_tag
from .operations import (
    AS_IDS,
    DIGITS,
    INTEGER,
    STRING,
    Operation,
    Schema,
    as_json,
    object_of,
    parameter,
    ref,
)
from .replies import SERVICE, ids_reply

routes = web.RouteTableDef()

_for_the_codes_tag = Access(
    lambda request: request.app[SERVICE].codes.scope(request.match_info["name"]), reads=True
)
_NUMBERS = ("version", "unix_ms", "rollback", "datacenter", "worker", "sequence")
_DECODED: Schema = {
    "kind": {"enum": ["snowflake", "uuid", "ulid", "typeid"]},
    "time": {**STRING, "format": "date-time"},
    **dict.fromkeys(("layout", "prefix", "uuid", "note"), STRING),
    **dict.fromkeys(_NUMBERS, INTEGER),
}
_LAYOUT = parameter("layout", "A preset, or a generator's name.", {**STRING, "default": "default"})
_SPAN = [
    parameter(name, "RFC 3339, a date, or Unix ms.", {**STRING, "examples": [day]}, required=True)
    for name, day in (("from", "2025-01-01"), ("to", "2025-02-01"))
]
_ID = parameter("id", "An ID of the code's tag.", DIGITS, place="path")
_reading = partial(Operation, group="read")

SCHEMAS = {
    "Decoded": object_of(**_DECODED) | {"required": ["kind"]},
    "Bounds": object_of(min=STRING, max=STRING),
}
OPERATIONS = {
    "get /code/{name}/of/{id}": _reading(
        "codeOfId", "The code of an ID", AS_IDS, (400, 404, 503), (_ID,)
    ),
    "get /code/{name}/{code}": _reading(
        "idBehindCode", "The ID behind a code", AS_IDS, (400, 404, 503)
    ),
    "get /decode/{id}": _reading(
        "decode", "The parts of an ID", as_json(ref("Decoded")), (400, 404), (_LAYOUT,)
    ),
    "get /bounds": _reading(
        "bounds", "The IDs of a span of time", as_json(ref("Bounds")), (400,), (_LAYOUT, *_SPAN)
    ),
}


@routes.get("/code/{name}/of/{id}")
@_for_the_codes_tag
async def code_of_id(request: web.Request) -> web.StreamResponse:
    name, text = request.match_info["name"], request.match_info["id"]
    if not re.fullmatch("[0-9]{1,19}", text):
        raise BadInputError(f"an ID is a whole number below 2^63, not {text[:40]!r}")
    return await ids_reply(request, [await request.app[SERVICE].codes.code_of(name, int(text))])


@routes.get("/code/{name}/{code:[^/]+}")
@_for_the_codes_tag
async def id_behind_code(request: web.Request) -> web.StreamResponse:
    parts = request.match_info
    id = await request.app[SERVICE].codes.id_of(parts["name"], parts["code"])
    return await ids_reply(request, [id])


# The usual pattern for a segment leaves out braces, which a pasted UUID may have.
@routes.get("/decode/{id:[^/]+}")
@reads_no_tag
async def decode_id(request: web.Request) -> web.Response:
    layouts = known_layouts(request.app[SERVICE].settings.snowflake)
    layout = find_layout(request.query.get("layout") or "default", layouts)
    return web.json_response(decode(request.match_info["id"], layout).as_dict())


@routes.get("/bounds")
@reads_no_tag
async def bounds_of_span(request: web.Request) -> web.Response:
    query = request.query
    if "from" not in query or "to" not in query:
        raise BadInputError("give both from and to, like 2025-01-31T12:00:00Z or in Unix ms")
    layouts = known_layouts(request.app[SERVICE].settings.snowflake)
    span = parse_time(query["from"]), parse_time(query["to"])
    return web.json_response(bounds(query.get("layout") or "default", layouts, *span))
