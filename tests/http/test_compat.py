"""Leaf's and TinyID's routes, as their clients see them."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segment_service import decode
from segment_service.errors import ExhaustedError
from segment_service.frontends.http.compat.tinyid import as_segment
from tests.adoption.peers import drained, java_client_leases
from tests.support.product import Server, run_cli

TAGS = """biz_tag,max_id,step,delta,remainder,ceiling
leaf,1,1000,1,0,
spelled,1,1000,1,0,
x;y,900,1000,1,0,
a,100,1000,1,0,
a.b,5000,1000,1,0,
订单 1,7000,1000,1,0,
spent,10,1000,1,0,10
batch,1,1000,1,0,
simple,1,1000,1,0,
big,9007199254740993,1000,1,0,
range,1,1000,1,0,
striped,3001,1000,3,0,
tiny,0,3,1,0,
tiny-striped,0,3,5,4,
"""
LEAF_TEXT = "text/plain;charset=UTF-8"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
BAD_TOKEN = '{"data":null,"code":5,"message":"token is error"}'
ROUTES = ("nextId", "nextIdSimple", "nextSegmentId", "nextSegmentIdSimple")


@pytest.fixture(scope="module")
def store(new_store, tmp_path_factory):
    url, file = new_store("sqlite"), tmp_path_factory.mktemp("compat") / "tags.csv"
    file.write_text(TAGS.replace(",\n", f",{2**63 - 1}\n"), encoding="utf-8")
    run_cli("migrate", stores=[url])
    run_cli("tag", "import", file, stores=[url])
    return url


@pytest.fixture(scope="module")
def server(store):
    config = """compat = ["leaf", "tinyid"]
    [segment]
    runway = 0
    [snowflake.leaf]
    worker_range = [900, 910]"""
    with Server(store, config=config, env={"TZ": "CST-8"}) as server:
        yield server


def test_leaf_gives_the_bare_id_to_any_method_and_accept(server):
    asked = [("GET", ""), ("POST", ""), ("PUT", "/"), ("DELETE", "?count=5"), ("GET", "/")]
    for number, (method, end) in enumerate(asked, 1):
        reply = server.request(
            method, f"/api/segment/get/leaf{end}", headers={"Accept": "application/json, */*"}
        )
        assert (reply.status, reply.text) == (200, str(number))
        assert reply.headers["Content-Type"] == LEAF_TEXT
        assert reply.headers["Cache-Control"] == "no-store"


def test_leaf_cuts_a_key_at_its_last_dot_unless_a_slash_follows(server):
    keys = ["a.b", "a.b/", "a.b.json", "a", "a.b", "%E8%AE%A2%E5%8D%95%201"]
    ids = [server.get(f"/api/segment/get/{key}").text for key in keys]
    assert ids == ["100", "5000", "5001", "101", "102", "7000"]


@pytest.mark.parametrize(
    ("key", "code"), [("nobody", -2), ("LEAF", -2), ("%00", -2), ("spent", -3)]
)
def test_leaf_fails_with_500_and_its_result_code(server, key, code):
    reply = server.get(f"/api/segment/get/{key}")
    body = reply.json()
    assert (reply.status, body["status"], body["path"]) == (500, 500, f"/api/segment/get/{key}")
    assert body["message"] == f"Result{{id={code}, status=EXCEPTION}}"
    assert body["exception"].endswith(".LeafServerException")
    assert "tag" in body["detail"]


def test_the_spellings_that_spring_takes_issue_too_but_options_does_not(server):
    paths = [
        "//api/segment/get/spelled",
        "/api//segment/get//spelled//",
        "/api/segment/get/spelled;x=1.5",
        "/api;v=1/segment/get/spelled.json;jsessionid=A",
        "/tinyid//id/nextIdSimple?bizType=spelled",
        "//tinyid/id/nextIdSimple.json?bizType=spelled",
        "/tinyid/id/nextIdSimple;x=1?bizType=spelled",
        "/api/segment/get/spelled",
    ]
    for number, path in enumerate(paths, 1):
        asked = server.request("OPTIONS", path)
        assert (asked.status, asked.text, "GET" in asked.headers["Allow"]) == (200, "", True)
        assert server.get(path).text == str(number)
    assert server.get("/tinyid/id/nextId.json?bizType=spelled").json()["data"] == [9]
    assert server.get("/decodeSnowflakeId.json?snowflakeId=4096").json()["workerId"] == "1"
    # The first is the fast path's, and the second aiohttp's.
    assert [server.get(f"{start}api/segment/get/x%3By").text for start in ("/", "//")] == [
        "900",
        "901",
    ]
    for path in (
        "/api/segment/get/",
        "/api/segment/get/a/b",
        "/tinyid/id/nextIds",
        "/apisegment/get/a",
    ):
        assert server.get(path).status == 404


def test_tinyid_names_an_unknown_tag_in_its_own_words(server):
    body = server.get("/tinyid/id/nextId?bizType=ghost").json()
    assert body == {"data": None, "code": 6, "message": "can not find biztype:ghost"}


def test_leaf_snowflakes_have_its_layout_and_our_worker_range(server):
    began = time.time()
    replies = [server.post(f"/api/snowflake/get/{key}") for key in ("x", "any.thing/")]
    assert replies[0].headers["Content-Type"] == LEAF_TEXT
    assert replies[0].ids < replies[1].ids
    parts = decode(replies[1].text, "leaf")
    assert 900 <= parts.worker <= 910
    assert began - 1 < parts.unix_ms / 1000 < time.time() + 1


def test_leaf_decodes_to_strings_in_the_servers_time_zone(server):
    id = (1567733677323 - 1288834974657) << 22 | 7 << 12 | 42
    expected = {
        "workerId": "7",
        "sequenceId": "42",
        "timestamp": "1567733677323(2019-09-06 09:34:37.323)",
    }
    assert server.get(f"/decodeSnowflakeId?snowflakeId={id}").json() == expected
    form = server.post("/decodeSnowflakeId/", headers=FORM, body=f"snowflakeId={id}")
    assert form.json() == expected
    for bad in ("abc", "", "1.5", 2**63, "9" * 5000):
        reply = server.get(f"/decodeSnowflakeId?snowflakeId={bad}")
        assert (reply.status, list(reply.json())) == (200, ["errorMsg"])
    assert server.get("/decodeSnowflakeId").status == 400


@pytest.mark.parametrize("path", ["/cache", "/db"])
def test_leafs_monitor_pages_are_html(server, path):
    reply = server.get(path)
    assert (reply.status, reply.headers.get_content_type()) == (200, "text/html")


def test_next_id_is_a_list_of_numbers(server):
    def ask(query):
        return server.get(f"/tinyid/id/nextId?token=ignored&{query}")

    reply = ask("bizType=batch")
    assert reply.text == '{"data":[1],"code":200,"message":""}'
    assert reply.headers["Content-Type"] == "application/json;charset=UTF-8"
    for size, ids in [("3", [2, 3, 4]), ("", [5]), ("0", []), ("-4", []), ("1", [6])]:
        assert ask(f"bizType=batch&batchSize={size}").json()["data"] == ids
    assert ask("bizType=batch&batchSize=2147483647").json()["data"] == list(range(7, 100_007))
    assert ask("bizType=big").json()["data"] == [2**53 + 1]


def test_next_id_simple_joins_with_commas_and_reads_a_form(server):
    path = "/tinyid/id/nextIdSimple"
    replies = [
        server.get(f"{path}?bizType=simple"),
        server.post(path, headers=FORM, body="bizType=simple&batchSize=3"),
        server.post(f"{path}/?batchSize=2", headers=FORM, body="bizType=simple&batchSize=9"),
        server.request("PUT", f"{path}?bizType=simple&batchSize=0"),
    ]
    assert [(each.status, each.text) for each in replies] == [
        (200, text) for text in ("1", "2,3,4", "5,6", "")
    ]
    assert replies[0].headers.get_content_type() == "text/plain"


@pytest.mark.parametrize("route", ROUTES[:2])
@pytest.mark.parametrize("size", ["abc", "1.5", "1_0", "%D9%A1", 2**31, -(2**31) - 1])
def test_a_batch_size_that_is_no_number_is_400(server, route, size):
    reply = server.get(f"/tinyid/id/{route}?bizType=batch&batchSize={size}")
    assert (reply.status, "TypeMismatch" in reply.json()["exception"]) == (400, True)


@pytest.mark.parametrize(
    "kind", ["multipart/form-data", FORM["Content-Type"], FORM["Content-Type"] + ";charset=no"]
)
def test_an_unreadable_form_is_400(server, kind):
    reply = server.post("/tinyid/id/nextId", headers={"Content-Type": kind}, body=b"a=\xff")
    assert reply.status == 400


def test_segments_leave_out_their_start_and_hold_their_end(server):
    assert server.get("/tinyid/id/nextSegmentIdSimple?bizType=range").text == "0,200,1000,1,0"
    assert server.get("/tinyid/id/nextSegmentId?bizType=range").json() == {
        "data": {"maxId": 2000, "loadingId": 1200, "currentId": 1000, "delta": 1, "remainder": 0},
        "code": 200,
        "message": "",
    }
    assert java_client_leases(server, "striped") == list(range(3003, 4001, 3))


@pytest.mark.parametrize(("tag", "first", "delta"), [("tiny", 0, 1), ("tiny-striped", 4, 5)])
def test_the_java_client_and_other_callers_get_each_id_once(server, tag, first, delta):
    ids = []
    for _ in range(20):
        ids += java_client_leases(server, tag) + server.get(f"/segment/{tag}").ids
    assert ids == list(range(first, first + len(ids) * delta, delta))


@given(st.integers(0, 9) | st.integers(0, 2**62), st.integers(1, 20), st.integers(1, 9))
def test_the_java_client_counts_out_exactly_the_range_that_was_leased(start, count, delta):
    ids = range(start, start + count * delta, delta)
    sent = as_segment(ids)
    assert drained(*map(sent.get, (b"current", b"max", b"delta", b"remainder"))) == list(ids)
    assert sent[b"current"] <= sent[b"loading"] <= sent[b"max"]


def test_no_range_is_leased_where_a_java_long_would_wrap():
    with pytest.raises(ExhaustedError):
        as_segment(range(2**63 - 5, 2**63 - 1, 3))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("query", "code"), [("bizType=nobody", 6), ("bizType=spent", 6), ("bizType=", 5), ("", 5)]
)
def test_tinyid_fails_with_200_and_a_code_or_an_empty_body(server, route, query, code):
    reply = server.get(f"/tinyid/id/{route}?{query}")
    assert reply.status == 200
    if route.endswith("Simple"):
        assert reply.text == ""
    else:
        assert (reply.json()["data"], reply.json()["code"]) == (None, code)


def test_tokens_are_checked_and_leafs_snowflakes_need_a_worker_range(serve, cli, sqlite_url):
    config = 'compat = ["leaf", "tinyid"]\nauth = "token"\n[snowflake.leaf]'
    server = serve(sqlite_url, config=config, args=["--migrate"])
    cli("tag", "create", "a", stores=[sqlite_url])
    secret = cli("token", "create", "--tag", "a", stores=[sqlite_url]).stdout.strip()
    for route in ROUTES:
        for query in ("bizType=a", "bizType=a&token=wrong", f"bizType=b&token={secret}"):
            reply = server.get(f"/tinyid/id/{route}?{query}")
            assert (reply.status, reply.text) == (200, "" if "Simple" in route else BAD_TOKEN)
    form = server.post("/tinyid/id/nextIdSimple", headers=FORM, body=f"bizType=a&token={secret}")
    assert form.text == "1"

    bearer = {"Authorization": f"Bearer {secret}"}
    assert server.get("/api/segment/get/a.b", headers=bearer).ids == [2]
    assert server.get("/api/segment/get/a.b/", headers=bearer).status == 403
    assert server.get("//api/segment/get/a;b", headers=bearer).ids == [3]
    assert server.get("//api/segment/get/b;a", headers=bearer).status == 403
    assert server.get("//api/segment/get/a").status == 401
    assert server.get(f"/tinyid//id/nextId.json?bizType=a&token={secret}").json()["data"] == [4]
    assert server.get("/tinyid//id/nextId.json?bizType=a").text == BAD_TOKEN
    refusal = server.get("/api/snowflake/get/a", headers=bearer)
    assert refusal.status == 500
    assert "worker_range" in refusal.json()["detail"]
    assert secret not in server.log


def test_the_routes_are_off_unless_asked_for(serve):
    server = serve()
    for path in ("/api/segment/get/demo", "/decodeSnowflakeId", "/tinyid/id/nextId?bizType=demo"):
        assert server.get(path).status == 404
