"""The next number, look-ups, listings and summaries, against a model on every store."""

import io
from datetime import date
from random import Random
from uuid import UUID

import pytest

from segment_service import (
    AsyncClient,
    BadInputError,
    Client,
    CounterSummary,
    ExhaustedError,
    UnavailableError,
)
from segment_service.admin.series.changing import advance_series
from segment_service.admin.series.importing import import_lines
from segment_service.client import series_calls
from segment_service.core.series.reading import Query, after_counter
from tests.http.stocked import bearing, new_token
from tests.series.conftest import CONFIG, halt, one, series_of, take
from tests.support.product import Server, create_series
from tests.support.series_files import staged

YEARLY = {"format": "{scope}/{YY}/{n:04}", "reset": "year"}
SERIES = {"invoice": YEARLY | {"ledger": True}, "order": YEARLY | {"last": 5}}
DAYS = [date(year, month, 15) for year in (2024, 2025) for month in (1, 2, 3)]


async def listed(reader, query, limit):
    rows, more = await reader.page(query, limit)
    while more:
        page, more = await reader.page(query, limit, rows[-1]["number"], rows[-1]["scope"])
        rows += page
    return rows


async def summed(reader, query, limit):
    rows, more = await reader.summary(query, limit)
    while more:
        page, more = await reader.summary(query, limit, after_counter(rows[-1]))
        rows += page
    return rows


def books(random):
    """Entries in order, with gaps, voids, and dates that do not follow the counts."""
    return [
        {"scope": scope, "year": year, "n": n, "number": f"{scope}/{year % 100}/{n:04}"}
        | {"date": random.choice([day for day in DAYS if day.year == year])}
        | {"void": "Typo" * (random.random() < 0.2)}
        for scope in ("A", "a", "a b", "é")
        for year in (2024, 2025)
        for n in sorted(random.sample(range(1, 16), random.randint(0, 10)))
    ]


def summary_of(every, chosen):
    for scope, year in dict.fromkeys((each["scope"], each["year"]) for each in chosen):
        own = [each for each in chosen if (each["scope"], each["year"]) == (scope, year)]
        counts = {each["n"] for each in every if (each["scope"], each["year"]) == (scope, year)}
        before = max((n for n in counts if n < own[0]["n"]), default=0)
        void = sum(bool(each["void"]) for each in own)
        yield {
            "scope": scope,
            "period": f"{year}-01-01",
            "issued": len(own) - void,
            "void": void,
            "first": own[0]["number"],
            "last": own[-1]["number"],
            "skipped": len(set(range(before + 1, own[-1]["n"])) - counts),
        }


async def test_every_filter_gives_what_the_books_say(node, store_url):
    series = series_of(await node(store_url, series=SERIES), "invoice")
    every = books(random := Random(7))
    lines = [f"{e['number']},{e['date']},k{e['year']}-{e['n']},{e['void']}\n" for e in every]
    with staged("number,date,key,void\n" + "".join(lines), await series.keeper.load()) as file:
        await import_lines(series.keeper, file, False)
    skips = {each["number"]: next(summary_of(every, [each]))["skipped"] for each in every}
    for _ in range(25):
        start, end = sorted(random.choices(DAYS, k=2))
        dates = random.choice([{}, {"start": start, "end": end}, {"start": start}])
        query, limit = Query(random.choice(["", "", "a", "é"]), **dates), random.choice([1, 4, 100])
        chosen = [
            each
            for each in every
            if query.scope in ("", each["scope"]) and query.start <= each["date"] <= query.end
        ]
        assert await summed(series.reader, query, limit) == list(summary_of(every, chosen))
        query = query._replace(void=random.choice([None, None, True, False]))
        wanted = [each["number"] for each in chosen if query.void in (None, bool(each["void"]))]
        rows = await listed(series.reader, query, limit)
        assert [(row["number"], row["skipped"]) for row in rows] == [(n, skips[n]) for n in wanted]
        assert [
            row["number"] async for some in series.reader.pages(query) for row in some
        ] == wanted
    for each in random.sample(every, 5):
        by_key = Query(each["scope"], key=f'"k{each["year"]}-{each["n"]}"')
        for query in (Query(number=each["number"]), by_key):
            assert [row["number"] for row in await listed(series.reader, query, 1)] == [
                each["number"]
            ]
    assert await listed(series.reader, Query(number="a/24/0099"), 1) == []


async def test_a_plain_series_has_a_next_number_and_a_summary(node, store_url):
    service = await node(store_url, series=SERIES)
    reader = series_of(service, "order").reader
    for scope, day, count in (
        ("b", "2024-05-01", 2),
        ("a", "2025-05-01", 5),
        ("b", "2025-05-01", 1),
    ):
        peeked = [await reader.next(scope, day) for _ in range(2)]
        assert peeked == (await take(service, "order", count, scope=scope, date=day))[:1] * 2
    rows = await summed(reader, Query(), 1)
    assert [(row["first"], row["last"], row["issued"]) for row in rows] == [
        ("b/24/0001", "b/24/0002", 2),
        ("a/25/0001", "a/25/0005", 5),
        ("b/25/0001", "b/25/0001", 1),
    ]
    assert await summed(reader, Query("b", start=date(2025, 7, 1)), 1) == rows[2:]
    with pytest.raises(ExhaustedError):
        await reader.next("a", "2025-05-01")
    with pytest.raises(BadInputError, match="ahead"):
        await reader.next("a", "2090-01-01")
    with pytest.raises(BadInputError, match="keeps no ledger"):
        await reader.page(Query())


async def test_a_summary_shows_a_skip_and_is_refused_while_the_ledger_is_halted(node, sqlite_url):
    series = series_of(service := await node(sqlite_url), "invoice")
    await one(service, "invoice", scope="a", key="1")
    await advance_series(series.keeper, 10, "a", "")
    await one(service, "invoice", scope="a", key="2")
    [row] = await summed(series.reader, Query(), 1)
    assert (row["last"], row["issued"], row["skipped"]) == ("a/00010", 2, 8)
    await halt(series.keeper)
    assert len(await listed(series.reader, Query(), 5)) == 2
    for read in (series.reader.summary(Query()), anext(series.reader.pages(Query()))):
        with pytest.raises(UnavailableError, match="is halted"):
            await read


@pytest.mark.parametrize("source", ["server", "embedded", "memory"])
async def test_the_sdk_reads_alike_from_every_source(source, serve, sqlite_url, monkeypatch):
    monkeypatch.setattr(series_calls, "PAGE", 2)
    create_series(sqlite_url, config=CONFIG)
    url, name = serve(sqlite_url).url if source == "server" else sqlite_url, "7/0000{}"
    if source == "memory":
        url, name = "memory://?start=2", "invoice-7-{}"
    first, key = 1 + (source == "memory"), UUID(int=5)
    numbers = [name.format(first + n) for n in range(5)]
    with Client(url, timeout=30) as client:
        invoices = client.series("invoice")
        assert invoices.peek(scope=7) == invoices.next(scope=7, key=key, date="2026-01-31")
        for n in range(4):
            invoices.next(scope=7, key=n, date=date(2026, 2, n + 1))
        for scope in ("x", "y"):
            invoices.next(scope=scope, key=0, date="2026-03-01")
        invoices.void(numbers[2], "=Typo")

        found = invoices.find(key=str(key), scope="7")
        assert (found.number, found.date, found.void) == (numbers[0], date(2026, 1, 31), None)
        assert invoices.find(number=numbers[0]) == found
        assert invoices.find(number=name.format(9)) is invoices.find(key="no", scope=7) is None
        february = {"start": date(2026, 2, 1), "end": "2026-02-28"}
        assert [each.number for each in invoices.entries(**february)] == numbers[1:]
        [void] = invoices.entries(void=True)
        assert (void.key, void.void, void.void_time >= void.time) == ("1", "=Typo", True)
        summary = [CounterSummary("7", None, numbers[1], numbers[4], 3, 1, 0)]
        assert invoices.summary(**february) == summary
        assert [each.scope for each in invoices.summary()] == ["7", "x", "y"]
        invoices.export(file := io.StringIO(), scope=7)
        assert (file.getvalue().count("\n"), file.getvalue().count(",'=Typo,")) == (6, 1)
        for wrong in ({}, {"number": "a", "key": "b"}, {"key": True}):
            with pytest.raises(BadInputError):
                invoices.find(**wrong)
    async with AsyncClient(url, timeout=30) as client:
        invoices = client.series("invoice")
        assert await invoices.peek(scope=7) == name.format(first + 5)
        assert await invoices.find(key=key, scope=7) == found
        assert [each.number async for each in invoices.entries(scope=7)] == numbers
        assert await invoices.summary(**february) == summary
        await invoices.export(again := io.StringIO(), scope=7)
        assert again.getvalue() == file.getvalue()


def test_http_and_the_commands_read_alike_and_a_token_reads_only_its_series(cli, sqlite_url):
    create_series(sqlite_url, config=CONFIG)
    own = bearing(new_token(sqlite_url, series=["invoice"], read_only=True))
    writer = bearing(new_token(sqlite_url))

    def run(*words, **options):
        return cli("series", *words, stores=[sqlite_url], **options)

    with Server(sqlite_url, config='auth = "token"') as server:
        for key in "123":
            path = "/series/invoice?scope=a&count=900&date=2026-01-0" + key
            assert server.post(path, headers=writer | {"Idempotency-Key": key}).status == 200

        def get(route, **headers):
            return server.get(f"/series/invoice/{route}", headers=own | headers)

        assert get("next?scope=a").json() == {"number": "a/02701"}
        assert run("next", "invoice", "--scope", "a").stdout == "a/02701\n"
        assert get("ledger?number=a/00901").json()["entries"] == (
            run("find", "invoice", "a/00901", "--json").json()
        )
        assert (
            "no entry" in run("find", "invoice", "--key", "9", "--scope", "a", check=False).stderr
        )
        assert get("summary?from=2026-01-02").json()["counters"] == (
            run("summary", "invoice", "--from", "2026-01-02", "--json").json()
        )
        file = get("ledger?from=2026-01-02", Accept="text/csv")
        assert (file.headers["Transfer-Encoding"], file.text.count("\n")) == ("chunked", 1801)
        assert file.text == run("export", "invoice", "--from", "2026-01-02").stdout
        assert get("ledger?void=true", Accept="text/csv").text == file.text.splitlines(True)[0]
        link = get("ledger?to=2026-01-01&limit=2").headers["Link"]
        assert get(link[1 : link.index(">")]).json()["entries"][0]["number"] == "a/00003"
        for route, cause in {
            "ledger?from=2026-02-01&to=2026-01-01": "before they start",
            "ledger?void=maybe": "true or false",
            "ledger?key=1": "a scope is needed",
            "ledger?number=nonsense": "does not fit",
            "summary?after=x": "PERIOD/SCOPE",
            "summary?number=a/00001": "no parameter 'number'",
        }.items():
            assert (get(route).status, cause in get(route).json()["detail"]) == (400, True)
        for route in ("next", "summary", "ledger"):
            assert server.get(f"/series/order/{route}?scope=a", headers=own).status == 403
