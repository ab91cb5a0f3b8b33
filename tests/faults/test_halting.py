"""With no witness, a store that comes back is trusted, skipped past, or halted."""

import asyncio
import re

import pytest

from segment_service.admin.tags import Tags
from segment_service.core.kinds import Key
from segment_service.errors import UnavailableError
from tests.faults.stage import SERIES, dump, off_loop, put_back, restore, resume, snapshot
from tests.support.mariadb import MariaDB
from tests.support.postgres import Postgres, psql
from tests.support.redis_server import Redis, redis_command
from tests.support.sql import sql
from tests.support.urls import with_login, with_port
from tests.support.waiting import eventually_async

WINDOW = 1.0


@pytest.fixture
async def old_backup(stage, postgres_url, admin_url):
    """A dump from under running nodes is restored after the window, when they are gone."""
    stage.segment["rewind_window"] = WINDOW
    await stage.set_up(postgres_url)
    nodes = [await stage.node() for _ in range(2)]
    backup = await dump(postgres_url)
    for node in nodes:
        for _ in range(15):
            await stage.draw(node, 100_000)  # beyond any gap that the backup would suggest
    await stage.kill(*nodes)
    await asyncio.sleep(WINDOW)
    await restore(admin_url("postgres"), postgres_url, backup)
    return nodes


async def test_an_old_backup_halts_until_recover_and_no_restart_ends_that(
    stage, old_backup, cli, postgres_url
):
    first = await stage.node()
    await stage.refusal(first, "is halted")
    assert "recover" in first.problems()["segment"]
    states = "SELECT state FROM leaf_alloc"  # the rows follow the verdict
    await eventually_async(lambda: sql(postgres_url, states) == [("halted",)])
    await first.close()
    stage.segment["rewind_window"] = float("inf")
    second = await stage.node()
    await stage.refusal(second, "segment-service recover")

    def run(*words, **options):
        return off_loop(cli, *words, stores=[postgres_url], **options)

    assert "is halted" in (await run("recover")).stdout
    doctor = await run("doctor", check=False)
    assert (doctor.returncode, "is halted" in doctor.stdout) == (1, True)
    await stage.refusal(second, "is halted")
    assert "raised by 5,000,000" in (await run("recover", "--skip", 5_000_000)).stdout
    assert 5_000_000 < (await stage.draw(second))[0] < 5_001_000
    assert (await run("recover")).stdout == "nothing is halted or in doubt\n"


async def test_after_an_advance_a_halted_store_resumes_exactly(stage, old_backup):
    node = await stage.node()
    await stage.refusal(node, "is halted")
    await stage.command(lambda cluster: Tags(cluster).update("order", to=4_000_000))
    await stage.command(resume, None)
    assert await stage.draw(node) == range(4_000_000, 4_000_001)


async def test_a_node_that_remembers_ends_a_halt(stage, old_backup):
    stranger = await stage.node()
    await stage.refusal(stranger, "is halted")
    stage.segment["rewind_window"] = 600
    await stage.node(data_dir=old_backup[1].settings.data_dir)
    highest = stage.highest
    assert (await stage.draw(stranger))[0] > highest


async def test_a_node_that_learns_of_a_rewind_drops_what_it_reserved_since(stage):
    database = stage.own(Postgres())
    await stage.set_up(database.database(), step=10_000)
    files = await snapshot(database)  # no node has used it, so nothing betrays this restore
    old = await stage.node()
    await stage.draw(old, 30_000)
    await old.close()
    await put_back(database, files)
    new = await stage.node()
    assert await new.allocator.take("order", 1) == range(1, 2)  # the uncovered case
    await stage.node(data_dir=old.settings.data_dir)
    await eventually_async(lambda: new.cluster.listed[0].tags.rewinds)
    assert (await stage.draw(new))[0] > 30_000


@pytest.mark.parametrize("kind", [Postgres, MariaDB, Redis])
async def test_ordinary_life_sets_off_nothing(stage, caplog, kind):
    stage.segment["rewind_window"] = window = 3
    database = stage.own(kind())
    await stage.set_up(database.database())

    async def outage(seconds=0, meanwhile=()):
        await off_loop(database.kill)
        for step in meanwhile:
            await step()
        await asyncio.sleep(seconds)
        await off_loop(database.start)

    async def every_kind(node):
        await stage.draw(node, kind="sequence")
        await stage.number(node, "parcel")
        await stage.number(node, "invoice", key=str(len(stage.numbers)))
        await eventually_async(
            lambda: node.snowflakes.take("default", 1), ignoring=(UnavailableError,)
        )

    await outage()  # before the first start
    stage.series = SERIES
    nodes = [await stage.node() for _ in range(3)]
    await nodes[0].watch.wait_for_verdicts()
    await stage.create_series(nodes[0])
    for _ in nodes:  # a rolling deploy, each time to a fresh directory
        await every_kind(new := await stage.node())
        await nodes.pop(0).close()
        nodes.append(new)
    await stage.kill(nodes.pop())
    await outage()
    await every_kind(nodes[0])
    await asyncio.sleep(1)  # the killed one leaves the list
    await nodes.pop().close()
    folder = nodes[0].settings.data_dir
    await outage(window, [nodes[0].close])  # overnight, and the database goes first
    await every_kind(node := await stage.node(data_dir=folder))
    await node.close()
    await outage(window)  # in the other order
    await every_kind(
        node := await stage.node(data_dir=folder, segment=stage.segment | {"rewind_window": 900})
    )
    await stage.kill(node)  # a short power cut
    await outage()
    await every_kind(
        await stage.node(data_dir=folder, segment=stage.segment | {"rewind_window": 900})
    )
    assert stage.highest < 100
    assert stage.numbers == [f"{letter}{n}" for n in range(1, 8) for letter in "PI"]
    assert not re.search("went back|is halted|was replaced|lost a lease", caplog.text)


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
async def test_table_maintenance_is_no_rewind(stage, new_store, alarms, kind):
    await stage.set_up(url := new_store(kind))
    nodes = [await stage.node() for _ in range(2)]
    await nodes[0].snowflakes.take("default", 1)
    identities = {nodes[0].cluster.listed[0].guard.instance.identity}
    for upkeep in ("OPTIMIZE TABLE leaf_alloc", "ALTER TABLE leaf_alloc ADD INDEX (step)"):
        await asyncio.sleep(1)  # the creation time counts in seconds
        await off_loop(sql, url, upkeep)
        for node in nodes:
            await stage.draw(node, 500)
        identities.add(nodes[0].cluster.listed[0].guard.instance.identity)
    assert await nodes[1].snowflakes.take("default", 1)
    assert len(identities) > 1
    assert stage.highest < 5000
    assert alarms() == []


async def test_a_redis_that_can_lose_the_skip_itself_halts(stage):
    redis = stage.own(Redis(appendonly="no"))
    await stage.set_up(url := redis.database())
    node = await stage.node()
    redis_command(url, "SAVE")
    for skip in (1_000_000, 2_000_000):
        await stage.draw(node, 1000)
        await stage.kill(node)
        await off_loop(redis.kill)
        await off_loop(redis.start)
        await stage.refusal(node := await stage.node(), "is halted")
        await stage.command(resume, skip)
    assert (await stage.draw(node))[0] > 2_000_000


async def test_three_rewinds_cost_a_32_bit_tag_three_percent(stage):
    redis, ceiling = stage.own(Redis(appendonly="no")), 2**31
    await stage.set_up(url := redis.database(), ceiling=ceiling, step=10_000_000)
    node = await stage.node()
    for _ in range(3):
        assert len(await node.allocator.lease("order", 10_000_000)) <= ceiling // 10_000
        redis_command(url, "SAVE")
        await off_loop(redis.restart)
        await stage.draw(node, kind="sequence")
    buffer = node.allocator.buffers["order"].ids
    assert 0.029 < (stage.highest - buffer.issued - buffer.held) / ceiling < 0.031


async def test_a_planned_move_skips_nothing(stage, postgres_url, admin_url, alarms):
    await stage.set_up(postgres_url)
    node = await stage.node()
    assert await stage.draw(node, kind="sequence") == range(1, 2)
    await node.close()
    await restore(admin_url("postgres"), postgres_url, await dump(postgres_url))
    assert len(await stage.command(resume, None)) == 1
    assert await stage.draw(await stage.node(), kind="sequence") == range(2, 3)
    assert alarms() == []


async def test_a_redis_user_who_may_not_run_info_sees_no_rewind(stage, alarms):
    url = stage.own(Redis()).database()
    redis_command(url, "ACL", "SETUSER", "plain", "on", ">secret", "~*", "+@all", "-info")
    await stage.set_up(url)
    node = await stage.node(stores=[with_login(url, "plain", "secret")])
    assert await stage.draw(node, kind="sequence") == range(1, 2)
    await stage.command(lambda cluster: Tags(cluster).update("order", step=5))
    assert await stage.draw(node, kind="sequence") == range(2, 3)
    assert await node.snowflakes.take("default", 1)
    assert alarms() == []


async def test_a_failover_while_the_other_master_is_down_names_cause_and_cure(
    stage, postgres_url, admin_url
):
    other = stage.own(Redis())
    await stage.set_up(postgres_url, other.database())
    node, backup = await stage.node(), await dump(postgres_url)
    await off_loop(other.stop)
    await restore(admin_url("postgres"), postgres_url, backup)
    assert f":{other.port}" in await stage.refusal(node, "master forget")
    assert "a master that is down" in node.problems()["segment"]


@pytest.mark.parametrize("way", ["pg_upgrade", "pg_dump"])
async def test_a_ledger_goes_on_after_an_upgrade_but_not_after_a_restore(stage, way):
    """Both give a new cluster, in which the table has the same OID."""
    stage.series, old = SERIES, stage.own(Postgres())
    new = stage.own(Postgres(unrelated=True))
    await stage.set_up(url := old.database())
    node = await stage.node()
    await stage.number(node, "invoice", key="before")
    await node.close()
    stage.stores = [with_port(url, new.port)]
    if way == "pg_upgrade":
        await off_loop(new.upgrade_from, old)
    else:
        await off_loop(psql, (copy := new.database()), await dump(url))
        stage.stores = [copy]
    node = await stage.node(data_dir=node.settings.data_dir)
    if way == "pg_upgrade":
        assert await stage.number(node, "invoice", key="after") == "I2"
        assert await stage.number(node, "parcel") == "P1"
    else:
        await stage.number(node, "parcel")
        with pytest.raises(UnavailableError, match="'invoice' is halted"):
            await node.issue(Key("series", "invoice"), options={"key": "after"})
