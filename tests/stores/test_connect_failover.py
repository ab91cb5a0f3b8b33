"""Finding the primary among real servers, and following it."""

import asyncio
from urllib.parse import urlsplit

import pytest

from segment_service.errors import StoreSetupError, UnavailableError
from segment_service.stores.base import Change, Row, State
from tests.support.databases import ADMIN_PASSWORD
from tests.support.ports import free_port
from tests.support.postgres import PgBouncer, Postgres
from tests.support.proxy import FaultProxy
from tests.support.redis_server import Redis, Sentinel, redis_command
from tests.support.sql import sql
from tests.support.waiting import eventually, eventually_async


def listing(url, *servers):
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
    return url.replace(f"127.0.0.1:{urlsplit(url).port}", hosts)


async def port_of(store):
    query = "SELECT inet_server_port()"
    return (await store.run(lambda connection: connection.exec_driver_sql(query))).scalar()


async def reaches(store, server):
    async def check():
        return await port_of(store) == server.port

    await eventually_async(check, ignoring=(UnavailableError,))


async def is_refused(store, cause):
    async def check():
        try:
            await port_of(store)
        except UnavailableError as error:
            return cause in str(error)

    await eventually_async(check)


async def test_an_old_primary_that_returns_first_in_the_list_is_never_used(running, opened):
    old = running(Postgres())
    url = old.database()
    new = running(Postgres(replica_of=old.admin_url))
    veteran = opened(listing(url, old, new))
    assert await port_of(veteran) == old.port
    old.stop()
    new.promote()
    await reaches(veteran, new)

    old.start()
    newcomer = opened(listing(url, old, new))
    assert await port_of(newcomer) == new.port
    new.stop()
    for store in (veteran, newcomer):
        await is_refused(store, f"{old.port} is an old primary, on timeline 1 of 2")
    new.start()
    await reaches(veteran, new)


async def test_open_connections_leave_a_primary_that_was_replaced_while_it_ran(running, opened):
    old = running(Postgres())
    url = old.database()
    new = running(Postgres(replica_of=old.admin_url))
    store = opened(listing(url, old, new))
    assert set(await asyncio.gather(*(port_of(store) for _ in range(4)))) == {old.port}
    new.promote()
    await reaches(store, new)
    assert set(await asyncio.gather(*(port_of(store) for _ in range(8)))) == {new.port}

    standby = running(Postgres(replica_of=new.admin_url))
    new.stop()
    with pytest.raises(UnavailableError, match="old primary"):  # the standby knows of timeline 2
        await port_of(opened(listing(url, old, new, standby)))


async def test_two_primaries_on_one_timeline_are_refused_until_one_is_read_only(running, opened):
    first, copy = running(Postgres()), running(Postgres())
    copy.stop()
    store = opened(listing(first.admin_url, first, copy))
    assert await port_of(store) == first.port
    copy.start()
    await is_refused(store, "two primaries")

    first.settings["default_transaction_read_only"] = "on"
    first.restart()
    await reaches(store, copy)
    hosts = f"host=127.0.0.1:{first.port}&host=127.0.0.1:{copy.port}"
    login = f"postgresql+asyncpg://postgres:{ADMIN_PASSWORD}@/postgres"
    assert await opened(f"{login}?{hosts}&target_session_attrs=read-write").migrate()


async def test_a_frozen_host_stalls_no_other_and_one_server_may_have_two_names(
    postgres_url, running, opened
):
    frozen, alias, direct = (running(FaultProxy(postgres_url)) for _ in range(3))
    frozen.black_hole()
    store = opened(listing(postgres_url, frozen, alias, direct), timeout=6)
    assert await store.migrate()
    for _ in range(3):
        await asyncio.sleep(1)  # so that the hosts are asked again
        assert await store.digests() == {}
    assert frozen.accepted >= 1
    alias.cut()
    assert await store.digests() == {}


async def test_a_wrong_password_for_several_hosts_is_named(postgres_url, opened):
    url = postgres_url.replace("@", f"-wrong@127.0.0.1:{free_port()},")
    with pytest.raises(StoreSetupError, match="password"):
        await opened(url).check_schema()


@pytest.mark.parametrize("pooled", [False, True])
async def test_a_cancelled_synchronous_commit_fails_though_the_role_hides_warnings(
    running, opened, pooled
):
    server = running(Postgres())
    url = server.database()
    sql(url, "ALTER ROLE ids SET client_min_messages = error")
    store = opened(running(PgBouncer(url)).url if pooled else url)
    await store.migrate()
    row = Row("order", 1, 10, state=State.LIVE, term="first")
    assert await store.write([Change(None, row)])
    assert await store.reserve(row, 10, 0, (await store.rows()).instance) == 11

    sql(server.admin_url, "ALTER SYSTEM SET synchronous_standby_names = 'absent'")
    server.restart()
    instance = (await eventually_async(store.rows, ignoring=(UnavailableError,))).instance
    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    for call in (lambda: store.reserve(row, 10, 0, instance), lambda: store.put("store", {}, None)):
        waiting = asyncio.create_task(call())
        await eventually_async(lambda: sql(server.admin_url, cancel))
        with pytest.raises(UnavailableError, match="may not be replicated"):
            await waiting
    assert sql(url, "SELECT max_id FROM leaf_alloc") == [(21,)]  # committed, on this server alone


@pytest.fixture
def redis_pair(running):
    settings = {"masterauth": ADMIN_PASSWORD, "repl_diskless_sync_delay": 0}
    old, new = running(Redis(**settings)), running(Redis(**settings))
    redis_command(new.admin_url, "REPLICAOF", "127.0.0.1", old.port)
    eventually(
        lambda: redis_command(old.admin_url, "INFO")["slave0"]["state"] == "online",
        ignoring=(KeyError,),
    )
    return old, new


def run_id(server):
    return str(redis_command(server.admin_url, "INFO")["run_id"])


async def test_redis_follows_a_failover_when_its_address_moves(redis_pair, running, opened):
    old, new = redis_pair
    address = running(FaultProxy(old.admin_url))
    reader, writer = opened(address.url), opened(address.url)
    await writer.migrate()
    await asyncio.gather(*(each.rows() for each in [reader, writer] * 4))
    redis_command(old.admin_url, "FAILOVER")
    eventually(lambda: redis_command(new.admin_url, "INFO")["role"] == "master")
    eventually(
        lambda: redis_command(old.admin_url, "INFO")["master_failover_state"] == "no-failover"
    )
    for read in (reader.digests, reader.rows, reader.records):  # so that health turns red
        with pytest.raises(UnavailableError, match="replica"):
            await read()

    address.point_at(new.admin_url)
    assert await writer.put("store", {}, None)
    assert (await reader.records("key")).instance.identity == run_id(new)


async def test_redis_follows_the_sentinel_with_the_newest_verdict(redis_pair, running, opened):
    old, new = redis_pair
    promoted = run_id(new)  # read now: Sentinel closes every connection when it promotes
    sentinel = running(Sentinel(old, "watchword"))
    outdated = running(Sentinel(running(Redis()), "watchword"))
    frozen = running(FaultProxy(sentinel.admin_url))
    frozen.black_hole()

    def through(*sentinels, service="ids", password="watchword"):
        url = listing(old.admin_url, *sentinels).replace("redis:", "redis+sentinel:")
        return opened(f"{url.removesuffix('/0')}/{service}/3?sentinel_password={password}", 6)

    store = through(frozen, sentinel)
    await store.migrate()
    assert redis_command(old.admin_url.replace("/0", "/3"), "EXISTS", "segment:schema")
    assert (await store.records()).instance.identity == run_id(old)
    eventually(
        lambda: redis_command(sentinel.admin_url, "SENTINEL", "FAILOVER", "ids"),
        ignoring=(Exception,),
    )

    async def moved():
        return (await store.records()).instance.identity == promoted

    await eventually_async(moved, ignoring=(UnavailableError,))
    assert await store.put("store", {}, None)
    newcomer = through(outdated, sentinel)
    assert (await newcomer.records()).instance.identity == promoted
    with pytest.raises(StoreSetupError, match="No such master"):
        await through(sentinel, service="other").records()
    with pytest.raises(StoreSetupError, match="sentinel_password"):
        await through(sentinel, password="wrong").records()

    sentinel.kill()
    await asyncio.sleep(1.1)  # so that the Sentinels are asked again
    assert (await newcomer.records()).instance.identity == promoted


async def test_redis_in_cluster_mode_is_refused_plainly(running, opened):
    server = running(Redis(cluster_enabled="yes", cluster_port=free_port()))
    with pytest.raises(StoreSetupError, match="cluster mode"):
        await opened(server.admin_url).migrate()


def test_a_new_server_repeats_nothing_when_the_old_primary_returns_first(running, serve, cli):
    old = running(Postgres())
    url = old.database()
    cli("migrate", stores=[url])
    cli("tag", "create", "order", stores=[url])
    new = running(Postgres(replica_of=old.admin_url))
    old.stop()
    new.promote()

    def draw():
        server = serve(listing(url, old, new), config="[segment]\nrewind_grace = 0")
        ids = eventually(lambda: server.get("/segment/order?count=5000").ids, 90)
        server.stop()
        return ids

    first = draw()
    old.start()
    assert min(draw()) > max(first)
    assert sql(url, "SELECT max_id FROM leaf_alloc") == [(1,)]  # the old primary was left alone


def test_a_server_issues_on_after_a_redis_failover(redis_pair, running, serve, cli):
    old, new = redis_pair
    address = running(FaultProxy(old.admin_url))
    server = serve(address.url, args=["--migrate"])
    cli("tag", "create", "order", stores=[address.url])
    [before] = eventually(lambda: server.get("/sequence/order").ids)
    redis_command(old.admin_url, "FAILOVER")
    eventually(lambda: "is a replica" in server.log)
    address.point_at(new.admin_url)
    assert eventually(lambda: server.get("/sequence/order").ids, 90)[0] > before


async def test_a_node_leaves_an_old_primary_that_its_open_connections_still_reach(running, opened):
    old = running(Postgres())
    url = old.database()
    new, address = running(Postgres(replica_of=old.admin_url)), running(FaultProxy(url))
    await reaches(store := opened(address.url), old)
    new.promote()
    address.point_at(new.admin_url)
    assert await port_of(store) == old.port
    await reaches(store, new)
