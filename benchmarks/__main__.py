"""Every benchmark, against baselines that it starts itself. It prints Markdown.

python -m benchmarks [PART ...] [--plots docs/images]

To add a part, add a module with `PARTS = {"name": function}`. The function takes a `Bench`.
"""

import argparse
import contextlib
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.bench import Bench, describe_machine


def find_parts() -> dict[str, Callable[[Bench], None]]:
    """Merges the `PARTS` of every module in this folder."""
    parts = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            found = getattr(importlib.import_module(f"benchmarks.{module.name}"), "PARTS", {})
            if taken := found.keys() & parts.keys():
                raise ValueError(f"{module.name}.py reuses the name of the part {min(taken)!r}")
            parts |= found
    return parts


def main() -> int:
    parts = find_parts()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.split("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {' '.join(parts)}")
    parser.add_argument("--seconds", type=int, default=1, help="of one run (default: 1)")
    parser.add_argument("--rounds", type=int, default=7, help="runs of each (default: 7)")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="draw the plots there")
    parser.add_argument("--release", metavar="PROGRAM", help="an earlier segment-service")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}: choose from {', '.join(parts)}")
    if min(options.seconds, options.rounds) < 1:
        parser.error("--seconds and --rounds must be 1 or more")
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        parser.error("it needs Linux and two cores: one for the server, one for the load")
    print(describe_machine(), flush=True)
    missed = []
    for name in options.parts or parts:
        print(f"\n## {name}", flush=True)
        with contextlib.ExitStack() as stack:
            bench = Bench(stack, options.seconds, options.rounds, options.plots, options.release)
            parts[name](bench)
            missed += bench.report_bars()
    print(f"\nBars missed: {'; '.join(missed) or 'none'}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
