"""The manual's shell sessions, typed as they stand. Only the addresses are replaced."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.adoption.peers import make_leaf, make_tinyid
from tests.http.stocked import bearing
from tests.support.guides import Guide
from tests.support.ports import free_port
from tests.support.redis_server import redis_program
from tests.support.sql import sql
from tests.support.web import get

WITNESS = "postgresql://ids:PASSWORD@db-b/ids"
WITNESSED = 'segment_protection{level="witnessed"} 1'


@pytest.mark.parametrize(
    "guide",
    [
        Guide("README.md", "An example"),
        Guide("tags.md"),
        Guide("other-ids.md", "Snowflakes"),
        Guide("other-ids.md", "Decoding"),
        Guide("other-ids.md", "Short codes"),
        Guide("series.md"),
        Guide("http.md"),
        Guide("deploying.md", "Tokens"),
    ],
    ids=lambda guide: guide.title,
)
def test_a_session_prints_what_the_page_shows(terminal, guide):
    assert guide.code("console")
    terminal.follow(guide)


def test_the_tutorial(terminal, postgres_url):
    terminal.follow(
        Guide("tutorial.md").at({"postgresql://ids:secret@localhost/ids": postgres_url})
    )
    assert "<html" in get(terminal.url).text
    assert "postgresql://" in get(f"{terminal.url}/admin/tags/order").text


def test_the_session_on_the_redis_port(terminal):
    places = {"6380": str(free_port()), "$ redis-cli": f"$ {redis_program('cli')} --no-raw"}
    terminal.follow(Guide("other-languages.md").at(places))


def test_a_number_inside_ones_own_transaction_goes_back_with_a_rollback():
    create, draw, _ = Guide("series.md", "The ledger").code("sql")[0].split(";")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(create)
        drawn = []
        for end in (database.commit, database.rollback, database.commit):
            drawn += database.execute(draw).fetchall()
            end()
    assert drawn == [(1,), (2,), (2,)]


def test_the_recipe_for_deploying_is_closed_and_witnessed(terminal, postgres_url, redis_url):
    guide = Guide("deploying.md", "The recipe")
    places = {"postgresql://ids:PASSWORD@db-a/ids": postgres_url, WITNESS: redis_url}
    token = bearing(terminal.follow(guide.at(places))[-2])
    assert get(f"{terminal.url}/segment/order").status == 401
    assert get(f"{terminal.url}/segment/order", headers=token).ids == [1]
    assert WITNESSED in get(f"{terminal.url}/metrics", headers=token).text


def test_adding_a_witness(terminal, postgres_url, redis_url, cli):
    terminal.env["SEGMENT_STORES"] = postgres_url
    terminal.paste("segment-service migrate\nsegment-service tag create order")
    terminal.run(f"curl {terminal.url}/segment/order")
    terminal.follow(Guide("deploying.md", "Witnesses").at({WITNESS: redis_url}))
    assert get(f"{terminal.url}/segment/order").ids == [1001]
    assert "witness" in cli("next", "order", stores=[postgres_url], check=False).stderr


def test_adding_and_removing_a_master(terminal, new_store):
    places = {f"postgresql://ids@db-{name}/ids": new_store("sqlite") for name in "abc"}
    terminal.follow(Guide("stores.md", "Several masters").at(places))
    rows = json.loads(terminal.run("segment-service tag show order --json"))["stores"]
    assert [(row["state"], row["delta"]) for row in rows] == [("live", 2)] * 2


def test_from_leaf_and_back(terminal, mariadb_url):
    make_leaf(mariadb_url, ("order", 5000, 100))
    guide = Guide("leaf-and-tinyid.md", "From Leaf")
    assert "5000" in terminal.follow(guide.at({"mysql://ids:PASSWORD@db:3306/leaf": mariadb_url}))
    terminal.server.stop()
    run_script(mariadb_url, guide)
    assert sql(mariadb_url, "SELECT max_id FROM leaf_alloc")[0][0] > 5000
    sql(mariadb_url, "DELETE FROM leaf_alloc")  # which a trigger would refuse


def test_from_tinyid_and_back(terminal, new_store):
    places = {f"mysql://ids:PASSWORD@db-{x}:3306/tinyid": new_store("mariadb") for x in "ab"}
    for remainder, url in enumerate(places.values()):
        make_tinyid(url, ("order", 5000, 100, 2, remainder), tokens=[("TOKEN", "order")])
    guide = Guide("leaf-and-tinyid.md", "From TinyID")
    [issued] = json.loads(terminal.follow(guide.at(places))[-2])["data"]
    terminal.server.stop()
    terminal.run("segment-service migrate --adopt tinyid")
    for url in places.values():
        run_script(url, guide)
    home = list(places.values())[issued % 2]
    assert sql(home, "SELECT max_id FROM tiny_id_info")[0][0] >= issued > 5000


def run_script(url, guide):
    for statement in re.findall(r"(?s)\w.*?;", guide.code("sql")[0]):
        sql(url, statement)
