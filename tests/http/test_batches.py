"""Large replies over real sockets, from a server in this process whose budget can be shrunk."""

import asyncio
import json
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import aiohttp
import pytest

from segment_service.frontends.http.replies import SERVICE
from segment_service.records.tokens import create_token
from segment_service.server.running import serving
from segment_service.settings import Settings
from tests.support.waiting import eventually_async

UUIDS = "/uuid/4?count=30000"
BATCHES = [
    *(f"/{route}?count=1001" for route in ("segment/demo", "sequence/demo", "snowflake")),
    *(f"/{route}?count=1000" for route in ("uuid/7", "ulid", "code/any")),
    *(f"/tinyid/id/{route}?bizType=demo&batchSize=1001" for route in ("nextId", "nextIdSimple")),
]


@pytest.fixture
async def node(request, tmp_path):
    apps, loop = [], asyncio.get_running_loop()
    settings = Settings(data_dir=tmp_path, compat=["tinyid"], **getattr(request, "param", {}))
    async with serving(settings, apps.append) as connections, aiohttp.ClientSession() as session:
        with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as sockets:
            listener.setblocking(False)
            loop.add_reader(listener, lambda: connections.adopt(listener.accept()[0]))
            port, service = listener.getsockname()[1], apps[0][SERVICE]

            async def get(path, **options):
                async with session.get(f"http://127.0.0.1:{port}{path}", **options) as reply:
                    return reply.status, await reply.text()

            async def stall(path):
                """A connection whose reply has begun, and is not being read."""
                reader = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
                reader.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                reader.setblocking(False)
                head = await loop.sock_recv(reader, 1000)
                assert head.startswith(b"HTTP/1.1 200")
                return reader, head

            yield SimpleNamespace(get=get, stall=stall, budget=service.budget, service=service)
            loop.remove_reader(listener)


async def rest_of(reader, received):
    """The length that the reply promised, and its body as far as it comes."""
    head, _, body = received.partition(b"\r\n\r\n")
    promised = int(head.partition(b"Content-Length: ")[2].split()[0])
    while len(body) < promised:
        try:
            if not (more := await asyncio.get_running_loop().sock_recv(reader, 1 << 20)):
                break
        except ConnectionResetError:
            break
        body += more
    return promised, body


async def test_a_streamed_batch_is_whole_in_every_form(node):
    _, text = await node.get("/segment/demo?count=50000")
    assert text == "\n".join(map(str, range(1, 50_001)))
    _, text = await node.get("/segment/demo?count=50000", headers={"Accept": "application/json"})
    assert json.loads(text) == {"ids": [str(each) for each in range(50_001, 100_001)]}
    _, text = await node.get("/tinyid/id/nextId?bizType=demo&batchSize=50000")
    assert json.loads(text)["data"] == list(range(100_001, 150_001))
    await eventually_async(lambda: node.budget.used == 0)


async def test_past_the_budget_every_batch_route_answers_503_and_single_ids_flow(node):
    node.budget.limit, node.budget.wait, node.budget.stall = 1, 0.01, 600
    reader, head = await node.stall(UUIDS)
    for path in BATCHES:
        status, text = await node.get(path)
        assert (status, "busy with other large replies" in text) == (503, True), path
    assert await node.get("/segment/demo") == (200, "1")  # so no refusal used an ID
    assert await node.get("/segment/demo?count=2") == (200, "2\n3")
    assert (await node.get("/segment/demo?count=100001"))[0] == 400

    node.budget.wait = 30
    waiting = asyncio.create_task(node.get(UUIDS))
    promised, body = await rest_of(reader, head)
    assert (len(body), len(set(body.split()))) == (promised, 30_000)
    assert len((await waiting)[1].split()) == 30_000


async def test_a_stalled_reader_gives_way_and_can_tell_that_its_reply_is_cut(node):
    node.budget.limit, node.budget.wait, node.budget.stall = 1, 30, 0.1
    reader, head = await node.stall(UUIDS)
    assert len((await node.get(UUIDS))[1].split()) == 30_000
    promised, body = await rest_of(reader, head)
    assert len(body) < promised == 30_000 * 37 - 1
    assert node.budget.disconnected == 1


async def test_a_reader_that_leaves_or_an_error_frees_the_share(node):
    reader, _ = await node.stall(UUIDS)
    assert node.budget.used > 0
    reader.close()
    assert (await node.get("/segment/misspelt?count=1001"))[0] == 404
    await eventually_async(lambda: node.budget.used == 0)


@pytest.mark.parametrize("node", [{"auth": "token"}], indirect=True)
async def test_a_caller_who_may_not_draw_takes_no_room(node):
    reader, _ = await create_token(node.service.records, read_only=True)
    node.budget.limit, node.budget.wait = 1, 0.01
    with await node.budget.reserve(1):  # now whoever asks for room gets 503
        for secret in ("wrong", reader):
            for path in [*BATCHES, "/series/any?count=1000"]:
                status, _ = await node.get(path, headers={"Authorization": f"Bearer {secret}"})
                assert status == (200 if "tinyid" in path else 401 if secret == "wrong" else 403)
    assert node.budget.refused == 0
