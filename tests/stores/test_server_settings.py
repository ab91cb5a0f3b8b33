"""A setting of the database that could lose a write unseen is overridden, or refused by name."""

import pytest

from segment_service.errors import StoreSetupError
from segment_service.node.service import build_cluster
from segment_service.settings import Settings
from tests.adoption.peers import make_tinyid, once, tinyid_reserves
from tests.http.stocked import QUICK, scrape, stock
from tests.release.stored import Stored
from tests.support.mariadb import MariaDB, MySQL
from tests.support.ports import free_port
from tests.support.product import create_series
from tests.support.redis_server import Redis, redis_command
from tests.support.sql import sql
from tests.support.waiting import eventually

LEDGER = '[series.invoice]\nformat = "I-{n}"\nledger = true\n'


def invoice(server, key):
    return server.post("/series/invoice", headers={"Idempotency-Key": key})


@pytest.mark.parametrize("kind", [MariaDB, MySQL])
def test_no_setting_of_mysql_leaves_a_range_uncommitted(running, serve, kind):
    database = running(kind())
    url = database.database()
    stock(url, order={"step": 3}, other={})
    for setting in (
        "GLOBAL completion_type = 'CHAIN'",
        "GLOBAL init_connect = 'SET autocommit = 0'",
        "GLOBAL TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
        "GLOBAL sql_select_limit = 1",
    ):
        sql(database.admin_url, f"SET {setting}")
    create_series(url, config=LEDGER)
    drawn = []
    for key in "ab":
        server = serve(url, config=LEDGER)
        drawn += [*server.get("/segment/order?count=3").ids, *server.get("/sequence/order").ids]
        drawn.append(invoice(server, key).text)
        assert len(server.get("/admin/tags").json()) == 2
        server.kill()
    assert len(set(drawn)) == 10
    assert drawn[-1] == "I-2"


async def test_a_transaction_that_is_left_open_all_the_same_is_an_error(mariadb_url, opened):
    with pytest.raises(StoreSetupError, match="left a transaction open"):
        await opened(mariadb_url).run(lambda each: each.exec_driver_sql("START TRANSACTION"))


@pytest.mark.parametrize(
    ("kind", "change"), [("postgres", "SET UNLOGGED"), ("mariadb", "ENGINE = MEMORY")]
)
def test_a_table_that_can_lose_a_commit_is_refused(cli, new_store, kind, change):
    stock(url := new_store(kind))
    sql(url, f"ALTER TABLE segment_series_counter {change}")
    refused = cli("serve", "--port", 0, stores=[url], check=False)
    assert (refused.returncode, "can lose a commit" in refused.stderr) == (1, True)
    sql(url, refused.stderr.partition("\nRun ")[2])
    cli("doctor", stores=[url])


def test_a_redis_that_may_evict_is_refused_though_config_is_disabled(running, cli):
    url = running(Redis(maxmemory_policy="allkeys-lru")).database()
    redis_command(url, "ACL", "SETUSER", "default", "-config")
    for command in (["migrate"], ["serve", "--port", 0], ["doctor"]):
        refused = cli(*command, stores=[url], check=False)
        assert refused.returncode == 1
        assert "maxmemory-policy is allkeys-lru" in refused.output
        assert "noeviction" in refused.output
    assert redis_command(url, "DBSIZE") == 0


def test_an_eviction_policy_that_is_set_later_stops_the_very_next_draw(running, serve, cli):
    url = running(Redis(maxmemory_policy="volatile-lru")).database()
    stock(url, order={})
    create_series(url, config=LEDGER)
    server = serve(url, config=QUICK + LEDGER)
    assert invoice(server, "a").text == "I-1"
    cli("doctor", stores=[url])
    redis_command(url, "CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    assert [invoice(server, "b").status, server.get("/sequence/order").status] == [503, 503]
    eventually(lambda: "maxmemory-policy is allkeys-lfu" in server.log)
    redis_command(url, "CONFIG", "SET", "maxmemory-policy", "noeviction")
    eventually(lambda: invoice(server, "b").text == "I-2")


@pytest.mark.parametrize("has_the_slots", [False, True])
def test_a_redis_cluster_is_refused_by_name(running, cli, has_the_slots):
    node = running(Redis(cluster_enabled="yes", cluster_port=free_port()))
    if has_the_slots:
        redis_command(node.admin_url, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    refused = cli("migrate", stores=[node.admin_url], check=False)
    assert (refused.returncode, "a node of a Redis Cluster" in refused.stderr) == (1, True)


def owners_paths(url):
    return {paths[0] for (paths,) in sql(url, "SELECT proconfig FROM pg_proc WHERE prosecdef")}


def test_no_stranger_s_function_runs_with_the_owner_s_rights(new_store, tmp_path):
    stored = Stored(2, "postgres", new_store, tmp_path)
    (url,) = stored.urls
    # Any role could do this before PostgreSQL 15. It fits the call better than the built-in one.
    look_alike = "concat_ws(text, text, text, oid) RETURNS text"
    sql(url, f"CREATE FUNCTION public.{look_alike} LANGUAGE sql AS 'SELECT current_user::text'")
    assert sql(url, "SELECT DISTINCT term = segment_identity() FROM leaf_alloc") == [(True,)]
    assert owners_paths(url) == {"search_path=pg_catalog, pg_temp"}


def test_tinyids_triggers_get_a_fixed_path_too(cli, postgres_url):
    make_tinyid(postgres_url, ("order", 100, 3, 1, 0))
    cli("migrate", "--adopt", "tinyid", stores=[postgres_url])
    assert owners_paths(postgres_url) == {"search_path=pg_catalog, pg_temp"}
    # As schema 0004 left them.
    query = "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE prosecdef"
    for (text,) in sql(postgres_url, query):
        old = text.replace("public.leaf_alloc", "leaf_alloc").replace("'pg_catalog'", "public")
        sql(postgres_url, old.replace("AND NOT witnessed", ""))
    sql(postgres_url, "UPDATE segment_schema_version SET version_num = '0004'")
    assert owners_paths(postgres_url) == {"search_path=public, pg_temp"}
    cli("migrate", stores=[postgres_url])
    assert owners_paths(postgres_url) == {"search_path=pg_catalog, pg_temp"}
    assert once(tinyid_reserves, postgres_url, "order")
    sql(postgres_url, "UPDATE leaf_alloc SET witnessed = TRUE")
    with pytest.raises(Exception, match="segment-service"):
        once(tinyid_reserves, postgres_url, "order")


def test_a_witness_on_its_masters_server_is_not_the_level_witnessed(serve, new_store):
    store, near = new_store("postgres"), new_store("postgres").replace("127.0.0.1", "localhost")
    server = serve(store, args=["--migrate", "--witness", near])
    eventually(lambda: server.get("/snowflake").status == 200)
    assert server.get("/dashboard.json").json()["witnesses"][0]["votes"]
    assert scrape(server)["segment_protection", "claiming"] == 1


@pytest.mark.parametrize(
    ("store", "witness", "is_beside"),
    [
        ("sqlite:////a/ids.db", "sqlite:////a/witness.db", True),
        ("sqlite:////a/ids.db", "sqlite:////b/witness.db", False),
        ("sqlite:////a/ids.db", "postgresql:///ids?host=/run/b", False),
        ("postgresql:///ids?host=/run/a", "postgresql:///witness?host=/run/a", True),
        ("postgresql:///ids?host=/run/a", "postgresql:///witness?host=/run/b", False),
        ("postgresql://a/ids", "postgresql://a/witness", True),
        ("postgresql://a/ids", "postgresql://b/witness", False),
    ],
)
def test_servers_that_have_not_answered_are_told_apart_by_address(
    tmp_path, store, witness, is_beside
):
    cluster = build_cluster(Settings(stores=[store], witnesses=[witness], data_dir=tmp_path))
    assert bool(cluster.master_beside(cluster.witnesses.listed[0])) == is_beside
