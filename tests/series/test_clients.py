"""The SDK, against servers, embedded and in memory."""

import asyncio
import pickle
from collections import defaultdict
from datetime import date, datetime

import pytest

from segment_service import (
    AsyncClient,
    BadInputError,
    Client,
    ConflictError,
    UnknownTagError,
    VoidError,
)
from tests.series.conftest import CONFIG
from tests.support.product import create_series
from tests.support.waiting import eventually_async


@pytest.fixture
def config(tmp_path, sqlite_url):
    create_series(sqlite_url, config=CONFIG)
    (tmp_path / "series.toml").write_text(f"data_dir = '{tmp_path}'\n{CONFIG}")
    return tmp_path / "series.toml"


@pytest.mark.parametrize("source", ["server", "embedded", "memory"])
def test_a_series_works_alike_from_every_source(source, serve, sqlite_url, config):
    url, options, name = sqlite_url, {"config": config}, "t/0000{}"
    if source == "server":
        url, options = serve(sqlite_url, config=config).url, {}
    elif source == "memory":
        url, options, name = "memory://?start=1", {}, "invoice-t-{}"

    async def from_asyncio():
        async with AsyncClient(url, timeout=30, **options) as client:
            invoices = client.series("invoice")
            await invoices.void(name.format(2), "Typo")
            return await invoices.next(scope="t", key="a"), await invoices.next(scope="t", key="c")

    with Client(url, timeout=30, **options) as client:
        invoices, day = client.series("invoice"), date(2026, 1, 5)
        assert invoices.next(scope="t", key="a", date=day) == name.format(1)
        assert invoices.take(2, scope="t", key="b") == [name.format(2), name.format(3)]
        assert invoices.next(scope="t", key="a", date="2026-01-05") == name.format(1)
        assert asyncio.run(from_asyncio()) == (name.format(1), name.format(4))
        with pytest.raises(ConflictError):
            invoices.next(scope="t", key="a", date="2026-01-06")
        invoices.void(name.format(1), "Typo", scope="t")
        with pytest.raises(VoidError, match="is void"):
            invoices.next(scope="t", key="a")
        with pytest.raises(UnknownTagError, match="has not issued"):
            invoices.void(name.format(9), "Typo")
        for wrong in ({"scope": 7.5}, {"date": datetime(2026, 1, 5)}, {"key": ""}):
            with pytest.raises(BadInputError):
                invoices.next(**{"scope": "t", "key": "d"} | wrong)
        if source != "memory":
            with pytest.raises(BadInputError, match="needs a key"):
                invoices.next(scope="t")
        assert pickle.loads(pickle.dumps(client.series("order"))).next(scope="t").endswith("1")


async def test_invoices_have_no_gap_through_servers_that_are_killed(serve, postgres_url, cli):
    create_series(postgres_url, config=CONFIG)
    servers = [serve(postgres_url, config=CONFIG, wait=False) for _ in range(2)]
    urls = [server.wait_ready().url for server in servers]
    drafts = [(f"t{n % 100}", f"draft-{n}") for n in range(10_000)]
    todo, numbers = drafts[::-1], {}

    async def caller(invoices):
        while todo:
            scope, key = todo.pop()
            numbers[scope, key] = await invoices.next(scope=scope, key=key)

    async def killer():
        for turn in range(4):
            await eventually_async(lambda due=1000 + 2000 * turn: len(numbers) >= due, 200)
            servers[turn % 2].kill()
            assert todo
            await asyncio.to_thread(servers[turn % 2].start, False)

    async with (
        AsyncClient(*urls, timeout=120) as one,
        AsyncClient(*urls[::-1], timeout=120) as other,
    ):
        callers = [caller(client.series("invoice")) for client in (one, other) * 32]
        await asyncio.gather(killer(), *callers)
        for scope, key in drafts[::200]:
            assert await one.series("invoice").next(scope=scope, key=key) == numbers[scope, key]

    by_scope = defaultdict(list)
    for (scope, _), number in numbers.items():
        by_scope[scope].append(number)
    assert len(by_scope) == 100
    for scope, issued in by_scope.items():
        assert sorted(issued) == [f"{scope}/{n:05}" for n in range(1, 101)]
    ledger = cli("series", "export", "invoice", "--json", stores=[postgres_url], config=CONFIG)
    assert len(rows := ledger.json()) == len(drafts)
    assert {(row["scope"], row["key"]): row["number"] for row in rows} == numbers
