"""Every route that the router has is walked, so a new one cannot be left open unnoticed."""

import re
import socket
import tomllib
from types import SimpleNamespace

import pytest

from segment_service.frontends.http.app import make_app
from segment_service.node.service import Service
from segment_service.records.tokens import revoke_token
from segment_service.settings import Settings
from tests.http.stocked import QUICK, bearing, new_token, secret_of, stock, with_masters
from tests.support.product import Server, create_series
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

TOKENS = 'auth = "token"\n'
EVERYTHING = f"""{TOKENS}compat = ["leaf", "tinyid"]
[segment]
watch_interval = 0.1
[code.links]
tag = "order"
key = "none"
[series.default]
format = "{{n}}"
[snowflake.leaf]
worker_range = [900, 1000]
"""
NO_TAG = r"/(snowflake|typeid|uuid|ulid|decode|bounds|openapi|api/snowflake)"
EVERY_TAG = r"/(|metrics|dashboard.json|admin/tags|admin/series|cache/?|db/?)"
DRAWS = r"/(segment|sequence|snowflake|typeid|uuid|ulid|api|tinyid)|/(code|series)/{name}$|.*/void"
QUERY = "bizType=order&snowflakeId=1&from=2025-01-01&to=2025-01-02"
BODIES = {
    "POST /admin/tags": {"name": "made"},
    "PATCH /admin/tags/{tag}": {"step": 1000},
    "POST /code/{name}/encode": {"ids": [1]},
    "POST /code/{name}/decode": {"codes": []},
    "POST /admin/series": {"name": "made", "format": "M{n}"},
    "PATCH /admin/series/{name}": {"last": 9999},
    "POST /admin/series/{name}/advance": {"to": 500},
}


def routes():
    settings = Settings(stores=["postgresql://unused/ids"], **tomllib.loads(EVERYTHING))
    exact = None
    for route in make_app(Service(settings)).router.routes():
        if (path := route.resource.canonical) == "/{spelling}":
            path = f"{exact}/"  # one of the other spellings of the route before it
        else:
            exact = path
        for method in ("GET", "POST") if route.method == "*" else (route.method,):
            if path not in ("/healthz", "/readyz"):
                yield method, path


@pytest.fixture(scope="module")
def site(new_store):
    url = new_store("sqlite")
    admin = secret_of(stock(url, order={}, other={}))
    own, other, revoked = (new_token(url, tags=[tag]) for tag in ("order", "other", "order"))
    everything = new_token(url)
    reader, own_reader = (
        new_token(url, read_only=True),
        new_token(url, tags=["order"], read_only=True),
    )
    create_series(url, config=EVERYTHING)
    with Server(url, config=EVERYTHING) as server:
        assert server.get("/segment/order", headers=bearing(revoked)).status == 200
        with_masters([url], lambda masters: revoke_token(masters.home, revoked))
        eventually(lambda: server.get("/segment/order", headers=bearing(revoked)).status == 401)
        code = server.get("/code/links", headers=bearing(own)).text
        yield SimpleNamespace(
            server=server,
            admin=admin,
            own=own,
            other=other,
            revoked=revoked,
            everything=everything,
            reader=reader,
            own_reader=own_reader,
            code=code,
        )


def outcome(site, method, route, secret, **headers):
    """The status; TinyID's refusals, which are HTTP 200, count as 401."""
    name = "links" if route.startswith("/code") else "default"
    path = route.format(tag="order", name=name, code=site.code, version=7, id=1, prefix="a")
    path += f"?{QUERY}" * ("/series" not in route)
    if route.startswith("/tinyid"):
        text = site.server.request(method, f"{path}&token={secret or ''}", headers=headers).text
        if "another site" in text:
            return 403
        return 401 if text in ("", '{"data":null,"code":5,"message":"token is error"}') else 200
    body = BODIES.get(f"{method} {route}")
    headers |= bearing(secret) if secret else {}
    return site.server.request(method, path, headers=headers, json=body).status


@pytest.mark.parametrize(("method", "route"), list(routes()))
def test_a_route_answers_only_the_right_tokens(site, method, route):
    if method == "OPTIONS":  # open, as in the peers, and it tells nothing
        reply = site.server.request(method, route.format(tag="order"))
        assert (reply.status, reply.text) == (200, "")
        return
    forbidden = 401 if route.startswith("/tinyid") else 403
    change = route.startswith("/admin") and f"{method} {route}" in BODIES
    expected = {
        None: 401,
        site.own[:-1] + "x": 401,
        site.revoked: 401,
        site.other: 200 if re.match(NO_TAG, route) else forbidden,
        site.own: 403 if change or re.fullmatch(EVERY_TAG, route) else 200,
        site.everything: 403 if change else 200,
        site.admin: 201 if change and "{" not in route else 200,
    }
    if "/series/" in route:  # no tag's token covers it
        expected[site.own] = 403
    if route.endswith(("/void", "/ledger")):  # this series has no ledger
        expected |= {site.everything: 400, site.admin: 400}
    writes = change or re.match(DRAWS, route)
    expected[site.reader] = forbidden if writes else expected[site.everything]
    expected[site.own_reader] = forbidden if writes else expected[site.own]
    assert [outcome(site, method, route, each) for each in expected] == [*expected.values()]
    from_elsewhere = outcome(site, method, route, site.admin, Origin="https://example.com")
    assert from_elsewhere == (403 if writes else expected[site.admin])


def test_only_the_health_checks_are_open(site):
    assert [site.server.get(path).status for path in ("/healthz", "/readyz")] == [200, 200]
    for path in ("/", "/cache", "/nowhere", "/healthz/", f"/segment/order?token={site.own}"):
        reply = site.server.get(path, headers={"Accept": "text/html"})
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert "sqlite" not in reply.text


def test_a_refusal_does_not_tell_which_tags_exist(site):
    own = bearing(site.own)
    assert site.server.get("/segment/missing", headers=own).json()["code"] == "forbidden"
    assert site.server.get("/api/segment/get/order.x/", headers=own).status == 403
    assert site.server.get("/nowhere", headers=own).status == 404


@pytest.mark.parametrize(
    ("header", "status"),
    [("bearer  {}", 200), ("Basic {}", 401), ("{}", 401), ("Bearer", 401), ("Bearer \xff{}", 401)],
)
def test_the_header_is_read_as_the_standard_says(site, header, status):
    headers = {"Authorization": header.format(site.own)}
    assert site.server.get("/segment/order", headers=headers).status == status


def test_no_token_reaches_the_log(site):
    for rest in (" HTTP/9.9\r\n\r\n", " HTTP/1.1\r\nBad Header\r\n\r\n", "\0 HTTP/1.1\r\n\r\n"):
        with socket.create_connection(("127.0.0.1", site.server.port)) as connection:
            connection.sendall(f"GET /tinyid/id/nextId?token={site.own}{rest}".encode())
            assert connection.recv(1000).startswith(b"HTTP/1.")
    assert site.own[4:] not in site.server.log
    assert "Traceback" not in site.server.log


def test_an_outage_locks_no_one_out_and_a_start_in_one_says_503(serve, running, new_store):
    urls = [new_store("postgres"), new_store("postgres")]
    admin = stock(*urls, order={})

    async def home_first(masters):
        return urls if masters.roster.home is masters.listed[0] else urls[::-1]

    home, other = with_masters(urls, home_first)
    proxy, second = running(FaultProxy(home)), running(FaultProxy(other))
    server = serve(proxy.url, second.url, config=TOKENS + QUICK)
    proxy.cut()
    eventually(lambda: "WARNING" in server.log)
    assert server.get("/segment/order", headers=admin).status == 200
    assert server.get("/segment/order", headers=bearing("wrong")).status == 401

    server.restart()  # the other master has the tokens too
    eventually(lambda: server.get("/segment/order", headers=admin).status == 200)

    second.cut()
    server.restart()
    assert server.get("/segment/order", headers=admin).json()["code"] == "unavailable"
    assert [server.get(path).status for path in ("/healthz", "/readyz", "/ulid")] == [200, 503, 401]
    proxy.heal()
    eventually(lambda: server.get("/segment/order", headers=admin).status == 200)
    assert server.get("/readyz").status == 200
