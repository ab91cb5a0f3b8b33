"""The routes, through a real server."""

import re
from urllib.parse import quote, urljoin

import pytest

from segment_service.admin.masters import name_store
from segment_service.records.tokens import create_token
from segment_service.stores.opening import open_store
from tests.series.conftest import CONFIG
from tests.support.product import Server, create_series

JSON = {"Accept": "application/json"}
ODD = "a\"\\<b>&=%é'"


@pytest.fixture(scope="module")
def server(new_store):
    config = CONFIG + "[segment]\nwait = 20"
    create_series(url := new_store("sqlite"), config=config)
    with Server(url, config=config) as started:
        yield started


def invoice(server, scope, key, query=""):
    path = f"/series/invoice?scope={quote(scope)}{query}"
    return server.post(path, headers={"Idempotency-Key": key})


def test_numbers_come_as_lines_or_as_json(server):
    assert server.post("/series/order?scope=a&count=2").text == "a-000001\na-000002"
    reply = server.get("/series/order?scope=a")
    assert (reply.text, reply.headers["Cache-Control"]) == ("a-000003", "no-store")
    odd = server.post(f"/series/order?scope={quote(ODD)}", headers=JSON)
    assert odd.json() == {"ids": [f"{ODD}-000001"]}
    assert re.search(r'segment_series_issued_total{series="order"} \d', server.get("/metrics").text)


def test_a_ledger_is_drawn_voided_and_paged(server):
    numbers = [invoice(server, ODD, f"k{n}").text for n in (1, 2, 1, 3)]
    assert numbers == [f"{ODD}/0000{n}" for n in (1, 2, 1, 3)]
    conflict = invoice(server, ODD, "k1", "&date=2020-01-01")
    assert (conflict.status, conflict.json()["code"]) == (409, "conflict")

    for reason in ("=sent\ntwice", "a retry changes nothing"):
        body = {"scope": ODD, "number": numbers[1], "reason": reason}
        assert server.post("/series/invoice/void", json=body).json()["void"] == "=sent\ntwice"
    void = invoice(server, ODD, "k2")
    assert (void.status, void.json()["code"]) == (409, "void")
    assert invoice(server, ODD, "k4").text == f"{ODD}/00004"

    pages, path = [], f"/series/invoice/ledger?scope={quote(ODD)}&limit=2"
    while path:
        reply = server.get(urljoin("/series/invoice/ledger", path))
        pages.append([(each["key"], each["void"]) for each in reply.json()["entries"]])
        path = (link := reply.headers["Link"]) and re.fullmatch('<(.*)>; rel="next"', link)[1]
    assert pages == [[("k1", None), ("k2", "=sent\ntwice")], [("k3", None), ("k4", None)]]


def test_a_key_is_the_same_with_or_without_quotes(server):
    keys = ['"draft-81"', "draft-81", '"draft-81"', '"a\\"b"', 'a"b']
    assert [invoice(server, "q", key).text[-1] for key in keys] == list("11122")
    entries = server.get("/series/invoice/ledger?scope=q").json()["entries"]
    assert [each["key"] for each in entries] == ["draft-81", 'a"b']


KEY = {"headers": {"Idempotency-Key": "k"}}


@pytest.mark.parametrize(
    ("line", "options", "status", "cause"),
    [
        ("GET /series/invoice?scope=z", {}, 400, "needs a key"),
        ("POST /series/invoice?scope=z&Date=2026-03-31", KEY, 400, "no parameter 'Date'"),
        ("POST /series/invoice?scope=z&data=2026-03-31", KEY, 400, "no parameter 'data'"),
        ("POST /series/invoice?scope=z&dry_run=1", KEY, 400, "no parameter 'dry_run'"),
        ("GET /series/invoice/ledger?scope=z&no=z/00001", {}, 400, "no parameter 'no'"),
        ("POST /series/invoice/void?scope=z", {}, 400, "no parameter 'scope'"),
        ("GET /series/invoice?scope=z", KEY, 400, "is a POST"),
        ("POST /series/invoice?scope=z", {"headers": {"Idempotency-Key": ""}}, 400, "1 to 255"),
        ("POST /series/invoice?scope=z&scope=y", KEY, 400, "given 2 times"),
        ("POST /series/invoice?scope=%ff", KEY, 400, "not UTF-8"),
        ("POST /series/invoice?scope=z&count=1001", KEY, 400, "1 to 1000"),
        ("POST /series/order?scope=z", {"json": {"date": "2026-01-01"}}, 400, "no body"),
        ("POST /series/none", {}, 404, "no series"),
        ("POST /series/invoice/void", {"json": {"number": "z/00001"}}, 400, "needs a reason"),
        ("POST /series/invoice/void", {"json": {"number": "1", "reason": "r"}}, 400, "format"),
        ("POST /series/invoice/void", {"json": {"number": "z/00009", "reason": "r"}}, 404, "not"),
        ("GET /series/order/ledger?scope=z", {}, 400, "keeps no ledger"),
        ("GET /series/invoice/ledger?scope=z&limit=1001", {}, 400, "limit"),
        ("GET /series/invoice/ledger?scope=z&after=y/00001", {}, 400, "of the scope 'y'"),
    ],
)
def test_a_bad_request_names_its_cause(server, line, options, status, cause):
    reply = server.request(*line.split(), **options)
    assert (reply.status, cause in reply.json()["detail"]) == (status, True), reply.text
    assert server.get("/series/invoice/ledger?scope=z").json() == {"entries": []}


async def test_a_token_covers_only_its_series(sqlite_url, serve):
    store = open_store(sqlite_url)
    await store.migrate()
    await name_store(store)
    secret, _ = await create_token(store, series=["order"])
    await store.close()
    config = f"auth = 'token'\n{CONFIG}[segment]\nwait = 20"
    create_series(sqlite_url, config=config)
    server = serve(sqlite_url, config=config)
    headers = {"Authorization": f"Bearer {secret}"}
    assert server.post("/series/order?scope=a", headers=headers).text == "a-000001"
    for line in ("POST /series/invoice", "POST /series/invoice/void", "GET /series/invoice/ledger"):
        assert server.request(*line.split(), headers=headers).status == 403
        assert server.request(*line.split()).status == 401
