"""Series on real stores that go back in time, restart, or hand the home over."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from segment_service.admin import home
from segment_service.admin.home import move_home
from segment_service.core.series.reading import Query
from segment_service.errors import UnavailableError, VoidError
from tests.faults.stage import dump, restore
from tests.series.conftest import CONFIG, one, series_of, take
from tests.support.postgres import Postgres
from tests.support.product import create_series
from tests.support.proxy import FaultProxy
from tests.support.sql import sql, sqlite_path
from tests.support.urls import with_port
from tests.support.waiting import eventually, eventually_async


def copy_file(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


@pytest.fixture
def restored(node, sqlite_url, tmp_path):
    """A node with its marks, after a restore in place took the invoices 2 to 21 and some orders."""

    async def restore():
        service = await node(sqlite_url, data_dir=tmp_path / "kept")
        await take(service, "order", 2, scope="a")
        await one(service, "invoice", scope="a", key="1")
        copy_file(sqlite_path(sqlite_url), tmp_path / "backup")
        await take(service, "order", 5, scope="lost")
        for n in range(2, 22):
            await one(service, "invoice", scope="a", key=str(n))
        await service.close()
        copy_file(tmp_path / "backup", sqlite_path(sqlite_url))
        return await node(sqlite_url, data_dir=tmp_path / "kept")

    return restore


async def test_a_restore_in_place_is_found_by_the_total(restored):
    service = await restored()
    assert await one(service, "order", scope="lost") == "lost-001006"
    assert await one(service, "order", scope="a") == "a-001008"
    for key in ("1", "new"):
        with pytest.raises(UnavailableError, match=r"lacks at least 20 .*series import.*recover"):
            await one(service, "invoice", scope="a", key=key)
    assert "halted" in series_of(service, "invoice").halt()
    assert len(await service.series.halts()) == 1


def books(numbers):
    return "number,key\n" + "".join(f"a/{n:05},{n}\n" for n in numbers)


@pytest.fixture
def operate(command, tmp_path):
    async def run(url, *words, data=None, status=0):
        if data is not None:
            (tmp_path / "books.csv").write_text(data)
            words = (*words, tmp_path / "books.csv")
        return await asyncio.to_thread(command, *words, stores=[url], status=status)

    return run


async def test_imports_count_the_known_loss_down(node, store_url, operate):
    service = await node(store_url)
    await one(service, "invoice", scope="a", key="1")
    total = service.cluster.series.total("invoice")
    total.note(series_of(service, "invoice").keeper.known.state, 21, None)  # as if it had seen 21
    with pytest.raises(UnavailableError, match="lacks at least 20 "):
        await one(service, "invoice", scope="a", key="new")
    # A header alone, the last five, the same again, and then all but one.
    for numbers, left in [((), 20), (range(17, 22), 15), (range(17, 22), 15), (range(1, 16), 1)]:
        imported = await operate(store_url, "series", "import", "invoice", data=books(numbers))
        assert f"still lacks at least {left} " in imported.stderr
        refused = await operate(store_url, "recover", "--exact", status=1)
        assert f"still lacks at least {left} " in refused.stdout
    await operate(store_url, "series", "import", "invoice", data=books([16]))
    assert "no loss is known" in (await operate(store_url, "recover")).stdout
    await operate(store_url, "recover", "--exact")
    numbers = [await one(service, "invoice", scope="a", key=key) for key in ("16", "new")]
    assert (numbers, series_of(service, "invoice").halt()) == (["a/00016", "a/00022"], None)


async def test_a_loss_is_accepted_only_by_its_number(restored, sqlite_url, operate):
    service = await restored()
    await one(service, "order", scope="a")  # so that only the ledger is left to mend
    await eventually_async(series_of(service, "invoice").halt)
    await operate(sqlite_url, "series", "import", "invoice", data=books([21]))
    await operate(sqlite_url, "recover", "--accept-loss", 19, status=2)
    refused = await operate(sqlite_url, "recover", "--exact", "--accept-loss", 20, status=1)
    assert "--accept-loss 19" in refused.stdout
    await operate(sqlite_url, "recover", "--exact", "--accept-loss", 19)
    assert await one(service, "invoice", scope="a", key="new") == "a/00022"


async def test_a_ledger_skips_only_after_an_import(restored, sqlite_url, operate):
    service = await restored()
    await one(service, "order", scope="a")  # so that only the ledger is left to mend
    await eventually_async(series_of(service, "invoice").halt)
    refused = await operate(sqlite_url, "recover", "--skip", 10, status=1)
    assert "needs `series import` first" in refused.stdout
    await operate(sqlite_url, "series", "import", "invoice", data=books([]))
    await operate(sqlite_url, "recover", "--skip", 10)  # the known loss is more, and so is the skip
    assert await one(service, "invoice", scope="a", key="new") == "a/00022"


def test_a_real_failover(running, serve, command, tmp_path):
    primary = running(Postgres())
    url, config = primary.database(), f"{CONFIG}[segment]\nrewind_grace = 0.5\nwait = 10"
    create_series(url, config=config)
    link = running(FaultProxy(primary.admin_url))
    standby = running(Postgres(replica_of=link.url))
    both = url.replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")
    server = serve(both, config=config)

    def invoice(key):
        return server.post("/series/invoice?scope=a", headers={"Idempotency-Key": key})

    assert (invoice("1").text, server.post("/series/order?scope=a").text) == ("a/00001", "a-000001")
    [(position,)] = sql(primary.admin_url, "SELECT pg_current_wal_lsn()::text")
    replayed = f"SELECT pg_last_wal_replay_lsn() >= '{position}'"
    eventually(lambda: sql(standby.admin_url, replayed) == [(True,)])
    link.cut()
    assert invoice("2").text == "a/00002"
    assert server.post("/series/order?scope=lost&count=3").text.endswith("lost-000003")
    primary.close()
    standby.promote()

    order = eventually(lambda: (r := server.post("/series/order?scope=lost")).status == 200 and r)
    assert order.text == "lost-001004"
    eventually(lambda: "series import" in invoice("3").text)
    assert invoice("3").status == 503

    (tmp_path / "books.csv").write_text(books([1, 2]))
    stores = [with_port(url, standby.port)]
    assert "series 'invoice' is halted" in command("recover", stores=stores).stdout
    command("series", "import", "invoice", tmp_path / "books.csv", stores=stores)
    command("recover", "--exact", stores=stores)
    assert [invoice(key).text for key in "23"] == ["a/00002", "a/00003"]


async def test_a_dump_from_before_the_first_use_repeats_nothing(
    node, postgres_url, admin_url, operate
):
    service = await node(postgres_url)
    backup = await dump(postgres_url)
    assert await one(service, "invoice", scope="a", key="first") == "a/00001"
    assert await one(service, "order", scope="a") == "a-000001"
    await service.close()
    await restore(admin_url("postgres"), postgres_url, backup)
    service = await node(postgres_url)
    for name, options in (("invoice", {"key": "second"}), ("order", {})):
        with pytest.raises(UnavailableError, match="is halted"):
            await one(service, name, scope="a", **options)
    resumed = await operate(postgres_url, "recover", "--skip", 50, status=1)
    assert "invoice stays halted" in resumed.stdout
    await eventually_async(lambda: not service.cluster.roster.home.guard.why_not())
    assert await one(service, "order", scope="a") == "a-000051"
    with pytest.raises(UnavailableError, match="no loss is known"):
        await one(service, "invoice", scope="a", key="second")


async def test_a_mere_restart_skips_nothing(node, running):
    postgres = running(Postgres())
    service = await node(postgres.database())
    for n in (1, 2):
        assert await one(service, "order", scope="a") == f"a-00000{n}"
        assert await one(service, "invoice", scope="a", key=str(n)) == f"a/0000{n}"
        if n == 1:
            await asyncio.to_thread(postgres.restart)


@pytest.mark.parametrize("kinds", [("postgres", "redis"), ("redis", "mariadb")], ids="-".join)
async def test_counters_and_ledgers_move_with_the_home(node, new_store, monkeypatch, kinds):
    monkeypatch.setattr(home, "HOME_TRUST_SECONDS", -20)  # the freeze alone must stop the draws
    service = await node(*map(new_store, kinds))
    await take(service, "order", 3, scope="a")
    await take(service, "invoice", 2, scope="a", key="1")
    await series_of(service, "invoice").void("a", "a/00002", "Typo")
    before = await series_of(service, "invoice").reader.page(Query("a"))

    operator = await node(*service.settings.stores, series={})
    old = operator.cluster.roster.home
    [target] = [each for each in operator.cluster.listed if each is not old]
    await move_home(operator.cluster, target.address, None, print)
    assert await one(service, "order", scope="a") == "a-000004"
    await eventually_async(lambda: service.cluster.roster.home.address == target.address)
    assert await series_of(service, "invoice").reader.page(Query("a")) == before
    with pytest.raises(VoidError, match="a/00002"):
        await take(service, "invoice", 2, scope="a", key="1")
    assert await one(service, "invoice", scope="a", key="2") == "a/00003"


async def test_a_join_leaves_the_home_with_the_store_that_has_series(
    node, new_store, store_kind, command
):
    earlier, url = new_store(store_kind), new_store(store_kind)
    await asyncio.to_thread(command, "migrate", stores=[earlier])
    service = await node(url)
    assert await one(service, "order", scope="a") == "a-000001"
    await service.close()
    await asyncio.to_thread(command, "migrate", stores=[earlier, url])
    assert await one(await node(earlier, url), "order", scope="a") == "a-000002"


def test_two_stores_with_series_cannot_join(new_store, command):
    urls = [new_store("sqlite"), new_store("sqlite")]
    for url in urls:
        create_series(url, config=CONFIG)
    assert "both have series" in command("migrate", stores=urls, status=2).stderr
    assert all(len(command("master", "list", "--json", stores=[url]).json()) == 1 for url in urls)


async def test_a_lost_home_leaves_its_series_halted(node, new_store, monkeypatch):
    monkeypatch.setattr(home, "HOME_TRUST_SECONDS", -20)
    service = await node(new_store("sqlite"), new_store("sqlite"))
    await one(service, "order", scope="a")
    [kept] = [url for url in service.settings.stores if url != service.cluster.roster.home.address]
    await service.close()
    operator = await node(kept, series={})
    await move_home(operator.cluster, kept, 0, print)
    with pytest.raises(UnavailableError, match="'order' is halted"):
        await one(operator, "order", scope="a")
