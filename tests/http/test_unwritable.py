"""Health follows what callers get from a store that reads but takes no write, and then recovers."""

import time
from contextlib import contextmanager

import psycopg
import pytest
from playwright.sync_api import expect

from tests.http.stocked import scrape, stock
from tests.series.conftest import CONFIG
from tests.support.postgres import Postgres
from tests.support.product import create_series
from tests.support.proxy import FaultProxy
from tests.support.redis_server import Redis, redis_command
from tests.support.sql import sql
from tests.support.waiting import eventually

QUICK = "[segment]\nwatch_interval = 0.2\nwait = 0.5\nstore_timeout = 1\n"


@contextmanager
def read_only(database):
    def set_to(value):
        sql(database.admin_url, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        sql(database.admin_url, "SELECT pg_reload_conf()")
        eventually(lambda: sql(database.admin_url, "SHOW transaction_read_only") == [(value,)])

    set_to("on")
    yield
    set_to("off")


@contextmanager
def locked(database):
    with psycopg.connect(database.url) as connection:
        connection.execute("LOCK leaf_alloc, segment_series IN EXCLUSIVE MODE")
        yield


@contextmanager
def out_of_memory(database):
    redis_command(database.url, "CONFIG", "SET", "maxmemory", "1")
    yield
    redis_command(database.url, "CONFIG", "SET", "maxmemory", "0")


@pytest.mark.parametrize("fault", [read_only, locked, out_of_memory])
def test_every_sign_of_health_follows_the_callers(page, running, serve, cli, fault):
    database = running(Redis() if fault is out_of_memory else Postgres())
    database.url = url = database.database()
    stock(url, order={})
    create_series(url, config=CONFIG)
    server = serve(url, config=QUICK)
    page.goto(server.url)

    def works():
        ready = {kind: server.get(f"/readyz?kind={kind}").status == 200 for kind in paths}
        assert ready == {kind: bool(scrape(server)["segment_can_issue", kind]) for kind in paths}
        return list(ready.values())

    paths = {"sequence": "/sequence/order", "series": "/series/order?scope=a"}
    paths["segment"] = "/segment/order"
    assert server.get(paths["sequence"]).ids == [1]
    with fault(database):
        assert [server.get(path).status for path in paths.values()] == [503] * 3
        expect(page.locator("#health")).to_have_text("Callers are failing")
        expect(page.locator("#alarms")).to_contain_text("Requests to /se")
        eventually(lambda: not any(works()))
        if fault is read_only:
            assert "it is read-only" in cli("doctor", stores=[url], check=False).stdout
    eventually(lambda: all(works()))
    expect(page.locator("#health")).to_have_text("Healthy")
    # A write that timed out behind the lock may land later, and leave a gap.
    assert fault is locked or server.get(paths["series"]).text == "a-000001"


def test_a_witness_that_takes_no_claim_shows_too(running, serve, cli, sqlite_url):
    witness = running(Postgres())
    config = f"witnesses = ['{witness.database()}']\n{QUICK}"
    for words in (["migrate"], ["tag", "create", "order"]):
        cli(*words, stores=[sqlite_url], config=config)
    server = serve(sqlite_url, config=config)
    with read_only(witness):
        assert server.get("/sequence/order").status == 503
        for _ in range(20):  # it answers each handshake, so this must not come and go
            assert server.get("/readyz?kind=sequence").status == 503
            time.sleep(0.05)
    eventually(lambda: server.get("/readyz?kind=sequence").status == 200)


def test_a_start_with_every_master_down_does_not_say_that_there_are_no_tags(
    page, running, serve, postgres_url
):
    stock(postgres_url, order={})
    (proxy := running(FaultProxy(postgres_url))).cut()
    page.goto(serve(proxy.url, config=QUICK).url)
    expect(page.locator("#empty")).to_have_text("The tags cannot be read, since no master answers.")
