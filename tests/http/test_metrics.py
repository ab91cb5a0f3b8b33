import re
import subprocess
from math import inf

import psutil

from tests.http.stocked import QUICK, REWIND, scrape, stock
from tests.support.product import ROOT
from tests.support.programs import find_program
from tests.support.proxy import FaultProxy
from tests.support.sql import sql
from tests.support.waiting import eventually

# Those that only a server with series, tokens or a Redis port has.
OPTIONAL = {
    "segment_token_ids_total",
    *("segment_series_issued_total", "segment_series_padding_used_ratio"),
    *("segment_series_replayed_total", "segment_series_voided_total", "segment_series_halted"),
    *("segment_resp_connections", "segment_resp_errors_total"),
}


def test_metrics_count_what_was_issued_and_nothing_that_was_not(serve, sqlite_url):
    stock(sqlite_url, order={"ceiling": 4004, "rewind_gap": 10}, invoice={}, idle={})
    sql(sqlite_url, "INSERT INTO leaf_alloc (biz_tag, step) VALUES ('a\"\\\n} 1', 1000)")
    server = serve(sqlite_url)
    for path in ("segment/order?count=20", "segment/order", "sequence/invoice?count=3"):
        assert server.get(f"/{path}").status == 200
    server.post("/segment/order/lease?count=9")
    server.get("/snowflake?count=7")
    eventually(lambda: server.get("/segment/a%22%5C%0A%7D%201").status == 200)
    for route in ("segment", "sequence", "snowflake", "code", "admin/tags"):
        assert server.get(f"/{route}/misspelt").status == 404

    found = scrape(server)
    assert found["segment_ids_issued_total", "order"] == 30
    assert found["segment_buffered_ids", "order"] == 970
    assert 0 < found["segment_buffered_seconds", "order"] <= inf
    assert found["segment_waits_total", "order"] == 1
    assert found["segment_headroom_ids", "order"] == 3003
    assert found["segment_ceiling_used_ratio", "order"] == 0.25
    assert found["segment_sequence_ids_issued_total", "invoice"] == 3
    assert found["segment_snowflake_ids_issued_total", "default"] == 7
    assert found["segment_snowflake_lease_seconds", "default"] > 60
    assert found["segment_load_duration_seconds_count"] == 2
    tags = {key[1] for key in found if key[0] == "segment_ids_issued_total"}
    assert tags == {"order", "invoice", 'a"\\\n} 1'}

    text = server.get("/metrics").text
    assert "misspelt" not in text
    promtool = find_program("promtool", package="prometheus")
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    names = set(re.findall(r"^# TYPE (segment_\w+)", text, re.MULTILINE))
    manual, rules = ((ROOT / p).read_text() for p in ("docs/monitoring.md", "config/alerts.yaml"))
    names |= OPTIONAL
    assert names == set(re.findall(r"`(segment_\w+)", manual))
    assert names >= set(re.findall(r"segment_\w+", rules))


def test_an_outage_and_a_rewind_show_in_metrics_and_once_in_the_log(serve, running, postgres_url):
    stock(postgres_url, order={})
    proxy = running(FaultProxy(postgres_url))
    server = serve(proxy.url, config=QUICK)
    (store,) = [key[1] for key in scrape(server) if key[0] == "segment_store_up"]
    server.get("/segment/order")
    proxy.cut()
    assert server.get("/segment/order?count=1000").status == 503
    server.get("/segment/order?count=999")
    eventually(lambda: scrape(server)["segment_load_failures_total", "order"] >= 4)
    eventually(lambda: scrape(server)["segment_snowflake_failing", "default"])
    found = scrape(server)
    assert (found["segment_store_up", store], found["segment_ready"]) == (0, 0)
    assert found["segment_buffered_seconds", "order"] == 0
    assert server.log.count("WARNING") <= 3  # the watch, the loads and the worker lease

    sql(postgres_url, REWIND)
    proxy.heal()
    eventually(lambda: scrape(server)["segment_store_rewinds_total", store] == 1)
    assert scrape(server)["segment_store_last_rewind_timestamp_seconds", store] > 0
    eventually(lambda: scrape(server)["segment_store_up", store])


def test_one_scrape_covers_all_the_workers(serve, sqlite_url):
    stock(sqlite_url, order={})
    server = serve(sqlite_url, args=["--workers", "2"])
    for _ in range(40):
        assert len(server.get("/segment/order?count=2").ids) == 2

    def all_counted():
        found, page = scrape(server), server.get("/dashboard.json").json()
        assert (found["segment_workers"], found["segment_ids_issued_total", "order"]) == (2, 80)
        assert (len(page["leases"]), page["tags"][0]["issued"]) == (2, "80")
        return True

    eventually(all_counted)

    def counters():
        found = scrape(server)
        names = {key: key if isinstance(key, str) else key[0] for key in found}
        kept = {key: found[key] for key in found if names[key].endswith(("_total", "_count"))}
        return found["segment_workers"], kept

    _, before = counters()
    psutil.Process(server.pid).children()[0].kill()
    for workers in (1, 2):
        eventually(lambda n=workers: counters()[0] == n, ignoring=(OSError, AssertionError))
        _, after = counters()
        assert [key for key in before if after[key] < before[key]] == []
        assert after["segment_ids_issued_total", "order"] == 80


def test_an_idle_tag_has_series_only_near_its_ceiling(serve, sqlite_url):
    full = {"start": 930, "ceiling": 1000}
    stock(sqlite_url, full=full, off=full, spent={"ceiling": 9}, roomy={"ceiling": 1000})
    sql(sqlite_url, "UPDATE leaf_alloc SET max_id = 9 WHERE biz_tag = 'spent'")
    sql(sqlite_url, "UPDATE leaf_alloc SET disabled = true WHERE biz_tag = 'off'")
    found = scrape(serve(sqlite_url))
    assert {key: found[key] for key in found if key[-1] in ("full", "off", "spent", "roomy")} == {
        ("segment_ceiling_used_ratio", "full"): 0.93,
        ("segment_headroom_ids", "full"): 70,
        ("segment_ceiling_used_ratio", "spent"): 1,
        ("segment_headroom_ids", "spent"): 0,
    }
    assert found["segment_tags_blocked"] == 1
