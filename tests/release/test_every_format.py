"""Today's code opens what each release stored, and reads all of it."""

import hashlib
import json
import re
from contextlib import suppress
from urllib.parse import quote

import pytest

from segment_service import ConfigError, Layout, SegmentServiceError, UnavailableError
from tests.release.stored import (
    FORMATS,
    STORES,
    Stored,
    assert_listed_as_by_the_release,
    bearer,
    settings_of,
)
from tests.snowflakes.zookeeper import ZooKeeper
from tests.support.product import ROOT
from tests.support.redis_server import redis_command
from tests.support.sql import sql
from tests.support.waiting import eventually

BORROWED = Layout(time_bits=32, tick_ms=10_000, sequence_bits=2)
RELEASED_MIGRATIONS = {
    "0001_tables.py": "be3e374facc0f1a009a687b2be2bf9b74a2d58be22f281e070e135c1ef3cef9f",
    "0002_witnesses.py": "6287a45ee20160d7f8f167d72bdfb7d1dc2dfeb47e7ac4f354de39af71273251",
    "0003_series.py": "9cc9ed82552474393618484b992904be13b6c96eb75fe2399ca07ccd050de8c2",
    "0004_series_draw.py": "ad84af5d6c26c4e5516ec248e81d81ad7b15c33c4c9f94dc354f9177028d01f6",
}
RENAMED = {
    "leaf_alloc": "identity",
    "segment_record": "version",
    "segment_claim": "value",
    "segment_series": "revision",
    "segment_series_counter": "used",
    "segment_series_entry": "dated",
}


def counters(stored, tag):
    (found,) = (each for each in stored.facts["tag list"] if each["name"] == tag)
    return [int(row["max_id"]) for row in found["stores"]]


def assert_starts_after_the_borrowed_time(stored, issued):
    last = BORROWED.decode(int(stored.facts["last"]["/snowflake/borrowed"]))
    assert last.unix_ms > stored.facts["recorded_ms"] + 3_600_000
    assert BORROWED.decode(issued).worker == last.worker
    assert BORROWED.decode(issued).unix_ms > last.unix_ms + stored.shift_ms


@pytest.fixture(scope="module", params=FORMATS, ids="format-{}".format)
def format(request):
    return request.param


@pytest.fixture
def load(format, new_store, tmp_path):
    return lambda case, **options: Stored(format, case, new_store, tmp_path, **options)


@pytest.fixture(scope="module", params=STORES)
def stored(request, format, new_store, tmp_path_factory):
    return Stored(format, request.param, new_store, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def server(stored):
    with stored.server() as server:
        eventually(lambda: server.get("/readyz").status == 200)
        yield server
        print(server.log)


@pytest.fixture
def get(stored, server):
    def get(path, token="any"):
        return eventually(
            lambda: (
                (reply := server.get(path, headers=bearer(stored.facts["secrets"][token]))).status
                != 503
                and reply
            )
        )

    return get


def test_released_migrations_are_unchanged():
    for name, digest in RELEASED_MIGRATIONS.items():
        (path,) = [*ROOT.glob(f"migrations/**/{name}"), *ROOT.glob(f"segment_service/**/{name}")]
        assert hashlib.sha256(path.read_text("utf-8").encode()).hexdigest() == digest


@pytest.mark.parametrize("case", STORES)
def test_tags_tokens_masters_and_workers_are_listed_as_the_release_did(load, case):
    stored = load(case, with_data_files=False)
    assert_listed_as_by_the_release(stored)


def test_counters_go_on_from_where_they_stood(stored, get):
    assert get("/segment/order").ids == counters(stored, "order")
    assert get("/sequence/invoice").ids == counters(stored, "invoice")
    (counter,) = counters(stored, "striped 注")
    in_stripe = [each for each in range(counter, counter + 9) if each % 3 == 2]
    assert get(quote("/segment/striped 注") + "?count=3").ids == in_stripe
    assert get("/segment/off").json()["code"] == "disabled"


def test_marks_catch_a_counter_that_went_back(stored, get):
    issued = int(stored.facts["last"]["/segment/rewound"])
    assert counters(stored, "rewound")[0] < issued
    assert get("/segment/rewound").ids[0] > issued


def test_tokens_keep_their_scopes(stored, server, get):
    assert get("/admin/tags/order", "scoped").status == 200
    assert get("/admin/tags/invoice", "scoped").status == 403
    for token, status in (("any", 403), ("admin", 201)):
        headers = bearer(stored.facts["secrets"][token])
        assert server.post("/admin/tags", json={"name": "new"}, headers=headers).status == status


@pytest.mark.parametrize("token", ["revoked", "revoked after the dump"])
def test_revoked_tokens_stay_revoked(get, token):
    reply = get("/ulid", token)
    assert reply.status == 401
    assert "revoked" in reply.json()["detail"]


def test_codes_stand_for_the_same_ids(stored, get):
    assert {path: get(path).text for path in stored.facts["codes"]} == stored.facts["codes"]
    assert get(f"/code/links/{get('/code/links').text}").ids == counters(stored, "links")


def test_leases_are_honoured(stored, server, get):
    assert_starts_after_the_borrowed_time(stored, get("/snowflake/borrowed").ids[0])
    assert get(f"/decode/{get('/snowflake/events').text}?layout=events").json()["datacenter"] == 2
    headers = bearer(stored.facts["secrets"]["any"])
    assert server.get("/snowflake/held", headers=headers).status == 503


@pytest.mark.parametrize(
    ("kind", "name", "old", "new"),
    [
        ("snowflake", "events", "2023-01-01", "2023-01-02"),
        ("snowflake", "events", "3, worker_bits = 6", "2, worker_bits = 7"),
        ("code", "links", "2b7e", "2b7f"),
        ("code", "coupons", "length = 9", "length = 8"),
        ("code", "coupons", "base32", "base62"),
        ("code", "coupons", '"links"\nlength', '"order"\nlength'),
    ],
    ids=["epoch", "bits", "key", "length", "alphabet", "tag"],
)
def test_pins_refuse_changed_settings(load, format, kind, name, old, new):
    # A store that today's code has not served from, so that the pin can only be the release's.
    client = load("sqlite").client(settings_of(format).replace(old, new))
    with client, pytest.raises(ConfigError, match="pinned"):
        getattr(client, kind)(name).next()


@pytest.mark.parametrize("case", STORES)
def test_a_restored_dump_is_noticed_without_marks(load, case):
    stored = load(case, as_restore=True, with_data_files=False)
    last = int(stored.facts["last"]["/segment/rewound"])
    if case != "sqlite":  # a file never halts
        with stored.server() as server:
            headers = bearer(stored.facts["secrets"]["any"])
            eventually(lambda: "is halted" in server.get("/segment/rewound", headers=headers).text)
        with suppress(UnavailableError):  # for the ledger of format 2, which needs an import
            stored.run("recover", "--skip", last)
    with stored.client() as client:
        assert client.segment("rewound").next() > last


@pytest.mark.parametrize("case", STORES[:3])
def test_the_statements_of_the_releases_servers_fail(load, case):
    (url,) = load(case).urls
    for table, column in RENAMED.items():
        with pytest.raises(Exception, match=column):
            sql(url, f"UPDATE {table} SET {column} = NULL")


def test_the_scripts_of_the_releases_servers_fail(load):
    (url,) = load("redis").urls
    for key in ("segment:row:order", "segment:records", "segment:claims"):
        with pytest.raises(Exception, match="WRONGTYPE"):
            redis_command(url, "HGETALL", key)


@pytest.mark.parametrize("case", STORES[:3])
def test_the_schema_still_refuses_to_lose_a_counter(load, case):
    (url,) = load(case).urls
    with pytest.raises(Exception, match="never goes down"):
        sql(url, "UPDATE leaf_alloc SET max_id = 1 WHERE biz_tag = 'order'")
    with pytest.raises(Exception, match="forgotten counter"):
        sql(url, "DELETE FROM leaf_alloc")


def test_masters_keep_their_home_and_stripes(load):
    stored = load("masters")
    assert_listed_as_by_the_release(stored)
    with stored.client("#") as client:
        ids = client.segment("order").take(5000)
    assert len(set(ids)) == 5000
    (tag,) = stored.facts["tag list"]
    for each in ids:
        (row,) = (row for row in tag["stores"] if each % row["delta"] == row["remainder"])
        assert each >= int(row["max_id"])


@pytest.mark.parametrize("peer", ["leaf", "tinyid"])
def test_an_adopted_store_is_still_shared(load, peer):
    stored = load(peer)
    assert_listed_as_by_the_release(stored)
    with stored.client("#") as client:
        ours = client.segment("order").next()
    assert [ours] == counters(stored, "order")
    if peer == "tinyid":  # the release's trigger puts its node's next range above our ID
        sql(stored.urls[0], "UPDATE tiny_id_info SET max_id = max_id + step")
        assert sql(stored.urls[0], "SELECT max_id FROM tiny_id_info")[0][0] > ours
        sql(stored.urls[0], "UPDATE leaf_alloc SET witnessed = TRUE")
        with pytest.raises(Exception, match="segment-service"):
            sql(stored.urls[0], "UPDATE tiny_id_info SET max_id = max_id + step")
    with pytest.raises(SegmentServiceError, match=f"{peer} nodes may still use"):
        stored.run("tag", "restripe", "order", "--delta", 2)
    assert "is no longer shared" in stored.run("migrate", "--adopt", peer, "--finish")


def test_zookeepers_leases_and_the_registry_pins_are_honoured(load, format, running):
    zookeeper = running(ZooKeeper())
    stored = load("zookeeper", registry=zookeeper.url("ids"))
    with zookeeper.client() as client:
        client.create("/ids/clock", makepath=True)
        clock = client.exists("/ids/clock")
        text = stored.read("nodes.json")
        text = text.replace(stored.facts["registry identity"], f"{clock.czxid}-{clock.ctime}")
        for path, data in json.loads(text).items():
            client.ensure_path(path)
            client.set(path, data.encode())
    assert_listed_as_by_the_release(stored)
    with stored.client() as client:
        assert_starts_after_the_borrowed_time(stored, client.snowflake("borrowed").next())
    in_zookeeper = re.escape(f"in use in the registry `{zookeeper.url('ids')}`")
    with (
        stored.client(settings_of(format)) as client,
        pytest.raises(ConfigError, match=in_zookeeper),
    ):
        client.snowflake("held").next()
