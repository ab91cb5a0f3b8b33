"""TinyID's routes. A failure is HTTP 200 too: with a code in JSON, or an empty "Simple" body."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from aiohttp import web

from segment_service.core.kinds import SEGMENT, Key
from segment_service.core.segment import MAX_BATCH, MAX_ID, MAX_LEASE
from segment_service.errors import (
    AuthError,
    BadInputError,
    ExhaustedError,
    SegmentServiceError,
    UnknownTagError,
)
from segment_service.frontends.http.auth import bearer, checks_own_token
from segment_service.frontends.http.batches import make_room
from segment_service.frontends.http.problems import as_error
from segment_service.frontends.http.replies import SERVICE, list_reply
from segment_service.node.service import Service

from .spring import (
    JSON_HEADERS,
    TEXT_HEADERS,
    WRONG_TYPE,
    error_reply,
    json_reply,
    mapped,
    parameters,
)

routes = web.RouteTableDef()

_BAD_TOKEN, _FAILED = 5, 6
_JAVA_INT = range(-(2**31), 2**31)
_PREFETCH_PERCENT = 20
# TinyID's client adds delta before it looks for the end, and must not wrap round to below zero.
_OVERSHOOT_CALLS = 1_000_000
_IDS = b'{"data":[%s],"code":200,"message":""}'
_SEGMENT = (
    b'{"data":{"maxId":%(max)d,"loadingId":%(loading)d,"currentId":%(current)d,'
    b'"delta":%(delta)d,"remainder":%(remainder)d},"code":200,"message":""}'
)
_SEGMENT_SIMPLE = b"%(current)d,%(loading)d,%(max)d,%(delta)d,%(remainder)d"


def as_segment(ids: range) -> dict[bytes, int]:
    """TinyID's ranges leave out their start and hold their end: `(current, max]`."""
    current, last = ids[0] - 1, ids[-1]
    if last > MAX_ID - ids.step * _OVERSHOOT_CALLS:
        raise ExhaustedError("the counter is too near 2^63 for TinyID's client. Use nextId")
    return {
        b"current": current,
        b"loading": current + (last - current) * _PREFETCH_PERCENT // 100,
        b"max": last,
        b"delta": ids.step,
        b"remainder": last % ids.step,
    }


async def _ids(request: web.Request, form: bytes, *, simple: bool) -> web.Response:
    given = await parameters(request)
    size = given.get("batchSize", "").strip() or "1"
    if not re.fullmatch(r"[+-]?[0-9]{1,20}", size) or int(size) not in _JAVA_INT:
        message = f"batchSize must be a whole number of 32 bits, not {size[:40]!r}"
        return error_reply(request, 400, BadInputError.code, WRONG_TYPE, message)
    count = min(int(size), MAX_BATCH)
    if tag := given.get("bizType"):
        # Not in `_answer`, which would turn its 503 into a 200. But that refuses a wrong token.
        with suppress(AuthError):
            key = Key(SEGMENT.name, tag)
            await make_room(request, request.app[SERVICE], key, count, _token(request, given))

    async def issue(service: Service, key: Key, token: str | None) -> web.Response:
        ids = await service.issue(key, count, token=token) if count > 0 else []
        return await list_reply(request, ids, _headers(simple), ",", form)

    return await _answer(request, given, issue, simple)


async def _segment(request: web.Request, form: bytes, *, simple: bool) -> web.Response:
    async def issue(service: Service, key: Key, token: str | None) -> web.Response:
        per_step = max(row.step // row.delta for row in service.cluster.rows(key.name).values())
        ids = await service.issue(key, min(max(per_step, 1), MAX_LEASE), token=token, lease=True)
        assert isinstance(ids, range)
        return web.Response(body=form % as_segment(ids), headers=_headers(simple))

    return await _answer(request, await parameters(request), issue, simple)


async def _answer(
    request: web.Request,
    given: Mapping[str, str],
    issue: Callable[[Service, Key, str | None], Awaitable[web.Response]],
    simple: bool,
) -> web.Response:
    service, tag = request.app[SERVICE], given.get("bizType")
    try:
        if not tag:
            raise AuthError("to TinyID, no token is good for no tag")
        key, token = Key(SEGMENT.name, tag), _token(request, given)
        await service.authorize(key, token)  # first, so that strangers cannot learn what exists
        await service.watch.admit(tag)
        return await issue(service, key, token)
    except SegmentServiceError as error:
        reply = web.Response(body=b"", headers=TEXT_HEADERS) if simple else _failure(error, tag)
        return as_error(reply, error.code)


def _token(request: web.Request, given: Mapping[str, str]) -> str | None:
    return given.get("token") or bearer(request)


def _headers(simple: bool) -> Mapping[str, str]:
    return TEXT_HEADERS if simple else JSON_HEADERS


def _failure(error: SegmentServiceError, tag: str | None) -> web.Response:
    if isinstance(error, AuthError):
        return json_reply({"data": None, "code": _BAD_TOKEN, "message": "token is error"})
    message = f"can not find biztype:{tag}" if isinstance(error, UnknownTagError) else str(error)
    return json_reply({"data": None, "code": _FAILED, "message": message})


for _name, _handler in {
    "nextId": partial(_ids, form=_IDS, simple=False),
    "nextIdSimple": partial(_ids, form=b"%s", simple=True),
    "nextSegmentId": partial(_segment, form=_SEGMENT, simple=False),
    "nextSegmentIdSimple": partial(_segment, form=_SEGMENT_SIMPLE, simple=True),
}.items():
    mapped(routes, f"/tinyid/id/{_name}")(checks_own_token(_handler))
