"""Who drew, voided and changed what: in the metrics, the dashboard and the log."""

import re

import pytest
import redis
from playwright.sync_api import expect

from segment_service.records.tokens import digest_of
from tests.http.stocked import MARKUP, bearing, new_token, scrape, secret_of, stock
from tests.resp.wire import resp_port
from tests.support.product import create_series

SETTINGS = """auth = "token"
resp_port = 0
compat = ["leaf", "tinyid"]
series.order = { format = "O-{n}" }
series.invoice = { format = "I-{n}", ledger = true }
"""


def id_of(secret):
    return digest_of(secret)[:12]


def redis_client(server, secret):
    return redis.Redis("127.0.0.1", resp_port(server), password=secret, retry=None)


@pytest.fixture
def admin(sqlite_url):
    return stock(sqlite_url, order={})


@pytest.mark.parametrize("workers", [1, 2])
def test_each_token_s_ids_are_counted_on_every_path(serve, sqlite_url, admin, workers):
    shop, other = new_token(sqlite_url, name=MARKUP), new_token(sqlite_url)
    create_series(sqlite_url, config=SETTINGS)
    server = serve(sqlite_url, config=SETTINGS, args=["--workers", workers])
    drawn = 0
    for _ in range(3):  # the first time loads the tag, and later ones take the fast path
        for path in (
            *("/segment/order", "/segment/order?count=20", "/segment/order?count=2000"),
            *("/sequence/order", "/ulid", "/uuid/7?count=3", "/series/order"),
            *("/api/segment/get/order", "/tinyid/id/nextIdSimple?bizType=order&batchSize=4"),
        ):
            reply = server.get(path, headers=bearing(shop))
            assert reply.status == 200
            drawn += len(re.split("[,\n]", reply.text))
        assert server.get("/segment/order?count=0", headers=bearing(shop)).status == 400
    lease = server.post("/segment/order/lease?count=500", headers=bearing(shop)).json()
    drawn += int(lease["stop"]) - int(lease["start"])
    with redis_client(server, shop) as client:
        for _ in range(3):
            client.incr("order"), client.incr("sequence/order"), client.incrby("order", 10)
            client.lpop("ulid/"), client.lpop("order", 300)
            pipeline = client.pipeline(transaction=False)
            for _ in range(50):
                pipeline.incr("order")
            pipeline.execute()
            drawn += 1 + 1 + 10 + 1 + 300 + 50
    server.get("/segment/order", headers=bearing(other))

    found = scrape(server, admin)
    assert {key[1:]: n for key, n in found.items() if key[0] == "segment_token_ids_total"} == {
        (MARKUP, id_of(shop)): drawn,
        ("", id_of(other)): 1,
    }


def test_errors_are_counted_by_protocol_and_code(serve, sqlite_url, admin):
    create_series(sqlite_url, config=SETTINGS)
    server = serve(sqlite_url, config=SETTINGS)
    for path in (
        *("/segment/none", "/sequence/none", "/api/segment/get/none"),
        *("/tinyid/id/nextIdSimple?bizType=none", "/segment/order?count=x", "/nowhere"),
        "/" + "x" * 9000,
    ):
        server.get(path, headers=admin)
    server.get("/segment/order")
    server.get("/", headers={"Accept": "text/html"})
    with redis_client(server, secret_of(admin)) as client, pytest.raises(redis.ResponseError):
        client.incr("none")
    found = scrape(server, admin)
    errors = {key[1:]: n for key, n in found.items() if key[0] == "segment_request_errors_total"}
    errors = {key: n for key, n in errors.items() if key[1] == "http" or key[0] == "unknown_tag"}
    assert errors == {
        ("unknown_tag", "http"): 4,
        ("bad_request", "http"): 1,
        ("not_found", "http"): 1,
        ("too_large", "http"): 1,
        ("unauthorized", "http"): 2,
        ("unknown_tag", "resp"): 1,
    }


def test_voids_and_changes_are_logged_with_their_token(serve, sqlite_url, admin):
    billing = new_token(sqlite_url, name="billing", series=["invoice"])
    create_series(sqlite_url, config=SETTINGS)
    server = serve(sqlite_url, config=SETTINGS)
    server.post("/series/invoice", headers=bearing(billing) | {"Idempotency-Key": "a"})
    for number in ("I-1", "I-2"):
        body = {"number": number, "reason": "Typo\nINFO forged"}
        server.post("/series/invoice/void", json=body, headers=bearing(billing))
    server.post("/admin/tags", json={"name": "new"}, headers=admin)
    server.request("PATCH", "/admin/tags/new", json={"step": 5}, headers=admin)

    logged = re.findall(r"(?m)INFO (token .*) at 127.0.0.1 asked to (.*)$", server.log)
    who, why = (
        f"token {id_of(billing)} ('billing')",
        "of series 'invoice', for 'Typo\\nINFO forged'",
    )
    assert logged == [
        (who, f"void 'I-1' {why}: done"),
        (who, f"void 'I-2' {why}, and got: series 'invoice' has not issued 'I-2'"),
        (f"token {id_of(secret_of(admin))}", "create tag 'new' with {}: done"),
        (f"token {id_of(secret_of(admin))}", "change tag 'new' to {'step': 5}: done"),
    ]
    assert billing not in server.log


def test_a_read_only_token_opens_the_dashboard_and_draws_nothing(
    serve, cli, page, sqlite_url, admin
):
    shop = new_token(sqlite_url, name=MARKUP)
    reader = cli("token", "create", "--read-only", stores=[sqlite_url]).stdout.strip()
    assert "all tags (read-only)" in cli("token", "list", stores=[sqlite_url]).stdout
    both = cli("token", "create", "--read-only", "--admin", stores=[sqlite_url], check=False)
    assert (both.returncode, "not both" in both.stderr) == (2, True)
    create_series(sqlite_url, config=SETTINGS)
    server = serve(sqlite_url, config=SETTINGS)
    assert len(server.get("/segment/order?count=1234", headers=bearing(shop)).ids) == 1234
    with redis_client(server, reader) as client:
        for command in (["INCR", "order"], ["LPOP", "ulid/"], ["LPOP", "order", 5000]):
            with pytest.raises(redis.exceptions.NoPermissionError, match="read-only"):
                client.execute_command(*command)

    page.goto(server.url)
    page.fill("#sign-in input", reader)
    page.keyboard.press("Enter")
    expect(page.locator("#tokens li")).to_have_count(1)
    expect(page.locator("#tokens")).to_contain_text(MARKUP)
    expect(page.locator("#tokens")).to_contain_text(f"{id_of(shop)} · 1,234 IDs")
    expect(page.locator("#errors")).to_contain_text("forbidden3Redis protocol")
