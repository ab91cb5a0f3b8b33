"""Runs the grants of docs/deploying.md as they are written there."""

import re
import secrets

import pytest

from segment_service import Client
from segment_service.admin.masters import migrate
from segment_service.admin.tags import Tags
from segment_service.errors import SegmentServiceError
from segment_service.records.tokens import create_token, revoke_token
from tests.http.stocked import QUICK, REWIND, bearing, scrape, stock, with_masters
from tests.support.guides import Guide
from tests.support.product import run_cli
from tests.support.redis_server import Redis, redis_command
from tests.support.sql import sql
from tests.support.urls import with_database, with_login
from tests.support.waiting import eventually

HEADINGS = {"postgres": "PostgreSQL", "mariadb": "MySQL and MariaDB", "redis": "Redis"}


def blocks(kind):
    manual = Guide("deploying.md", "Least privileges").text
    section = manual.split(f"### {HEADINGS[kind]}\n")[1].split("\n##")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


class Granted:
    """A new database, migrated by its owner. Names are made unique, as the server is shared."""

    def __init__(self, kind, admin_url, witness_of=None):
        name = f"least_{secrets.token_hex(4)}"
        sql(admin_url, f"CREATE DATABASE {name}")
        self.admin = with_database(admin_url, name)
        self.owner, self.server = (
            with_login(self.admin, f"{name}_{role}", "PASSWORD") for role in ("owner", "server")
        )
        before, self.grants = (
            re.sub(r"\bids(?=[._])", name, block).strip(";\n").split(";\n")
            for block in blocks(kind)
        )
        for statement in before:
            sql(self.admin, statement)
        if witness_of:
            run_cli("migrate", "--witness", self.owner, stores=[witness_of])
        else:
            with_masters([self.owner], migrate)
        for statement in self.grants:
            sql(self.admin, statement)


@pytest.fixture(params=["postgres", "mariadb"])
def granted(request, admin_url):
    return Granted(request.param, admin_url(request.param))


def does_everything(serve, cli, url, rewind):
    async def admin_secret(masters):
        return (await create_token(masters.home, admin=True))[0]

    secret = with_masters([url], admin_secret)
    admin = bearing(secret)
    server = serve(url, config=f'auth = "token"\n{QUICK}[code.links]\ntag = "order"\nkey = "none"')
    assert server.post("/admin/tags", json={"name": "order"}, headers=admin).status == 201
    edit = {"step": 10, "to": 50, "description": "Orders"}
    assert server.request("PATCH", "/admin/tags/order", json=edit, headers=admin).status == 200
    for path in ("/segment/order", "/sequence/order", "/snowflake", "/code/links", "/admin/tags"):
        assert server.get(path, headers=admin).status == 200
    cli("doctor", stores=[url])
    assert "WARNING" not in server.log

    rewind()
    eventually(lambda: server.get("/sequence/order", headers=admin).ids[0] > 1_000_000)
    assert scrape(server, admin)["segment_ready"]
    with_masters([url], lambda masters: revoke_token(masters.home, secret))
    eventually(lambda: server.get("/ulid", headers=admin).status == 401)
    assert server.stop() == 0


def test_the_grants_are_enough(granted, serve, cli):
    def rewind():  # by now the tag exists, and serving it takes no INSERT
        sql(
            granted.admin,
            re.sub("GRANT .+ ON (.+) TO", r"REVOKE INSERT ON \1 FROM", granted.grants[0]),
        )
        sql(granted.admin, REWIND)

    does_everything(serve, cli, granted.server, rewind)
    for statement in ("DELETE FROM segment_record", "TRUNCATE leaf_alloc", "DROP TABLE leaf_alloc"):
        with pytest.raises(Exception, match=r"denied|must be owner"):
            sql(granted.server, statement)


def runs_series(serve, cli, url, witness):
    """`url` has been migrated with this witness."""
    settings = {"stores": [url], "config": f"witnesses = ['{witness}']\n{QUICK}"}
    daily = ["--format", "{scope}{YY}{MM}{DD}-{n:03}", "--reset", "day", "--ledger"]
    cli("series", "create", "inv", *daily, **settings)
    server = serve(url, config=settings["config"])
    with Client(server.url, timeout=30) as client:
        invoices = client.series("inv")
        old = invoices.next(scope="a", key=1, date="2020-01-01")
        invoices.void(old, "Typo")
        cli("series", "advance", "inv", "--to", 5, "--scope", "a", **settings)
        new = invoices.next(scope="a", key=2)
        assert [each.skipped for each in invoices.summary(start="2020-01-01")] == [0, 4]
        assert [each.number for each in invoices.entries(void=True)] == [old]
        cli("series", "set", "inv", "--keep-days", 1, **settings)
        eventually(
            lambda: cli("series", "show", "inv", "--json", **settings).json()["closed_before"]
        )
        assert invoices.find(key=2, scope="a").number == new
    assert cli("series", "export", "inv", **settings).stdout.count("\n") == 3
    assert not re.search("(?i)denied|permission|NOPERM|can't run", server.log)


def test_the_grants_run_series_with_a_witness(granted, serve, cli, admin_url, request):
    kind = request.node.callspec.params["granted"]
    witness = Granted(kind, admin_url(kind), witness_of=granted.owner)
    runs_series(serve, cli, granted.server, witness.server)


def test_the_redis_rules_run_series_with_a_witness(running, serve, cli):
    admins = [running(Redis()).database() for _ in range(2)]
    for admin in admins:
        redis_command(admin, *blocks("redis")[0].split())
    url, witness = (with_login(admin, "ids_server", "PASSWORD") for admin in admins)
    cli("migrate", "--witness", witness, stores=[url])
    runs_series(serve, cli, url, witness)


def test_each_grant_is_needed(granted):
    async def work(masters):
        await Tags(masters).create(tag := secrets.token_hex(4))
        (row,) = (await masters.listed[0].store.rows(tags=[tag])).rows
        await masters.listed[0].store.reserve(row, 1, 0, masters.listed[0].guard.instance)
        secret, _ = await create_token(masters.home)
        await revoke_token(masters.home, secret)

    for grant in granted.grants[:3]:  # tags need no more
        privileges, table, role = re.fullmatch("GRANT (.+) ON (.+) TO (.+)", grant).groups()
        for privilege in privileges.split(", "):
            sql(granted.admin, f"REVOKE {privilege} ON {table} FROM {role}")
            with pytest.raises(SegmentServiceError, match="denied"):
                with_masters([granted.server], work)
            sql(granted.admin, grant)
    with_masters([granted.server], work)


def test_the_redis_rules_are_enough(running, serve, cli):
    admin = running(Redis()).database()
    redis_command(admin, *blocks("redis")[0].split())
    url = with_login(admin, "ids_server", "PASSWORD")
    stock(url)

    def rewind():
        redis_command(admin, "SET", "segment:counter:order", "1")

    does_everything(serve, cli, url, rewind)
    with pytest.raises(Exception, match="permission"):
        redis_command(url, "DEL", "segment:counter:order")
