"""The routes that read a series: its next number, its ledger, and a summary."""

import json
import re
from collections.abc import AsyncIterator
from urllib.parse import quote, urlencode

from aiohttp import hdrs, web

from segment_service.core.series.reading import Query, after_counter, csv_header, csv_rows
from segment_service.errors import BadInputError
from segment_service.generators.series.reader import DEFAULT_LIMIT, Reader
from segment_service.stores.series import PAGE

from .auth import Access
from .batches import make_room_for_bytes, stream_pages, streamed
from .operations import (
    INTEGER,
    OPTIONAL_STRING,
    STRING,
    Operation,
    as_json,
    object_of,
    parameter,
    ref,
)
from .replies import JSON, NO_STORE, accepts
from .series import (
    DATE,
    DAY,
    PATH,
    SCOPE,
    named_series,
    one_value,
    refuse_other_parameters,
    series_scope,
)

routes = web.RouteTableDef()

_BYTES_PER_ROW = 250
_FILTERS = ("scope", "number", "key", "from", "to", "void")
_reads_series = Access(series_scope, reads=True)


def _given(request: web.Request, *known: str) -> dict[str, str]:
    refuse_other_parameters(request, *known)
    return {name: value for name in known if (value := one_value(request, name))}


async def _limit(request: web.Request, given: dict[str, str]) -> int:
    """It also makes room for a reply of so many rows."""
    limit = given.get("limit", str(DEFAULT_LIMIT))
    if not re.fullmatch("[0-9]{1,9}", limit):
        raise BadInputError(f"limit must be a whole number from 1 to {PAGE}, not {limit[:40]!r}")
    await make_room_for_bytes(request, min(int(limit), PAGE) * _BYTES_PER_ROW)
    return int(limit)


def _page(request: web.Request, body: object, following: dict[str, str] | None) -> web.Response:
    headers = JSON.copy()
    if following:  # the link is relative, so that it holds behind a proxy that adds a prefix
        target = f"{request.rel_url.name}?{urlencode(following, quote_via=quote)}"
        headers[hdrs.LINK] = f'<{target}>; rel="next"'
    return streamed(request, [json.dumps(body).encode()], headers)


@routes.get(f"{PATH}/next")
@_reads_series
async def next_number(request: web.Request) -> web.Response:
    given, reader = _given(request, "scope", "date"), (await named_series(request)).reader
    number = await reader.next(given.get("scope", ""), given.get("date", ""))
    return web.json_response({"number": number}, headers=NO_STORE)


@routes.get(f"{PATH}/ledger")
@_reads_series
async def entries(request: web.Request) -> web.StreamResponse:
    reader = (await named_series(request)).reader
    if accepts(request.headers.get(hdrs.ACCEPT, ""), "text/csv"):
        return await _as_csv(request, reader, Query.parse(_given(request, *_FILTERS)))
    given = _given(request, *_FILTERS, "limit", "after", "after_scope")
    after = given.get("after", ""), given.get("after_scope", "")
    rows, more = await reader.page(Query.parse(given), await _limit(request, given), *after)
    last = {"after": rows[-1]["number"], "after_scope": rows[-1]["scope"]} if more else None
    return _page(request, {"entries": rows}, last and given | last)


async def _as_csv(request: web.Request, reader: Reader, query: Query) -> web.StreamResponse:
    async def pages() -> AsyncIterator[bytes]:
        header = csv_header()
        async for rows in reader.pages(query):
            yield (header + csv_rows(rows)).encode()
            header = ""
        yield header.encode()

    await make_room_for_bytes(request, PAGE * _BYTES_PER_ROW)
    name = quote(request.match_info["name"], safe="")
    headers: dict[str, str] = {
        hdrs.CONTENT_TYPE: "text/csv; charset=utf-8",
        hdrs.CONTENT_DISPOSITION: f'attachment; filename="{name}.csv"',
    }
    return await stream_pages(request, pages(), {**headers, **NO_STORE})


@routes.get(f"{PATH}/summary")
@_reads_series
async def summary(request: web.Request) -> web.Response:
    given = _given(request, "scope", "from", "to", "limit", "after")
    reader, limit = (await named_series(request)).reader, await _limit(request, given)
    rows, more = await reader.summary(Query.parse(given), limit, given.get("after", ""))
    last = {"after": after_counter(rows[-1])} if more else None
    return _page(request, {"counters": rows}, last and given | last)


_SELECTING = (
    SCOPE,
    parameter("from", "The first document's date.", DAY),
    parameter("to", "The last document's date.", DAY),
    parameter("limit", "At most this many.", {**INTEGER, "minimum": 1, "maximum": PAGE}),
)
_ENTRIES = (
    *_SELECTING,
    parameter("number", "Only this number."),
    parameter("key", "Only this key's numbers."),
    parameter("void", "Only void numbers, or none of them.", {"type": "boolean"}),
    parameter("after", "The last number of the page before."),
    parameter("after_scope", "That number's scope."),
)
_ERRORS = (400, 404, 503)

OPERATIONS = {
    "get /series/{name}/next": Operation(
        "nextNumber",
        "What a draw would give now; it uses no number",
        as_json(object_of(number=STRING)),
        (*_ERRORS, 409),
        (SCOPE, DATE),
        group="read",
    ),
    "get /series/{name}/ledger": Operation(
        "ledger",
        "Entries in order; the Link header names the next page, and CSV has every match",
        as_json(object_of(entries={"type": "array", "items": ref("LedgerEntry")}))
        | {"text/csv": {"schema": STRING}},
        _ERRORS,
        _ENTRIES,
        group="read",
    ),
    "get /series/{name}/summary": Operation(
        "seriesSummary",
        "A row for each scope and period; the Link header names the next page",
        as_json(object_of(counters={"type": "array", "items": ref("CounterSummary")})),
        _ERRORS,
        (*_SELECTING, parameter("after", "The last row of the page before, as PERIOD/SCOPE.")),
        group="read",
    ),
}
SCHEMAS = {
    "CounterSummary": object_of(
        scope=STRING,
        period=OPTIONAL_STRING,
        first=OPTIONAL_STRING,
        last=OPTIONAL_STRING,
        issued=INTEGER,
        void=INTEGER,
        skipped=INTEGER,
    )
}
