"""The SDK against a real server, refills included, as ratios in one run.

python -m benchmarks.sdk
"""

import asyncio
import contextlib
import http.client
import secrets
import statistics
import time
import timeit
from functools import partial
from typing import NamedTuple

import uuid_utils

from benchmarks.bench import Bench, spread, table
from segment_service import AsyncClient, Client, Codec
from tests.support.product import Server

CALLS = 500_000
BATCH = 100_000
TURN = 20  # remote calls in a row, before the next contestant's


class Ratio(NamedTuple):
    """Rates are IDs a second. `ratios` holds ours over theirs, for each round."""

    name: str
    bar: float
    ours: float
    theirs: float
    ratios: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.ratios)

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.median:.2f} times ({min(self.ratios):.2f} to"
            f" {max(self.ratios):.2f}; the bar is {self.bar}),"
            f" {self.ours / 1e6:.1f} against {self.theirs / 1e6:.1f} million IDs a second"
        )


def measure(url: str, tag: str = "demo", rounds: int = 9) -> list[Ratio]:
    """Alternates the contestants. The first round includes the client's cold start."""
    with Client(url) as client:
        ids = client.segment(tag)
        names = {"ids": ids, "uuid_utils": uuid_utils}

        def compare(ours: str, theirs: str, calls: int, each: int, bar: float) -> Ratio:
            rates = [
                [calls * each / timeit.timeit(it, number=calls, globals=names) for it in pair]
                for pair in [(ours, theirs)] * rounds
            ]
            our_rate, their_rate = map(statistics.median, zip(*rates, strict=True))
            ratios = [one / other for one, other in rates]
            return Ratio(f"{ours} over {theirs}", bar, our_rate, their_rate, ratios)

        results = [
            compare("ids.next()", "uuid_utils.uuid7()", CALLS, 1, 1.5),
            compare(f"ids.take({BATCH})", f"list(range({BATCH}))", 50, BATCH, 0.5),
        ]
        sample = [ids.next() for _ in range(BATCH)] + ids.take(BATCH)
    if len(set(sample)) != 2 * BATCH or min(sample) < rounds * (CALLS + 50 * BATCH):
        raise AssertionError("the IDs were not real")
    return results


def waste(url: str, tag: str = "demo") -> int:
    """How many IDs a client that draws one leaves unused."""
    firsts = []
    for _ in range(2):
        with Client(url) as client:
            firsts.append(client.segment(tag).next())
    return firsts[1] - firsts[0] - 1


def remote_call(bench: Bench) -> None:
    """One ID that needs a server, against the same route through a keep-alive `http.client`."""
    server = bench.serve(bench.store())
    rows = []
    for key in ("snowflake/default", "sequence/demo"):
        rounds = [_call_costs(server, key, bench.seconds) for _ in range(bench.rounds + 1)][1:]
        rows.append([key, *(spread(each) for each in zip(*rounds, strict=True))])
        bench.at_most(f"Client, {key}, over http.client", [r[1] / r[0] for r in rounds], 1.3)
        bench.at_most(f"AsyncClient, {key}, over http.client", [r[2] / r[0] for r in rounds], 1.3)
    table(["µs a call", "http.client", "Client", "AsyncClient"], rows)


def _call_costs(server: Server, key: str, seconds: float) -> list[float]:
    """The contestants take short turns, so that a slow spell falls on all of them."""
    plain = http.client.HTTPConnection("127.0.0.1", server.port)
    client, async_client = Client(server.url), AsyncClient(server.url)
    ids, async_ids = client.generator(key), async_client.generator(key)

    def by_hand() -> int:
        plain.request("GET", f"/{key}")
        return int(plain.getresponse().read())

    async def turn(contestant: int) -> list[int]:
        if contestant == 2:
            return [await async_ids.next() for _ in range(TURN)]
        draw = ids.next if contestant else by_hand
        return [draw() for _ in range(TURN)]

    async def race() -> list[float]:
        spent, drawn = [[], [], []], []
        while sum(map(sum, spent)) < 3 * seconds:
            for contestant, times in enumerate(spent):
                began = time.perf_counter()
                drawn += await turn(contestant)
                times.append(time.perf_counter() - began)
        await async_client.close()
        if len(set(drawn)) != len(drawn):
            raise AssertionError("the IDs were not real")
        return [statistics.median(times) / TURN * 1e6 for times in spent]

    with client, contextlib.closing(plain):
        return asyncio.run(race())


def public_ids(bench: Bench) -> None:
    """A page of 100 codes: in 100 requests, in one, and in none."""
    key, ids = secrets.token_hex(16), list(range(100))
    server = bench.serve(bench.store(), f'[code.users]\ntag = "demo"\nkey = "{key}"')
    with Client(server.url) as client:
        users = client.code("users")
        ways = {
            "100 calls of encode": lambda: [users.encode(id) for id in ids],
            "encode_many": partial(users.encode_many, ids),
            "Codec.encode_many": partial(Codec(key=key).encode_many, ids),
        }
        if len({tuple(way()) for way in ways.values()}) != 1:
            raise AssertionError("the codes differ")
        rounds = [[timeit.timeit(way, number=5) / 5 for way in ways.values()] for _ in range(15)]
    times = (spread((1000 * each for each in its), ".2f") for its in zip(*rounds, strict=True))
    table(["A page of 100", "Milliseconds"], zip(ways, times, strict=True))
    bench.at_most("encode_many over 100 calls", [many / calls for calls, many, _ in rounds], 0.1)


PARTS = {"remote-call": remote_call, "public-ids": public_ids}


def main() -> None:
    with Server() as server:
        print(f"A script that draws one ID wastes {waste(server.url)}")
        for ratio in measure(server.url):
            print(ratio)


if __name__ == "__main__":
    main()
