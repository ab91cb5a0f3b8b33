import json
from urllib.parse import quote, urljoin

import pytest

from tests.http.stocked import MARKUP, bearing, new_token, scrape, secret_of, stock
from tests.support.product import Server
from tests.support.web import get

BIG = 2**53 + 1


@pytest.fixture(scope="module")
def server(new_store):
    urls = [new_store("sqlite"), new_store("sqlite")]
    admin = stock(*urls, order={})
    with Server(*urls) as server:
        server.admin = admin
        yield server


def patch(server, tag, **fields):
    return server.request("PATCH", f"/admin/tags/{quote(tag)}", json=fields, headers=server.admin)


def test_a_tag_is_created_changed_and_listed_as_by_the_commands(server, cli):
    body = {"name": "big", "start": BIG, "step": "10", "ceiling": str(BIG + 10**6), "delta": None}
    made = server.post("/admin/tags", json=body, headers=server.admin)
    assert made.status == 201
    rows = made.json()["stores"]
    assert [(row["max_id"], row["remainder"]) for row in rows] == [(str(BIG), 0), (str(BIG), 1)]
    assert get(urljoin(server.url + "/admin/tags", made.headers["Location"])).json() == made.json()
    assert (
        server.get("/admin/tags").json()
        == cli("tag", "list", "--json", stores=server.stores).json()
    )
    assert server.get("/segment/big").ids[0] >= BIG

    assert patch(server, "big", to=str(BIG + 5000), step=2e1).json()["stores"][0]["step"] == 20
    assert server.get("/segment/big").ids[0] >= BIG + 5000
    assert int(patch(server, "big", to=1).json()["stores"][0]["max_id"]) >= BIG + 5000
    assert patch(server, "big", disabled=True).json()["disabled"]
    assert server.get("/segment/big").json()["code"] == "disabled"
    patch(server, "big", disabled=False)
    assert server.get("/segment/big").status == 200


def test_an_edit_says_what_it_changed_and_can_unset_a_limit(server):
    def edit(**fields):
        tag = patch(server, "limited", **fields).json()
        return tag["changed"], {(row["max_step"], row["rewind_gap"]) for row in tag["stores"]}

    body = {"name": "limited", "start": 50, "max_step": 5000, "rewind_gap": "default"}
    assert server.post("/admin/tags", json=body, headers=server.admin).status == 201
    assert edit(rewind_gap="0", step=1000, max_step=None) == (["rewind_gap"], {("5000", "0")})
    assert edit(max_step="default", to=5) == (["max_step"], {(None, "0")})
    assert "did not move" in patch(server, "limited", to=5).json()["notes"][0]
    assert 'or "default"' in patch(server, "limited", max_step="none").json()["detail"]


def test_a_change_needs_an_admin_token_in_open_mode_too(server):
    for headers, status in (
        (None, 401),
        (bearing("wrong"), 401),
        (bearing(new_token(*server.stores)), 403),
    ):
        assert server.post("/admin/tags", json={"name": "x"}, headers=headers).status == status
        edit = server.request("PATCH", "/admin/tags/order", json={"step": 1}, headers=headers)
        assert edit.status == status
    assert server.get("/admin/tags/x").json()["code"] == "unknown_tag"
    assert server.get("/segment/order", headers=bearing("ignored")).status == 200
    assert server.request("DELETE", "/admin/tags/order", headers=server.admin).status == 405


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "JSON object"),
        (b"\xff{", 400, "JSON object"),
        (b"[]", 400, "JSON object"),
        pytest.param(b"[" * 100_000, 400, "JSON object", id="deep"),
        pytest.param(b'{"start": %s}' % (b"9" * 5000), 400, "JSON object", id="long"),
        (b"{}", 400, "needs a name"),
        (b'{"name": 7}', 400, "must be a string"),
        (b'{"name": "a/b"}', 400, "cannot hold /"),
        (b'{"name": "a\\nb"}', 400, "control"),
        (b'{"name": "\\ud800"}', 400, "control"),
        (b'{"name": "a", "description": "\\u0000"}', 400, "description"),
        (b'{"name": "a", "setp": 1}', 400, "no field 'setp'"),
        (b'{"name": "a", "step": true}', 400, "whole number"),
        (b'{"name": "a", "step": 1.5}', 400, "whole number"),
        (b'{"name": "a", "step": NaN}', 400, "whole number"),
        (b'{"name": "a", "start": 9007199254740993.0}', 400, "whole number"),
        (b'{"name": "a", "start": "9223372036854775808"}', 400, "from 0 to"),
        (b'{"name": "a", "step": 0}', 400, "from 1 to"),
        (b'{"name": "a", "delta": 1}', 400, "overlap"),
        (b'{"name": "order"}', 409, "exists already"),
        (b'{"name": "Order"}', 409, "only in case"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(server, body, status, words):
    reply = server.post("/admin/tags", body=body, headers=server.admin)
    assert (reply.status, reply.headers["Content-Type"]) == (status, "application/problem+json")
    assert words in reply.json()["detail"]
    assert "Traceback" not in server.log


def test_a_refused_edit_changes_nothing(server):
    for fields in ({}, {"disabled": "yes"}, {"step": 7, "to": 5000, "ceiling": 10}, {"delta": 3}):
        assert patch(server, "order", **fields).status == 400
    assert server.get("/admin/tags/order").json()["stores"][0]["step"] == 1000
    assert patch(server, "missing", step=1).status == 404


def test_markup_quotes_and_sql_stay_text_in_queries_metrics_and_logs(serve, store_url):
    admin = stock(store_url)
    server = serve(store_url, config='log_format = "json"')
    description = f"{MARKUP}\nERROR forged"
    made = server.post(
        "/admin/tags", json={"name": MARKUP, "description": description}, headers=admin
    )
    assert made.status == 201
    assert server.get(f"/segment/{quote(MARKUP)}").ids == [1]
    (tag,) = server.get("/admin/tags").json()
    assert (tag["name"], tag["description"]) == (MARKUP, description)
    assert scrape(server)["segment_ids_issued_total", MARKUP] == 1

    lines = [json.loads(line) for line in server.log.splitlines() if "listening on" not in line]
    (logged,) = [line["message"] for line in lines if "create tag" in line["message"]]
    assert repr(MARKUP) in logged
    assert secret_of(admin) not in server.log
