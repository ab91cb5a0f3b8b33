"""The routes that read an ID or a code, and issue nothing."""

import re
from functools import partial
from typing import Any

from aiohttp import web
from pydantic import Field

from segment_service.core.decode import bounds, decode, decoding_layout
from segment_service.core.shortcode import MOST_CODES, Codec
from segment_service.core.times import parse_time
from segment_service.errors import BadInputError
from segment_service.settings.generators import known_layouts

from .auth import Access, reads_no_tag
from .bodies import Body, Number, read_body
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
from .replies import NO_STORE, SERVICE, ids_reply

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


class IdsToEncode(Body, json_schema_extra={"examples": [{"ids": ["1", "2"]}]}):
    ids: list[Number] = Field(
        max_length=MOST_CODES, json_schema_extra={"items": {"anyOf": [{**DIGITS}, {**INTEGER}]}}
    )


class CodesToDecode(Body, json_schema_extra={"examples": [{"codes": ["0000001"]}]}):
    codes: list[str] = Field(max_length=MOST_CODES)


SCHEMAS = {
    **{body.__name__: body.model_json_schema() for body in (IdsToEncode, CodesToDecode)},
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
    "post /code/{name}/encode": _reading(
        "encodeMany",
        "The codes of some IDs, in their order",
        as_json(object_of(codes={"type": "array", "items": STRING})),
        (400, 404, 413, 503),
        body="IdsToEncode",
    ),
    "post /code/{name}/decode": _reading(
        "decodeMany",
        "The IDs behind some codes, in their order",
        as_json(ref("Ids")),
        (400, 404, 413, 503),
        body="CodesToDecode",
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
    text = request.match_info["id"]
    if not re.fullmatch("[0-9]{1,19}", text):
        raise BadInputError(f"an ID is a whole number below 2^63, not {text[:40]!r}")
    return await ids_reply(request, [(await _codec(request)).encode(int(text))])


@routes.get("/code/{name}/{code:[^/]+}")
@_for_the_codes_tag
async def id_behind_code(request: web.Request) -> web.StreamResponse:
    return await ids_reply(request, [(await _codec(request)).decode(request.match_info["code"])])


@routes.post("/code/{name}/encode")
@_for_the_codes_tag
async def encode_many(request: web.Request) -> web.Response:
    ids: list[Any] = (await read_body(request, IdsToEncode)).ids
    return web.json_response({"codes": (await _codec(request)).encode_many(ids)}, headers=NO_STORE)


@routes.post("/code/{name}/decode")
@_for_the_codes_tag
async def decode_many(request: web.Request) -> web.Response:
    codes = (await read_body(request, CodesToDecode)).codes
    ids = (await _codec(request)).decode_many(codes)
    return web.json_response({"ids": list(map(str, ids))}, headers=NO_STORE)


async def _codec(request: web.Request) -> Codec:
    return await request.app[SERVICE].codes.codec(request.match_info["name"])


# The usual pattern for a segment leaves out braces, which a pasted UUID may have.
@routes.get("/decode/{id:[^/]+}")
@reads_no_tag
async def decode_id(request: web.Request) -> web.Response:
    layouts = known_layouts(request.app[SERVICE].settings.snowflake)
    layout = decoding_layout(request.query.get("layout") or "default", layouts)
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
