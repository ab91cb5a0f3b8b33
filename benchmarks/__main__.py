"""Every benchmark, against baselines that it starts itself. It prints Markdown.

python -m benchmarks [PART ...] [--plots docs/images]
"""

import argparse
import contextlib
import os
import sys
from pathlib import Path

from benchmarks import latency, scale, throughput
from benchmarks.bench import Bench, describe_machine

PARTS = {
    "single": throughput.single,
    "no-lane": throughput.no_lane,
    "token": throughput.token,
    "sequence": throughput.sequence,
    "tail": latency.tail,
    "batches": latency.batches,
    "tags": scale.tags,
    "connections": scale.connections,
    "workers": scale.workers,
    "python": throughput.in_process,
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.split("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {' '.join(PARTS)}")
    parser.add_argument("--seconds", type=int, default=1, help="of one run (default: 1)")
    parser.add_argument("--rounds", type=int, default=7, help="runs of each (default: 7)")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="draw the plots there")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}: choose from {', '.join(PARTS)}")
    if min(options.seconds, options.rounds) < 1:
        parser.error("--seconds and --rounds must be 1 or more")
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        parser.error("it needs Linux and two cores: one for the server, one for the load")
    print(describe_machine(), flush=True)
    missed = []
    for name in options.parts or PARTS:
        print(f"\n## {name}", flush=True)
        with contextlib.ExitStack() as stack:
            bench = Bench(stack, options.seconds, options.rounds, options.plots)
            PARTS[name](bench)
            missed += bench.report_bars()
    print(f"\nBars missed: {'; '.join(missed) or 'none'}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
