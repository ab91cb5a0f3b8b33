import json

import pytest

from segment_service.errors import ConfigError, StoreSetupError, UnknownTagError
from tests.adoption.peers import (
    Node,
    Repeating,
    add_leaf,
    leaf_reserves,
    make_leaf,
    make_tinyid,
    once,
    repeated,
    wait_for_more,
)
from tests.support.sql import sql
from tests.support.waiting import eventually

ADOPT = ("migrate", "--adopt", "leaf")
TINY_STEPS = 'compat = ["leaf"]\n[segment]\nrunway = 0'


def test_leaf_nodes_run_before_during_and_after_with_no_duplicate(
    new_store, kind, running, cli, command, serve
):
    url = new_store(kind)
    make_leaf(url, ("order", 1, 3))
    nodes = [running(Node(leaf_reserves, [url], "order")) for _ in range(2)]
    wait_for_more(60, *nodes)

    assert "adopted 1 tag" in cli(*ADOPT, stores=[url]).stdout
    server = serve(url, config=TINY_STEPS)
    with Repeating(lambda: server.get("/api/segment/get/order").ids) as ours:
        wait_for_more(150, ours, *nodes)
        command(*ADOPT, stores=[url])
        add_leaf(url, ("later", 500, 3))
        assert once(leaf_reserves, url, "later") == [500, 501, 502]
        assert eventually(lambda: server.get("/segment/later").ids) == [503]
        wait_for_more(60, ours, *nodes)
    assert "went back" not in server.log
    server.stop()
    wait_for_more(60, *nodes)

    assert [each.errors for each in (ours, *nodes)] == [[], [], []]
    assert repeated(ours.ids, *(node.ids[:] for node in nodes)) == []
    assert any(ours.ids[0] < id < ours.ids[-1] for id in nodes[0].ids)


def test_a_dry_run_and_a_repeat_change_nothing(new_store, kind, command, contents):
    url = new_store(kind)
    make_leaf(url, ("order", 2**53 + 1, 3), ("a/b", 0, 1))
    before = contents(url)
    report = command(*ADOPT, "--dry-run", stores=[url])
    assert contents(url) == before
    assert all(each in report for each in ("would adopt 2 tags", str(2**53 + 1), "note: tag 'a/b'"))

    command(*ADOPT, stores=[url])
    (store,) = json.loads(command("tag", "show", "order", "--json", stores=[url]))["stores"]
    assert (store["max_id"], store["state"]) == (str(2**53 + 1), "live")
    adopted = contents(url)
    command(*ADOPT, stores=[url])
    assert contents(url) == adopted


def test_unusable_rows_are_named_and_nothing_changes(new_store, kind, command, contents):
    url = new_store(kind)
    make_leaf(url, ("good", 1, 3), ("still", 1, 0), ("below", -5, 3), ("full", 2**63 - 2, 3))
    before = contents(url)
    with pytest.raises(StoreSetupError, match="Nothing was changed") as refusal:
        command(*ADOPT, stores=[url])
    for named in ("'still': step", "'below': max_id", "'full': max_id"):
        assert named in str(refusal.value)
    assert "'good'" not in str(refusal.value)
    assert contents(url) == before


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("mariadb", "ENGINE = MyISAM", "ENGINE = InnoDB"),
        ("mariadb", "DROP PRIMARY KEY", "unique key on biz_tag"),
        ("mariadb", "MODIFY max_id int", "max_id must be a bigint"),
        ("mariadb", "ADD COLUMN state int", "column state of its own"),
        ("postgres", "SET UNLOGGED", "SET LOGGED"),
        ("postgres", "DROP COLUMN step", "no column step"),
    ],
)
def test_an_unsafe_table_is_refused(new_store, kind, change, cause, command, contents):
    url = new_store(kind)
    make_leaf(url, ("order", 1, 3))
    sql(url, f"ALTER TABLE leaf_alloc {change}")
    before = contents(url)
    with pytest.raises(StoreSetupError, match=cause):
        command(*ADOPT, stores=[url])
    assert contents(url) == before


@pytest.mark.parametrize("charset", ["latin1", "utf8"])
def test_names_match_exactly_in_a_case_blind_table(mariadb_url, command, charset):
    make_leaf(mariadb_url, ("Order", 7, 3), options=f"CHARSET={charset}")
    command(*ADOPT, stores=[mariadb_url])
    assert "Order" in command("tag", "show", "Order", stores=[mariadb_url])
    for other in ("order", "Order "):
        with pytest.raises(UnknownTagError, match="there is no tag"):
            command("tag", "advance", other, "--to", 99, stores=[mariadb_url])
    command("tag", "create", "new", "--step", 2, stores=[mariadb_url])
    assert once(leaf_reserves, mariadb_url, "Order") == [7, 8, 9]
    assert once(leaf_reserves, mariadb_url, "new") == [1, 2]


def test_no_stripes_until_the_move_is_finished(mariadb_url, sqlite_url, command):
    alone, both = [mariadb_url], [mariadb_url, sqlite_url]
    make_leaf(mariadb_url, ("order", 1, 3))
    with pytest.raises(ConfigError, match="only master"):
        command(*ADOPT, stores=both)
    command(*ADOPT, stores=alone)
    command(*ADOPT, "--finish", "--dry-run", stores=alone)
    for words, stores in ((["migrate"], both), (["tag", "restripe", "order", "--delta", 2], alone)):
        with pytest.raises(ConfigError, match="--adopt leaf --finish"):
            command(*words, stores=stores)

    command(*ADOPT, "--finish", stores=alone)
    command("migrate", stores=both)
    command("tag", "restripe", "order", stores=both)
    with pytest.raises(ConfigError, match="only master"):
        command(*ADOPT, stores=alone)


@pytest.mark.parametrize(("make", "peer"), [(make_leaf, "leaf"), (make_tinyid, "tinyid")])
def test_a_plain_migrate_names_the_flag(mariadb_url, command, contents, make, peer):
    make(mariadb_url)
    before = contents(mariadb_url)
    with pytest.raises(StoreSetupError, match=f"--adopt {peer}"):
        command("migrate", stores=[mariadb_url])
    assert contents(mariadb_url) == before


@pytest.mark.parametrize("peer", ["leaf", "tinyid"])
def test_a_database_without_the_peers_table_is_refused(
    mariadb_url, sqlite_url, command, contents, peer
):
    with pytest.raises(StoreSetupError, match="has no table"):
        command("migrate", "--adopt", peer, stores=[mariadb_url])
    assert contents(mariadb_url) == {}
    with pytest.raises(ConfigError, match="neither MySQL nor PostgreSQL"):
        command("migrate", "--adopt", peer, stores=[sqlite_url])
    with pytest.raises(ConfigError, match="--store"):
        command("migrate", "--adopt", peer, stores=[])
    command("migrate", stores=[mariadb_url])
    with pytest.raises(ConfigError, match="without --finish"):
        command("migrate", "--adopt", peer, "--finish", stores=[mariadb_url])


def test_the_triggers_can_be_dropped_as_the_guide_says_and_come_back(new_store, kind, command):
    url = new_store(kind)
    make_leaf(url, ("order", 1, 3), ("one", 1, 3))
    command(*ADOPT, stores=[url])
    undo = [f"DROP TRIGGER leaf_alloc_on_{event}" for event in ("update", "delete")]
    if kind == "postgres":
        undo = ["DROP FUNCTION leaf_alloc_guard() CASCADE"]
    for statement in (*undo, "DROP TABLE segment_schema_version"):
        sql(url, statement)
    sql(url, "DELETE FROM leaf_alloc WHERE biz_tag = 'one'")
    assert once(leaf_reserves, url, "order") == [1, 2, 3]

    command(*ADOPT, stores=[url])
    with pytest.raises(Exception, match="tag disable"):
        sql(url, "DELETE FROM leaf_alloc")
