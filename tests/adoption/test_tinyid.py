import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import DBAPIError

from segment_service.admin.adoption import tinyid
from segment_service.errors import ConfigError, StoreSetupError
from tests.adoption.peers import (
    Node,
    Repeating,
    add_tinyid,
    java_client_leases,
    make_tinyid,
    once,
    repeated,
    tinyid_reserves,
    wait_for_more,
)
from tests.support.mariadb import has_mariadb
from tests.support.sql import sql

ADOPT = ("migrate", "--adopt", "tinyid")
TINY_STEPS = 'compat = ["tinyid"]\nauth = "token"\n[segment]\nrunway = 0'


def take(url, tag="order"):
    return once(tinyid_reserves, url, tag)


def counter(url, tag="order"):
    return sql(url, f"SELECT max_id FROM leaf_alloc WHERE biz_tag = '{tag}'")[0][0]


@pytest.fixture
def adopted(new_store, kind, command):
    """TinyID has issued up to 100 and holds (100, 103]; the next ID here is 104."""
    url = new_store(kind)
    make_tinyid(url, ("order", 100, 3, 1, 0))
    command(*ADOPT, stores=[url])
    return url


@pytest.mark.parametrize(("kind", "masters"), [("mariadb", 1), ("mariadb", 2), ("postgres", 2)])
def test_tinyid_nodes_run_before_during_and_after_with_no_duplicate(
    new_store, kind, masters, running, command, serve
):
    urls = [new_store(kind) for _ in range(masters)]
    for place, url in enumerate(urls):
        make_tinyid(url, ("order", place * 51, 3, masters, place), tokens=[("old", "order")])
    nodes = [running(Node(tinyid_reserves, urls, "order")) for _ in range(2)]
    wait_for_more(40, *nodes)

    command(*ADOPT, stores=urls)
    server = serve(*urls, config=TINY_STEPS)
    path = "/tinyid/id/nextId?bizType=order&token=old&batchSize=2"
    with (
        Repeating(lambda: server.get(path).json()["data"]) as direct,
        Repeating(lambda: java_client_leases(server, "order", "old")) as leasing,
    ):
        wait_for_more(100, direct, leasing, *nodes)
        command(*ADOPT, stores=urls)
        wait_for_more(40, direct, leasing, *nodes)
    assert "went back" not in server.log
    server.stop()
    wait_for_more(40, *nodes)

    assert direct.errors + leasing.errors == []
    errors = [error for node in nodes for error in node.errors]
    if kind == "postgres" or has_mariadb():
        assert errors == []
    else:  # MySQL may end a transaction that is under way when a trigger is made
        assert all("Deadlock" in str(error) for error in errors)
        assert len(errors) <= 2 * masters * len(nodes)
    assert repeated(direct.ids, leasing.ids, *(node.ids[:] for node in nodes)) == []
    assert {id % masters for id in direct.ids} == set(range(masters))
    assert any(min(direct.ids) < id < max(direct.ids) for id in nodes[0].ids)


def test_tinyid_and_our_counter_take_turns_with_no_gap_and_no_overlap(adopted):
    assert counter(adopted) == 104
    sql(adopted, "UPDATE leaf_alloc SET max_id = max_id + 10")  # ours: 104 to 113
    assert [take(adopted), take(adopted)] == [[101, 102, 103], [114, 115, 116]]
    assert counter(adopted) == 120

    sql(adopted, "UPDATE leaf_alloc SET max_id = max_id + 10")  # ours: 120 to 129
    sql(adopted, "UPDATE tiny_id_info SET step = 5")
    assert take(adopted) == [130, 131, 132, 133, 134]


def test_changes_that_would_reach_our_ids_are_refused_or_moved_past_them(adopted):
    for change, cure in [
        ("max_id = 5000", "tag advance"),
        ("delta = 2", "tag show"),
        ("biz_type = 'other'", "renamed"),
        ("step = NULL", "step >= 1"),
    ]:
        with pytest.raises(Exception, match=cure):
            sql(adopted, f"UPDATE tiny_id_info SET {change}")
    sql(adopted, "UPDATE tiny_id_info SET max_id = 0")
    assert take(adopted) == [104, 105, 106]
    sql(adopted, "DELETE FROM tiny_id_info")
    add_tinyid(adopted, ("order", 0, 3, 1, 0))
    assert take(adopted) == [110, 111, 112]


def test_tags_made_later_on_either_side_share_one_counter(adopted, command):
    add_tinyid(adopted, ("theirs", 10, 4, 2, 1))
    assert (take(adopted, "theirs"), counter(adopted, "theirs")) == ([11, 13], 19)

    command("tag", "create", "ours", "--start", 700, stores=[adopted])
    with pytest.raises(Exception, match="tag show"):
        add_tinyid(adopted, ("ours", 0, 2, 2, 1))
    add_tinyid(adopted, ("ours", 0, 2, 1, 0))
    assert take(adopted, "ours") == [700, 701]


def test_tinyid_stops_for_a_disabled_tag_a_ceiling_and_new_stripes(adopted, command):
    def run(*words):
        command(*words, stores=[adopted])

    run("tag", "disable", "order")
    with pytest.raises(DBAPIError, match="disabled"):
        take(adopted)
    run("tag", "enable", "order")
    run("tag", "set", "order", "--ceiling", 107)
    assert take(adopted) == [101, 102, 103]
    with pytest.raises(DBAPIError, match="ceiling"):
        take(adopted)
    run("tag", "set", "order", "--ceiling", 1000)

    with pytest.raises(ConfigError, match="--adopt tinyid --finish"):
        run("tag", "restripe", "order", "--delta", 2)
    run(*ADOPT, "--finish")
    run("tag", "restripe", "order", "--delta", 2)
    with pytest.raises(DBAPIError, match="tag show"):
        take(adopted)
    sql(adopted, "UPDATE tiny_id_info SET delta = 2")
    assert take(adopted) == [108]


def test_lost_triggers_are_reported_and_put_back(adopted, kind, command):
    on_table = " ON tiny_id_info" if kind == "postgres" else ""
    sql(adopted, f"DROP TRIGGER segment_service_update{on_table}")
    issued = take(adopted) + take(adopted) + take(adopted)
    assert "would repeat IDs" in command("migrate", stores=[adopted])

    command(*ADOPT, stores=[adopted])
    assert "would repeat IDs" not in command("migrate", stores=[adopted])
    assert sql(adopted, "SELECT min_id FROM leaf_alloc") == [(max(issued) + 1,)]
    assert max(issued) < min(following := take(adopted))
    assert max(following) < counter(adopted)


def test_a_dry_run_and_a_repeat_change_nothing_and_tokens_come_along(new_store, command, contents):
    urls = first, second = new_store("mariadb"), new_store("mariadb")
    make_tinyid(first, ("a", 10, 4, 2, 0), ("b", 0, 4, 1, 0), tokens=[("s3cr", "a"), ("xyzw", "B")])
    make_tinyid(second, ("a", 9001, 6, 2, 1), tokens=[("s3cr", "a"), ("s3cr", "b"), ("", "a")])
    before = contents(*urls)
    assert "another master" in command(*ADOPT, "--dry-run", stores=[first])
    report = command(*ADOPT, "--dry-run", stores=urls)
    assert contents(*urls) == before
    assert all(each in report for each in ("would adopt 2 tokens", 'auth = "token"', "for 'B'"))
    assert "another master" not in report

    report += command(*ADOPT, stores=urls)
    stores = json.loads(command("tag", "show", "a", "--json", stores=urls))["stores"]
    assert [(s["max_id"], s["step"], s["delta"], s["remainder"], s["state"]) for s in stores] == [
        ("15", 4, 2, 0, "live"),
        ("9008", 6, 2, 1, "live"),
    ]
    tokens = json.loads(command("token", "list", "--json", stores=urls))
    assert sorted(token["tags"] for token in tokens) == [["B"], ["a", "b"]]
    command("token", "revoke", tokens[0]["id"], stores=urls)
    adopted = contents(*urls)
    assert "s3cr'" not in report + str([adopted[url, "segment_record"] for url in urls])
    command(*ADOPT, stores=urls)
    assert contents(*urls) == adopted


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("odd", 0, None, 1, 0), "'odd': step is NULL"),
        (("odd", 0, 0, 1, 0), "'odd': step must be"),
        (("odd", 0, 3, 2, 2), "'odd': remainder must be"),
        (("odd", 0, 3, 0, 0), "'odd': delta must be"),
        (("odd", 2**63 - 3, 3, 1, 0), "'odd': max_id must be"),
        (("", 0, 3, 1, 0), "name is empty"),
        (("order", 0, 3, 4, 2), "stripes of tag 'order' overlap"),
        (("ORDER", 0, 3, 2, 1), "'ORDER' differs only in case"),
    ],
)
def test_an_unusable_row_on_one_master_leaves_both_unchanged(
    new_store, command, contents, row, cause
):
    urls = new_store("mariadb"), new_store("mariadb")
    make_tinyid(urls[0], ("order", 0, 3, 2, 0))
    make_tinyid(urls[1], row)
    before = contents(*urls)
    with pytest.raises(StoreSetupError, match=cause):
        command(*ADOPT, stores=urls)
    assert contents(*urls) == before


def test_an_adoption_that_crashed_between_masters_is_safe_and_can_be_rerun(
    new_store, command, monkeypatch
):
    urls = new_store("mariadb"), new_store("mariadb")
    for place, url in enumerate(urls):
        make_tinyid(url, ("order", 100, 4, 2, place))
    link = tinyid._link

    async def crash_at_the_second(store, name):
        if urls[1].endswith(f"/{store.url.database}"):
            raise ConnectionAbortedError
        await link(store, name)

    with monkeypatch.context() as patch:
        patch.setattr(tinyid, "_link", crash_at_the_second)
        with pytest.raises(ConnectionAbortedError):
            command(*ADOPT, stores=urls)
    issued = [take(url) for url in urls]
    with pytest.raises(ConfigError, match="has not run to its end"):
        command(*ADOPT, "--finish", stores=urls)

    command(*ADOPT, stores=urls)
    command(*ADOPT, "--finish", stores=urls)
    issued += [take(url) for url in urls]
    assert repeated(*issued) == []
    assert all(counter(url) > ids[-1] for url, ids in zip(urls, issued[2:], strict=True))


def test_after_the_triggers_are_dropped_as_the_guide_says_tinyid_is_past_our_ids(adopted, kind):
    sql(adopted, "UPDATE leaf_alloc SET max_id = 5000")
    sql(adopted, "UPDATE tiny_id_info SET version = version + 1")
    on_table = " ON tiny_id_info" if kind == "postgres" else ""
    for event in ("update", "insert"):
        sql(adopted, f"DROP TRIGGER segment_service_{event}{on_table}")
    assert take(adopted) + take(adopted) == list(range(5000, 5006))


def test_two_adoptions_at_once_both_succeed(new_store, kind, cli):
    url = new_store(kind)
    make_tinyid(url, ("order", 100, 3, 1, 0), tokens=[("old", "order")])
    with ThreadPoolExecutor() as threads:
        for run in [threads.submit(cli, *ADOPT, stores=[url]) for _ in range(2)]:
            assert "adopted 1 tag" in run.result().stdout
    assert 100 < take(url)[0] < take(url)[-1] < counter(url)
