"""What listing 100,000 tags costs a server's other callers, and its memory."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bench import Bench, megabytes, spread, table
from benchmarks.loads import cores, pin, wrk
from segment_service.frontends.http.dashboard.data import PAGE_SIZE
from tests.support.sql import sql

TAGS = 100_000
PATH = "/segment/demo"
NEW_TAGS = f"""
    INSERT INTO leaf_alloc (biz_tag, max_id, step, ceiling, description, state, masters, term)
    SELECT 'tenant-' || md5(n::text), 1 + n * 7919::bigint % 2000000000, 1000, 2147483648,
        'Orders of tenant ' || n, state, masters, term
    FROM leaf_alloc, generate_series(1, {TAGS - 1}) n
"""
LISTS = {
    "/dashboard.json": PAGE_SIZE,
    "/admin/tags": TAGS,
    "/admin/tags?sort=used": TAGS,
    "/admin/tags?sort=used&limit=100": 100,
}


def listing(bench: Bench) -> None:
    """One caller asks for an ID every millisecond, while another lists the tags."""
    store = bench.store(step=10_000_000)
    sql(store, NEW_TAGS)
    pin(bench.postgres.pid, cores().load)
    server = bench.serve(store)
    quiet = wrk(server, PATH, 5, connections=1, pause=1).latency_ms
    # Taken once, since memory that one list leaves behind would hide in the next one's start.
    before = megabytes(server.pid)
    rows = [["No list", "", f"{quiet[99]:.1f}", f"{quiet[100]:.1f}", ""]]
    for name, count in LISTS.items():
        runs = [_list_beside_ids(server, name, count) for _ in range(min(bench.rounds, 3))]
        seconds, p99, longest, peaks = zip(*runs, strict=True)
        added = max(peaks) - before
        rows.append(
            [name, *(spread(each, ".1f") for each in (seconds, p99, longest)), f"{added:.1f}"]
        )
        bench.at_most(f"{name}: the longest wait for an ID, ms", list(longest), 50)
        bench.at_most(f"{name}: memory added, MB", [added], 30)
    table(
        [f"{TAGS:,} tags", "One list, s", "An ID's p99, ms", "Its longest, ms", "Added, MB"], rows
    )


def _list_beside_ids(server, path: str, count: int) -> tuple[float, float, float, float]:
    lists = []
    ids = wrk(
        server, PATH, 150, connections=1, pause=1, during=lambda: lists.append(_list(server, path))
    )
    [(seconds, peak, body)] = lists
    tags = json.loads(body)
    if len({tag["name"] for tag in (tags["tags"] if isinstance(tags, dict) else tags)}) != count:
        raise AssertionError(f"{path} does not list {count} tags")
    return seconds, ids.latency_ms[99], ids.latency_ms[100], peak


def _list(server, path: str) -> tuple[float, float, str]:
    """The seconds that it took, the server's peak in MB, and the body."""
    sizes, done = [megabytes(server.pid)], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(megabytes(server.pid))

    began = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            reply = server.get(path, timeout=120)
        finally:
            done.set()
    if reply.status != 200:
        raise AssertionError(f"{path}: {reply.status} {reply.text[:200]}")
    return time.perf_counter() - began, max(sizes), reply.text


PARTS = {"listing": listing}
