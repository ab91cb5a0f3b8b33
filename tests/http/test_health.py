"""`/readyz`, the metrics and the dashboard agree on what a server can issue, and how safely."""

import time

from playwright.sync_api import expect

from tests.http.stocked import QUICK, scrape, stock
from tests.support.postgres import Postgres
from tests.support.product import create_series
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually


def by_label(server, name):
    return {key[1]: value for key, value in scrape(server).items() if key[0] == name}


def test_a_server_stays_ready_while_some_kinds_work_and_names_the_others(
    serve, running, postgres_url
):
    stock(postgres_url, order={})
    proxy = running(FaultProxy(postgres_url))
    server = serve(proxy.url, config=QUICK)
    eventually(lambda: server.get("/readyz?kind=all").text == "ready")
    assert server.get("/readyz?kind=snowflakes").status == 400
    server.get("/segment/order")
    proxy.cut()
    eventually(lambda: server.get("/readyz").text == "ready, except for sequence")
    assert server.get("/sequence/order").status == 503
    for kinds, status in [("segment,snowflake", 200), ("uuid&kind=sequence", 503), ("all", 503)]:
        assert server.get(f"/readyz?kind={kinds}").status == status
    kinds = by_label(server, "segment_can_issue")
    assert (kinds["segment"], kinds["sequence"], kinds["snowflake"]) == (1, 0, 1)

    server.get("/segment/order?count=999")
    assert (server.get("/readyz").status, server.get("/readyz?kind=uuid").status) == (503, 200)
    for query in ("", "?kind=all"):
        assert "127.0.0.1" not in server.get(f"/readyz{query}").text


def test_witnesses_and_the_level_of_protection_show(
    page, serve, running, cli, sqlite_url, redis_url
):
    stock(sqlite_url, order={})
    proxy = running(FaultProxy(redis_url))
    witness = ("--witness", proxy.url)
    cli("migrate", *witness, stores=[sqlite_url])
    server = serve(sqlite_url, config=QUICK, args=witness)
    page.goto(server.url)
    expect(page.locator("#protection")).to_have_text("claiming")
    cli("witness", "require", *witness, stores=[sqlite_url])
    expect(page.locator("#protection")).to_have_text("witnessed")
    expect(page.locator("#witnesses .pill")).to_have_text("up")
    assert by_label(server, "segment_protection") == {"guard": 0, "claiming": 0, "witnessed": 1}
    assert [*by_label(server, "segment_witness_voting").values()] == [1]

    proxy.cut()
    expect(page.locator("#witnesses .pill")).to_have_text("down")
    expect(page.locator("#health")).to_have_text("Callers are failing")
    expect(page.locator("#why")).to_contain_text("Too few witnesses")
    for name in ("segment_witness_up", "segment_witness_voting"):
        assert [*by_label(server, name).values()] == [0]
    assert server.get("/readyz").status == server.get("/segment/order").status == 503


def test_a_halt_shows_until_recover(page, serve, cli, running):
    database = running(Postgres())
    url = database.database()
    stock(url, order={})
    config = f"{QUICK}rewind_window = 1\n"
    first = serve(url, config=config)
    first.get("/segment/order")
    first.kill()
    time.sleep(1.5)  # the database returns after the window, and no server remembers it
    database.restart()
    server = serve(url, config=config)
    page.goto(server.url)
    expect(page.locator("#stores .pill")).to_have_text("halted")
    expect(page.locator("#health")).to_have_text("Callers are failing")
    expect(page.locator("#why")).to_contain_text("recover")
    assert [*by_label(server, "segment_store_halted").values()] == [1]
    reply = server.get("/readyz")
    assert (reply.status, "recover" in reply.text, "127.0.0.1" in reply.text) == (503, True, False)

    cli("recover", "--skip", "1000000", stores=server.stores)
    expect(page.locator("#stores .pill")).to_have_text("up")
    eventually(lambda: server.get("/readyz").status == 200)
    assert [*by_label(server, "segment_store_halted").values()] == [0]


def test_a_series_shows_with_its_share_of_the_padding(page, serve, sqlite_url):
    stock(sqlite_url)
    create_series(sqlite_url, config='[series.ticket]\nformat = "T-{n:02}"\n')
    server = serve(sqlite_url)
    assert server.post("/series/ticket?count=90").status == 200
    page.goto(server.url)
    expect(page.locator("#series")).to_contain_text("the fullest counter has used 91%")
    expect(page.locator("#why")).to_contain_text("series 'ticket' has used 91% of its padding")
