"""A client cannot tell the fast path from aiohttp."""

import asyncio
import contextlib
import re
import socket
from random import Random
from unittest.mock import AsyncMock

import pytest

from segment_service.errors import UnavailableError
from segment_service.frontends.http.replies import SERVICE
from segment_service.generators.segment import Allocator
from segment_service.records.tokens import import_token, revoke_token
from segment_service.server.running import serving
from segment_service.settings import Settings
from tests.server import streams
from tests.server.raw import message, send_and_read, split_replies
from tests.support.waiting import eventually_async

BEARER = streams.CREDENTIALS[0]
LAST = message("/healthz", "Connection: close")


class Node:
    """A service in this process, so that a test decides where each read ends."""

    def __init__(self, connections, service):
        self.connections, self.service = connections, service

    @property
    def answered_by_aiohttp(self) -> int:
        return self.connections.server.requests_count

    async def connect(self, bare=False, early=b"") -> socket.socket:
        ours, theirs = socket.socketpair()
        ours.sendall(early)
        ours.setblocking(False)
        if bare:
            loop = asyncio.get_running_loop()
            await loop.connect_accepted_socket(self.connections.server, theirs)
        else:
            self.connections.adopt(theirs)
        return ours

    async def exchange(self, pieces, bare=False, early=b"") -> bytes:
        """`early` is there before the server first looks."""
        with await self.connect(bare, early) as peer:
            stream = await send_and_read(peer, pieces, end=not bare)
        # What must differ: the time, and Snowflakes.
        return re.sub(rb'Date: [^\r]{29}|"timestamp":\d+|\d{18,19}', b"*", stream)


@pytest.fixture
async def start(tmp_path_factory):
    async def start(fast_lane=True, **more):
        settings = Settings(
            data_dir=tmp_path_factory.mktemp("data"),
            http={"fast_lane": fast_lane},
            snowflake={"leaf": {"layout": "leaf", "worker_range": [512, 600]}},
            **{"compat": ("leaf", "tinyid"), **more},
        )
        apps = []
        connections = (await stack.enter_async_context(serving(settings, apps.append))).http
        service = apps[0][SERVICE]
        for tag in (*streams.TAGS[1:], "ordered"):
            await service.tags.create(tag)
        await service.tags.create("spent", ceiling=2)
        tags = (*streams.TAGS, "ordered", "spent", "none")
        await import_token(service.cluster.home, streams.SECRET, tags)
        await import_token(service.cluster.home, streams.OTHER_SECRET, ["a"])
        await eventually_async(lambda: not service.cluster.refusal("spent"))
        if settings.auth == "token":
            await eventually_async(lambda: service.tokens.allows(streams.OTHER_SECRET, "a"))
        return Node(connections, service)

    async with contextlib.AsyncExitStack() as stack:
        yield start


@pytest.mark.parametrize(
    "settings", [{}, {"auth": "token"}, {"compat": ()}], ids=["open", "token", "no-compat"]
)
async def test_the_same_bytes_get_the_same_replies_with_the_lane_and_without(start, settings):
    fast, plain = await start(**settings), await start(False, **settings)
    statuses = set()
    for seed in range(150):
        random = Random(seed)
        requests = [streams.anything(random) for _ in range(random.randint(1, 16))]
        ours = await fast.exchange(streams.cut(requests, random))
        theirs = await plain.exchange(streams.cut(requests, random))
        assert split_replies(ours) == split_replies(theirs), f"seed {seed}"
        statuses |= {reply.status for reply in split_replies(ours)}
    assert statuses >= {200, 400, 404, 405}
    assert plain.answered_by_aiohttp - fast.answered_by_aiohttp > 100


async def test_each_odd_request_gets_the_same_reply_at_every_split(start):
    fast, plain = await start(), await start(False)
    odd = [message("/segment/demo", header) for header in streams.ODD_HEADERS]
    chunked = message("/segment/demo", "Transfer-Encoding: chunked", body="1\r\na\r\n0\r\n\r\n")
    for request in (message(), chunked, *odd, *streams.MALFORMED):
        stream = request + message()
        for node in (fast, plain):  # the fast path must not take it for one that it remembers
            await node.exchange([message(), message("/segment/demo", "traceparent: a")])
        points = range(len(request) + 2) if request in (message(), chunked) else [len(request), 30]
        for point in points:
            ours = await fast.exchange([stream[:point], stream[point:]])
            assert ours == await plain.exchange([stream]), (request[:80], point)
            assert split_replies(ours)


async def test_well_formed_requests_get_what_aiohttp_alone_would_answer(start):
    fast, alone = await start(), await start(False)
    for seed in range(60):
        random = Random(seed)
        requests = [streams.well_formed(random) for _ in range(12)]
        # Alone, aiohttp has a lower limit on one header, and drops replies that an error follows.
        requests = [
            each
            for each in requests
            if b"X-Long" not in each and each.lower().count(b"\naccept:") < 2
        ] + [LAST]
        ours = await fast.exchange(streams.cut(requests, random))
        theirs = await alone.exchange(requests, bare=True)
        ours, theirs = (re.sub(rb"Server: .*\n", b"", each) for each in (ours, theirs))
        assert split_replies(ours) == split_replies(theirs), f"seed {seed}"
        assert len(split_replies(ours)) == len(requests)


@pytest.mark.parametrize("auth", ["open", "token"])
async def test_the_lane_takes_every_plain_route_once_its_tag_is_loaded(start, auth):
    node = await start(auth=auth)
    usual = (BEARER, "Connection: keep-alive", "Accept: application/json", "User-Agent: x")
    requests = [message(target, *usual) for target in streams.PLAIN_TARGETS]
    await node.exchange(requests)
    before = node.answered_by_aiohttp
    replies = split_replies(await node.exchange(requests))
    assert [reply.status for reply in replies] == [200] * len(requests)
    assert node.answered_by_aiohttp == before


@pytest.mark.parametrize("version", ["1.1", "1.0"])
async def test_a_connection_for_one_request_gets_the_same_reply_without_aiohttp(start, version):
    fast, plain = await start(auth="token"), await start(False, auth="token")
    targets = [*streams.PLAIN_TARGETS, *["/sequence/spent"] * 2]
    requests = [message(each, BEARER, "Connection: close", version=version) for each in targets]
    for _ in range(2):  # the first round loads the tags
        before = fast.answered_by_aiohttp
        for request in requests:
            # A connection that is still silent at a refresh would be passed on to aiohttp.
            ours = await fast.exchange([], early=request)
            assert ours == await plain.exchange([request]), request
    assert fast.answered_by_aiohttp == before
    for odd in (*streams.ODD_HEADERS, *streams.CREDENTIALS[-7:]):
        for more in ([], [BEARER]):
            request = message("/segment/demo", "Connection: close", odd, *more, version=version)
            assert await fast.exchange([request]) == await plain.exchange([request]), odd[:40]


async def test_series_get_the_same_replies_and_the_usual_draws_take_the_fast_path(start):
    series = {"shop": {"format": "{scope}-{n:03}"}, "books": {"format": "B{n}", "ledger": True}}
    fast, plain = await start(series=series), await start(False, series=series)

    def book(*headers, method="POST"):
        return message("/series/books", *headers, method=method)

    usual = [
        (200, message("/series/shop?scope=a")),
        (200, message("/series/shop?count=1&scope=b.c", "Accept: application/json", method="POST")),
        (200, message("/series/shop?scope=a", "Content-Length: 0", method="POST")),
        (200, book("Idempotency-Key: k")),
        (200, book("idempotency-key: l", "Accept: application/json")),
        (200, book("Idempotency-Key: k")),
    ]
    others = [
        (400, message("/series/shop?scope=a", "Idempotency-Key: k", method="POST")),
        (400, message("/series/shop?scope=a", "Content-Length: 2", method="POST", body="ab")),
        (200, book("Idempotency-Key:  k ")),
        (200, book("Idempotency-Key: two words")),
        (400, book("Idempotency-Key: k", "Idempotency-Key: l")),
        (400, book("Idempotency-Key: k", "Idempotency-Key:l")),
        (400, book(f"Idempotency-Key: {'k' * 256}")),
        (400, book("Idempotency-Key: k", method="GET")),
        (400, book()),
        (400, book(method="GET")),
        (400, message("/series/shop")),
        (404, message("/series/none")),
    ]
    for cases, by_aiohttp in [(usual, 0), (others, len(others))]:
        statuses, requests = zip(*cases, strict=True)
        replies = await fast.exchange(requests)
        assert replies == await plain.exchange(requests)
        assert tuple(reply.status for reply in split_replies(replies)) == statuses
        assert fast.answered_by_aiohttp == by_aiohttp


@pytest.mark.parametrize("error", [None, UnavailableError("the store is down"), KeyError("a bug")])
async def test_a_tags_first_load_and_its_failure_need_no_aiohttp(start, monkeypatch, error):
    fast, plain = await start(auth="token"), await start(False, auth="token")
    if error:
        monkeypatch.setattr(Allocator, "take", AsyncMock(side_effect=error))
    requests = [message(f"/segment/{tag}", BEARER) for tag in ("a", "none")]
    replies = await fast.exchange(requests)
    assert replies == await plain.exchange(requests)
    assert len(split_replies(replies)) == 2
    assert fast.answered_by_aiohttp == 0


async def test_a_header_that_keeps_changing_is_no_longer_parsed_but_is_still_checked(start):
    fast, plain = await start(auth="token"), await start(False, auth="token")
    blocks = fast.connections._fast_path._blocks

    async def status(*headers):
        request = message("/segment/demo", *headers)
        reply = await fast.exchange([request])
        assert reply == await plain.exchange([request]), headers
        return split_replies(reply)[0].status

    for number in range(30):
        assert await status(BEARER, f"User-Agent: {number}", f"X-*+: {number}") == 200
    assert len(blocks.known) <= 3
    assert await status(BEARER, "User-Agent: \0", "X-*+: 1") == 400
    assert await status(BEARER, "User-Agent: 1", "User-Agent: 2") == 400
    for number in range(3):  # the token and Accept mean something, however often they change
        blocks.refresh()
        assert await status(f"{BEARER}{number}", "User-Agent: 1", "X-*+: 1") == 401
        assert await status(BEARER, f"Accept: text/{number}") == 200
        assert await status(BEARER, "Accept: application/json") == 200


async def test_a_remembered_request_stops_working_with_its_token_or_its_tag(start):
    node = await start(auth="token")
    request = message("/segment/a", BEARER)

    async def answers(status):
        return split_replies(await node.exchange([request]))[0].status == status

    assert await answers(200)
    assert await answers(200)
    await node.service.tags.update("a", disabled=True)
    await eventually_async(lambda: answers(409))
    await node.service.tags.update("a", disabled=False)
    await eventually_async(lambda: answers(200))
    await revoke_token(node.service.cluster.home, streams.SECRET)
    await eventually_async(lambda: answers(401))


async def test_the_lanes_date_moves_on(start):
    reader, writer = await asyncio.open_connection(sock=await (await start()).connect())
    dates = set()

    async def two_dates():
        writer.write(message("/snowflake"))
        dates.add(re.search(rb"Date: .*", await reader.read(1000))[0])
        return len(dates) == 2

    with contextlib.closing(writer):
        await eventually_async(two_dates)


@pytest.mark.parametrize("fast_lane", [True, False])
async def test_a_peer_that_never_reads_is_no_longer_read_and_loses_nothing(start, fast_lane):
    node = await start(fast_lane)
    ours, theirs = socket.socketpair()
    node.connections.adopt(theirs)
    ours.setblocking(False)
    request, count = message("/segment/demo", "X-Pad: " + "x" * 400), 5000
    loop = asyncio.get_running_loop()
    sending = asyncio.create_task(loop.sock_sendall(ours, request * count + LAST))
    (connection,) = await eventually_async(lambda: node.connections.open)
    transport = connection._transport
    await eventually_async(lambda: connection._unread and not transport.is_reading())
    assert not sending.done()
    assert transport.get_write_buffer_size() + len(connection._framer.pending) < 500_000
    assert (await node.exchange([message("/healthz")])).endswith(b"ok")
    stream = bytearray()
    with ours:
        while more := await loop.sock_recv(ours, 1 << 16):
            stream += more
    assert [int(each.body) for each in split_replies(stream)[:-1]] == list(range(1, count + 1))
