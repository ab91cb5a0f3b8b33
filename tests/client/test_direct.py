"""A caller's own request, which an open connection allows; and calls that are not draws."""

import asyncio
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from segment_service import (
    AsyncClient,
    BadInputError,
    Client,
    ClosedError,
    UnavailableError,
    UnknownTagError,
)
from segment_service.client.calls import Call
from segment_service.client.protocol import request_to
from tests.client.peer import Peer, http, problem
from tests.client.test_failover import FAULTS
from tests.support.waiting import eventually


def wait_out_fetch(ids):
    """A shared fetch ends just after it serves, and until then no caller asks by itself."""
    eventually(lambda: not ids._session.supply(ids._key)._fetching)


@pytest.fixture(params=[Client, AsyncClient])
def connected(request):
    """`connected(*urls)` is a blocking `next` of a sequence that has drawn once."""

    def connect(*urls, timeout=30):
        client = request.param(*urls, timeout=timeout)
        ids = client.sequence("order")

        def wait(result):
            return asyncio.run(result) if asyncio.iscoroutine(result) else result

        def draw():
            return wait(ids.next())

        draw.close = lambda: wait(client.close())
        eventually(draw, ignoring=(UnavailableError,))
        wait_out_fetch(ids)
        return draw

    return connect


def test_a_lone_caller_starts_no_thread(connected, monkeypatch):
    with Peer() as peer:
        draw = connected(peer.url)
        with monkeypatch.context() as patch:
            patch.delattr(threading.Thread, "start")
            assert [draw() for _ in range(50)] == list(range(2, 52))
    assert len({request.target for request in peer.seen}) == 51


@pytest.mark.parametrize("fault", FAULTS)
def test_it_fails_over_within_the_call(connected, fault):
    with Peer() as first, Peer(start=10**6) as second:
        draw = connected(first.url, second.url, timeout=2)
        first.script = FAULTS[fault]
        assert draw() == 10**6


def test_its_late_reply_reaches_nobody(connected):
    with Peer() as peer:
        draw = connected(peer.url, timeout=0.5)
        peer.open.clear()
        with pytest.raises(UnavailableError, match=f"within 0.5 s. {peer.url}: no answer"):
            draw()
        late = peer.counter
        peer.open.set()
        assert eventually(draw, ignoring=(UnavailableError,)) >= late


def test_a_refusal_is_raised_after_one_request(connected):
    with Peer() as peer:
        draw = connected(peer.url)
        peer.script = problem(404, "unknown_tag")
        with pytest.raises(UnknownTagError):
            draw()
        assert len(peer.seen) == 2


def test_closing_the_client_wakes_it(connected):
    with Peer() as peer, ThreadPoolExecutor(1) as pool:
        draw = connected(peer.url, timeout=200)
        peer.open.clear()
        waiting = pool.submit(draw)
        eventually(lambda: len(peer.seen) == 2)
        draw.close()
        with pytest.raises(ClosedError):
            waiting.result(60)


def test_an_interrupted_call_leaves_its_reply_to_nobody(request):
    # A shell's background job starts with SIGINT ignored.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, former))

    def interrupt(request):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        peer.open.clear()
        return peer.count_up(request)

    with Peer() as peer, Client(peer.url, timeout=60) as client:
        assert client.sequence("order").next() == 1
        peer.script = interrupt
        with pytest.raises(KeyboardInterrupt):
            client.sequence("order").next()
        eventually(lambda: len(peer.seen) == 2)
        peer.script = None
        peer.open.set()
        assert client.sequence("order").next() == 3


async def test_others_share_one_request_while_it_waits_and_survive_its_cancellation():
    with Peer() as peer:
        ids = AsyncClient(peer.url, timeout=60).sequence("order")
        assert await ids.next() == 1
        await asyncio.to_thread(wait_out_fetch, ids)
        peer.open.clear()
        first = asyncio.create_task(ids.next())
        await asyncio.to_thread(eventually, lambda: len(peer.seen) == 2)
        others = asyncio.gather(*(ids.next() for _ in range(50)))
        await asyncio.to_thread(eventually, lambda: len(peer.seen) == 3)
        first.cancel()
        peer.open.set()
        assert sorted(await others) == list(range(3, 53))
        assert len(peer.seen) <= 4


class Echo(Call):
    def request(self):
        return request_to("GET", "a", "b/c", query={"x": "é &", "y": None}, headers={"Key": "k"})

    def read(self, document):
        return document["answer"]

    async def embedded(self, service):
        return service.settings.stores[0]

    def in_memory(self, memory):
        return memory.start


async def test_a_call_is_repeated_unchanged_until_a_server_answers():
    replies = iter([problem(503, "unavailable"), http({"answer": 42})])
    with Peer(http({"other": 1})) as wrong, Peer(lambda _: next(replies)) as right:
        client = AsyncClient(wrong.url, right.url, timeout=60)
        assert await client._session.acall(Echo()) == 42
    sent = [each for each in wrong.seen + right.seen if each.target != "/readyz"]
    assert {(s.target, s.headers["Key"]) for s in sent} == {("/a/b%2Fc?x=%C3%A9%20%26", "k")}


def test_a_call_gives_up_at_the_timeout():
    with Peer(FAULTS["hung"]) as peer, pytest.raises(UnavailableError, match=peer.url):
        Client(peer.url, timeout=0.3)._session.call(Echo())


def test_a_call_is_answered_by_an_embedded_client_and_by_memory(sqlite_site):
    with Client(sqlite_site.store, timeout=60) as client:
        assert client._session.call(Echo()) == sqlite_site.store
    assert Client("memory://?start=9")._session.call(Echo()) == 9


def test_a_request_keeps_text_as_text():
    assert json.loads(request_to("POST", "a", body={"b": '"\n'}).body) == {"b": '"\n'}
    for value in ("a\r\nHost: b", " a", "\ud800"):
        with pytest.raises(BadInputError, match="Key must be printable"):
            request_to("POST", "a", headers={"Key": value})
