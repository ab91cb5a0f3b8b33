"""Series on real stores that go back in time, restart, or hand the home over."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from segment_service.admin import home
from segment_service.admin.home import move_home
from segment_service.admin.series.csvfile import read_lines
from segment_service.admin.series.importing import import_lines
from segment_service.errors import UnavailableError
from tests.series.conftest import CONFIG, one, series_of, take
from tests.support.postgres import Postgres
from tests.support.proxy import FaultProxy
from tests.support.sql import sql, sqlite_path
from tests.support.urls import with_port
from tests.support.waiting import eventually, eventually_async


def copy_file(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


@pytest.mark.parametrize("witnessed", [False, True])
async def test_a_restore_in_place_is_found_by_the_total(node, new_store, tmp_path, witnessed):
    url, witnesses = new_store("sqlite"), [new_store("sqlite")] * witnessed
    service = await node(url, witnesses=witnesses, data_dir=tmp_path / "kept")
    await take(service, "order", 2, scope="a")
    await one(service, "invoice", scope="a", key="1")
    copy_file(sqlite_path(url), tmp_path / "backup")
    await take(service, "order", 5, scope="lost")
    assert await one(service, "invoice", scope="a", key="2") == "a/00002"
    await service.close()
    copy_file(tmp_path / "backup", sqlite_path(url))

    service = await node(
        url, witnesses=witnesses, data_dir=None if witnessed else tmp_path / "kept"
    )
    margin = 0 if witnessed else 1000
    assert await one(service, "order", scope="lost") == f"lost-{6 + margin:06}"
    assert await one(service, "order", scope="a") == f"a-{8 + margin:06}"
    generator = service.generators["series"]
    for key in ("1", "3"):
        with pytest.raises(UnavailableError, match=r"lost 1 or fewer.*series import.*recover"):
            await one(service, "invoice", scope="a", key=key)
    assert "halted" in generator.problem()
    assert len(await generator.halts()) == 1
    assert "stays halted" in (await generator.recover(None))[0]

    keeper = series_of(service, "invoice").keeper
    await import_lines(keeper, read_lines("number,key\na/00002,2", keeper.rules)[0], False)
    assert await generator.recover(None) == ["invoice resumed, with its counters kept as they are"]
    numbers = [await one(service, "invoice", scope="a", key=key) for key in "123"]
    assert (numbers, generator.problem()) == (["a/00001", "a/00002", "a/00003"], None)


@pytest.mark.parametrize("witnessed", [False, True])
def test_a_real_failover(running, serve, command, new_store, tmp_path, witnessed):
    primary = running(Postgres())
    url = primary.database()
    witness = ["--witness", new_store("sqlite")] * witnessed
    (tmp_path / "series.toml").write_text(f"{CONFIG}[segment]\nrewind_grace = 0.5\nwait = 10")
    command("migrate", *witness, stores=[url])
    link = running(FaultProxy(primary.admin_url))
    standby = running(Postgres(replica_of=link.url))
    both = url.replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")
    server = serve(both, config=tmp_path / "series.toml", args=witness)

    def invoice(key):
        return server.post("/series/invoice?scope=a", headers={"Idempotency-Key": key})

    assert (invoice("1").text, server.post("/series/order?scope=a").text) == ("a/00001", "a-000001")
    [(position,)] = sql(primary.admin_url, "SELECT pg_current_wal_lsn()::text")
    replayed = f"SELECT pg_last_wal_replay_lsn() >= '{position}'"
    eventually(lambda: sql(standby.admin_url, replayed) == [(True,)])
    link.cut()
    assert invoice("2").text == "a/00002"
    assert server.post("/series/order?scope=lost&count=3").text.endswith("lost-000003")
    if witnessed:  # then no node needs to remember
        server.kill()
    primary.close()
    standby.promote()
    if witnessed:
        server = serve(both, config=tmp_path / "series.toml", args=witness)

    order = eventually(lambda: (r := server.post("/series/order?scope=lost")).status == 200 and r)
    assert order.text == ("lost-000004" if witnessed else "lost-001004")
    eventually(lambda: "series import" in invoice("3").text)
    assert invoice("3").status == 503

    (tmp_path / "books.csv").write_text("number,key\na/00001,1\na/00002,2\n")
    flags = [
        "--config",
        tmp_path / "series.toml",
        "--store",
        with_port(url, standby.port),
        *witness,
    ]
    assert "series 'invoice' is halted" in command("recover", *flags).stdout
    command("series", "import", "invoice", tmp_path / "books.csv", *flags)
    command("recover", "--exact", *flags)
    assert [invoice(key).text for key in "23"] == ["a/00002", "a/00003"]


async def test_recover_skips_in_a_series_that_a_backup_has_never_seen(node, sqlite_url):
    service = await node(sqlite_url, embedded=True)
    generator, guard = service.generators["series"], service.cluster.roster.home.guard
    guard.process = ""  # or this node would end the halt, since a file never halts by itself
    await guard.halt()
    assert "halted" in generator.problem()
    with pytest.raises(UnavailableError, match="recover"):
        await one(service, "order", scope="a")
    order, invoice = await generator.recover(50)
    assert ("raised by 50" in order, "stays halted" in invoice) == (True, True)
    await guard.resume(50)
    assert await one(service, "order", scope="a") == "a-000051"
    assert await generator.recover(None) == ["invoice resumed, with its counters kept as they are"]
    assert await one(service, "invoice", scope="a", key="k") == "a/00001"


def test_a_ledger_skips_only_after_an_import(serve, command, new_store, tmp_path):
    url, witness = new_store("sqlite"), ["--witness", new_store("sqlite")]
    (tmp_path / "series.toml").write_text(CONFIG)
    flags = ["--config", tmp_path / "series.toml", "--store", url, *witness]
    command("migrate", *flags)

    def invoices(keys):
        server = serve(url, config=tmp_path / "series.toml", args=witness)
        replies = [
            server.post("/series/invoice?scope=a", headers={"Idempotency-Key": key}) for key in keys
        ]
        server.kill()
        return [reply.text for reply in replies]

    assert invoices("1") == ["a/00001"]
    copy_file(sqlite_path(url), tmp_path / "backup")
    assert invoices("2") == ["a/00002"]
    copy_file(tmp_path / "backup", sqlite_path(url))

    refused = command("recover", "--skip", "10", *flags, status=1)
    assert "needs `series import` first" in refused.stdout
    (tmp_path / "none.csv").write_text("number,key\n")
    command("series", "import", "invoice", tmp_path / "none.csv", *flags)
    command("recover", "--skip", "10", *flags)
    assert invoices("12") == ["a/00001", "a/00012"]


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
    await series_of(service, "invoice").ledger.void("a", "a/00002", "Typo")
    before = await series_of(service, "invoice").ledger.page("a")

    operator = await node(*service.settings.stores, series={})
    old = operator.cluster.roster.home
    [target] = [each for each in operator.cluster.listed if each is not old]
    await move_home(operator.cluster, target.address, None, print)
    assert await one(service, "order", scope="a") == "a-000004"
    await eventually_async(lambda: service.cluster.roster.home.address == target.address)
    assert await series_of(service, "invoice").ledger.page("a") == before
    assert await take(service, "invoice", 2, scope="a", key="1") == ["a/00001", "a/00002"]
    assert await one(service, "invoice", scope="a", key="2") == "a/00003"
