"""Embedded Snowflakes and short codes, as ratios in one run.

python -m benchmarks.generators
"""

import statistics
import tempfile
import timeit
from pathlib import Path

from ffx import FF1
from snowflake import SnowflakeGenerator

from benchmarks.sdk import Ratio
from segment_service import Client, Layout
from segment_service.core.alphabet import BASE62
from tests.support.product import run_cli

CALLS = 200_000
CEILING = 1000 << Layout().sequence_bits  # IDs a second, once nothing is left to borrow
KEY = "6f1d0c5a9be34277a80c41d2e95b7f13"
CONFIG = f"""
[snowflake.cached]
cached = true

[snowflake.sustained]
cached = true
max_borrow = 0.02

[code.plain]
tag = "links"
key = "none"

[code.keyed]
tag = "links"
key = "{KEY}"
"""


def measure(rounds: int = 9) -> list[Ratio]:
    """Alternates the contestants, in an embedded client on SQLite. A bar of 0 means none."""
    with tempfile.TemporaryDirectory() as folder:
        store, config = f"sqlite:///{folder}/ids.db", Path(folder, "config.toml")
        config.write_text(f"data_dir = '{folder}'\n{CONFIG}")
        run_cli("migrate", stores=[store])
        run_cli("tag", "create", "links", "--step", "1000000", stores=[store])
        with Client(store, config=config) as client:
            return _race(client, rounds)


def _race(client: Client, rounds: int) -> list[Ratio]:
    ours = {
        "plain": client.snowflake(),
        "cached": client.snowflake("cached"),
        "sustained": client.snowflake("sustained"),
        "plain_codes": client.code("plain"),
        "keyed_codes": client.code("keyed"),
    }
    for ids in ours.values():
        if len({ids.next() for _ in range(1000)}) != 1000:
            raise AssertionError("the IDs were not real")
    names = {**ours, "theirs": SnowflakeGenerator(1), "text": BASE62.encode}
    names["ff1"] = ff1 = FF1(bytes.fromhex(KEY), alphabet=BASE62.digits)
    if ours["keyed_codes"].encode(12345) != ff1.encrypt(BASE62.encode(12345, 7)):
        raise AssertionError("the codes differ from the library's")

    def rate(statement: str, calls: int = CALLS, each: int = 1) -> float:
        return calls * each / timeit.timeit(statement, number=calls, globals=names)

    def sustained() -> float:
        ours["sustained"].take(CEILING // 10)  # uses up what it may borrow
        return rate("sustained.next()", 2 * CALLS)

    def compare(name, bar, one, other) -> Ratio:
        rates = [(one(), other()) for _ in range(rounds)]
        our_rate, their_rate = map(statistics.median, zip(*rates, strict=True))
        return Ratio(name, bar, our_rate, their_rate, [a / b for a, b in rates])

    return [
        compare(
            "snowflake().next() over snowflake-id",
            1,
            lambda: rate("plain.next()"),
            lambda: rate("next(theirs)"),
        ),
        compare(
            "cached over plain, in a burst",
            2,
            lambda: rate("cached.next()"),
            lambda: rate("plain.next()"),
        ),
        compare("cached, sustained, over the layout's ceiling", 0.95, sustained, lambda: CEILING),
        compare(
            "plain codes over keyed codes",
            0,
            lambda: rate("plain_codes.take(50_000)", 1, 50_000),
            lambda: rate("keyed_codes.take(20_000)", 1, 20_000),
        ),
        compare(
            "keyed codes in a batch over FF1 for one code at a time",
            5,
            lambda: rate("keyed_codes.take(20_000)", 1, 20_000),
            lambda: rate("[ff1.encrypt(text(n, 7)) for n in range(4000)]", 1, 4000),
        ),
    ]


def main() -> None:
    *snowflakes, codes, batches = measure()
    print(*snowflakes, batches, sep="\n")
    print(f"Short codes a second: {codes.ours:,.0f} plain, {codes.theirs:,.0f} keyed")


if __name__ == "__main__":
    main()
