"""Servers that refuse, hang, trickle or answer 503, and what may lie on the way to one."""

import itertools
import socket
import threading
import time

import pytest

from segment_service import Client, UnavailableError
from tests.client.peer import Peer, http, problem
from tests.support.ports import free_port
from tests.support.waiting import eventually


def trickle(_):
    yield b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n"
    while True:
        time.sleep(0.02)
        yield b" "


FAULTS = {
    "hung": lambda _: [],
    "trickling": trickle,
    "unavailable": problem(503, "unavailable"),
    "hanging up": lambda _: [None],
    "cut short": lambda _: [http({"ids": ["12345"]})[:-4], None],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_server_is_passed_over_remembered_and_tried_again(fault):
    refused = f"http://127.0.0.1:{free_port()}"
    with Peer(FAULTS[fault]) as first, Peer(start=10**6) as second:
        ids = Client(first.url, refused, second.url, timeout=2).sequence("order")
        assert [ids.next() for _ in range(20)] == list(range(10**6, 10**6 + 20))
        assert len(first.draws) == 1
        first.script = None
        eventually(lambda: ids.next() < 10**6)


def test_a_name_look_up_that_hangs_does_not_use_the_next_servers_turn(monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait(60))
    with Peer() as peer:
        assert Client("http://localhost:1", peer.url, timeout=2).segment("order").next() == 1
    over.set()


def test_each_address_of_a_name_is_tried(monkeypatch):
    with Peer() as peer:
        places = [("127.0.0.1", free_port()), peer.server_address]
        found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", place) for place in places]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: list(found))
        assert Client("http://localhost").segment("order").next() == 1


@pytest.mark.parametrize("fault", ["hung", "unavailable"])
def test_with_all_servers_down_it_issues_what_it_holds_then_fails_then_recovers(fault):
    with Peer() as peer, Client(peer.url, timeout=1) as client:
        orders = client.segment("order")
        assert orders.next() == 1
        peer.script = FAULTS[fault]
        with pytest.raises(UnavailableError, match="500 IDs"):
            orders.take(500)
        assert [orders.next() for _ in range(99)] == list(range(2, 101))
        with pytest.raises(UnavailableError, match=peer.url):
            orders.next()
        peer.script = None
        assert eventually(orders.next, ignoring=(UnavailableError,)) == 101


def test_a_reply_that_comes_after_its_deadline_reaches_nobody():
    with Peer() as peer, Client(peer.url, timeout=0.5) as client:
        peer.open.clear()
        with pytest.raises(UnavailableError):
            client.sequence("order").next()
        late = peer.counter
        peer.open.set()
        assert eventually(client.sequence("order").next, ignoring=(UnavailableError,)) >= late


def test_a_reply_sent_twice_is_not_taken_for_the_next():
    repeat, repeated = threading.Event(), threading.Event()

    def twice(request):
        reply = peer.count_up(request)
        yield reply
        repeat.wait()
        yield reply
        repeated.set()

    with Peer(twice) as peer, Client(peer.url) as client:
        assert client.sequence("order").next() == 1
        peer.script = None
        repeat.set()
        assert repeated.wait(30)
        assert client.sequence("order").next() == 2


def test_a_connection_closed_just_as_it_is_reused_is_no_failure():
    turns = itertools.count()
    with Peer() as peer, Peer() as spare, Client(peer.url, spare.url) as client:
        peer.script = lambda request: [None] if next(turns) % 2 else peer.count_up(request)
        assert [client.sequence("order").next() for _ in range(5)] == [1, 2, 3, 4, 5]
        assert spare.seen == []


@pytest.mark.parametrize(
    "reply",
    [
        b'HTTP/1.0 200 OK\r\n\r\n{"ids": ["7"]}',
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + http({"ids": ["7"]}),
        b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\n{"ids":\r\n6\r\n["7"]}\r\n0\r\n\r\n',  # noqa: E501
    ],
)
def test_a_proxy_may_frame_the_reply_in_its_own_way(reply):
    with Peer(lambda _: [reply[:30], reply[30:], None]) as peer:
        assert Client(peer.url).sequence("order").next() == 7


def test_requests_carry_the_prefix_and_token_and_cannot_be_cached(monkeypatch):
    with Peer() as peer, Peer() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        with Client(peer.url + "/ids/v1/", token="secret\n") as client:
            client.segment("a b/é?").next()
            client.sequence("order").next()
            client.sequence("order").next()
    lease, first, second = peer.seen
    assert lease[:2] == ("POST", "/ids/v1/segment/a%20b%2F%C3%A9%3F/lease?count=100")
    assert first.target != second.target
    assert first.headers["Authorization"] == "Bearer secret"
    assert "no-store" in first.headers["Cache-Control"]
    assert proxy.seen == []
