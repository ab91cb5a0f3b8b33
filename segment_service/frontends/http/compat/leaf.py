"""Leaf's routes, with its bodies, status codes and quirks. The dashboard has /cache and /db."""

import re
from datetime import datetime

from aiohttp import web

from segment_service.core.kinds import Key
from segment_service.core.layout import Layout
from segment_service.errors import (
    BadInputError,
    ConfigError,
    DisabledError,
    SegmentServiceError,
    UnknownTagError,
)
from segment_service.frontends.http.auth import Access, bearer, no_tag, reads_no_tag
from segment_service.frontends.http.problems import as_error
from segment_service.frontends.http.replies import SERVICE, TAG

from .spring import (
    MISSING_PARAMETER,
    TEXT_HEADERS,
    error_reply,
    json_reply,
    mapped,
    parameters,
    path_parts,
)

routes = web.RouteTableDef()

GENERATOR = "leaf"
# Leaf puts one of these where the ID would be.
_NOT_SET_UP, _UNKNOWN_KEY, _NO_IDS = -1, -2, -3
_EXCEPTION = "com.sankuai.inf.leaf.server.exception.LeafServerException"


def tag_of(request: web.Request) -> str:
    """Leaf takes what follows the last dot for a file's extension, unless a slash ends the path."""
    key = path_parts(request)[-1]
    if "." in key and not request.rel_url.raw_path.endswith("/"):
        return key.rpartition(".")[0]
    return key


@mapped(routes, f"/api/segment/get/{TAG}")
@Access(tag_of)
async def segment(request: web.Request) -> web.Response:
    try:
        return await _issue(request, Key("segment", tag_of(request)))
    except (UnknownTagError, DisabledError) as error:
        return _failure(request, _UNKNOWN_KEY, error)
    except SegmentServiceError as error:
        return _failure(request, _NO_IDS, error)


@mapped(routes, f"/api/snowflake/get/{TAG}")
@Access(no_tag)
async def snowflake(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    settings = service.settings.snowflake.get(GENERATOR)
    if not settings or not settings.worker_range:
        cure = "give [snowflake.leaf] a worker_range above every worker id that Leaf nodes hold"
        return _failure(request, _NOT_SET_UP, ConfigError(cure))
    try:
        return await _issue(request, Key("snowflake", GENERATOR))
    except SegmentServiceError as error:
        return _failure(request, _NO_IDS, error)


@mapped(routes, "/decodeSnowflakeId")
@reads_no_tag
async def decode_snowflake(request: web.Request) -> web.Response:
    text = (await parameters(request)).get("snowflakeId")
    if text is None:
        return error_reply(
            request,
            400,
            BadInputError.code,
            MISSING_PARAMETER,
            "give the ID as the parameter snowflakeId",
        )
    if not re.fullmatch(r"\+?[0-9]{1,19}", text):
        return _undecoded("snowflakeId must be a whole number of up to 19 digits")
    settings = request.app[SERVICE].settings.snowflake.get(GENERATOR)
    try:
        parts = (settings.id_layout if settings else Layout.preset("leaf")).decode(int(text))
    except BadInputError as error:
        return _undecoded(str(error))
    seconds, ms = divmod(parts.unix_ms or 0, 1000)
    local = datetime.fromtimestamp(seconds)  # Leaf writes it in the server's time zone
    return json_reply(
        {
            "workerId": str(parts.worker or 0),
            "sequenceId": str(parts.sequence or 0),
            "timestamp": f"{parts.unix_ms}({local:%Y-%m-%d %H:%M:%S}.{ms:03})",
        }
    )


def _undecoded(cause: str) -> web.Response:
    return as_error(json_reply({"errorMsg": cause}), BadInputError.code)


async def _issue(request: web.Request, key: Key) -> web.Response:
    [issued] = await request.app[SERVICE].issue(key, token=bearer(request))
    return web.Response(body=str(issued).encode(), headers=TEXT_HEADERS)


def _failure(request: web.Request, code: int, error: SegmentServiceError) -> web.Response:
    message = f"Result{{id={code}, status=EXCEPTION}}"
    return error_reply(request, 500, error.code, _EXCEPTION, message, detail=str(error))
