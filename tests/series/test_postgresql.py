"""PostgreSQL's draw has a function and a driver call of its own, so it is tested by itself."""

import asyncio

import pytest

from segment_service.errors import UnavailableError
from segment_service.stores.series import Draw, Line
from tests.series.test_stores import ALWAYS, begin
from tests.stores.conftest import opened  # noqa: F401
from tests.support.postgres import Postgres
from tests.support.sql import sql
from tests.support.urls import database_of
from tests.support.waiting import eventually_async

ONE = Draw([Line(7, "a", 1, 999)], [], 1, ALWAYS)
USED = "SELECT numbers_used FROM segment_series_counter"


@pytest.fixture
def migrated(opened):  # noqa: F811
    async def migrate(url):
        await (store := opened(url)).migrate()
        return store.series

    return migrate


async def test_a_crash_loses_no_draw_though_synchronous_commit_is_off(running, migrated):
    # With the WAL writer this slow, every commit that was not flushed at once is lost.
    server = running(Postgres(synchronous_commit="off", wal_writer_delay="10s"))
    store = await migrated(url := server.database())
    condition = await begin(store)
    assert [(await store.draw(condition, ONE)).used for _ in range(3)] == [[1], [2], [3]]
    server.kill()
    server.start()
    assert sql(url, USED) == [(3,)]


async def test_a_draw_that_no_replica_confirmed_fails(running, migrated):
    server = running(Postgres())
    store = await migrated(server.database())
    condition = await begin(store)
    sql(server.admin_url, "ALTER SYSTEM SET synchronous_standby_names = 'absent'")
    server.restart()
    view = await eventually_async(lambda: store.read("s"), ignoring=(UnavailableError,))
    waiting = asyncio.create_task(store.draw(condition._replace(instance=view.instance), ONE))
    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    await eventually_async(lambda: sql(server.admin_url, cancel))
    with pytest.raises(UnavailableError, match="may not be replicated"):
        await waiting


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
async def test_draws_take_turns_at_any_isolation(postgres_url, migrated, level):
    setting = f"SET default_transaction_isolation = '{level}'"
    sql(postgres_url, f"ALTER DATABASE {database_of(postgres_url)} {setting}")
    store = await migrated(postgres_url)
    condition = await begin(store)
    drawn = await asyncio.gather(*(store.draw(condition, ONE) for _ in range(20)))
    assert sorted(each.used for each in drawn) == [[n] for n in range(1, 21)]


@pytest.mark.parametrize("pause", [0, 0.1], ids=["unnoticed", "noticed"])
async def test_a_draw_outlives_a_closed_connection(postgres_url, migrated, pause):
    store = await migrated(postgres_url)
    condition = await begin(store)
    await store.draw(condition, ONE)
    ours = "datname = current_database() AND application_name = 'segment-service'"
    end = f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE {ours}"
    assert sql(postgres_url, end) == [(True,)]
    if pause:
        await asyncio.sleep(pause)
    assert (await store.draw(condition, ONE)).used == [2]
