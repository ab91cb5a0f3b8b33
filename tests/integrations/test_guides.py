"""The guides, run as they stand in docs/."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.client.running import python
from tests.support.guides import Guide
from tests.support.process import Process
from tests.support.product import Server, run_cli
from tests.support.sql import sql
from tests.support.urls import with_database
from tests.support.waiting import eventually

DJANGO = Guide("frameworks.md", "Django")
MANAGE = """
import os
from django.core.management import execute_from_command_line
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
execute_from_command_line()
"""
OLD_MODELS = """
from django.db import models

class Order(models.Model):
    item = models.CharField(max_length=100)
"""
# Inserts until its input closes. Any error ends it with a traceback.
WRITER = """
import select, sys
from shop.models import Order
rows = 0
while not select.select([sys.stdin], [], [], 0.01)[0]:
    Order.objects.create(item="{0}")
    Order.objects.bulk_create([Order(item="{0}"), Order(item="{0}")])
    rows += 3
print(rows)
"""
A_MONTH = """
from datetime import date
from django.db import transaction
from shop.numbers import *
may = date(2026, 5, 1), date(2026, 5, 31)
sent, retried, dropped = [Document.objects.create(shop=7, date=date(2026, 5, 4)) for _ in range(3)]
print(finalize(sent.id), finalize(sent.id))
with transaction.atomic():
    finalize(retried.id), finalize(dropped.id)
    transaction.set_rollback(True)
print(check_month("invoice", *may))
discard(dropped.id, "Not ordered")
print(finalize(retried.id), finalize(draft_credit_note(sent, may[1]).id))
voids = [each.void for each in get_client().series("invoice").entries(void=True)]
print(check_month("invoice", *may), check_month("credit", *may), voids)
"""
SHOP_TESTS = """
from django.test import TestCase
from shop.models import Order

class Orders(TestCase):
    fixtures = ["orders.json"]

    def test_a_new_order_is_added_to_the_fixture(self):
        self.assertEqual(Order.objects.create(item="tea").pk, 1_000_001)
        self.assertEqual(Order.objects.count(), 2)
"""


def places_of(server):
    return {"http://ids-a:8080": server.url, "http://ids-b:8080": server.url}


@pytest.fixture(scope="module")
def server():
    """It has the tags `order` and `line`, which start at 5000."""
    with Server() as server:
        for tag in ("order", "line"):
            run_cli("tag", "create", tag, "--start", 5000, data_dir=server.data_dir)
        yield server


def start_project(folder: Path, database: dict) -> None:
    (folder / "shop").mkdir(parents=True)
    (folder / "shop" / "__init__.py").touch()
    (folder / "manage.py").write_text(MANAGE)
    (folder / "settings.py").write_text(
        f"INSTALLED_APPS = ['shop']\nDATABASES = {{'default': {database}}}\n"
        "DEFAULT_AUTO_FIELD = 'django.db.models.BigAutoField'\n"
    )


def manage(folder, *arguments, **options):
    return python("manage.py", *arguments, cwd=folder, **options)


def test_the_django_guide(server, tmp_path):
    start_project(tmp_path, {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"})
    DJANGO.at(places_of(server)).write_files(tmp_path)
    manage(tmp_path, "makemigrations", "shop")
    manage(tmp_path, "migrate")
    script = "from shop.models import Order; print(Order.objects.create().pk)"
    assert int(manage(tmp_path, "shell", "-v0", "-c", script)) >= 5000


@pytest.mark.parametrize(("kind", "heading"), [("postgres", "PostgreSQL"), ("mariadb", "MySQL")])
def test_by_the_django_guide_the_tables_own_counter_never_meets_the_tag(
    server, tmp_path, new_store, kind, heading
):
    parts = urlsplit(url := new_store(kind))
    database = {"ENGINE": f"django.db.backends.{heading.lower()}", "NAME": parts.path[1:]}
    database |= {"HOST": parts.hostname, "PORT": parts.port}
    start_project(tmp_path, database | {"USER": parts.username, "PASSWORD": parts.password})
    (tmp_path / "shop/__init__.py").write_text("import pymysql\npymysql.install_as_MySQLdb()")
    (guide := DJANGO.at(places_of(server))).write_files(tmp_path)
    manage(tmp_path, "makemigrations", "shop")
    manage(tmp_path, "migrate")
    sql(url, re.search(rf"(ALTER TABLE .*); +-- {heading}", guide.text)[1])
    (tmp_path / "rows.json").write_text('[{"model": "shop.order", "pk": 4999, "fields": {}}]')
    manage(tmp_path, "loaddata", "rows.json")
    with pytest.raises(Exception, match=r"not-null|doesn't have a default"):
        sql(url, "INSERT INTO shop_order (item) VALUES ('with no key')")
    script = "from shop.models import Order; print(Order.objects.create().pk)"
    assert int(manage(tmp_path, "shell", "-v0", "-c", script)) >= 5000


def test_the_guide_to_invoices(server, tmp_path):
    start_project(tmp_path, {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"})
    (guide := Guide("invoices.md").at(places_of(server))).write_files(tmp_path)
    for _, *words in guide.commands:
        run_cli(*words, data_dir=server.data_dir)
    manage(tmp_path, "makemigrations", "shop")
    manage(tmp_path, "migrate")
    assert manage(tmp_path, "shell", "-v0", "-c", A_MONTH).splitlines() == [
        "INV-7-2026-00001 INV-7-2026-00001",
        "['INV-7-2026-00002 has no document', 'INV-7-2026-00003 has no document']",
        "INV-7-2026-00002 CN-7-2026-00001",
        "[] [] ['Not ordered']",
    ]


def test_the_sqlalchemy_guide(server, postgres_url, tmp_path):
    Guide("frameworks.md", "SQLAlchemy").at(places_of(server)).write_files(tmp_path)
    script = """if True:
        import asyncio, sys
        from orders import Base, Order
        from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
        async def main():
            engine = create_async_engine(sys.argv[1])
            async with engine.begin() as connection:
                await connection.run_sync(Base.metadata.create_all)
            async with AsyncSession(engine) as session, session.begin():
                session.add(order := Order())
                await session.flush()
                print(order.id)
            await engine.dispose()
        asyncio.run(main())
    """
    printed = int(python("-c", script, postgres_url.replace(":", "+asyncpg:", 1), cwd=tmp_path))
    assert printed >= 5000
    assert sql(postgres_url, "SELECT id FROM orders") == [(printed,)]
    script = """if True:
        from parcels import Parcel, SQLModel
        from sqlmodel import Session, create_engine
        SQLModel.metadata.create_all(engine := create_engine("sqlite://"))
        with Session(engine) as session:
            session.add(parcel := Parcel())
            session.commit()
            print(parcel.id)
    """
    assert int(python("-c", script, cwd=tmp_path)) > printed


def test_the_testing_guide(tmp_path, monkeypatch):
    Guide("frameworks.md", "Testing").write_files(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert "1 passed" in python("-m", "pytest", cwd=tmp_path)


class Worker(Process):
    def __init__(self, words, cwd):
        super().__init__()
        self.words, self.cwd = words, cwd

    def command(self):
        return [sys.executable, "-m", *self.words, "--without-mingle", "--loglevel", "info"]

    def spawn_options(self):
        return {**super().spawn_options(), "cwd": self.cwd}

    def is_ready(self):
        return " ready." in self.log_since_start


def test_the_celery_guide_with_a_draw_before_the_fork(server, redis_url, tmp_path):
    guide = Guide("frameworks.md", "Celery").at(
        places_of(server) | {"redis://queue:6379/0": redis_url}
    )
    guide.write_files(tmp_path)
    with (tmp_path / "tasks.py").open("a") as module:
        module.write("client.segment('line').next()\n")
    script = """if True:
        from tasks import place_order
        for result in [place_order(["tea", "jam"]) for _ in range(60)]:
            order, lines = result.get(timeout=120)
            print(f"order{order}", *lines)
    """
    with Worker(["celery", "-A", "tasks", "worker", "--concurrency", "4"], tmp_path) as worker:
        printed = python("-c", script, cwd=tmp_path).split()
        assert len(set(re.findall(r"ForkPoolWorker-\d", worker.log))) > 1
    assert len(set(printed)) == 180


@contextmanager
def inserting(folder, name, shop):
    """A process of the application. It must not fail, and every row that it counts must exist."""
    command = [sys.executable, "manage.py", "shell", "-v0", "-c", WRITER.format(name)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

    def rows():
        return sql(shop, f"SELECT count(*) FROM shop_order WHERE item = '{name}'")[0][0]

    def goes_on():
        goal = rows() + 150
        eventually(lambda: writer.poll() is not None or rows() >= goal, timeout=120)
        assert writer.poll() is None, writer.stderr.read()

    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as writer:
        goes_on()
        yield goes_on
        output, errors = writer.communicate()
    assert (errors, output) == ("", f"{rows()}\n")


def test_a_live_table_of_100_000_rows_moves_and_its_tests_need_no_server(
    new_store, admin_url, serve, tmp_path
):
    name = urlsplit(new_store("postgres")).path[1:]
    shop = with_database(admin_url("postgres"), name)  # Django's tests create a database
    url, old, new = urlsplit(shop), tmp_path / "old", tmp_path / "new"
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "HOST": url.hostname}
    start_project(
        old, database | {"PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    )
    (old / "shop" / "models.py").write_text(OLD_MODELS)
    manage(old, "makemigrations", "shop")
    manage(old, "migrate")
    sql(shop, "INSERT INTO shop_order (item) SELECT 'first' FROM generate_series(1, 100000)")
    store = new_store("postgres")
    server = serve(store, args=["--migrate"])
    guide = Guide("moving-a-table.md").at({"postgresql://shop@db/shop": shop})
    [create_tag] = guide.commands

    with inserting(old, "old", shop) as old_goes_on:
        printed = run_cli(*create_tag[1:], stores=[store]).output
        (limit,) = re.findall(r"(?m)^ALTER .*", printed)
        assert re.sub(r"\d+", "1100000", limit) in guide.text
        sql(shop, limit)
        shutil.copytree(old, new, ignore=shutil.ignore_patterns("__pycache__"))
        DJANGO.at(places_of(server)).write_files(new)
        manage(new, "makemigrations", "shop")
        manage(new, "migrate")
        assert "(no-op)" in manage(new, "sqlmigrate", "shop", "0002")
        with inserting(new, "new", shop) as new_goes_on:
            old_goes_on()
            new_goes_on()
        old_goes_on()  # as after a rollback

    spans = sql(shop, "SELECT item, min(id), max(id) FROM shop_order GROUP BY item ORDER BY 2")
    assert [span[0] for span in spans] == ["first", "old", "new"]
    assert spans[0][2] == 100_000 < spans[1][2] <= int(re.search(r"\d+", limit)[0]) < spans[2][1]

    server.stop()
    (new / "orders.json").write_text('[{"model": "shop.order", "pk": 1, "fields": {}}]')
    with pytest.raises(AssertionError, match="out of bounds"):  # as the guide warns
        manage(new, "loaddata", "orders.json")

    with (new / "settings.py").open("a") as settings:
        settings.write('SEGMENT_SERVICE = {"URLS": ["memory://"]}')
    (new / "shop" / "tests.py").write_text(SHOP_TESTS)
    done = subprocess.run(
        [sys.executable, "manage.py", "test", "shop"], cwd=new, capture_output=True, text=True
    )
    assert (done.returncode, "Ran 1 test" in done.stderr) == (0, True), done.stderr
