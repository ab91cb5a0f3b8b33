"""`move --to`."""

import re

import pytest

from segment_service import Client, StoreSetupError
from segment_service.admin import home
from segment_service.admin import move as moving
from segment_service.errors import UnavailableError
from tests.support.waiting import eventually

SETTINGS = """
[series.invoice]
format = "I-{n}"
ledger = true

[code.links]
tag = "demo"
key = "6f1d0c5a9be34277a80c41d2e95b7f13"
"""


@pytest.fixture(autouse=True)
def no_wait(monkeypatch):
    monkeypatch.setattr(home, "HOME_TRUST_SECONDS", -20)


@pytest.fixture
def client(tmp_path, command):
    """By default, of the default store."""

    def open_client(url=f"sqlite:///{tmp_path}/data/ids.db", settings=SETTINGS):
        (config := tmp_path / "s.toml").write_text(f"data_dir = '{tmp_path}/data'\n{settings}")
        return Client(url, config=config, timeout=30)

    command("series", "create", "invoice", "--format", "I-{n}", "--ledger")
    return open_client


def test_everything_leaves_the_default_store(command, client, store_url):
    command("tag", "create", "striped", "--delta", 3, "--remainder", 2, "--description", "Odd")
    command("tag", "create", "off")
    command("tag", "disable", "off")
    command("token", "create", "--name", "shop")
    with client() as old:
        last = old.sequence("striped").next(), old.snowflake().next()
        assert [old.series("invoice").next(key=key) for key in "ab"] == ["I-1", "I-2"]
        old.series("invoice").void("I-2", "Typo")
        old.code("links").next()
    listings = [("token", "list"), ("series", "export", "invoice"), ("tag", "export")]

    def listed(**where):
        texts = [command(*each, **where).stdout for each in listings]
        return [re.sub(r"(?m)^\w+://[^,]*", "STORE", text) for text in texts]

    before = listed()

    for _ in range(2):
        assert "has moved to" in command("move", "--to", store_url).stdout
    assert listed(stores=[store_url]) == before
    assert len(command("workers", "--all", "--json", stores=[store_url]).json()) == 1
    with client(store_url) as new:
        assert new.sequence("striped").next() == last[0] + 3
        assert new.snowflake().next() > last[1]
        assert [new.series("invoice").next(key=key) for key in "ac"] == ["I-1", "I-3"]
    with (
        client(store_url, settings=SETTINGS.replace("6f1d", "0000")) as new,
        pytest.raises(Exception, match="pinned"),
    ):
        new.code("links").next()

    with client() as old, pytest.raises(StoreSetupError, match="has moved to"):
        old.segment("demo").next()
    for words in (["serve"], ["migrate"], ["tag", "list"], ["recover", "--exact"]):
        assert "has moved to" in command(*words, status=1).stderr


def test_a_server_that_still_runs_on_the_old_store_stops(serve, command, new_store, client):
    old, new = new_store("postgres"), new_store("sqlite")
    for words in (
        ["migrate"],
        ["tag", "create", "t"],
        ["series", "create", "s", "--format", "{n}"],
    ):
        command(*words, stores=[old])
    server = serve(old)
    assert (server.get("/sequence/t").text, server.get("/series/s").text) == ("1", "1")
    command("move", "--to", new, stores=[old])
    assert [server.get(path).status for path in ("/sequence/t", "/series/s")] == [503, 503]
    eventually(lambda: "has moved to" in server.log)
    with client(new, settings="") as moved:
        assert (moved.sequence("t").next(), moved.series("s").next()) == (2, "2")


@pytest.mark.parametrize("step", ["move_home", "spread", "forget", "update_record"])
def test_a_move_that_was_cut_short_is_run_again(command, client, new_store, monkeypatch, step):
    async def cut(*arguments):
        raise UnavailableError("the network is down")

    with client() as old:
        assert (old.sequence("demo").next(), old.series("invoice").next(key="a")) == (1, "I-1")
    url = new_store("sqlite")
    with monkeypatch.context() as patch:
        patch.setattr(moving, step, cut)
        command("move", "--to", url, status=1)
    assert "several masters" in command("move", "--to", new_store("sqlite"), status=2).stderr
    command("move", "--to", url)
    with client(url) as new:
        assert (new.sequence("demo").next(), new.series("invoice").next(key="b")) == (2, "I-2")


def test_a_target_that_was_migrated_earlier_gets_the_leases_too(command, new_store):
    new, old = new_store("sqlite"), new_store("sqlite")
    for url in (new, old):
        command("migrate", stores=[url])
    command("next", "snowflake/default", stores=[old])
    command("move", "--to", new, stores=[old])
    assert len(command("workers", "--all", "--json", stores=[new]).json()) == 1


def test_only_an_empty_store_is_a_target(command, new_store):
    old, used = new_store("sqlite"), new_store("sqlite")
    for url in (old, used):
        command("migrate", stores=[url])
        command("tag", "create", "order", stores=[url])
    assert "is not empty" in command("move", "--to", used, stores=[old], status=2).stderr
    assert "the store itself" in command("move", "--to", old, stores=[old], status=2).stderr
    assert "for one store" in command("move", "--to", used, stores=[old, used], status=2).stderr
    assert len(command("master", "list", "--json", stores=[old]).json()) == 1
