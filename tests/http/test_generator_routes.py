from urllib.parse import quote

import pytest

from segment_service.core.decode import decode
from tests.support.product import Server, run_cli

KEY = "6f1d0c5a9be34277a80c41d2e95b7f13"
CONFIG = f"""
[snowflake.uid]
layout = "baidu"
epoch = 2026-01-01
cached = true
max_borrow = 60

[code.plain]
tag = "demo"
key = "none"

[code.keyed]
tag = "demo"
alphabet = "base32"
key = "{KEY}"

[code.tiny]
tag = "tiny"
length = 1
key = "none"

[code.orphan]
tag = "missing"
key = "none"
"""
ISSUING = ["/snowflake", "/snowflake/uid", "/ulid", "/code/plain", "/code/keyed"]
ISSUING += [f"/uuid/{version}" for version in (1, 4, 6, 7)]


@pytest.fixture(scope="module")
def server():
    server = Server(config=CONFIG)
    run_cli("tag", "create", "tiny", "--start", "60", data_dir=server.data_dir)
    with server:
        yield server


@pytest.mark.parametrize("path", ISSUING)
def test_an_issuing_route_keeps_the_common_rules(server, path):
    reply = server.get(path, headers={"Accept": "application/json"})
    assert [type(id) for id in reply.json()["ids"]] == [str]
    assert reply.headers["Cache-Control"] == "no-store"
    assert len(set(server.get(f"{path}?count=100000").text.split("\n"))) == 100_000
    assert server.get(f"{path}?count=0").status == 400
    assert server.request("HEAD", path).status == 405


@pytest.mark.parametrize(
    "path", ["/snowflake/x", "/uuid/5", "/code/x", "/code/x/1", "/code/orphan"]
)
def test_an_unknown_generator_is_404(server, path):
    reply = server.get(path)
    assert (reply.status, reply.json()["code"]) == (404, "unknown_tag")


def test_a_code_leads_back_to_its_id(server):
    codes = [server.get(f"/code/{name}").text for name in ("plain", "keyed")]
    first = server.get(f"/code/plain/{codes[0]}").ids[0]
    assert server.get(f"/code/keyed/{codes[1].lower()}").ids == [first + 1]
    assert server.get("/code/plain/short").status == 400
    assert KEY not in server.log


def test_the_last_codes_are_issued_and_then_it_is_exhausted(server):
    assert server.get("/code/tiny?count=2").text == "y\nz"
    reply = server.get("/code/tiny")
    assert (reply.status, reply.json()["code"]) == (409, "exhausted")


@pytest.mark.parametrize(("name", "layout"), [("", "standard"), ("uid", "uid")])
def test_an_issued_snowflake_decodes_into_its_bounds(server, name, layout):
    (id,) = server.get(f"/snowflake/{name}".rstrip("/")).ids
    found = server.get(f"/decode/{id}?layout={name}").json()
    assert (found["kind"], found["layout"]) == ("snowflake", layout)
    span = server.get(f"/bounds?layout={name}&from={found['time']}&to={found['unix_ms']}").json()
    assert [type(end) for end in span.values()] == [str, str]
    assert int(span["min"]) <= id <= int(span["max"])


def test_a_pasted_uuid_is_decoded(server):
    text = server.get("/uuid/7").text
    assert server.get(f"/decode/{quote(f' {{{text.upper()}}} ')}").json() == decode(text).as_dict()


@pytest.mark.parametrize(
    "path",
    [
        *("/decode/abc", "/decode/-1", f"/decode/{2**63}", "/decode/1?layout=nope"),
        *("/bounds", "/bounds?from=x&to=y", "/bounds?from=2025-01-02&to=2025-01-01"),
        "/bounds?from=0001-01-01T00:00:00%2B23:00&to=1",
    ],
)
def test_bad_input_is_400(server, path):
    reply = server.get(path)
    assert (reply.status, reply.json()["code"]) == (400, "bad_request")
