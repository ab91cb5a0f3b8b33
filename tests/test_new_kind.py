"""The generator that CONTRIBUTING.md walks through is one module, and one line in a list."""

import asyncio
import re
import sys

import pytest

from segment_service import AsyncClient
from segment_service.core.kinds import Key
from segment_service.frontends.http.transport.fast_path import FastPath
from segment_service.generators.kinds import GENERATORS
from segment_service.node.service import Service
from segment_service.settings import Settings
from tests.http.stocked import bearing, new_token, scrape, stock
from tests.support.product import ROOT

SOURCE = re.search(r"(?s)```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text())[1]
LAUNCH = f"""{SOURCE}
from segment_service import cli
from segment_service.generators.kinds import GENERATORS
GENERATORS.append(Hexadecimal)
cli.main()
"""


@pytest.fixture
def listed():
    exec(SOURCE, module := {})
    GENERATORS.append(module["Hexadecimal"])
    yield
    GENERATORS.pop()


def test_it_gets_routes_openapi_token_scopes_and_metrics(serve, sqlite_url):
    admin = stock(sqlite_url, order={"start": 254}, user={})
    only_order = bearing(new_token(sqlite_url, tags=["order"]))
    launcher = (sys.executable, "-c", LAUNCH)
    server = serve(sqlite_url, config='auth = "token"', launcher=launcher)
    assert server.get("/hex/order?count=3", headers=only_order).text == "fe\nff\n100"
    assert server.get("/hex/order", headers=only_order).text == "101"
    assert server.get("/hex/order").status == 401
    assert server.get("/hex/user", headers=only_order).status == 403
    assert server.get("/hex/order?count=1001", headers=admin).status == 400
    operation = server.get("/openapi.json", headers=admin).json()["paths"]["/hex/{tag}"]["get"]
    assert [each["schema"].get("maximum") for each in operation["parameters"]] == [None, 1000]
    assert scrape(server, admin)["segment_hex_ids_issued_total"] == 4


async def test_it_takes_the_fast_path(listed, tmp_path):
    service = Service(Settings(data_dir=tmp_path))
    await service.start()
    try:
        await service.issue(Key("hex", "demo"), 9)
        reply = FastPath(service).answer(b"GET /hex/demo HTTP/1.1\r\nHost: localhost\r\n\r\n")
    finally:
        await service.close()
    assert reply.startswith(b"HTTP/1.1 200 OK")
    assert reply.endswith(b"\r\n\r\na")


async def test_an_embedded_client_draws_it(listed, sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setenv("SEGMENT_DATA_DIR", str(tmp_path))
    await asyncio.to_thread(stock, sqlite_url, order={"start": 255})
    async with AsyncClient(sqlite_url, timeout=60) as client:
        assert await client.generator("hex/order").take(2) == ["ff", "100"]
