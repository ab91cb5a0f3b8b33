"""The admin API: the `tag` commands over HTTP."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import hdrs, web

from segment_service.admin.listing import SORTS, Listing, find_tags, percentage
from segment_service.errors import BadInputError, UnavailableError
from segment_service.node.budget import Share

from .audit import audited
from .auth import Access, reads_every_tag, require_admin
from .batches import BUDGET
from .bodies import NewTag, TagEdit, read_body
from .operations import INTEGER, STRING, Operation, as_json, parameter, ref
from .replies import NO_STORE, SERVICE, TAG

log = logging.getLogger(__name__)
routes = web.RouteTableDef()

_BYTES_PER_TAG = 100  # while the names are sorted
_BYTES_PER_PIECE = 256 * 1024
_SENT_WHOLE = 200  # a list of up to this many tags is not streamed

_TAG = as_json(ref("Tag"))
_EMPTY = {"const": ""}  # a form sends this for a field that is not filled in
_FILTERS = (
    parameter("match", "Part of a name or a description, in any case."),
    parameter(
        "used_above",
        "Only tags that have used more than this percentage of their ceiling.",
        {"anyOf": [{"type": "number", "minimum": 0, "maximum": 100}, _EMPTY]},
    ),
    parameter("sort", "By `used`, the fullest comes first.", {**STRING, "enum": [*SORTS, ""]}),
    parameter(
        "limit",
        'The size of a page. A `Link` header with `rel="next"` leads to the next one.',
        {"anyOf": [{**INTEGER, "minimum": 1, "maximum": 10**9 - 1}, _EMPTY]},
    ),
    parameter("after", "Where the previous page ended, as its `Link` gives it."),
)
OPERATIONS = {
    route: operation._replace(group="admin", admin=bool(operation.body))
    for route, operation in {
        "get /admin/tags": Operation(
            "listTags",
            "Every tag, or a page of them",
            as_json({"type": "array", "items": ref("Tag")}),
            (400, 503),
            _FILTERS,
        ),
        "post /admin/tags": Operation(
            "createTag", "Create a tag", _TAG, (400, 409, 413), body="NewTag", status=201
        ),
        "get /admin/tags/{tag}": Operation("showTag", "One tag", _TAG, (404, 503)),
        "patch /admin/tags/{tag}": Operation(
            "editTag", "Change a tag", as_json(ref("ChangedTag")), (400, 404, 413), body="TagEdit"
        ),
    }.items()
}


@routes.get("/admin/tags")
@reads_every_tag
async def list_tags(request: web.Request) -> web.Response:
    cluster, wanted = request.app[SERVICE].cluster, _wanted(request)
    known = max((len(master.table.rows) for master in cluster.listed), default=0)
    share = await request.app[BUDGET].reserve(known * _BYTES_PER_TAG + _BYTES_PER_PIECE)
    # aiohttp gives each request a task, which ends once the reply is written or lost.
    if task := asyncio.current_task():
        task.add_done_callback(lambda _: share.release())
    listing = await find_tags(cluster, **wanted)
    headers = dict(NO_STORE)
    if listing.next is not None:
        query = urlencode({**request.query, "after": listing.next}, quote_via=quote)
        # Relative, so that it holds behind a proxy that adds a prefix.
        headers[hdrs.LINK] = f'<tags?{query}>; rel="next"'
    if len(listing.names) <= _SENT_WHOLE:
        tags = [tag async for some in listing.described() for tag in some]
        return web.json_response(tags, headers=headers)
    body = _pieces(listing, share, request.transport)
    return web.Response(body=body, content_type="application/json", headers=headers)


def _wanted(request: web.Request) -> dict[str, Any]:
    names = [each["name"] for each in _FILTERS]
    wanted: dict[str, Any] = {name: text for name in names if (text := request.query.get(name))}
    if "limit" in wanted:
        if not re.fullmatch("[1-9][0-9]{0,8}", wanted["limit"]):
            raise BadInputError("limit must be a whole number from 1 to 999999999")
        wanted["limit"] = int(wanted["limit"])
    if "used_above" in wanted:
        wanted["used_above"] = percentage(wanted["used_above"])
    return wanted


async def _pieces(
    listing: Listing, share: Share, transport: asyncio.Transport | None
) -> AsyncIterator[bytes]:
    if transport is None:  # the caller has left
        return
    yield b"["
    separator = ""
    try:
        async for some in listing.described():
            share.sending(8 * len(listing.names) + _BYTES_PER_PIECE, transport.abort)
            if some:
                yield (separator + json.dumps(some)[1:-1]).encode()
                separator = ", "
    except UnavailableError as error:
        # The status is sent already. Only a broken reply keeps a part from passing for the whole.
        log.warning("a list of tags was cut short: %s", error)
        transport.abort()
        raise ConnectionResetError from None
    yield b"]"


@routes.post("/admin/tags")
async def create_tag(request: web.Request) -> web.Response:
    await require_admin(request)
    fields = (await read_body(request, NewTag)).model_dump(exclude_none=True)
    name = fields.pop("name")
    with audited(request, f"create tag {name[:130]!r} with {fields!r:.1000}"):
        described = await request.app[SERVICE].tags.create(name, **fields)
    # Relative, so that it holds behind a proxy that adds a prefix.
    headers = {"Location": f"tags/{quote(name, safe='')}", **NO_STORE}
    return web.json_response(described, status=201, headers=headers)


@routes.get(f"/admin/tags/{TAG}")
@Access(lambda request: request.match_info["tag"], reads=True)
async def show_tag(request: web.Request) -> web.Response:
    described = await request.app[SERVICE].tags.show(request.match_info["tag"])
    return web.json_response(described, headers=NO_STORE)


@routes.patch(f"/admin/tags/{TAG}")
@Access(lambda request: request.match_info["tag"])
async def edit_tag(request: web.Request) -> web.Response:
    await require_admin(request)
    if not (fields := (await read_body(request, TagEdit)).model_dump(exclude_none=True)):
        raise BadInputError(f"nothing to change: give any of {', '.join(TagEdit.model_fields)}")
    name = request.match_info["tag"]
    with audited(request, f"change tag {name[:130]!r} to {fields!r:.1000}"):
        described = await request.app[SERVICE].tags.update(name, **fields)
    return web.json_response(described, headers=NO_STORE)
