"""What a switchover of Patroni costs callers. Needs Patroni, etcd and HAProxy."""

import threading
import time

from benchmarks.bench import Bench, spread, table
from tests.clusters.test_patroni import running, takes_writes
from tests.clusters.traffic import BUFFERED


def _switch_over(witness: str | None) -> tuple[float, int, int]:
    """The seconds from the database's return to that of /sequence, and the harm done."""
    with running("proxy", witness) as (cluster, traffic):
        (switching := threading.Thread(target=cluster.switch_over)).start()
        for wanted in (False, True):
            while takes_writes(traffic.url) != wanted:
                time.sleep(0.05)
        back = time.monotonic()
        switching.join()
        traffic.flows()
        errors = sum(len(traffic.errors[kind]) for kind in BUFFERED)
        return (
            traffic.back_at("sequence") - back,
            errors,
            sum(map(traffic.gaps, ("parcel", "invoice"))),
        )


def switchover(bench: Bench) -> None:
    alone = [_switch_over(None) for _ in range(bench.rounds)]
    witnessed = [_switch_over(bench.postgres.database()) for _ in range(bench.rounds)]
    sides = {"no witness": alone, "a witness": witnessed}
    rows = ([name, spread((run[0] for run in runs), ".1f")] for name, runs in sides.items())
    table(["A switchover with", "Seconds until /sequence follows the database"], rows)
    for name, runs in sides.items():
        bench.at_most(f"Those seconds, with {name}", [run[0] for run in runs], 3)
    more = [one[0] - other[0] for one, other in zip(alone, witnessed, strict=True)]
    bench.at_most("Seconds more with no witness", more, 2)
    bench.at_most("Errors for tags and Snowflakes", [sum(run[1] for run in alone + witnessed)], 0)
    bench.at_most("Numbers that series left out", [sum(run[2] for run in alone + witnessed)], 0)


PARTS = {"switchover": switchover}
