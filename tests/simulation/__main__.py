"""`python -m tests.simulation`: run many seeds, or replay one."""

import gc
import sys
import time
import traceback
from collections import Counter
from contextlib import nullcontext

import click

from tests.simulation.bugs import BUGS
from tests.simulation.run import run_seed


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=300, help="How many to run.")
@click.option("--first", type=click.IntRange(0), default=0, help="The seed to begin with.")
@click.option("--seed", type=click.IntRange(0), help="Replay this one, and print every event.")
@click.option("--bug", type=click.Choice(list(BUGS)), help="Plant this bug first.")
@click.option("--fingerprints", is_flag=True, help="Print a digest of each run's course.")
def main(seeds, first, seed, bug, fingerprints):
    """Run the simulation. The exit status is 1 if any seed fails."""
    gc.freeze()
    gc.disable()  # a run's objects all live until it ends
    chosen = range(first, first + seeds) if seed is None else [seed]
    failed = ids = seconds = 0
    faults = Counter()
    with BUGS[bug].planted() if bug else nullcontext():
        for each in chosen:
            outcome = run_seed(each, None if seed is None else click.echo)
            ids, seconds = ids + outcome.ids, seconds + outcome.seconds
            faults += outcome.faults
            gc.collect()
            if fingerprints:
                click.echo(f"seed {each}: {outcome.fingerprint}")
            if outcome.violation:
                failed += 1
                click.echo(f"seed {each} fails: {outcome.violation}")
    if seed is not None:
        if outcome.violation and outcome.violation.__cause__:
            traceback.print_exception(outcome.violation.__cause__)
    else:
        click.echo("faults: " + ", ".join(f"{n:,} {kind}" for kind, n in sorted(faults.items())))
        click.echo(f"{ids:,} IDs in {seconds:,.0f} virtual s, {time.process_time():.0f} s of CPU")
    click.echo(f"{len(chosen) - failed:,} of {len(chosen):,} seeds passed")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
