"""Bad arguments and replies that are not ours raise an error that names the cause."""

import time

import pytest

from segment_service import (
    AsyncClient,
    AuthError,
    Client,
    ClockError,
    ConfigError,
    ExhaustedError,
    SegmentServiceError,
    UnavailableError,
    UnknownTagError,
)
from tests.client.peer import Peer, http, problem


@pytest.mark.parametrize("made_by", [Client, AsyncClient])
@pytest.mark.parametrize(
    ("urls", "options", "cause"),
    [
        ((), {}, "No URL"),
        (("ids:8080",), {}, "no scheme"),
        (("me:hunter2@ids:8080",), {}, "no scheme"),
        (("",), {}, "no scheme"),
        (("ftp://me:hunter2@ids",), {}, "unknown scheme"),
        (("http://",), {}, "no usable host"),
        (("http://ids:port",), {}, "malformed"),
        (("http://ids:99999",), {}, "malformed"),
        (("http://a..b",), {}, "malformed"),
        (("http://a,http://b",), {}, "its own argument"),
        (("http://me:hunter2@ids",), {}, "token="),
        (("http://ids?token=hunter2",), {}, "token="),
        ((["http://a", "http://b"],), {}, r"\*urls"),
        (("http://a", "postgresql://me:hunter2@db/ids"), {}, "cannot be mixed"),
        (("http://a",), {"config": "ids.toml"}, "config="),
        (("http://a",), {"token": "hunter2\r\nX: y"}, "token is malformed"),
        *[(("http://a",), {"timeout": bad}, "timeout") for bad in (0, -1, None, "5", 1e999)],
    ],
)
def test_bad_arguments_are_refused_when_the_client_is_made(made_by, urls, options, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        made_by(*urls, **options)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("count", [-1, 1.5, "3", None, True, 10**7 + 1])
def test_a_bad_count_costs_no_request(count):
    with Peer() as peer, Client(peer.url) as client:
        with pytest.raises(SegmentServiceError, match="count must be") as caught:
            client.segment("order").take(count)
        assert isinstance(caught.value, ValueError)
        assert client.segment("order").take(0) == []
        assert peer.seen == []


def test_bad_names_and_versions_are_refused():
    client = Client("http://ids")
    for name in ("", "x" * 129, None, 7, ["order"], "\ud800"):
        for method in (client.segment, client.sequence, client.snowflake, client.code):
            with pytest.raises(ValueError, match="1 to 128 characters"):
                method(name)
    with pytest.raises(ValueError, match="1, 4, 6 or 7"):
        client.uuid(5)


def test_a_closed_client_issues_nothing_even_with_ids_at_hand():
    with Peer() as peer:
        with Client(peer.url) as client:
            orders = client.segment("order")
            orders.next()
        client.close()
        for call in (orders.next, lambda: orders.take(0), lambda: client.segment("other")):
            with pytest.raises(SegmentServiceError, match="closed"):
                call()


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [
        (404, "unknown_tag", UnknownTagError),
        (401, "unauthorized", AuthError),
        (403, "forbidden", AuthError),
        (409, "exhausted", ExhaustedError),
        (409, "disabled", SegmentServiceError),
    ],
)
@pytest.mark.parametrize("kind", ["segment", "sequence"])
def test_a_refusal_is_raised_with_no_retry_and_no_failover(status, code, error, kind):
    with Peer(problem(status, code)) as peer, Peer() as spare:
        with Client(peer.url, spare.url) as client, pytest.raises(error, match="because") as caught:
            getattr(client, kind)("order").next()
        assert caught.value.code == code
        assert (len(peer.seen), spare.seen) == (1, [])


def test_a_bad_clock_is_an_error_only_if_every_server_has_one():
    with Peer(problem(503, "clock")) as peer, Peer() as spare:
        assert Client(peer.url, spare.url).snowflake().next() == 1
        with pytest.raises(ClockError, match="because"):
            Client(peer.url).snowflake().next()


def lease(start="1", stop="11", delta=1):
    return {"start": start, "stop": stop, "delta": delta}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (http("<html>Sign in</html>", 200, "text/html"), "text/html '<html>Sign in"),
        (http("<html>Not here</html>", 404, "text/html"), "HTTP 404 text/html"),
        (http("", 307, Location="https://elsewhere/"), "redirect"),
        (http(lease(), Age=3), "cache"),
        (http(lease()) + http(lease("11", "21")), "not HTTP"),
        (b"-ERR unknown command\r\n", "not HTTP"),
        (http("[" * 100_000), "valid range"),
        (http(" " * 17_000_000), "too long"),
        *[
            (http(body), "valid range")
            for body in (
                {},
                [1],
                lease(stop="1"),
                lease("9", "3"),
                lease("9", "3", -1),
                lease("-5"),
                lease(1.0, 11.0),
                lease("1_0", "2_0"),
                lease(delta=0),
                lease(delta=True),
                lease(stop="102"),
                lease(stop="9" * 20),
                lease(str(2**63 - 1), str(2**63 + 1)),
            )
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reply_that_is_not_ours_yields_no_id(reply, cause):
    with Peer(reply) as peer, Peer(start=5000) as spare:
        with pytest.raises(UnavailableError, match=cause) as caught:
            Client(peer.url, timeout=60).segment("order").next()
        assert peer.url in str(caught.value)
        assert len(peer.seen) == 1
        assert Client(peer.url, spare.url, timeout=60).segment("order").next() == 5000


@pytest.mark.parametrize("ids", [["1"], ["1", "2", "3"], ["1", "1"], [1, 2], ["1", "x"], "12"])
def test_a_malformed_list_yields_no_id(ids):
    with Peer(http({"ids": ids})) as peer:
        for generator in (Client(peer.url).sequence("order"), Client(peer.url).uuid()):
            with pytest.raises(UnavailableError, match="list of 2 valid IDs"):
                generator.take(2)


def test_a_replayed_lease_is_refused():
    with Peer(http(lease())) as peer, Client(peer.url) as client:
        orders = client.segment("order")
        assert orders.take(10) == list(range(1, 11))
        with pytest.raises(UnavailableError, match="overlaps"):
            orders.next()


def test_a_proxys_error_page_is_named_when_time_runs_out():
    with Peer(http("<h1>Bad Gateway</h1>", 502, "text/html")) as peer:
        began = time.monotonic()
        with pytest.raises(UnavailableError, match=r"within 1 s.*HTTP 502.*Bad Gateway"):
            Client(peer.url, timeout=1).segment("order").next()
        assert time.monotonic() - began < 10
        assert len(peer.seen) > 1
