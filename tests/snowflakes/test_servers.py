"""Real server processes on real stores."""

import signal
import time

import pytest

from segment_service.core.layout import Layout
from segment_service.generators.snowflake.lease import HEARTBEAT
from tests.support.load import Load
from tests.support.postgres import pg_dump, psql
from tests.support.programs import find_program
from tests.support.proxy import FaultProxy
from tests.support.sql import sql
from tests.support.waiting import eventually

ONE_ID = "[snowflake.default]\nworker_range = [5, 5]\nlease = 2"


def worker_of(server):
    return Layout().decode(eventually(lambda: server.get("/snowflake").ids)[0]).worker


def test_every_store_is_a_registry(store_url, serve, cli):
    config = "[snowflake.default]\nworker_range = [4, 5]\n[snowflake.other]\nworker_range = [4, 5]"
    server = serve(store_url, config=config, args=["--migrate"])
    before = server.get("/snowflake").ids + server.get("/snowflake/other").ids
    assert {Layout().decode(id).worker for id in before} == {4, 5}
    rows = cli("workers", "--json", stores=[store_url]).json()
    assert [(row["worker"], f"pid {server.pid}" in row["holder"]) for row in rows] == [
        (4, True),
        (5, True),
    ]
    assert server.restart().get("/snowflake").ids[0] > max(before)


def test_servers_that_list_the_stores_in_any_order_get_their_own_ids(new_store, serve, cli):
    stores = [new_store("postgres"), new_store("postgres")]
    cli("migrate", stores=stores)
    config = "[snowflake.default]\nworker_range = [0, 7]"
    servers = [serve(*stores[::way], config=config, wait=False) for way in (1, -1) * 4]
    assert {worker_of(server.wait_ready()) for server in servers} == set(range(8))


@pytest.mark.parametrize("policy", ["offset", "block"])
def test_a_clock_stepped_back_repeats_no_id(policy, postgres_url, serve, tmp_path):
    def set_clock(offset):
        (tmp_path / "next").write_text(offset)
        (tmp_path / "next").replace(tmp_path / "clock")

    set_clock("+0")
    env = {
        "LD_PRELOAD": find_program("/usr/lib/*/faketime/libfaketimeMT.so.1", package="libfaketime"),
        "FAKETIME_TIMESTAMP_FILE": tmp_path / "clock",
        "FAKETIME_NO_CACHE": 1,
        "FAKETIME_DONT_FAKE_MONOTONIC": 1,
    }
    config = f"[snowflake.default]\nrollback = '{policy}'"
    server = serve(postgres_url, config=config, env=env, args=["--migrate"])
    # libfaketime slows the start, so the server may listen before it has a worker id.
    eventually(lambda: server.get("/readyz?kind=snowflake").status == 200)
    with Load([server.url], "/snowflake?count=5000") as load:
        for offset in ("+0", "-0.5", "-1"):
            set_clock(offset)
            load.wait_for_more(50_000)
        set_clock("-3600")
        if policy == "block":
            refusal = eventually(lambda: server.get("/snowflake").json(), ignoring=(ValueError,))
            assert refusal["code"] == "clock"
            set_clock("+0")
        load.wait_for_more(50_000)
    assert load.duplicates() == []
    assert all(list(caller.ids) == sorted(caller.ids) for caller in load.callers)
    assert policy == "block" or load.errors == []


def test_one_id_passes_between_frozen_and_killed_servers_without_a_repeat(postgres_url, serve):
    first = serve(postgres_url, config=ONE_ID, args=["--migrate"])
    second = serve(postgres_url, config=ONE_ID)
    refusal = second.get("/snowflake")
    assert (refusal.status, "no free worker id" in refusal.text) == (503, True)
    with Load([first.url, second.url], "/snowflake?count=5000") as load:
        load.wait_for_more(20_000, [first.url])
        first.freeze()
        load.wait_for_more(20_000, [second.url])
        first.thaw()
        eventually(lambda: "no free worker id" in first.get("/snowflake").text)
        second.kill()
        load.wait_for_more(20_000, [first.url])
    assert load.duplicates() == []
    assert {Layout().decode(id).worker for id in load.ids()[::100]} == {5}


def test_a_thawed_server_that_is_stopped_leaves_the_new_lease(postgres_url, serve, cli):
    first = serve(postgres_url, config=ONE_ID, args=["--migrate"])
    first.freeze()
    second = serve(postgres_url, config=ONE_ID.replace("lease = 2", "lease = 600"))
    assert worker_of(second) == 5
    first.signal(signal.SIGTERM)
    first.thaw()
    assert first.wait() == 0
    (row,) = cli("workers", "--json", stores=[postgres_url]).json()
    assert f"pid {second.pid}" in row["holder"]
    assert "rewound" not in first.log + second.log


def test_a_backup_from_before_the_first_lease_hides_no_frozen_holder(postgres_url, serve, cli):
    config = ONE_ID.replace("lease = 2", "lease = 600")
    cli("migrate", stores=[postgres_url])
    backup = pg_dump(postgres_url, "--clean", "--if-exists")
    first = serve(postgres_url, config=config)
    assert worker_of(first) == 5
    first.freeze()
    psql(postgres_url, backup)
    second = serve(postgres_url, config=config)
    eventually(lambda: "rewound" in second.get("/snowflake").text)
    first.thaw()
    assert (worker_of(first), second.get("/snowflake").status) == (5, 503)


def test_a_frozen_holder_checks_its_id_before_it_issues_again(postgres_url, serve):
    config = ONE_ID.replace("lease = 2", "lease = 600")
    first = serve(postgres_url, config=config, args=["--migrate"])
    with Load([first.url], "/snowflake?count=5000") as old:
        old.wait_for_more(10_000)
        first.freeze()
        sql(postgres_url, "DELETE FROM segment_record WHERE name LIKE 'lease/%'")
        second = serve(postgres_url, config=config)
        with Load([second.url], "/snowflake?count=5000") as new:
            new.wait_for_more(10_000)
            time.sleep(HEARTBEAT + 0.5)  # a freeze shows only if it makes a check late
            first.thaw()
            eventually(lambda: old.errors)
    assert set(old.ids()).isdisjoint(new.ids())
    assert "another process has taken it" in first.log


def test_snowflakes_go_on_through_an_outage(postgres_url, serve, running):
    proxy = running(FaultProxy(postgres_url))
    server = serve(proxy.url, args=["--migrate"], config="[segment]\nstore_timeout = 1")
    worker = worker_of(server)
    with Load([server.url], "/snowflake?count=10") as load:
        proxy.black_hole()
        eventually(lambda: "snowflake default: " in server.log)
        load.wait_for_more(1000)
        proxy.heal()
        eventually(lambda: "snowflake default has recovered" in server.log)
    assert (load.errors, load.duplicates(), worker_of(server)) == ([], [], worker)
    assert abs(Layout().decode(server.get("/snowflake").ids[0]).unix_ms / 1000 - time.time()) < 30


def test_segments_are_served_without_a_worker_id(serve):
    both = "[snowflake.default]\nworker_range = [1, 1]\n[snowflake.other]\nworker_range = [1, 1]"
    server = serve(config=both)
    statuses = [server.get(path).status for path in ("/snowflake", "/snowflake/other")]
    assert (sorted(statuses), server.get("/segment/demo").ids) == ([200, 503], [1])
