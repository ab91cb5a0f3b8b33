"""The SQL tables themselves: what the migrations make, and what they refuse from anyone."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from segment_service.stores.opening import open_store
from segment_service.stores.sql.schema import VERSION_TABLE, VERSIONS, metadata
from segment_service.stores.sql.upgrade import migrations
from tests.support.sql import sql

INSERT = "INSERT INTO leaf_alloc (biz_tag, max_id, step, delta, remainder) VALUES "


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def store_kind(request):
    return request.param


@pytest.fixture
async def store(store_url):
    store = open_store(store_url, timeout=30)
    await store.migrate()
    yield store
    await store.close()


def test_the_known_versions_are_the_migrations():
    scripts = migrations().walk_revisions()
    assert tuple(reversed([script.revision for script in scripts])) == VERSIONS


async def test_the_migrations_equal_the_schema(store):
    def differences(connection):
        def default_differs(_context, _reflected, column, *_):
            # Each server spells now() and false its own way.
            spelled = ("update_time", "disabled", "witnessed", "unlocked")
            return False if column.name in spelled else None

        options = {"compare_server_default": default_differs}
        options["include_name"] = lambda name, *_: name != "leaf_alloc_bucket"  # tested below
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    assert await store.run(lambda connection: connection.run_sync(differences)) == []


@pytest.mark.parametrize("store_kind", ["postgres"])
async def test_postgresql_finds_a_bucket_by_its_index(store):
    async def plan(connection):
        await connection.exec_driver_sql("SET enable_seqscan = off")
        query = f"EXPLAIN SELECT * FROM leaf_alloc WHERE {store._BUCKET} IN (1, 2)"
        return str((await connection.exec_driver_sql(query)).all())

    assert "leaf_alloc_bucket" in await store.run(plan)


async def test_the_database_refuses_what_would_repeat_ids(store, store_url, store_kind):
    sql(store_url, INSERT + "('order', 100, 10, 2, 1)")
    refused = {
        "UPDATE leaf_alloc SET max_id = 99": "never goes down",
        "DELETE FROM leaf_alloc": "forgotten counter",
        "UPDATE leaf_alloc SET biz_tag = 'other'": "forgotten counter",
        "UPDATE leaf_alloc SET remainder = 0": "tag restripe",
        "UPDATE leaf_alloc SET delta = 3, generation = 1": "tag restripe",
        "UPDATE leaf_alloc SET step = 0": "leaf_alloc_step",
        f"UPDATE leaf_alloc SET max_id = max_id + {2**63 - 1}": "range|leaf_alloc_max_id",
        "UPDATE leaf_alloc SET state = 'witnessed'": "leaf_alloc_state",
        INSERT + "('b', 1, 10, 2, 2)": "leaf_alloc_stripe",
        INSERT + "('b', 1, 10, 0, 0)": "leaf_alloc_stripe",
        INSERT + "('b', -1, 10, 1, 0)": "leaf_alloc_max_id",
    }
    if store_kind == "postgres":
        refused["TRUNCATE leaf_alloc"] = "forgotten counter"
    else:
        refused[INSERT.replace("INSERT", "REPLACE") + "('order', 1, 10, 2, 1)"] = "forgotten"
    for statement, message in refused.items():
        with pytest.raises(Exception, match=message):
            sql(store_url, statement)
    assert sql(store_url, "SELECT biz_tag, max_id, delta FROM leaf_alloc") == [("order", 100, 2)]


async def test_leafs_own_statements_work_and_the_watch_can_see_them(store, store_url):
    sql(store_url, "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('order', 1, 10)")
    assert not (await store.rows()).rows[0].disabled
    digests = [await store.digests()]
    for edit in ("max_id = max_id + step", "step = 20", "disabled = TRUE", "ceiling = 500"):
        sql(store_url, f"UPDATE leaf_alloc SET {edit} WHERE biz_tag = 'order'")
        digests.append(await store.digests())
        assert digests[-1] != digests[-2]
    read = await store.rows()
    assert read.rows[0][:5] == ("order", 11, 20, 1, 0)
    assert read.rows[0].term is None


def test_migrations_run_at_once_agree_on_one_store(cli, store_url):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: cli("migrate", stores=[store_url]), range(3)))
    assert sql(store_url, f"SELECT * FROM {VERSION_TABLE}") == [(VERSIONS[-1],)]
    assert len(cli("master", "list", "--json", stores=[store_url]).json()) == 1
