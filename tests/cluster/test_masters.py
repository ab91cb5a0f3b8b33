"""Several masters: which rows are served, and from where."""

import asyncio
import shutil
from types import SimpleNamespace

import pytest

from segment_service.admin import home as home_admin
from segment_service.admin import masters as master_admin
from segment_service.admin.tags import Tags
from segment_service.errors import ConfigError, UnavailableError
from tests.cluster.conftest import error_of, take
from tests.support.proxy import FaultProxy
from tests.support.sql import sql, sqlite_path
from tests.support.waiting import eventually_async


def insert(url, counter=1, delta=1, remainder=0):
    sql(
        url,
        "INSERT INTO leaf_alloc (biz_tag, max_id, step, delta, remainder) "
        f"VALUES ('order', {counter}, 10, {delta}, {remainder})",
    )


async def issues(service):
    return not await error_of(take(service))


@pytest.fixture
def pair(new_store, running):
    return [running(FaultProxy(new_store("postgres"))) for _ in range(2)]


async def test_a_plain_insert_is_served_with_no_alarm(new_store, set_up, node):
    for kind in ("sqlite", "postgres", "mariadb"):
        url = new_store(kind)
        await set_up(url, tag=None)
        sql(url, "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('order', 5, 10)")
        assert await take(await node(url), 2) == [5, 6]


async def test_a_tag_in_demand_is_checked_before_idle_ones(sqlite_url, set_up, operator):
    await set_up(sqlite_url, tag=None)
    values = ", ".join(f"('t{number}', 1, 10)" for number in range(500))
    sql(sqlite_url, f"INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES {values}")
    masters = await operator(sqlite_url)
    await masters.listed[0].table.scan()
    last, settled = masters.tags()[-1], []
    with pytest.raises(UnavailableError, match="waits for a check"):
        masters.servable(last)
    masters.listeners.append(SimpleNamespace(row_changed=settled.append))
    await masters.verify_stripes()
    assert (settled[0], len(settled)) == (last, 500)


async def test_a_round_reads_its_share_of_rows_but_all_after_a_rewind(
    postgres_url, set_up, operator, monkeypatch
):
    monkeypatch.setattr("segment_service.cluster.table._ROWS_PER_ROUND", 100)
    await set_up(postgres_url, tag=None)
    values = "SELECT 't' || n, 1, 10 FROM generate_series(1, 500) n"
    sql(postgres_url, f"INSERT INTO leaf_alloc (biz_tag, max_id, step) {values}")
    (master,) = (await operator(postgres_url)).listed

    async def rows_at(counter):
        await master.table.scan()
        return sum(row.max_id >= counter for row in master.table.rows.values())

    assert await rows_at(1) == 500
    sql(postgres_url, "UPDATE leaf_alloc SET max_id = 11")
    seen = [await rows_at(11) for _ in range(6)]
    assert 100 <= seen[0] < 120
    assert seen[-1] == 500
    sql(postgres_url, "ALTER FUNCTION segment_identity RENAME TO former_identity")
    sql(postgres_url, "CREATE FUNCTION segment_identity() RETURNS text RETURN 'another server'")
    await master.guard.halt()
    await master.guard.resume(1_000_000)
    assert await rows_at(1_000_000) == 500


async def test_a_node_writes_nothing_to_the_empty_table_of_a_restore(new_store, set_up, node):
    urls = [new_store("postgres"), new_store("postgres")]
    await set_up(*urls)
    service = await node(*urls, watch_interval=600)
    await service.records.put("pin/code/invite", {"tag": "order"}, None)
    master = service.cluster.listed[1]
    outdated = await master.guard.read()
    sql(urls[1], "DELETE FROM segment_record")
    await service.records.catch_up()
    master.guard.term = None
    assert "is empty" in await error_of(master.guard.follow(outdated))
    assert "is empty" in await error_of(service.cluster.listed[1].store.put("token/1", {}, None))
    assert sql(urls[1], "SELECT count(*) FROM segment_record") == [(0,)]


async def test_migrate_gives_a_master_that_lost_its_uuid_the_same_one(sqlite_url, set_up):
    await set_up(sqlite_url)
    before = sql(sqlite_url, "DELETE FROM segment_record WHERE name = 'store' RETURNING value")
    await set_up(sqlite_url, tag=None)
    assert sql(sqlite_url, "SELECT value FROM segment_record WHERE name = 'store'") == before


async def test_every_kind_of_master_shares_the_load_evenly(new_store, set_up, node):
    urls = [new_store(kind) for kind in ("sqlite", "postgres", "mariadb", "redis")]
    tags = await set_up(*urls, step=40)
    services = [await node(*urls), await node(*reversed(urls))]
    ids = []
    for turn in range(80):
        ids += await take(services[turn % 2], 5)
        for master in services[turn % 2].cluster.listed:
            master.avoid_until = 0  # a busy machine may make one look slow
    assert len(set(ids)) == 400
    counters = [int(each["max_id"]) for each in (await tags.show("order"))["stores"]]
    assert min(counters) > max(counters) / 2


@pytest.mark.parametrize("fault", ["cut", "black_hole"])
async def test_a_dead_or_frozen_master_is_passed_over(pair, set_up, node, fault):
    await set_up(*(each.url for each in pair), step=4)
    service = await node(*(each.url for each in pair), wait=5)
    getattr(pair[0], fault)()
    assert [(await take(service))[0] for _ in range(20)] == list(range(1, 40, 2))


@pytest.mark.parametrize("down_at_start", [False, True])
async def test_a_master_that_returns_is_used_while_the_other_hangs(
    pair, set_up, node, down_at_start
):
    await set_up(*(each.url for each in pair), step=2)
    if down_at_start:
        pair[1].cut()
    service = await node(*(each.url for each in pair), store_timeout=600, threshold=1)
    pair[1].cut()
    await eventually_async(lambda: not service.cluster.listed[1].up)
    pair[0].black_hole()
    request = asyncio.create_task(take(service))
    await eventually_async(lambda: service.allocator._reserver._avoid_until)
    pair[1].heal()
    assert await request == [1]


async def test_a_checked_tag_starts_with_one_master_down(pair, set_up, node):
    await set_up(*(each.url for each in pair))
    pair[1].cut()
    assert await take(await node(*(each.url for each in pair)), 2) == [2, 4]


async def test_one_insert_on_two_masters_is_served_by_no_one(pair, set_up, node, running):
    urls = [each.url for each in pair]
    await set_up(*urls, tag=None)
    for url in urls:
        insert(url)
    dead = running(FaultProxy(urls[0]))
    dead.cut()
    lists = {
        (urls[0], dead.url): "waits for a check",
        (dead.url, urls[1]): "waits for a check",
        (urls[0],): "is not listed",
        tuple(urls): "overlap",
    }
    services = [await node(*listed, wait=0.5) for listed in lists]
    for service, cause in zip(services, lists.values(), strict=True):
        with pytest.raises(UnavailableError, match=cause):
            await take(service)
    assert [sql(url, "SELECT max_id FROM leaf_alloc") for url in urls] == [[(1,)]] * 2


async def test_rows_that_fit_are_served_once_every_master_was_seen(pair, set_up, node):
    await set_up(*(each.url for each in pair), tag=None)
    insert(pair[0].url, delta=2, remainder=0)
    insert(pair[1].url, delta=4, remainder=1)
    pair[1].cut()
    service = await node(*(each.url for each in pair), wait=0.3)
    assert not await issues(service)
    pair[1].heal()
    await eventually_async(lambda: issues(service))


async def test_a_later_overlapping_row_does_not_stop_the_checked_one(pair, set_up, node, caplog):
    await set_up(*(each.url for each in pair), tag=None)
    insert(pair[0].url)
    service = await node(*(each.url for each in pair))
    ids = await take(service, 5)
    insert(pair[1].url, delta=2)
    await eventually_async(lambda: "overlap" in caplog.text)
    assert ids + await take(service, 45) == list(range(1, 51))


async def test_an_advance_that_reached_only_one_master_is_finished(new_store, set_up, node):
    urls = [new_store("sqlite") for _ in range(2)]
    await set_up(*urls, step=10)
    sql(urls[0], f"UPDATE leaf_alloc SET max_id = {10**12}, min_id = {10**12}")
    assert min(await take(await node(*urls), 20)) >= 10**12


async def test_a_tag_is_not_made_on_only_some_masters(pair, set_up, operator):
    await set_up(*(each.url for each in pair), tag=None)
    with pytest.raises(ConfigError, match="is not listed"):
        await Tags(await operator(pair[0].url)).create("order")
    pair[1].cut()
    with pytest.raises(UnavailableError):
        await Tags(await operator(*(each.url for each in pair))).create("order")
    assert sql(pair[0].url, "SELECT * FROM leaf_alloc") == []


async def test_one_store_listed_twice_is_refused(sqlite_url, new_store, set_up, node, operator):
    await set_up(sqlite_url)
    copy = new_store("sqlite")
    shutil.copy(sqlite_path(sqlite_url), sqlite_path(copy))
    for twin in (sqlite_url, copy):
        with pytest.raises(ConfigError, match="one store"):
            await node(sqlite_url, twin)
        with pytest.raises(ConfigError, match="one store"):
            await master_admin.migrate(await operator(sqlite_url, twin))


async def test_stores_set_up_apart_do_not_serve_one_tag(new_store, set_up, node):
    urls = [new_store("sqlite") for _ in range(2)]
    for url in urls:
        await set_up(url)
    with pytest.raises(UnavailableError, match="overlap"):
        await take(await node(*urls, wait=0.3))


async def test_the_order_of_the_list_does_not_choose_the_home(new_store, set_up, operator):
    urls = [new_store("sqlite") for _ in range(3)]
    await set_up(*urls[:2])
    home = (await operator(*urls[:2])).roster.home.address
    await set_up(*reversed(urls), tag=None)
    for listed in (urls, urls[::-1]):
        assert (await operator(*listed)).roster.home.address == home


async def test_a_store_joins_only_with_every_master_present(new_store, set_up, operator):
    urls = [new_store("sqlite") for _ in range(3)]
    await set_up(*urls[:2])
    masters = await operator(*urls[:2])
    home = masters.roster.home
    (lost,) = (each for each in masters.listed if each is not home)
    with pytest.raises(ConfigError, match="master forget"):
        await master_admin.migrate(await operator(home.address, urls[2]))
    await master_admin.forget(await operator(home.address), lost.uuid)
    await set_up(*urls, tag=None)
    members = (await operator(*urls)).roster.members
    assert {each.address for each in members} == {home.address, urls[2]}


async def test_the_home_moves_with_its_records_and_its_order(
    new_store, set_up, node, operator, monkeypatch
):
    monkeypatch.setattr(home_admin, "HOME_TRUST_SECONDS", 0.5)
    urls = [new_store("sqlite") for _ in range(2)]
    await set_up(*urls)
    service = await node(*urls)
    await service.cluster.home.put("pin/x", {"n": 1}, None)
    ids = list(await service.sequences.take("order", 500))
    masters = await operator(*urls, store_timeout=2)
    (other,) = (each for each in masters.listed if each is not masters.roster.home)
    move = asyncio.create_task(home_admin.move_home(masters, other.uuid, None, lambda _: None))
    while not move.done():
        ids += await service.sequences.take("order", 1)
    await move
    ids += await service.sequences.take("order", 1)
    after = await service.cluster.home.records("pin/")
    assert ids == sorted(set(ids))
    assert ids[0] % 2 != ids[-1] % 2
    assert after.items["pin/x"].value == {"n": 1}
