"""The routes of series that draw numbers and void them."""

import json
from contextlib import suppress

from aiohttp import hdrs, web
from pydantic import Field

from segment_service.core.kinds import SERIES, Key
from segment_service.core.series.inputs import LENGTHS
from segment_service.errors import BadInputError, SegmentServiceError
from segment_service.generators.series.series import Series

from .audit import audited
from .auth import TOKEN, Access, bearer, checks_own_token
from .batches import make_room, streamed
from .bodies import Body, read_body
from .operations import (
    AS_IDS,
    INTEGER,
    OPTIONAL_STRING,
    STRING,
    Operation,
    as_json,
    count_parameter,
    object_of,
    parameter,
    ref,
)
from .replies import JSON, NO_STORE, SERVICE, TEXT, count_of, wants_json

routes = web.RouteTableDef()

KEY_HEADER = "Idempotency-Key"
PATH = "/series/{name:[^/]+}"


def series_scope(request: web.Request) -> str:
    return f"{SERIES.name}/{request.match_info['name']}"


class Void(
    Body, json_schema_extra={"examples": [{"number": "acme/26-27/00042", "reason": "Typo"}]}
):
    number: str = Field(json_schema_extra={"maxLength": LENGTHS["number"]})
    reason: str = Field(json_schema_extra={"minLength": 1, "maxLength": LENGTHS["reason"]})
    scope: str | None = Field(None, description="Not needed if the number shows it.")


def refuse_other_parameters(request: web.Request, *known: str) -> None:
    """A misspelt one would give a number of the wrong year, or the wrong entries."""
    for name in request.query:
        if name not in (*known, "nonce"):  # the SDK adds a nonce to defeat caches
            takes = ", ".join(known) or "none"
            raise BadInputError(
                f"there is no parameter {name[:40]!r} here: this route takes {takes}"
            )


def one_value(request: web.Request, name: str) -> str:
    values = request.query.getall(name, [""])
    if len(values) > 1:
        raise BadInputError(f"{name} is given {len(values)} times")
    return values[0]


@routes.post(PATH)
@routes.get(PATH, allow_head=False)
@checks_own_token
async def draw(request: web.Request) -> web.Response:
    refuse_other_parameters(request, "scope", "date", "count")
    options = {"scope": one_value(request, "scope"), "date": one_value(request, "date")}
    if keys := request.headers.getall(KEY_HEADER, ()):
        if request.method != hdrs.METH_POST or len(keys) > 1:
            raise BadInputError(f"a draw with a key is a POST with one {KEY_HEADER} header")
        options["key"] = keys[0].strip(" \t")
    if request.body_exists and (await request.read()).strip() not in (b"", b"{}", b"null"):
        # A scope in the body would be lost, and the number would come from the wrong counter.
        raise BadInputError("this route takes no body: put scope, date and count in the query")
    key, count = Key(SERIES.name, request.match_info["name"]), count_of(request)
    service, token = request.app[SERVICE], bearer(request)
    await make_room(request, service, key, count, token)
    numbers = await service.issue(key, count, token=token, options=options)
    if wants_json(request.headers.get(hdrs.ACCEPT, "")):
        return streamed(request, [json.dumps({"ids": numbers}).encode()], JSON)
    return streamed(request, ["\n".join(map(str, numbers)).encode()], TEXT)


async def named_series(request: web.Request) -> Series:
    return await request.app[SERVICE].series.named(request.match_info["name"])


async def _token_name(request: web.Request) -> str | None:
    """Where none is needed, a caller may still send a token to say who it is."""
    if TOKEN not in request and (secret := bearer(request)):
        with suppress(SegmentServiceError):
            request[TOKEN] = await request.app[SERVICE].tokens.check(secret)
    return request[TOKEN].name or request[TOKEN].id if TOKEN in request else None


@routes.post(f"{PATH}/void")
@Access(series_scope)
async def void(request: web.Request) -> web.Response:
    refuse_other_parameters(request)
    series, body = await named_series(request), await read_body(request, Void)
    by, where = await _token_name(request), f" in the scope {body.scope!r:.200}" * bool(body.scope)
    number = f"{body.number!r:.300} of series {series.name!r}{where}"
    with audited(request, f"void {number}, for {body.reason!r:.600}"):
        entry = await series.void(body.scope or "", body.number, body.reason, by)
    return web.json_response(entry, headers=NO_STORE)


_ERRORS = (400, 404, 409, 503)
SCOPE = parameter(
    "scope", "Each scope counts by itself.", {**STRING, "maxLength": LENGTHS["scope"]}
)
DAY = {**STRING, "anyOf": [{"format": "date"}, {"const": ""}]}  # an empty one counts as left out
DATE = parameter("date", "The document's; today by default.", DAY)
_DRAW = (
    SCOPE,
    DATE,
    count_parameter("Exactly this many.", SERIES.most),
)
_KEY = parameter(
    KEY_HEADER,
    "Required with a ledger, and refused without one. The same key gives the same numbers.",
    {**STRING, "minLength": 1, "maxLength": LENGTHS["key"]},
    place="header",
)

OPERATIONS = {
    "post /series/{name}": Operation(
        "drawSeries", "A series' next numbers", AS_IDS, _ERRORS, (*_DRAW, _KEY), group="issue"
    ),
    "get /series/{name}": Operation(
        "series",
        "The next numbers of a series with no ledger",
        AS_IDS,
        _ERRORS,
        _DRAW,
        group="issue",
    ),
    "post /series/{name}/void": Operation(
        "voidNumber",
        "Void a number, which stays used",
        as_json(ref("LedgerEntry")),
        (400, 404, 503),
        body="Void",
        group="issue",
    ),
}
SCHEMAS = {
    "Void": Void.model_json_schema(),
    "LedgerEntry": object_of(
        number=STRING,
        scope=STRING,
        n=INTEGER,
        date=OPTIONAL_STRING,
        key=OPTIONAL_STRING,
        time=STRING,
        void=OPTIONAL_STRING,
        void_time=OPTIONAL_STRING,
        void_by=OPTIONAL_STRING,
    ),
}
