"""Large replies: they are made within the node's budget, and sent as fast as they are read.

A batch is drawn whole before its first byte is sent, so a failure is an ordinary error reply. It
goes out under a Content-Length, so a reply that is cut short never passes for a smaller one.
"""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress

from aiohttp import hdrs, web

from segment_service.core.kinds import Key
from segment_service.errors import SegmentServiceError
from segment_service.node.budget import ReplyBudget, Share, free_count
from segment_service.node.service import Service

log = logging.getLogger(__name__)

BUDGET = web.AppKey("budget", ReplyBudget)

_SHARE = web.RequestKey("share", Share)
_PIECE = 64 * 1024


async def make_room(
    request: web.Request, service: Service, key: Key, count: int | str, token: str | None
) -> None:
    """Call before drawing `count` IDs. It waits briefly for room, or raises `UnavailableError`.

    `count` may be text as the caller sent it. A bad one is left for `Service.issue` to refuse.
    """
    text, kind = str(count), service.generators[key.kind].kind
    if (
        len(text) < 20
        and text.isascii()
        and text.isdigit()
        and free_count(kind) < int(text) <= kind.most
    ):
        _hold(request, await service.reserve_reply(key, int(text), token))


async def make_room_for_bytes(request: web.Request, size: int) -> None:
    """Like `make_room`, for a reply that is not IDs. `size` is an estimate."""
    _hold(request, await request.app[BUDGET].reserve(size))


def _hold(request: web.Request, share: Share) -> None:
    # aiohttp gives each request a task, which ends once the reply is written or lost.
    task = asyncio.current_task()
    assert task
    task.add_done_callback(lambda _: share.release())
    request[_SHARE] = share
    if request.transport is None or request.transport.is_closing():
        raise ConnectionResetError("the caller left while its request was queued")


def streamed(
    request: web.Request, pieces: Iterable[bytes], headers: Mapping[str, str]
) -> web.Response:
    """A reply of these pieces. Each is freed once it is sent."""
    unsent = deque(pieces)
    size, transport = sum(map(len, unsent)), request.transport
    if size <= _PIECE or transport is None:
        return web.Response(body=b"".join(unsent), headers=headers)
    _limit_kernel_buffer(transport)
    body = _send(unsent, size, request.get(_SHARE), transport)
    return web.Response(body=body, headers={**headers, hdrs.CONTENT_LENGTH: str(size)})


async def _send(
    unsent: deque[bytes], size: int, share: Share | None, transport: asyncio.Transport
) -> AsyncIterator[bytes]:
    try:
        while unsent:
            if share:
                share.sending(size + transport.get_write_buffer_size(), transport.abort)
            size -= len(unsent[0])
            yield unsent.popleft()
    finally:
        unsent.clear()


async def stream_pages(
    request: web.Request, pages: AsyncIterator[bytes], headers: Mapping[str, str]
) -> web.StreamResponse:
    """A reply of unknown length. A failure after its first page cuts the connection."""
    page, transport = await anext(pages), request.transport
    if transport is None:
        raise ConnectionResetError("the caller has left")
    _limit_kernel_buffer(transport)
    reply = web.StreamResponse(headers=headers)
    await reply.prepare(request)
    try:
        while request.method != hdrs.METH_HEAD:
            request[_SHARE].sending(len(page) + transport.get_write_buffer_size(), transport.abort)
            await reply.write(page)
            page = await anext(pages)
    except StopAsyncIteration:
        pass
    except SegmentServiceError as error:
        log.warning("%s was cut off: %s", request.path, error)
        transport.abort()
    return reply


def _limit_kernel_buffer(transport: asyncio.Transport) -> None:
    """Linux would take megabytes for each stalled reader, and charge them to the container."""
    with suppress(OSError, AttributeError):  # the option is not on every system
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _PIECE)
