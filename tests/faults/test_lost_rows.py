"""A counter disappears under load, and an operator creates the tag again."""

import pytest

from tests.faults.cluster import PATH, TAG
from tests.support.redis_server import Redis, redis_command
from tests.support.sql import sql
from tests.support.waiting import eventually


def wait_until_refused(cluster, *statuses):
    for server in cluster.servers:
        eventually(lambda server=server: server.get(PATH).status in statuses)


def assert_resumes_above_the_old_ids(cluster, recreate):
    old = set(cluster.load.ids())
    recreate()
    cluster.issue()
    cluster.load.stop()
    assert cluster.load.duplicates() == []
    for server in cluster.servers:
        assert server.get(PATH).ids[0] > max(old)
    assert cluster.alarms()


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_row_forced_away_gives_404_and_then_ids_above_the_old_ones(cluster, new_store, kind):
    cluster.start(url := new_store(kind))
    cluster.issue()
    if kind == "postgres":
        sql(url, "ALTER TABLE leaf_alloc DISABLE TRIGGER USER")
    sql(url, "TRUNCATE leaf_alloc")
    wait_until_refused(cluster, 404)
    assert_resumes_above_the_old_ids(cluster, lambda: cluster.cli("tag", "create", TAG))


def test_a_flushed_redis_refuses_the_tag_until_it_is_created_again(cluster, redis_url):
    cluster.start(redis_url)
    cluster.issue()
    redis_command(redis_url, "FLUSHDB")
    wait_until_refused(cluster, 404, 503)
    cluster.cli("migrate")
    wait_until_refused(cluster, 404)
    assert_resumes_above_the_old_ids(cluster, lambda: cluster.cli("tag", "create", TAG))


def test_redis_without_persistence_is_named_at_start_and_resumes_after_an_import(cluster, tmp_path):
    redis = cluster.own(Redis(appendonly="no"))
    cluster.start(redis.database())
    server = cluster.servers[0]
    eventually(lambda: "appendonly" in server.log)
    export = tmp_path / "tags.csv"
    export.write_text(cluster.cli("tag", "export").stdout)
    cluster.issue()
    redis.kill()
    redis.start()
    wait_until_refused(cluster, 404, 503)
    cluster.cli("migrate")
    assert_resumes_above_the_old_ids(cluster, lambda: cluster.cli("tag", "import", export))


def test_an_evicted_redis_counter_does_not_start_again_from_its_first_value(cluster, redis_url):
    cluster.start(redis_url)
    cluster.issue()
    keys = redis_command(redis_url, "KEYS", f"*{TAG}")
    [counter] = [key for key in keys if redis_command(redis_url, "TYPE", key) == "string"]
    redis_command(redis_url, "DEL", counter)
    wait_until_refused(cluster, 404)
    assert_resumes_above_the_old_ids(cluster, lambda: cluster.cli("tag", "create", TAG))
