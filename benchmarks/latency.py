"""How long a caller waits while the store is slow, or while another draws huge batches."""

import statistics
import threading
import time
from functools import partial

from benchmarks import plots
from benchmarks.bench import Bench, spread, table
from benchmarks.loads import CONNECTIONS, cores, issuing, pin, wrk
from benchmarks.throughput import PATH
from segment_service.core.segment import MAX_BATCH
from tests.support.proxy import FaultProxy

SLOWED_BY = 0.05
CODES = """
[code.plain]
tag = "demo"
key = "none"

[code.keyed]
tag = "demo"
key = "6f1d0c5a9be34277a80c41d2e95b7f13"
"""


def tail(bench: Bench) -> None:
    """Segments are held to a small fixed size, so that every run has several loads."""
    bench.seconds *= 2
    store = bench.store(step=25_000)
    pin(bench.postgres.pid, cores().load)

    def server(delay: float, threshold: float):
        proxy = bench.start(FaultProxy(store))
        started = bench.serve(proxy.url, f"[segment]\nrunway = 0\nthreshold = {threshold}")
        proxy.delay = delay
        return started

    servers = {
        "fast store": server(0, 0.1),
        "slow store": server(SLOWED_BY, 0.1),
        "slow store, no prefetch": server(SLOWED_BY, 1),
    }
    probe = partial(wrk, servers["fast store"], PATH, 1)
    peak, callers = statistics.median(probe().rate for _ in range(3)), CONNECTIONS
    for _ in range(3):  # each caller pauses for a millisecond, so their number sets the rate
        callers = max(1, round(callers * peak / 2 / probe(connections=callers, pause=1).rate))
    print(f"\nFull load is {peak:,.0f} requests a second; {callers} pausing callers make half.")
    load = {"connections": callers, "pause": 1}
    runs = bench.race({name: issuing(each, PATH, **load) for name, each in servers.items()})
    percentiles = (50, 99, 99.9)
    table(
        ["", *(f"p{each}, ms" for each in percentiles)],
        (
            [name, *(spread((run.latency_ms[p] for run in its), ".2f") for p in percentiles)]
            for name, its in runs.items()
        ),
    )
    pairs = zip(runs["slow store"], runs["fast store"], strict=True)
    slowdown = [slow.latency_ms[99.9] / fast.latency_ms[99.9] for slow, fast in pairs]
    bench.at_most("p99.9 at half load, slow store over fast", slowdown, 2)
    plots.tails(bench.plots, runs)


def batches(bench: Bench) -> None:
    """One caller draws batches back to back, while another asks for single IDs."""
    server = bench.serve(bench.store(step=10_000_000), CODES)
    kinds = ("/segment/demo", "/sequence/demo", "/snowflake", "/uuid/4", "/uuid/7", "/ulid")
    rows = []
    for path in (*kinds, "/code/plain", "/code/keyed"):
        took, stop = [], threading.Event()
        drawer = threading.Thread(target=_draw_batches, args=(server, path, stop, took))
        drawer.start()
        try:
            latency = wrk(server, PATH, 3 * bench.seconds, connections=1, pause=1).latency_ms
        finally:
            stop.set()
            drawer.join()
        rows.append([path, spread(took), f"{latency[99]:.1f}", f"{latency[100]:.1f}"])
    table(["100,000 from", "One batch, ms", "Other caller's p99, ms", "Its longest, ms"], rows)


def _draw_batches(server, path: str, stop: threading.Event, took: list[float]) -> None:
    while not stop.is_set():
        began = time.perf_counter()
        reply = server.get(f"{path}?count={MAX_BATCH}")
        ms = 1000 * (time.perf_counter() - began)
        if reply.text.count("\n") != MAX_BATCH - 1:
            took.clear()  # so that the report fails too
            raise AssertionError(f"{path}: {reply.status} {reply.text[:200]}")
        took.append(ms)


PARTS = {"tail": tail, "batches": batches}
