"""With witnesses, a master that goes back is filled again, and no node needs to remember."""

import asyncio
from itertools import count

import pytest

from segment_service.admin import witnesses as witness_admin
from segment_service.admin.masters import migrate
from segment_service.admin.series.changing import advance_series, change_series
from segment_service.admin.series.importing import import_lines
from segment_service.core.series.reading import Query
from segment_service.errors import UnavailableError, UnknownTagError, VoidError
from segment_service.safety.ledgers import NEVER_ISSUED
from tests.faults.stage import dump, off_loop, put_back, restore, snapshot
from tests.release import dumps
from tests.series.conftest import SERIES, one, series_of, take
from tests.support.postgres import Postgres
from tests.support.proxy import FaultProxy
from tests.support.series_files import staged
from tests.support.sql import sql
from tests.support.urls import with_port
from tests.support.waiting import eventually_async


class Shop:
    """An application that draws from several callers at once, and remembers every answer."""

    def __init__(self, stage):
        self.stage, self.invoices, self.orders, self.asked = stage, {}, [], []
        self.resting = []
        self._keys = map(str, count())

    async def _draw(self, node):
        while True:
            await asyncio.sleep(0.005)
            if node in self.resting:
                continue
            self.asked.append(asked := ("ab"[len(self.asked) % 2], next(self._keys)))
            try:
                self.invoices[asked] = await one(node, "invoice", scope=asked[0], key=asked[1])
                self.orders += await take(node, "order", 2, scope=asked[0])
            except (UnavailableError, UnknownTagError):
                await asyncio.sleep(0.05)

    async def open(self, *stores):
        """One new node for each URL, each with an empty data directory and four callers."""
        self.nodes = [await self.stage.node(stores=[url]) for url in stores]
        self._callers = [asyncio.create_task(self._draw(node)) for node in self.nodes * 4]
        await self.trade()

    async def trade(self):
        goal = len(self.invoices) + 40
        await eventually_async(lambda: len(self.invoices) >= goal)

    async def crash(self):
        """The draws that are under way stop wherever they are."""
        for caller in self._callers:
            assert caller.cancel()
        await self.stage.kill(*self.nodes)

    async def _check_listing(self, ledger):
        stored = {}
        for scope in "ab":
            entries, more = await ledger.page(Query(scope), 1000)
            assert not more
            assert [int(each["number"][2:]) for each in entries] == [*range(1, len(entries) + 1)]
            assert all(each["key"] or each["void"] == NEVER_ISSUED for each in entries)
            stored |= {(scope, each["key"]): each["number"] for each in entries}
        assert self.invoices.items() <= stored.items()
        return True

    async def check(self, url, *, after_a_sweep=False):
        node = await self.stage.node(stores=[url], segment=self.stage.segment | {"wait": 30})
        await eventually_async(
            lambda: self._check_listing(series_of(node, "invoice").reader),
            ignoring=(UnavailableError, AssertionError) if after_a_sweep else (UnavailableError,),
        )
        again = await asyncio.gather(*(one(node, "invoice", scope=s, key=k) for s, k in self.asked))
        assert len(set(again)) == len(again)
        assert self.invoices.items() <= dict(zip(self.asked, again, strict=True)).items()
        self.orders += [await one(node, "order", scope=scope) for scope in "ab"]
        assert len(set(self.orders)) == len(self.orders)
        assert not await node.series.halts()


@pytest.fixture(params=[["redis"], ["postgres", "mariadb", "redis"]], ids=["one", "three"])
def shop(request, stage, new_store):
    stage.witnesses, stage.series = [*map(new_store, request.param)], SERIES
    stage.segment["wait"] = 5
    return Shop(stage)


async def test_a_restore_under_load(shop):
    database = shop.stage.own(Postgres())
    await shop.stage.set_up(url := database.database())
    await shop.open(url, url)
    backup = await dump(url)
    await shop.trade()
    await shop.crash()
    await restore(database.admin_url, url, backup)
    await shop.open(url, url)
    await shop.crash()
    await shop.check(url)


async def test_a_lagging_failover_under_load(shop):
    primary = shop.stage.own(Postgres())
    await shop.stage.set_up(url := primary.database())
    link = shop.stage.own(FaultProxy(primary.admin_url))
    standby = shop.stage.own(Postgres(replica_of=link.url))
    await shop.open(url, url)
    await off_loop(link.cut)
    await shop.trade()
    await off_loop(primary.kill)
    await shop.crash()
    await off_loop(standby.promote)
    await shop.open(*[promoted := with_port(url, standby.port)] * 2)
    await shop.crash()
    await shop.check(promoted)


async def test_two_primaries_under_load(shop):
    first, second = shop.stage.own(Postgres()), shop.stage.own(Postgres())
    await shop.stage.set_up(url := first.database())
    await put_back(second, await snapshot(first))
    await shop.open(url, copy := with_port(url, second.port))
    for resting in ([shop.nodes[0]], [], [shop.nodes[1]], []):  # the one that is behind may starve
        shop.resting = resting
        await shop.trade()
    assert all(series_of(node, "invoice").usage.issued > 20 for node in shop.nodes)
    await shop.crash()
    for primary in (url, copy):  # nothing tells either that the other went on
        await shop.check(primary, after_a_sweep=True)


async def test_a_new_empty_master_needs_only_migrate(shop, new_store):
    await shop.stage.set_up(url := new_store("sqlite"))
    await shop.open(url, url)
    await shop.crash()
    await shop.stage.command(migrate, stores=[empty := new_store("postgres")])
    await shop.open(empty, empty)
    await shop.crash()
    await shop.check(empty)


@pytest.mark.parametrize("witness", ["sqlite", "postgres", "mariadb", "redis"])
async def test_a_restore_loses_no_void_time_import_skip_or_setting(
    node, new_store, store_kind, witness
):
    url, witnesses = new_store(store_kind), [new_store(witness)]
    service = await node(url, witnesses=witnesses)
    await one(service, "invoice", scope="a", key="1")
    backup = await off_loop(dumps.dump, url)
    invoices = series_of(service, "invoice")
    for n in range(2, 22):
        await one(service, "invoice", scope="a", key=str(n))
    await invoices.void("a", "a/00001", "Typo", "billing")
    await advance_series(invoices.keeper, 100, "a", "")
    with staged("number,key\nb/00007,old", await invoices.keeper.load()) as lines:
        await import_lines(invoices.keeper, lines, False)
    await change_series(service.series.context, "invoice", {"format": "{scope}/{n:07}"})
    await take(service, "order", 5, scope="lost")
    before = [await invoices.reader.page(Query(scope)) for scope in "ab"]
    await service.close()

    await off_loop(dumps.load, restored := new_store(store_kind), backup)
    service = await node(restored, witnesses=witnesses, series={})
    assert await one(service, "order", scope="lost") == "lost-000006"
    with pytest.raises(VoidError):
        await one(service, "invoice", scope="a", key="1")
    assert [
        await series_of(service, "invoice").reader.page(Query(scope)) for scope in "ab"
    ] == before
    alone = await service.cluster.roster.home.store.series.entries("invoice", None, None, 99)
    assert len(alone) == 22
    numbers = [await one(service, "invoice", scope=s, key=k) for s, k in ("a2", "an", "bn")]
    assert numbers == ["a/00002", "a/0000100", "b/0000008"]


def test_create_fills_a_series_that_the_witnesses_know(command, new_store, tmp_path):
    witness, create = ["--witness", new_store("sqlite")], ["series", "create", "inv", "--ledger"]
    (file := tmp_path / "old.csv").write_text("number,key\nI1,first")
    old, new = new_store("sqlite"), new_store("sqlite")
    command("migrate", *witness, stores=[old])
    command(*create, "--format", "I{n}", *witness, stores=[old])
    command("series", "import", "inv", file, *witness, stores=[old])
    command("migrate", *witness, stores=[new])
    made = command(*create, "--format", "I{n}", *witness, "--json", stores=[new])
    assert ("filled from them" in made.stderr, made.json()["last_number"]) == (True, "I1")
    assert sql(new, "SELECT request_key FROM segment_series_entry") == [("first",)]


@pytest.mark.parametrize("most_rows", [0, 10_000], ids=["after the pause", "in the pause"])
async def test_new_witnesses_get_every_entry_while_draws_go_on(
    stage, new_store, monkeypatch, most_rows
):
    monkeypatch.setattr(witness_admin, "MOST_ROWS_IN_A_PAUSE", most_rows)
    stage.witnesses, stage.series, shop = [first := new_store("sqlite")], SERIES, Shop(stage)
    stage.segment |= {"wait": 20, "store_timeout": 20}
    await stage.set_up(url := new_store("postgres"))
    stage.witnesses += [new_store("redis"), new_store("postgres")]
    await shop.open(url, url)
    await stage.command(migrate)
    await shop.trade()
    await stage.command(witness_admin.remove, first)
    await shop.trade()
    await shop.crash()
    assert len(shop.asked) - len(shop.invoices) <= 8  # only those that the crash cut off
    stage.witnesses.remove(first)
    await stage.command(migrate, stores=[empty := new_store("sqlite")])
    await shop.check(empty)
