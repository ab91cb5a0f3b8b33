"""Series against one upsert for each number, and with a million counters against a thousand."""

import json
import sys
import uuid
from pathlib import Path

import asyncpg
import uvloop
from aiohttp import web

from benchmarks.baselines import Constant, constant
from benchmarks.bench import Bench, megabytes, ratios, table
from benchmarks.loads import CONNECTIONS, SCRIPT, Run, _generate, issuing, pgbench
from tests.support.product import ROOT, create_series
from tests.support.programs import find_program
from tests.support.sql import sql

SCOPES = 1000
MANY = 1_000_000
CONFIG = """
[segment]
wait = 20

[series.order]
format = "{scope}-{YYYY}-{n:06}"
reset = "year"

[series.invoice]
format = "{scope}/{YYYY}/{n:06}"
reset = "year"
ledger = true
"""
UPSERT = """INSERT INTO counter VALUES ($1, 1)
ON CONFLICT (scope) DO UPDATE SET n = counter.n + 1 RETURNING n"""
PGBENCH = f"\\set scope random(1, {SCOPES})\n" + UPSERT.replace("$1", "'s' || :scope")


class Upserts(Constant):
    """The least that a number service can be: aiohttp, a pool, and one upsert for each request."""

    def __init__(self, store: str):
        super().__init__()
        self.store = store

    def command(self):
        return [sys.executable, "-m", "benchmarks.series", self.port, self.store]

    def spawn_options(self):
        return {"cwd": ROOT}


async def upsert_app(store: str) -> web.Application:
    async def no_reset(connection) -> None:
        """asyncpg would spend a second statement on each release."""

    pool = await asyncpg.create_pool(store, min_size=16, max_size=16, reset=no_reset)

    async def draw(request: web.Request) -> web.Response:
        return web.Response(text=str(await pool.fetchval(UPSERT, request.query["scope"])))

    app = web.Application()
    app.add_routes([web.post("/series/upsert", draw), web.get("/segment/demo", constant)])
    return app


def drawing(server, store: str, name: str, used: str = "", *, keys: bool = False):
    """A contestant. Each run checks that the counters rose by a number for every reply."""
    script = Path(__file__).with_name("series.lua")
    ours = f"series = '{name}' AND scope >= 's' AND scope < 't'"
    used = used or f"SELECT coalesce(sum(numbers_used), 0) FROM segment_series_counter WHERE {ours}"
    options = {"WRK_COMMON": SCRIPT, "WRK_SCOPES": SCOPES}

    def run(seconds: int) -> Run:
        flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
        command = [find_program("wrk", package="wrk"), *flags, f"{server.url}/series/{name}"]
        [(before,)], fresh = sql(store, used), {"WRK_KEYS": uuid.uuid4()} if keys else {}
        output, cpu = _generate(server, command, **options, **fresh)
        result, [(after,)] = json.loads(output.splitlines()[-1]), sql(store, used)
        if result["errors"] or not 0 < result["requests"] <= after - before:
            raise AssertionError(f"{name} rose by {after - before}:\n{output}\n{server.log[-999:]}")
        return Run(result["requests"], result["us"] / 1e6, cpu)

    return run


def series(bench: Bench) -> None:
    """PostgreSQL may use both cores, for every contestant."""
    store = bench.store()
    sql(store, "CREATE TABLE counter (scope text PRIMARY KEY, n bigint)")
    create_series(store, config=CONFIG)
    server = bench.serve(store, CONFIG)
    theirs = bench.contestant(Upserts(store))
    runs = bench.race(
        {
            "upsert, in SQL": pgbench(bench.postgres, store, PGBENCH),
            "upsert, over HTTP": drawing(theirs, store, "upsert", "SELECT sum(n) FROM counter"),
            "plain series": drawing(server, store, "order"),
            "ledger": drawing(server, store, "invoice", keys=True),
        }
    )
    for name, bar in (("plain series", 3), ("ledger", 1)):
        for other in ("upsert, over HTTP", "upsert, in SQL"):
            bench.at_least(f"{name} over {other}", ratios(runs[name], runs[other]), bar)


def many_counters(bench: Bench) -> None:
    """The further counters are in the very series and period that is drawn from."""
    servers, contestants = {}, {}
    for size, extra in (("thousand", 0), ("million", MANY - SCOPES)):
        create_series(store := bench.store(), config=CONFIG)
        sql(
            store,
            "INSERT INTO segment_series_counter SELECT 'order',"
            " extract(year FROM now() AT TIME ZONE 'UTC') * 10000 + 101, 'idle' || n, 1"
            f" FROM generate_series(1, {extra}) AS n",
        )
        sql(store, "VACUUM ANALYZE segment_series_counter")
        servers[size] = server = bench.serve(store, CONFIG)
        contestants[f"series, a {size}"] = drawing(server, store, "order")
        contestants[f"tag, a {size}"] = issuing(server, "/segment/demo")
    runs = bench.race(contestants)
    memory = {size: megabytes(server.pid) for size, server in servers.items()}
    table(["Counters", "Memory, MB"], ([f"a {size}", f"{mb:.0f}"] for size, mb in memory.items()))
    for what, bar in (("series", 1 / 1.2), ("tag", 0.95)):
        rates = ratios(runs[f"{what}, a million"], runs[f"{what}, a thousand"])
        bench.at_least(
            f"{what}: rate with a million counters over a thousand", rates, round(bar, 2)
        )
    growth = [memory["million"] / memory["thousand"]]
    bench.at_most("memory with a million counters over a thousand", growth, 1.2)


PARTS = {"series": series, "counters": many_counters}

if __name__ == "__main__":
    app, loop = upsert_app(sys.argv[2]), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=loop)
