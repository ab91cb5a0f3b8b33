"""The dashboard in Chromium on an operator's bad day: failed saves, outages and hung servers."""

import http.client
import re
from contextlib import closing, contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from tests.http.stocked import scrape, secret_of, stock, with_masters
from tests.support.product import Server
from tests.support.proxy import FaultProxy
from tests.support.sql import sql
from tests.support.waiting import eventually

CONFIG = "[segment]\nwatch_interval = 0.2\nwait = 1\nstore_timeout = 2\n"
SAVES = "**/admin/tags/*"


@pytest.fixture(scope="module")
def server(new_store):
    url = new_store("sqlite")
    admin = stock(url, order={"start": 5000, "ceiling": 10**6}, user={}, strict={})
    with Server(url, config=CONFIG) as server:
        server.admin = admin
        yield server


def row(page, tag):
    return page.locator("#tags tbody tr", has=page.get_by_role("button", name=tag, exact=True))


def edit(page, server, tag, **fields):
    """Open the tag's dialog, or that of a new tag, and fill it in."""
    (row(page, tag).locator(".name") if tag else page.locator("#new-tag")).click()
    for name, value in {"token": secret_of(server.admin), **fields}.items():
        page.fill(f"#editor [name={name}]", value)


def stored(server, tag, field):
    return [each[field] for each in server.get(f"/admin/tags/{tag}").json()["stores"]]


def test_a_save_makes_the_change_or_says_why_not(page, server):
    page.goto(server.url)
    for fields, why in [
        ({}, "Nothing to change"),
        ({"step": ""}, "Step must be a whole number"),
        ({"step": "-5"}, "Step must be a whole number"),
        ({"step": "1,5"}, "Step must be a whole number"),
        ({"ceiling": "9" * 20}, "Ceiling must be a whole number below 2^63"),
        ({"ceiling": "10"}, "ceiling"),
    ]:
        edit(page, server, "order", **fields)
        page.click("#save")
        expect(page.locator("#editor .error")).to_contain_text(why)
        page.click("#cancel")
    assert stored(server, "order", "step") == [1000]

    edit(page, server, "order", ceiling="", step="1 500", to="7,000", max_step="9000")
    page.click("#save")
    expect(page.locator("#results")).to_contain_text("Saved order.")
    fields = [stored(server, "order", name)[0] for name in ("ceiling", "step", "max_id")]
    assert fields == [str(2**63 - 1), 1500, "7000"]
    expect(row(page, "order").locator(".headroom")).to_contain_text("9.2e18")
    assert stored(server, "order", "max_step") == ["9000"]
    edit(page, server, "order", max_step="")
    page.click("#save")
    expect(page.locator("#editor")).to_be_hidden()
    assert stored(server, "order", "max_step") == [None]


def test_an_advance_into_this_servers_buffer_is_made(page, server):
    page.goto(server.url)
    assert server.get("/segment/user").ids == [1]
    edit(page, server, "user", to="500")
    page.click("#save")
    expect(page.locator("#results")).to_contain_text("Servers drop any IDs below 500")
    assert server.get("/segment/user").ids >= [500]


def test_a_create_whose_reply_was_lost_is_told_that_the_tag_is_as_asked(page, server):
    page.route("**/admin/tags", lambda route: (route.fetch(), route.abort()), times=1)
    page.goto(server.url)
    edit(page, server, None, name="again", step="50")
    for outcome in ("may or may not be saved", "exists already, with the values asked for."):
        page.click("#save")
        expect(page.locator("#editor .error")).to_contain_text(outcome)
    expect(page.locator("#editor .error")).not_to_contain_text("Nothing was saved")
    page.fill("#editor [name=step]", "60")
    page.click("#save")
    expect(page.locator("#editor .error")).to_contain_text("choose another name")


def test_the_card_counts_every_kind_and_forgetting_a_token_empties_its_field(page, serve):
    server = serve()
    page.goto(server.url)
    expect(page.locator("#total-rate")).to_have_text("0")
    server.get("/ulid?count=1000")
    expect(page.locator("#total-rate")).not_to_have_text("0")
    page.evaluate("sessionStorage.setItem('segment-service token', 'secret')")
    page.click("#new-tag")
    expect(page.locator("#editor [name=token]")).to_have_value("secret")
    page.click("#cancel")
    page.click("#sign-out")
    expect(page.locator("#editor [name=token]")).to_have_value("")


def test_each_answer_belongs_to_its_own_dialog(page, server):
    held = []
    page.route(SAVES, lambda route: held.append(route))
    page.goto(server.url)
    for answer, result in [("continue_", "Saved user."), ("abort", "may or may not be saved")]:
        edit(page, server, "user", description=answer)
        page.dblclick("#save")
        expect(page.locator("#save")).to_have_text("Saving…")
        page.click("#cancel")
        edit(page, server, "strict", description="half typed")
        expect(page.locator("#save")).to_have_text("Save")
        (request,) = held
        getattr(request, answer)()
        held.clear()
        expect(page.locator("#results")).to_contain_text(result)
        expect(page.locator("#editor-title")).to_be_visible()
        expect(page.locator("#editor .error")).to_be_empty()
        expect(page.locator("#editor [name=description]")).to_have_value("half typed")
        page.click("#cancel")


def test_the_row_and_the_card_count_a_tag_that_only_sequence_uses(page, server):
    page.goto(server.url)
    expect(row(page, "strict").locator(".current")).to_have_text("not in use")
    server.get("/sequence/strict?count=500")
    expect(row(page, "strict").locator(".current")).to_have_text("/sequence only")
    for figure in (row(page, "strict").locator(".rate span"), page.locator("#total-rate")):
        expect(figure).to_have_text(re.compile("[1-9]"))


def test_the_figures_of_a_hung_server_are_dimmed_and_dated(page, server):
    page.set_viewport_size({"width": 1360, "height": 300})
    page.goto(server.url)
    expect(page.locator("#health")).to_have_text("Healthy")
    page.locator("#place").scroll_into_view_if_needed()
    with suspended(psutil.Process(server.pid)):
        expect(page.locator("#health")).to_have_text("Not live")
        expect(page.locator("#why")).to_contain_text(re.compile(r"figures are \d+ s old"))
        expect(page.locator("#why")).to_be_in_viewport()
        expect(page.locator("main")).to_have_css("opacity", "0.45")
    expect(page.locator("#health")).to_have_text("Healthy")
    expect(page.locator("main")).to_have_css("opacity", "1")
    page.route("**/dashboard.json*", lambda route: route.abort())
    expect(page.locator("#health")).to_have_text("Not live")


@contextmanager
def suspended(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@contextmanager
def failing_writes(url):
    """The master answers reads, but a write waits past the server's deadline and is lost."""
    sql(
        url,
        "CREATE OR REPLACE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN PERFORM pg_sleep(2.5); RAISE lock_not_available; END $$",
    )
    sql(url, "CREATE TRIGGER stall BEFORE INSERT OR UPDATE ON leaf_alloc EXECUTE FUNCTION stall()")
    yield
    sql(url, "DROP TRIGGER stall ON leaf_alloc")


def test_a_change_that_reached_one_of_two_masters_shows_and_is_mended(page, serve, new_store):
    urls = [new_store("postgres"), new_store("postgres")]
    admin = stock(*urls, order={})
    server = serve(*urls, config=CONFIG)
    server.admin = admin
    page.goto(server.url)
    with failing_writes(urls[1]):
        edit(page, server, "order", step="77")
        page.click("#save")
        expect(page.locator("#editor .error")).to_contain_text("was saved in")
        expect(page.locator("#editor .error")).not_to_contain_text("Nothing was saved")
    page.click("#cancel")
    expect(row(page, "order").locator(".state")).to_have_text("masters differ")
    expect(page.locator("#health")).to_have_text("Serving, with warnings")
    assert scrape(server)["segment_tags_differing"] == 1
    edit(page, server, "order", description="Something else")
    expect(page.locator("#differences")).to_contain_text(re.compile("step is 77 in .* 1000 in"))
    expect(page.locator("#editor [name=step]")).to_have_value("")
    page.click("#save")
    expect(page.locator("#editor")).to_be_hidden()
    assert stored(server, "order", "step") == [77, 1000]  # only the operator chooses
    edit(page, server, "order", step="77")
    page.click("#save")
    expect(page.locator("#health")).to_have_text("Healthy")
    assert stored(server, "order", "step") == [77, 77]

    with failing_writes(urls[1]):
        edit(page, server, "order", to="9000")
        page.click("#save")
        expect(page.locator("#editor .error")).to_contain_text("was saved in")
    page.click("#cancel")
    expect(row(page, "order").locator(".state")).to_have_text("masters differ")
    edit(page, server, "order")
    page.click("#save")
    expect(page.locator("#health")).to_have_text("Healthy")
    assert stored(server, "order", "max_id") == ["9000", "9000"]

    # A create goes to the masters in the order of their UUIDs.
    last = max(urls, key=lambda url: with_masters([url], own_uuid))
    with failing_writes(last):
        edit(page, server, None, name="half")
        page.click("#save")
        expect(page.locator("#editor .error")).to_contain_text("was saved in")
    expect(page.locator("#alarms")).to_contain_text("The tag is missing from")
    page.click("#save")
    expect(page.locator("#results")).to_contain_text("Created half.")
    expect(page.locator("#health")).to_have_text("Healthy")
    assert stored(server, "half", "state") == ["live", "live"]

    with failing_writes(last):
        assert server.post("/admin/tags", json={"name": "half2"}, headers=admin).status == 503
    page.fill("#search", "half2")
    expect(row(page, "half2").locator(".state")).to_be_visible()
    expect(page.locator("#alarms")).to_contain_text("The tag is missing from")
    edit(page, server, "half2")
    page.click("#save")
    expect(page.locator("#results")).to_contain_text("and is now there")
    assert sorted(stored(server, "half2", "remainder")) == [0, 1]
    assert server.get("/segment/half2").status == 200


def test_a_repeated_save_says_which_master_holds_it_from_the_first(page, serve, running, new_store):
    urls = [new_store("postgres"), new_store("postgres")]
    admin, second = stock(*urls, order={}), running(FaultProxy(urls[1]))
    server = serve(urls[0], second.url, config=CONFIG)
    server.admin = admin
    page.goto(server.url)
    with failing_writes(urls[1]):
        edit(page, server, "order")
        page.check("#editor [name=disabled]")
        page.click("#save")
        expect(page.locator("#editor .error")).to_contain_text("did not confirm it")
    expect(page.locator("#alarms")).to_contain_text("disabled in")
    second.cut()
    page.click("#save")
    expect(page.locator("#editor .error")).not_to_contain_text("did not confirm it")
    expect(page.locator("#editor .error")).to_contain_text(re.compile(r"was saved in \S+ only"))
    page.click("#cancel")
    second.heal()
    eventually(lambda: len(server.get("/admin/tags/order").json()["stores"]) == 2)
    expect(row(page, "order").locator(".state")).to_have_text("masters differ")
    edit(page, server, "order")
    expect(page.locator("#editor [name=disabled]")).to_have_js_property("indeterminate", True)


async def own_uuid(cluster):
    return cluster.listed[0].uuid


def test_the_header_says_whether_callers_fail_and_why(page, serve, running, new_store):
    urls = [new_store("postgres"), new_store("postgres")]
    admin = stock(*urls, order={}, small={"ceiling": 11})
    proxies = [running(FaultProxy(url)) for url in urls]
    server = serve(*(proxy.url for proxy in proxies), config=CONFIG)
    server.admin = admin
    page.goto(server.url)

    def header_is(verdict, why=""):
        expect(page.locator("#why")).to_contain_text(why)
        expect(page.locator("#health")).to_have_text(verdict)

    header_is("Healthy")
    eventually(lambda: server.get("/segment/small").status == 409)
    header_is("Some callers are failing", "'small' has reached its ceiling")
    expect(row(page, "small").locator(".state")).to_have_text("exhausted")
    server.request("PATCH", "/admin/tags/small", json={"disabled": True}, headers=admin)
    header_is("Healthy")

    # By hand, so both masters get the default stripe.
    insert = "INSERT INTO leaf_alloc (biz_tag, step) VALUES ('twice', 1000)"
    sql(urls[0], insert)
    eventually(lambda: sql(urls[0], "SELECT 1 FROM leaf_alloc WHERE state = 'unchecked'") == [])
    sql(urls[1], insert)
    header_is("Serving, with warnings", "where its stripe overlaps another")
    sql(urls[1], "UPDATE leaf_alloc SET state = 'live', revision = revision + 1")
    header_is("Some callers are failing", "stripes of tag 'twice' overlap")
    assert server.get("/segment/twice").status == 503
    server.request("PATCH", "/admin/tags/twice", json={"disabled": True}, headers=admin)
    header_is("Healthy")

    home = [store["home"] for store in server.get("/dashboard.json").json()["stores"]].index(True)
    proxies[1 - home].cut()
    header_is("Serving, with warnings", "A master is down")
    assert server.get("/segment/order").status == 200
    edit(page, server, "order", step="5")
    page.click("#save")
    expect(page.locator("#editor .error")).to_contain_text("Nothing was saved")
    page.click("#cancel")
    proxies[home].cut()
    header_is("Some callers are failing", "No master answers")


def test_a_hung_worker_shows_in_the_header_and_lowers_no_counter(page, serve, sqlite_url):
    stock(sqlite_url, order={})
    server = serve(sqlite_url, args=["--workers", "2"])
    for _ in range(4):
        server.get("/segment/order")
    assert scrape(server)["segment_ids_issued_total", "order"] == 4
    workers = psutil.Process(server.pid).children()
    # The page's requests go over one connection, so that it is known which worker must stay awake.
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)

    def fetch(path):
        connection.request("GET", path)
        return connection.getresponse().read().decode()

    fetch("/healthz")
    own = connection.sock.getsockname()
    (other,) = [w for w in workers if own not in [each.raddr for each in w.net_connections()]]
    page.route("**/dashboard.json*", lambda route: route.fulfill(body=fetch("/dashboard.json")))
    page.goto(server.url)
    with closing(connection):
        with suspended(other):
            expect(page.locator("#why")).to_contain_text("Only 1 of 2 workers answered")
            expect(page.locator("#health")).to_have_text("Some callers are failing")
            assert 'segment_ids_issued_total{tag="order"} 4\n' in fetch("/metrics")
        expect(page.locator("#health")).to_have_text("Healthy")
        page.unroute_all(behavior="ignoreErrors")
