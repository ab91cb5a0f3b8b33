"""Clients that send too much, read too little, or speak another protocol; outages; stopping."""

import asyncio

import pytest

from segment_service.errors import UnavailableError
from segment_service.frontends.resp.session import MAX_QUEUED
from segment_service.records.tokens import create_token
from tests.resp.wire import command, commands, gist
from tests.server.raw import message
from tests.support.waiting import eventually_async

BODY = "\r\nINCR demo\r\n" + commands("INCR demo").decode()


@pytest.mark.parametrize(
    "request_",
    [
        message("/", f"Content-Length: {len(BODY)}", method="POST", body=BODY),
        message("/segment/demo", "INCR demo"),
        message("demo", method="LPOP", version="1.0", body=BODY),
        message("/" + "x" * 5000, method="PUT", body=BODY),
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + BODY.encode(),
    ],
    ids=range(5),
)
async def test_an_http_request_issues_nothing(node, request_):
    assert await node.run("INCR demo") == [1]
    for at in (0, 3, request_.index(b"\n") + 1, request_.index(b"INCR")):
        (refusal,) = await node.exchange(request_[:at], request_[at:], end=False)
        assert gist(refusal) in ("ERR bad_request", "ERR too_large")
    assert await node.run("INCR demo") == [2]


async def test_bad_bytes_end_the_connection_after_the_replies_that_are_owed(node):
    stream = commands("INCR sequence/demo") + b"*1\r\n$99999999\r\n" + commands("INCR demo")
    assert gist(await node.exchange(stream, end=False)) == [1, "ERR too_large"]


async def test_a_transaction_has_a_limit(node):
    assert await node.run("INCR demo") == [1]
    begun = commands("MULTI") + commands("INCR demo") * MAX_QUEUED
    for too_much in (
        begun + commands("PING"),
        commands("MULTI") + command("ECHO", "x" * 4000) * 300,
    ):
        assert gist((await node.exchange(too_much + commands("EXEC")))[-1]) == "ERR too_large"
    assert (await node.exchange(begun + commands("EXEC")))[-1] == list(range(2, MAX_QUEUED + 2))


async def test_slow_commands_and_strangers_time_out_but_idle_clients_stay(start):
    node = await start(auth="token", http={"request_timeout": 0.3, "idle_timeout": 1})
    secret, _ = await create_token(node.service.cluster.home)
    await eventually_async(lambda: node.service.tokens.allows(secret, None))
    idle = node.connect()
    assert await idle.ask(f"AUTH {secret}") == "OK"
    assert gist(await node.exchange(b"*2\r\n$4\r\nIN", end=False)) == ["ERR timeout"]
    assert await node.exchange(end=False) == []
    assert await idle.ask("INCR demo") == 1


async def flood(node, data):
    """Returns once the server has stopped reading."""
    peer = node.connect()
    sending = asyncio.create_task(peer.send(data))
    (connection,) = await eventually_async(lambda: node.front_ends.resp.open)
    await eventually_async(lambda: connection._unread and not connection._transport.is_reading())
    assert not sending.done()
    assert connection._transport.get_write_buffer_size() + connection._pipeline.held < 500_000
    return peer, sending


async def test_a_client_that_reads_late_is_no_longer_read_and_loses_nothing(node):
    count = 100_000
    peer, sending = await flood(node, commands("INCR demo") * count + commands("QUIT"))
    assert await node.run("PING") == ["PONG"]
    assert await peer.rest(end=False) == [*range(1, count + 1), "OK"]
    await sending


async def test_a_client_that_never_reads_is_dropped_and_its_share_is_freed(start):
    node = await start(http={"request_timeout": 1})
    _, sending = await flood(node, commands("LPOP demo 100000") * 100_000)
    assert 0 < node.service.budget.used < 2_000_000
    with pytest.raises(ConnectionError):
        await asyncio.wait_for(sending, 30)
    await eventually_async(lambda: node.service.budget.used == 0)
    assert await node.run("INCR demo") == [100_001]


async def test_a_batch_with_no_room_in_the_budget_is_refused_and_uses_no_id(node):
    budget = node.service.budget
    budget.wait = 0.05
    with await budget.reserve(budget.limit):
        assert await node.run("LPOP demo 5000", "INCR demo") == ["TRYAGAIN unavailable", 1]
    assert await node.run("LPOP demo 5000") == [[b"%d" % n for n in range(2, 5002)]]
    assert budget.used == 0


async def test_in_an_outage_a_pipeline_waits_once_and_not_for_each_command(node, monkeypatch):
    waits = []

    async def fail(*arguments):
        waits.append(arguments)
        await asyncio.sleep(0.01)
        raise UnavailableError("the store is down")

    peer = node.connect()
    with monkeypatch.context() as patch:
        patch.setattr(node.service.allocator, "take", fail)
        assert await node.run(*["INCR demo"] * 500, "PING") == ["TRYAGAIN unavailable"] * 500 + [
            "PONG"
        ]
        assert len(waits) == 1
        assert await peer.ask("INCR demo") == "TRYAGAIN unavailable"
    assert await peer.ask("INCR demo") == 1


async def test_a_bug_is_an_error_reply_in_its_place(node, monkeypatch, caplog):
    monkeypatch.setattr(node.service.allocator, "take", None)
    assert await node.run("INCR demo", "PING") == ["ERR internal", "PONG"]
    assert "TypeError" in caplog.text


async def test_a_stop_answers_what_has_begun_and_then_closes(node, monkeypatch):
    sequences, asked, go_on = node.service.sequences, asyncio.Event(), asyncio.Event()
    reserve = sequences._reserve

    async def slowly(*arguments):
        asked.set()
        await go_on.wait()
        return await reserve(*arguments)

    monkeypatch.setattr(sequences, "_reserve", slowly)
    idle, waiting, half_sent = (node.connect() for _ in range(3))
    await waiting.send(commands("INCR sequence/demo", "PING"))
    await half_sent.send(commands("PING")[:9])
    await asked.wait()
    stopping = asyncio.create_task(node.front_ends.resp.close(60))
    assert await idle.rest(end=False) == []
    go_on.set()
    assert await waiting.rest(end=False) == [1, "PONG"]
    assert await half_sent.rest(commands("PING")[9:], end=False) == ["PONG"]
    await asyncio.wait_for(stopping, 30)


async def test_a_token_for_another_tag_takes_no_room(start):
    node = await start(auth="token")
    secret, _ = await create_token(node.service.records, tags=["other"])
    node.service.budget.limit, node.service.budget.wait = 1, 0.01
    with await node.service.budget.reserve(1):
        assert await node.run(f"AUTH {secret}", "LPOP demo 5000") == ["OK", "NOPERM"]
