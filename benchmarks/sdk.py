"""The SDK against a real server, refills included, as ratios in one run.

python -m benchmarks.sdk
"""

import statistics
import timeit
from typing import NamedTuple

import uuid_utils

from segment_service import Client
from tests.support.product import Server

CALLS = 500_000
BATCH = 100_000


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


def main() -> None:
    with Server() as server:
        print(f"A script that draws one ID wastes {waste(server.url)}")
        for ratio in measure(server.url):
            print(ratio)


if __name__ == "__main__":
    main()
