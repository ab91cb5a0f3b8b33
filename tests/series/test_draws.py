"""Drawing through `Service`, on real stores."""

import asyncio
from datetime import datetime

import pytest

from segment_service.errors import (
    BadInputError,
    ConfigError,
    ConflictError,
    ExhaustedError,
    UnknownTagError,
)
from segment_service.stores.sqlite import SqliteStore
from tests.series.conftest import one, series_of, take
from tests.support.sql import sql
from tests.support.waiting import eventually_async


async def test_two_nodes_count_each_scope_without_a_gap(node, store_url):
    nodes = [await node(store_url), await node(store_url)]

    async def caller(number):
        service, scope = nodes[number % 2], f"s{number % 3}"
        return [await take(service, "order", 1 + turn % 2, scope=scope) for turn in range(4)]

    drawn = await asyncio.gather(*map(caller, range(30)))
    numbers = sorted(each for turns in drawn for batch in turns for each in batch)
    assert numbers == [f"s{scope}-{n:06}" for scope in range(3) for n in range(1, 61)]


async def test_a_key_has_one_number_whichever_node_is_asked(node, store_url):
    nodes = [await node(store_url), await node(store_url)]
    keys = [f"k{n}" for n in range(20)]
    asks = [one(each, "invoice", scope="t", key=key) for key in keys for each in nodes * 2]
    numbers = await asyncio.gather(*asks)
    assert numbers == [each for each in numbers[::4] for _ in range(4)]
    assert sorted(numbers[::4]) == [f"t/{n:05}" for n in range(1, 21)]
    three = await take(nodes[0], "invoice", 3, scope="t", key="three")
    assert three == await take(nodes[1], "invoice", 3, scope="t", key="three")
    assert three == ["t/00021", "t/00022", "t/00023"]
    with pytest.raises(ConflictError, match="already has 3"):
        await one(nodes[0], "invoice", scope="t", key="three")
    assert await one(nodes[0], "invoice", scope="other", key="three") == "other/00001"


async def test_a_full_counter_refuses_only_its_own_callers(node, store_url, caplog):
    service = await node(store_url, series={"s": {"format": "{scope}{n:01}", "start": 0}})
    await series_of(service, "s").keeper.load()  # so that the requests make one group
    asks = [("a", 8), ("a", 3), ("b", 1), ("a", 2), ("a", 1)]
    results = await asyncio.gather(
        *(take(service, "s", count, scope=scope) for scope, count in asks), return_exceptions=True
    )
    assert [results[0][0], results[2], results[3]] == ["a0", ["b0"], ["a8", "a9"]]
    assert [type(results[1]), type(results[4])] == [ExhaustedError] * 2
    samples = {each.name: each.value for each in service.generators["series"].samples()}
    assert samples["segment_series_padding_used_ratio"] == 1
    assert samples["segment_series_issued_total"] == 11
    assert "has used 100% of its numbers in the scope 'a'" in caplog.text
    risks = [each for each in await service.generators["series"].check() if each.level == "risk"]
    assert ["100%" in each.text for each in risks] == [True]


async def test_a_bad_request_uses_no_number(node, sqlite_url):
    daily = {"format": "{scope}/{YY}{MM}{DD}/{n:03}", "reset": "day", "max_length": 16}
    service = await node(sqlite_url, series={"s": daily, "l": daily | {"ledger": True}})
    for name, options, error, cause in [
        ("s", {}, BadInputError, "a scope is needed"),
        ("s", {"scope": "a\n"}, BadInputError, "control"),
        ("s", {"scope": "a\tb"}, BadInputError, "control"),  # PostgreSQL's draw splits at tabs
        ("l", {"scope": "a", "key": "a\tb"}, BadInputError, "control"),
        ("s", {"scope": "toolong"}, ExhaustedError, "padding or limits"),
        ("s", {"scope": "a", "date": "tomorrow"}, BadInputError, "real day"),
        ("s", {"scope": "a", "date": "2098-01-01"}, BadInputError, "more than one day ahead"),
        ("s", {"scope": "a", "key": "k"}, BadInputError, "no ledger"),
        ("l", {"scope": "a"}, BadInputError, "needs a key"),
        ("l", {"scope": "a", "key": "k" * 256}, BadInputError, "1 to 255"),
        ("l", {"scope": "a", "key": "k", "date": "2098-01-01"}, BadInputError, "ahead"),
        ("x", {}, UnknownTagError, "no series 'x'"),
    ]:
        with pytest.raises(error, match=cause):
            await take(service, name, **options)
    assert sql(sqlite_url, "SELECT * FROM segment_series_counter") == []
    assert sql(sqlite_url, "SELECT sum(total) FROM segment_series") == [(0,)]


async def test_a_section_is_checked_against_the_store(node, sqlite_url):
    await node(sqlite_url, series={"s": {"format": "{n}"}})
    await node(sqlite_url, series={"s": {"format": "{n}", "max_length": 9}})
    with pytest.raises(ConfigError, match="start is 1 there and 5 here"):
        await node(sqlite_url, series={"s": {"format": "{n}", "start": 5}})


@pytest.fixture
def store_clock(sqlite_url, monkeypatch):
    """`await store_clock(time)` sets the store's clock, and no other. It starts in 2024."""
    sql(sqlite_url, "CREATE TABLE clock AS SELECT 1704067200000 AS ms")
    monkeypatch.setattr(SqliteStore, "_NOW_MS", "(SELECT ms FROM clock)")

    async def set_to(moment):
        ms = round(datetime.fromisoformat(moment).timestamp() * 1000)
        # The service may hold the file's lock, and needs the loop to release it.
        await asyncio.to_thread(sql, sqlite_url, f"UPDATE clock SET ms = {ms}")

    return set_to


DAILY = {"format": "{MM}{DD}{YY}-{n}", "reset": "day"}


@pytest.mark.parametrize(
    ("settings", "numbers"),
    [
        (
            DAILY | {"timezone": "Asia/Shanghai"},
            {"2026-12-24T15:59:59.999Z": "122426-1", "2026-12-24T16:00Z": "122526-1"},
        ),
        (  # a day of 23 hours, and one of 25
            DAILY | {"timezone": "America/New_York"},
            {
                "2026-03-08T05:00Z": "030826-1",
                "2026-03-09T03:59Z": "030826-2",
                "2026-03-09T04:00Z": "030926-1",
                "2026-11-01T04:00Z": "110126-1",
                "2026-11-02T04:59Z": "110126-2",
                "2026-11-02T05:00Z": "110226-1",
            },
        ),
        (
            {"format": "{GGGG}W{WW}-{n}", "reset": "week", "timezone": "Europe/Berlin"},
            {
                "2024-12-29T22:59Z": "2024W52-1",
                "2024-12-29T23:00Z": "2025W01-1",
                "2025-01-01T12:00Z": "2025W01-2",
            },
        ),
        (
            {"format": "{FY}/{n}", "reset": "year", "year_starts": 4, "timezone": "Asia/Kolkata"},
            {
                "2025-12-31T12:00Z": "25-26/1",
                "2026-03-31T18:29:59Z": "25-26/2",
                "2026-03-31T18:30Z": "26-27/1",
                "2026-03-31T18:29Z": "25-26/3",  # the clock was set back
            },
        ),
    ],
)
async def test_the_date_is_the_stores_in_the_series_zone(
    node, sqlite_url, store_clock, settings, numbers
):
    service = await node(sqlite_url, series={"s": settings}, segment={"watch_interval": 60})
    for moment, number in numbers.items():
        await store_clock(moment)
        assert await one(service, "s") == number


async def test_a_key_keeps_its_number_and_its_date(node, sqlite_url, store_clock):
    service = await node(sqlite_url, series={"s": DAILY | {"ledger": True, "keep_days": 2}})
    assert await one(service, "s", key="k") == "010124-1"
    assert await one(service, "s", key="early", date="2024-01-02") == "010224-1"
    await store_clock("2024-02-01T00:00Z")
    assert await one(service, "s", key="k") == "010124-1"
    assert await one(service, "s", key="k", date="2024-01-01") == "010124-1"
    with pytest.raises(ConflictError, match="dated 2024-01-01 and not 2024-02-01"):
        await one(service, "s", key="k", date="2024-02-01")
    with pytest.raises(BadInputError, match="closed period"):
        await one(service, "s", key="late", date="2024-01-01")


async def test_a_dropped_period_is_closed_for_good(node, sqlite_url, store_clock):
    def periods():
        return [row[0] for row in sql(sqlite_url, "SELECT period_id FROM segment_series_counter")]

    tenth = datetime.fromisoformat("2024-01-10T00:00Z").timestamp()
    service = await node(sqlite_url, series={"s": DAILY | {"keep_days": 2}}, wall=lambda: tenth)
    for day in ("07", "08", "10"):
        await store_clock(f"2024-01-{day}T00:00Z")
        await one(service, "s")
    await eventually_async(lambda: periods() == [20240108, 20240110])

    await store_clock("2090-01-01T00:00Z")  # only the store's clock is wrong, so nothing is closed
    series = series_of(service, "s")
    await eventually_async(lambda: series._tidied and series._tidied[0] == 20900101)
    await store_clock("2024-01-10T00:00Z")
    keeping = await node(sqlite_url, series={"s": DAILY})
    assert await one(keeping, "s", date="2024-01-08") == "010824-2"
    with pytest.raises(BadInputError, match="closed all before 2024-01-08"):
        await one(keeping, "s", date="2024-01-07")
