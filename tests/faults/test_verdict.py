"""Restores and outages that once repeated IDs, or halted for nothing. All on real servers."""

import asyncio
import shutil
import time

import pytest

from segment_service.admin import witnesses as admin
from segment_service.cluster.reconcile import Reconciler
from segment_service.core.kinds import Key
from segment_service.errors import ConfigError, StoreSetupError, UnavailableError
from segment_service.safety.nodes import NODES_PREFIX, Listed, edit_list, listed_in
from segment_service.safety.rules import Heard
from segment_service.safety.witnesses import Witnesses
from tests.faults.failover import Standby
from tests.faults.stage import SERIES, dump, off_loop, put_back, restore, resume, snapshot
from tests.http.stocked import stock
from tests.support.mariadb import MariaDB
from tests.support.postgres import Postgres
from tests.support.product import create_series
from tests.support.proxy import FaultProxy
from tests.support.redis_server import Redis, redis_command
from tests.support.sql import sql
from tests.support.waiting import eventually, eventually_async

CURES = ("data directory", "witness", "trust_restarts", "recover")


async def use_and_stop(stage, count=1):
    await stage.draw(node := await stage.node(), count)
    await node.close()


@pytest.mark.parametrize("kind", [Postgres, MariaDB])
async def test_a_snapshot_from_while_all_servers_were_stopped_halts(stage, cli, serve, kind):
    database = stage.own(kind())
    await stage.set_up(url := database.database())
    await use_and_stop(stage)
    files = await snapshot(database)
    await stage.command(resume, None)
    await use_and_stop(stage, 50_000)
    await put_back(database, files)

    def run(*words):
        return off_loop(cli, *words, stores=[url], check=False)

    assert (await run("doctor")).returncode == 1  # even before a server has looked
    server = await off_loop(serve, url, config="[segment]\nrewind_grace = 0.5")
    await off_loop(eventually, lambda: "is halted" in server.get("/segment/order").text)
    refusal, doctor = server.get("/segment/order"), await run("doctor")
    notices = str(server.get("/dashboard.json").json()["health"]["notices"])
    assert (refusal.status, doctor.returncode) == (503, 1)
    for text in (refusal.text, doctor.stdout, notices):
        assert all(words in text for words in ("no node remembers", *CURES)), text
    for form in ((), ("--json",)):
        export = await run("tag", "export", *form)
        assert (export.returncode, export.stdout, "is halted" in export.stderr) == (1, "", True)
    assert "may be too low" in (await run("tag", "list")).stderr


async def test_trust_restarts_ends_the_halt_of_a_restart_but_not_of_a_restore(stage, admin_url):
    database = stage.own(Postgres())
    await stage.set_up(url := database.database())
    await stage.draw(node := await stage.node(), kind="sequence")
    await node.close()
    await off_loop(database.restart)
    await stage.refusal(node := await stage.node(), "trust_restarts")
    await node.close()
    stage.segment["trust_restarts"] = True
    node = await stage.node()
    assert await stage.draw(node, kind="sequence") == range(2, 3)
    await node.close()
    await restore(database.admin_url, url, await dump(url))
    await stage.refusal(await stage.node(), "is halted")


async def test_a_recent_dump_halts_each_time_that_it_is_restored(stage, postgres_url, admin_url):
    await stage.set_up(postgres_url)
    node, backup = await stage.node(), await dump(postgres_url)
    for skip in (4_000_000, 8_000_000):
        for _ in range(30):
            await stage.draw(node, 100_000)
        await stage.kill(node)
        await restore(admin_url("postgres"), postgres_url, backup)
        await stage.refusal(node := await stage.node(), "is halted")
        await stage.command(resume, skip)
    assert (await stage.draw(node))[0] > 8_000_000


async def test_an_old_snapshot_of_a_whole_running_machine_halts(stage, tmp_path):
    stage.segment["rewind_window"] = 2
    master, witness = stage.own(Postgres()), stage.own(Postgres())
    stage.witnesses = [witness.database()]
    await stage.set_up(master.database())
    await stage.draw(node := await stage.node(), 1000)
    await stage.kill(node)
    folder = shutil.copytree(node.settings.data_dir, tmp_path / "snapshot")
    files = {each: await snapshot(each) for each in (master, witness)}
    lasting = stage.segment | {"rewind_window": 900}
    await stage.draw(
        node := await stage.node(data_dir=node.settings.data_dir, segment=lasting), 5000
    )
    await stage.kill(node)
    await asyncio.sleep(2)
    for database, saved in files.items():
        await put_back(database, saved)
    await stage.refusal(await stage.node(data_dir=folder), "is halted")


async def test_the_masters_are_raised_before_the_only_witness_is_removed(witnessed):
    stage, database = witnessed, witnessed.own(Postgres())
    stage.series = {"parcel": SERIES["parcel"]}
    await stage.set_up(database.database())
    files = await snapshot(database)
    await stage.create("later")
    await stage.draw(node := await stage.node(), 5000, "sequence")
    await node.issue(Key("segment", "later"))
    await stage.number(node, "parcel")
    await stage.kill(node)
    await put_back(database, files)

    async def remove(cluster):
        await admin.remove(cluster, cluster.witnesses.listed[0].address)

    with pytest.raises(ConfigError, match="only the witnesses know how far the tag 'later'"):
        await stage.command(remove)
    await stage.create("later")
    await stage.command(remove)
    node = await stage.node(witnesses=[])
    assert await stage.draw(node, kind="sequence") == range(5001, 5002)
    assert (await node.issue(Key("sequence", "later")))[0] > 1
    assert await stage.number(node, "parcel") == "P2"


@pytest.mark.parametrize("has_witness", [True, False])
async def test_a_clean_switchover_halts_no_series(stage, new_store, has_witness):
    """With a witness that is down at the time, it waits and is then exact."""
    primary, stage.series = stage.own(Postgres()), SERIES
    url, standby = primary.database(), await off_loop(Standby, stage, primary)
    front, link = stage.own(FaultProxy(url)), stage.own(FaultProxy(new_store("redis")))
    stage.witnesses = [link.url] * has_witness
    await stage.set_up(front.url)
    nodes = [await stage.node(), await stage.node()]
    for key, node in enumerate(nodes):
        await stage.draw(node, kind="sequence")
        await stage.number(node, "parcel")
        await stage.number(node, "invoice", key=str(key))
    await off_loop(link.cut)
    await off_loop(primary.stop)  # a clean stop sends the replica everything
    await off_loop(standby.server.promote)
    front.point_at(standby.server.admin_url)
    if has_witness:
        await stage.refusal(nodes[0], "too few witnesses answer to say what it lost", 1, "sequence")
        await asyncio.sleep(3 * stage.segment["rewind_grace"])
        await off_loop(link.heal)
    first = (await stage.draw(nodes[0], kind="sequence"))[0]
    # A claim that meets a connection from before the cut leaves a gap of one.
    assert first in (range(3, 10) if has_witness else range(1_000_000, 2_000_000))
    assert await stage.number(nodes[1], "parcel") == "P3"
    assert await stage.number(nodes[0], "invoice", key="2") == "I3"


def test_a_series_at_full_speed_outlives_a_stock_redis_and_its_server(running, serve):
    redis = running(Redis(appendonly="no"))
    stock(url := redis.database())
    create_series(url, config='[series.parcel]\nformat = "{n}"')
    redis_command(url, "SAVE")
    server = serve(url, config="[segment]\nrewind_grace = 0.5")

    def draw():
        return [int(each) for each in server.post("/series/parcel?count=1000").text.split()]

    last, began = draw()[-1], time.monotonic()
    redis_command(url, "SAVE")
    while last < 100_000 or time.monotonic() < began + 1:
        last = draw()[-1]
    server.kill()
    redis.kill()
    redis.start()
    server.start()
    assert eventually(draw, ignoring=(ValueError,))[0] > last


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
async def test_the_list_holds_ten_thousand_processes(stage, new_store, kind):
    await stage.set_up(new_store(kind))

    async def crowd(cluster):
        store = cluster.listed[0].store
        read = await store.records(NODES_PREFIX)
        longest = Listed("f" * 16, read.now_ms, 90_000, "f" * 36, Heard.RAN_THROUGHOUT)
        assert await edit_list(store, read, {f"{n:016x}": longest for n in range(10_000)})

    await stage.command(crowd)
    await stage.draw(node := await stage.node())
    assert len(listed_in(await node.cluster.listed[0].store.records(NODES_PREFIX))) == 10_001


@pytest.mark.parametrize(("owner", "name"), [(Witnesses, "handshake"), (Reconciler, "round")])
async def test_the_watch_logs_an_unexpected_error_and_goes_on(
    witnessed, sqlite_url, monkeypatch, caplog, owner, name
):
    await witnessed.set_up(sqlite_url)
    await witnessed.node()
    calls = []

    async def broken(*arguments):
        calls.append(arguments)
        raise KeyError("unexpected")

    monkeypatch.setattr(owner, name, broken)
    await eventually_async(lambda: len(calls) > 3)
    assert caplog.text.count("KeyError: 'unexpected'") == 1


async def test_a_running_node_stops_reserving_at_a_newer_schema(stage, store_url, store_kind):
    await stage.set_up(store_url)
    await stage.draw(node := await stage.node())
    if store_kind == "redis":
        redis_command(store_url, "SET", "segment:schema", "9999")
    else:
        await off_loop(sql, store_url, "UPDATE segment_schema_version SET version_num = '9999'")
    await eventually_async(lambda: isinstance(node.cluster.listed[0].error, StoreSetupError))
    with pytest.raises(UnavailableError, match="Upgrade segment-service"):
        await stage.draw_now(node, kind="sequence")
