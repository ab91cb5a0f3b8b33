"""What many tags, many connections and several workers cost."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil

from benchmarks.bench import Bench, megabytes, ratios, spread, table
from benchmarks.loads import (
    CONNECTIONS,
    allow_many_files,
    check_distinct,
    cores,
    cpu_seconds,
    issuing,
    pin,
    wrk,
)
from benchmarks.throughput import PATH
from tests.server.raw import ask, connect, message, read_reply
from tests.support.product import LAUNCHER, Server, run_cli
from tests.support.sql import sql
from tests.support.waiting import eventually

IDLE_SECONDS = 10
SLICES = 10
AT_ONCE, IN_TURN = 10_000, 500
# Copies of a row that `tag create` made, since running that 100,000 times would take hours.
NEW_TAGS = """
    INSERT INTO leaf_alloc
    SELECT (json_populate_record(tag, json_build_object('biz_tag', 'tag-' || n))).*
    FROM leaf_alloc tag, generate_series(1, {count}) n
"""


def tags(bench: Bench) -> None:
    """Every tag is loaded, and the requests go round them all."""
    few, some, many = counts = (1, 10_000, 100_000)
    servers, start_seconds = {}, {}
    for count in counts:
        sql(store := bench.store(step=10_000), NEW_TAGS.format(count=count))
        began = time.perf_counter()
        servers[count] = bench.serve(store)
        start_seconds[count] = time.perf_counter() - began
    # In alternating slices, since one long run each would mostly compare the machine's moods.
    slices = [{n: _load_slice(servers[n], n, part) for n in counts} for part in range(SLICES)]
    load_seconds = {n: sum(each[n] for each in slices) for n in counts}
    runs = bench.race(
        {f"Tags: {n:,}": partial(wrk, servers[n], "/segment/tag-", tags=n) for n in counts}
    )
    before = {n: cpu_seconds(servers[n].pid) for n in counts}
    time.sleep(IDLE_SECONDS)
    idle = {n: 100 * (cpu_seconds(servers[n].pid) - before[n]) / IDLE_SECONDS for n in counts}
    memory = {n: megabytes(servers[n].pid) for n in counts}
    columns = {
        "Start, s": start_seconds,
        "First load of all, s": load_seconds,
        "Memory, MB": memory,
        "Idle, % of a core": idle,
    }
    rows = ([f"{n:,}", *(f"{column[n]:.1f}" for column in columns.values())] for n in counts)
    table(["Tags", *columns], rows)
    at_few, at_some, at_many = runs.values()
    bench.at_least("10,000 tags over one, rate", ratios(at_some, at_few), 0.8)
    name = "100,000 tags, the CPU of one tag over theirs"
    bench.at_least(name, ratios(at_few, at_many, "cpu_us"), 0.8)
    bench.at_most("10,000 tags, memory in MB", [memory[some]], 150)
    bench.at_most("10,000 tags, idle, % of a core", [idle[some]], 3)
    for what, growth in {
        "CPU per request": ratios(at_many, at_some, "cpu_us"),
        "time to start": [start_seconds[many] / start_seconds[some]],
        "time to load": [each[many] / each[some] for each in slices],
        "memory": [memory[many] / memory[some]],
    }.items():
        bench.at_most(f"100,000 tags over 10,000, {what}", growth, many / some)
    print(f"\nEach tag adds {1000 * (memory[many] - memory[few]) / many:.1f} kB.")


def _load_slice(server, count: int, part: int) -> float:
    numbers = range(1 + part, count + 1, SLICES)

    def load(first: int) -> None:
        with connect(server) as peer:
            _need_success([ask(peer, message(f"/segment/tag-{n}")) for n in numbers[first::16]])

    eventually(lambda: server.get(f"/segment/tag-{count}").status == 200, 300)
    began = time.perf_counter()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(load, range(16)))
    return time.perf_counter() - began


def first_load(bench: Bench) -> None:
    """A server that has just started is asked for every tag at once."""
    allow_many_files()
    loads = {"At once": (LAUNCHER, _ask_at_once), "One after another": (LAUNCHER, _ask_in_turn)}
    if bench.release:
        loads["At once, the release"] = ([bench.release], _ask_at_once)
    stores = {name: bench.postgres.database() for name in loads}
    for name, (launcher, _) in loads.items():
        for command in (["migrate"], ["tag", "create", "demo"]):
            run_cli(*command, stores=[stores[name]], launcher=launcher)
        sql(stores[name], NEW_TAGS.format(count=AT_ONCE))
    times = {name: [] for name in loads}
    for _ in range(min(bench.rounds, 3)):
        for name, (launcher, load) in loads.items():
            # Another version may need longer than callers wait by default.
            config = None if launcher is LAUNCHER else "[segment]\nwait = 120"
            with Server(stores[name], launcher=launcher, config=config) as server:
                pin(server.pid, cores().server)
                eventually(lambda server=server: server.get(PATH).status == 200)
                times[name].append(1000 * load(server))
    table(["Asked for", "ms a tag"], ([name, spread(its, ".3f")] for name, its in times.items()))
    for baseline, bar in (("One after another", 5), ("At once, the release", 0.9)):
        if baseline in times:
            gains = [old / new for old, new in zip(times[baseline], times["At once"], strict=True)]
            bench.at_least(f"First load, the time of {baseline!r} over 'At once'", gains, bar)


def _ask_at_once(server) -> float:
    """Seconds for each tag. Each has a connection of its own, opened beforehand."""
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(connect(server)) for _ in range(AT_ONCE)]
        time.sleep(1)  # until the server has taken them all
        began = time.perf_counter()
        for number, peer in enumerate(peers, 1):
            peer.sendall(message(f"/segment/tag-{number}"))
        _need_success([read_reply(peer) for peer in peers])
        return (time.perf_counter() - began) / AT_ONCE


def _ask_in_turn(server) -> float:
    """Seconds for each tag, when no two loads can share a statement."""
    with connect(server) as peer:
        began = time.perf_counter()
        _need_success([ask(peer, message(f"/segment/tag-{n + 1}")) for n in range(IN_TURN)])
        return (time.perf_counter() - began) / IN_TURN


def _need_success(replies) -> None:
    if failed := [reply for reply in replies if reply.status != 200]:
        raise AssertionError(f"{len(failed)} first loads failed, such as {failed[0]}")


def connections(bench: Bench) -> None:
    some, many = counts = (500, 5000)
    server = bench.serve(bench.store(step=10_000_000))
    wrk(server, PATH, 1)
    empty, memory = megabytes(server.pid), {}
    with contextlib.ExitStack() as stack:
        for number in range(1, many + 1):
            ask(stack.enter_context(connect(server)))
            if number in counts:
                memory[number] = megabytes(server.pid)
    runs = bench.race(
        {f"{n:,} connections": issuing(server, PATH, connections=n) for n in (CONNECTIONS, *counts)}
    )
    print(f"\nEach connection adds {1000 * (memory[many] - empty) / many:.1f} kB.")
    _, at_some, at_many = runs.values()
    for what, growth in {
        "CPU per request": ratios(at_many, at_some, "cpu_us"),
        "memory": [memory[many] / memory[some]],
    }.items():
        bench.at_most(f"5,000 connections over 500, {what}", growth, many / some)


def workers(bench: Bench) -> None:
    """The workers share one core, so this shows their overhead and spread, not a higher rate."""
    store = bench.store(step=10_000_000)
    one, four = bench.serve(store), bench.serve(store, "workers = 4")
    check_distinct(four, PATH)
    parent = psutil.Process(four.pid)
    before = {each.pid: cpu_seconds(each.pid) for each in parent.children()}
    bench.race({"1 process": partial(wrk, one, PATH), "4 workers": partial(wrk, four, PATH)})
    spent = [cpu_seconds(pid) - seconds for pid, seconds in before.items()]
    print(f"\nShares of the CPU time: {', '.join(f'{each / sum(spent):.1%}' for each in spent)}.")
    bench.at_most("Busiest worker over the idlest", [max(spent) / min(spent)], 1.25)

    began = sum(parent.cpu_times()[:2])
    alone, dealt = (wrk(each, PATH, 1, headers=["Connection: close"]) for each in (one, four))
    dealing = 1e6 * (sum(parent.cpu_times()[:2]) - began) / dealt.requests
    print(
        f"\nA new connection for each request costs {alone.cpu_us:.0f} µs in one process, and "
        f"{dealt.cpu_us:.0f} µs with workers, of which {dealing:.0f} µs is the parent's."
    )


PARTS = {"tags": tags, "first-load": first_load, "connections": connections, "workers": workers}
