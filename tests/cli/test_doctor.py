import pytest

from tests.support.mariadb import MariaDB
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.redis_server import Redis
from tests.support.sql import sql
from tests.support.urls import with_port


def risks(command, *urls):
    found = command("doctor", "--json", stores=urls, status=1).json()
    found = [each for each in found if each["level"] == "risk"]
    assert all(each["cure"] for each in found)
    return " | ".join(f"{each['subject']}: {each['text']}. {each['cure']}" for each in found)


def set_up(command, *urls):
    command("migrate", stores=urls)
    command("tag", "create", "order", stores=urls)


def test_sound_stores_pass(command, new_store):
    urls = [new_store(kind) for kind in ("sqlite", "postgres", "mariadb", "redis")]
    set_up(command, *urls)
    report = command("doctor", stores=urls).stdout
    assert report.count("durable") == 4
    assert "clock" in report


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Postgres, {"fsync": "off"}),
        (MariaDB, {"innodb_flush_log_at_trx_commit": "2"}),
        (Redis, {"appendonly": "no"}),
    ],
)
def test_unsafe_settings_are_named(command, running, kind, settings):
    url = running(kind(**settings)).database()
    set_up(command, url)
    found = risks(command, url).replace("-", "_")
    assert all(f"Set {name}" in found for name in settings)


def test_missing_masters_and_schemas_are_named(command, sqlite_url, postgres_url):
    assert "is not migrated" in risks(command, postgres_url)
    set_up(command, sqlite_url, postgres_url)
    assert "is not listed" in risks(command, sqlite_url)
    port = free_port()
    assert f":{port}/" in risks(command, sqlite_url, with_port(postgres_url, port))


def test_bad_tags_are_named_and_left_as_they_are(command, new_store, tmp_path):
    urls = [new_store("sqlite") for _ in range(2)]
    set_up(command, *urls)
    command("tag", "create", "full", "--start", 100, "--ceiling", 100, stores=urls)
    for url in urls:
        sql(url, "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('twice', 1, 10)")
    (tmp_path / "data").mkdir(exist_ok=True)
    marks = f'{{"stores": ["{urls[0]}"], "marks": {{"order": [5000, 10]}}}}'
    (tmp_path / "data" / "marks.jsonl").write_text(marks)
    before = sql(urls[0], "SELECT * FROM leaf_alloc")
    found = risks(command, *urls)
    assert "'twice' overlap" in found
    assert "'full' has 0 IDs left" in found
    assert "went back in time, or to another server, for 'order'" in found
    assert sql(urls[0], "SELECT * FROM leaf_alloc") == before
