"""The store stops, hangs or loses messages, and comes back as it was."""

import socket
import sys
import time

import pytest

from tests.faults.cluster import PATH, TAG, alarms, read_counter, segment_config, set_up
from tests.support.postgres import Postgres
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

NETWORKED = ["postgres", "mariadb", "redis"]
WAIT = 0.3
SLACK = 5  # for a busy machine; still far below the store's time-out


def take(server, count):
    """Exactly `count` IDs, waiting out any 503."""
    return eventually(lambda: server.get(f"{PATH}?count={count}").ids)


def take_and_prefetch(server, count, *stores):
    """Take IDs, and see the server reserve a segment beyond them with no further request."""
    ids = take(server, count)
    eventually(lambda: max(map(read_counter, stores)) > ids[-1] + 100, what="a prefetch")
    return ids


def drain(server):
    """Every buffered ID, one request each, and then a prompt 503."""
    ids = []
    for _ in range(1000):
        began = time.monotonic()
        reply = server.get(PATH)
        if reply.status != 200:
            break
        ids += reply.ids
    assert (reply.status, reply.json()["code"]) == (503, "unavailable")
    assert time.monotonic() - began < WAIT + SLACK
    assert int(reply.headers["Retry-After"]) >= 1
    return ids


def test_with_every_store_stopped_it_issues_its_buffers_then_503_then_recovers(running, serve):
    databases = [running(Postgres()), running(Postgres())]
    stores = [database.database() for database in databases]
    set_up(*stores)
    starts = [read_counter(store) for store in stores]
    server = serve(*stores, config=segment_config(wait=WAIT, store_timeout=60))
    ids = take(server, 20)

    def reserved():
        stripes = enumerate(zip(starts, map(read_counter, stores), strict=True))
        return {n for rest, span in stripes for n in range(*span) if n % 2 == rest}

    eventually(lambda: len(reserved()) >= 100, what="a prefetch")
    held = reserved()
    for database in databases:
        database.stop()
    assert server.get("/readyz").status == 200
    ids += drain(server)
    assert set(ids) >= held
    assert (server.get("/healthz").status, server.get("/readyz").status) == (200, 503)

    databases[1].start()
    eventually(lambda: server.get("/readyz").status == 200, what="recovery with no traffic")
    ids += take(server, 500)
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize("fault", ["cut", "black_hole"])
def test_it_starts_while_the_store_is_down_and_becomes_ready_later(
    running, serve, postgres_url, fault
):
    set_up(postgres_url)
    proxy = running(FaultProxy(postgres_url))
    getattr(proxy, fault)()
    unforked = (sys.executable, "-P", "-m", "segment_service")  # so it waits as a user's does
    server = serve(proxy.url, config=segment_config(wait=WAIT), launcher=unforked)
    assert (server.get("/healthz").status, server.get("/readyz").status) == (200, 503)
    assert drain(server) == []
    proxy.heal()
    eventually(lambda: server.get("/readyz").status == 200)
    assert take(server, 2) == [1, 2]


@pytest.mark.parametrize("kind", NETWORKED)
def test_broken_connections_cost_503s_at_most_and_need_no_restart(running, serve, new_store, kind):
    store = new_store(kind)
    set_up(store)
    proxy = running(FaultProxy(store))
    server = serve(proxy.url, config=segment_config(wait=WAIT, store_timeout=60))
    ids = take(server, 1)

    # Cut in the middle of a prefetch.
    proxy.black_hole()
    ids += take(server, 20)
    proxy.cut()
    ids += drain(server)
    assert ids == list(range(1, len(ids) + 1))
    assert len(ids) >= 100
    proxy.heal()
    ids += take_and_prefetch(server, 150, store)

    proxy.close_connections()
    ids += take_and_prefetch(server, 300, store)

    # A client hangs up while its request waits for a store that says nothing.
    proxy.black_hole()
    ids += drain(server)
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(f"GET {PATH}?count=1000 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert server.get("/healthz").status == 200
    proxy.heal()
    ids += take_and_prefetch(server, 150, store)

    assert ids == sorted(set(ids))
    assert alarms(server) == []
    assert "Traceback" not in server.log


@pytest.mark.parametrize("kind", NETWORKED)
def test_a_lost_commit_or_acknowledgement_leaves_a_gap_at_most(running, serve, new_store, kind):
    store = new_store(kind)
    set_up(store)
    plain = "?ssl-mode=DISABLED" if kind == "mariadb" else ""  # the proxy must read the tag
    proxy = running(FaultProxy(store + plain))
    # With no prefetch and no watch, the only messages that name the tag are reservations.
    config = segment_config(threshold=1, watch_interval=3600, wait=20)
    other = serve(store, config=config, wait=False)
    server = serve(proxy.url, config=config)
    other.wait_ready()
    ids = take(server, 1) + take(other, 1)

    for fault, segments_lost in [(proxy.drop_request, 0), (proxy.drop_reply, 1)]:
        before = read_counter(store)
        dropped = fault(TAG.encode())
        proxy.delay = 0.05  # so that the other server reserves before this one tries again
        ids += take(server, 99)
        assert dropped.wait(30)
        ids += take(other, 100)
        ids += take(server, 1)
        proxy.delay = 0
        assert read_counter(store) - before == (2 + segments_lost) * 100

    assert len(set(ids)) == len(ids) == 402
