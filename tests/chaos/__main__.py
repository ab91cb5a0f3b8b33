"""Start real stores and servers, inject faults under load, record every ID, and give a verdict."""

import argparse
import secrets
import sys
import time

from tests.chaos.storm import Storm
from tests.faults.cluster import Cluster
from tests.faults.scenarios import SCENARIOS, play
from tests.support.containers import LOCAL

MOST_IDS = 15_000_000  # the recorder keeps every ID in memory


def parse(arguments):
    parser = argparse.ArgumentParser(
        "python -m tests.chaos",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**6), help="chooses the faults")
    add("--duration", type=float, default=60, help="seconds of faults, at least")
    add("--ids", type=int, default=0, help="IDs to issue, at least")
    add("--rounds", type=int, default=0, help="rounds of faults, at least")
    add("--masters", nargs="+", choices=LOCAL, default=list(LOCAL), help="two or more")
    add("--servers", type=int, default=3, help="server processes")
    add("--step", type=int, default=300, help="the width of every segment")
    add("--hold", type=float, default=7, help="seconds that a fault may last")
    add("--wait", type=float, default=2, help="the servers' segment.wait")
    add("--no-rewinds", action="store_true", help="outages only")
    add("--unguarded", action="store_true", help="take the rewind guard out, to see IDs repeat")
    add("--scenario", nargs="+", choices=[*SCENARIOS, "all"], help="in place of random faults")
    add("--segments", type=int, default=20, help="how many each server loses in a scenario")
    options = parser.parse_args(arguments)
    if len(options.masters) < 2:
        parser.error("--masters takes two or more, since one is always left alone")
    if min(options.servers, options.step, options.segments) < 1:
        parser.error("--servers, --step and --segments must be 1 or more")
    if options.ids > MOST_IDS:
        parser.error(f"--ids can be {MOST_IDS:,} at most")
    return options


def new_cluster(options, **settings) -> Cluster:
    return Cluster(
        size=options.servers,
        step=options.step,
        segments=options.segments if options.scenario else 3,
        guarded=not options.unguarded,
        settings={"wait": options.wait} | settings,
    )


def run_storm(options) -> bool:
    print(f"seed {options.seed}: {options.servers} servers on {', '.join(options.masters)}")
    with new_cluster(options, watch_interval=1) as cluster:
        storm = Storm(cluster, options.masters, options.seed, rewinds=not options.no_rewinds)
        finished = finishes(
            cluster, lambda: storm.run(options.duration, options.ids, options.rounds, options.hold)
        )
        errors = storm.errors_from_live_servers()
        print("faults:", ", ".join(f"{name} {n}" for name, n in sorted(storm.faults.items())))
        print(f"errors from live servers: {len(errors)}", *errors[:5], sep="\n  ")
        return report("storm", cluster) and finished and not errors


def run_scenario(name, options) -> bool:
    with new_cluster(options, watch_interval=1, rewind_grace=5) as cluster:  # the defaults
        finished = finishes(cluster, lambda: play(name, cluster))
        return report(name, cluster) and finished


def finishes(cluster, run) -> bool:
    try:
        run()
    except AssertionError as error:
        print(f"{cluster.logs()}\nservice did not go on: {error}")
        if cluster.load is None:
            raise
        cluster.load.stop()
        return False
    return True


def report(name, cluster) -> bool:
    load = cluster.load
    duplicates = load.duplicates()
    refused = [error for error in load.errors if error.status]
    print(
        f"{name}: {load.count():,} IDs, {len(duplicates):,} repeated, "
        f"{len(cluster.alarms())} alarms, {len(refused)} requests refused, "
        f"slowest answer {max(caller.slowest for caller in load.callers):.2f} s"
    )
    return not duplicates


def main(arguments=None) -> int:
    options = parse(arguments)
    began = time.monotonic()
    if options.scenario:
        names = SCENARIOS if "all" in options.scenario else options.scenario
        results = [run_scenario(name, options) for name in names]
    else:
        results = [run_storm(options)]
    print(f"{'PASS' if all(results) else 'FAIL'} after {time.monotonic() - began:.0f} s")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
