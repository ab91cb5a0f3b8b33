"""What a witness costs, and whether a distant server still gets its turn."""

import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.bench import Bench, ratios
from benchmarks.loads import Run, issuing, wrk
from benchmarks.throughput import PATH
from tests.support.postgres import Postgres
from tests.support.product import Server, create_series, run_cli
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

SEQUENCE = "/sequence/demo"
LEDGER = "/series/ledger"
SERIES = '[series.plain]\nformat = "P{n}"\n[series.ledger]\nformat = "L{n}"\nledger = true\n'
FURTHER = 0.01


def _witnessed_store(bench: Bench) -> tuple[str, str]:
    store, witness = bench.postgres.database(), bench.start(Postgres()).database()
    for command in (["migrate"], ["tag", "create", "demo"]):
        run_cli(*command, "--witness", witness, stores=[store])
    return store, witness


def cost(bench: Bench) -> None:
    """The master and the witness are two PostgreSQL servers, which may use both cores."""
    store, witness = _witnessed_store(bench)
    plain, witnessed = bench.serve(bench.store()), bench.serve(store, f"witnesses = ['{witness}']")
    runs = bench.race(
        {
            "/segment": issuing(plain, PATH),
            "/segment, witness": issuing(witnessed, PATH),
            "/sequence": issuing(plain, SEQUENCE),
            "/sequence, witness": issuing(witnessed, SEQUENCE),
        }
    )
    for route, least in (("/segment", 0.95), ("/sequence", 0.4)):
        shares = ratios(runs[f"{route}, witness"], runs[route])
        bench.at_least(f"{route} with a witness over without", shares, least)
    tail = partial(wrk, path=PATH, seconds=2 * bench.seconds, connections=32, pause=1)
    tails = [
        tail(witnessed).latency_ms[99.9] / tail(plain).latency_ms[99.9] for _ in range(bench.rounds)
    ]
    bench.at_most("/segment's p99.9 with a witness over without", tails, 1.25)


def _together(servers: Sequence[Server], path: str, callers: int, seconds: int) -> list[Run]:
    """One run for each server, all at once. No server is pinned: there are more than cores."""

    def run(server: Server) -> Run:
        keys = {"keys": uuid.uuid4().hex} if path == LEDGER else {}
        return wrk(server, path, seconds, connections=callers // len(servers), **keys)

    with ThreadPoolExecutor(len(servers)) as pool:
        return list(pool.map(run, servers))


def _in_all(servers: Sequence[Server], path: str, callers: int, seconds: int) -> Run:
    runs = _together(servers, path, callers, seconds)
    requests = sum(run.requests for run in runs)
    return Run(requests, runs[0].seconds, sum(run.cpu_seconds for run in runs))


def _four(bench: Bench, store: str, config: str, count: int = 4) -> list[Server]:
    servers = [bench.start(Server(store, config=config)) for _ in range(count)]
    for server in servers:
        eventually(lambda server=server: server.get(SEQUENCE).ids)
    return servers


def one_key(bench: Bench) -> None:
    """Every request for one key is a claim, so the servers compete as hard as they can."""
    store, witness = _witnessed_store(bench)
    config = f"witnesses = ['{witness}']\n"
    create_series(store, config=config + SERIES)
    create_series(plain_store := bench.store(), config=SERIES)
    plain, witnessed = _four(bench, plain_store, ""), _four(bench, store, config)
    for name, path, count in (
        ("/sequence through four servers", SEQUENCE, 4),
        ("A plain series through four servers", "/series/plain", 4),
        ("A ledger through four servers", LEDGER, 4),
        ("A ledger through one server", LEDGER, 1),
    ):
        for callers in (8, 64):
            sides = {f"{name}, {callers} callers": plain, "with a witness": witnessed}
            without, held = bench.race(
                {side: partial(_in_all, its[:count], path, callers) for side, its in sides.items()}
            ).values()
            bench.at_least(f"{name}, {callers} callers", ratios(held, without), 0.5)


def distance(bench: Bench) -> None:
    """One of four servers is 10 ms further from the master and from the witness."""
    store, witness = _witnessed_store(bench)
    far = [bench.start(FaultProxy(url)) for url in (store, witness)]
    servers = _four(bench, store, f"witnesses = ['{witness}']", 3)
    servers += _four(bench, far[0].url, f"witnesses = ['{far[1].url}']", 1)

    def run(delay: float, callers: int) -> list[Run]:
        for proxy in far:
            proxy.delay = delay
        return _together(servers, SEQUENCE, callers, bench.seconds)

    for callers in (8, 64):
        rounds = [(run(0, callers), run(FURTHER, callers)) for _ in range(bench.rounds)]
        in_all = [sum(r.rate for r in apart) / sum(r.rate for r in near) for near, apart in rounds]
        bench.at_least(f"With one server further off, {callers} callers", in_all, 0.7)
        slowest = [apart[-1].latency_ms[99.9] / (1000 * FURTHER) for _, apart in rounds]
        bench.at_most(f"That server's p99.9, in round trips, {callers} callers", slowest, 15)


PARTS = {"witness": cost, "witness-one-key": one_key, "witness-distance": distance}
