import gc
import inspect
import os
import subprocess
import sys
from itertools import chain, count, islice
from pathlib import Path

import pytest

from tests.records.site import Site
from tests.simulation import run as simulation
from tests.simulation.bugs import BUGS
from tests.simulation.faults import Faults
from tests.simulation.loop import run_virtually
from tests.simulation.plan import THEMES, plan_for
from tests.simulation.rare import SCRIPTS

SEEDS = 300
MOST_SEEDS_PER_BUG = 400
OUTCOMES = {
    "rewind beyond the gap",
    "rewind with no new identity",
    "rewind with witnesses",
    "rewind to before a tag",
    "rewind to before migrate",
    "comeback: go on",
    "comeback: gap",
    "comeback: skip",
    "rewind of a series",
    "series halts",
    "series skips",
    "comeback: halt",
    "recover",
}


def run_seed(seed, trace=None):
    outcome = simulation.run_seed(seed, trace)
    gc.collect()
    return outcome


def simulate(*arguments, hash_seed="0"):
    return subprocess.run(
        [sys.executable, "-m", "tests.simulation", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
    )


def test_no_seed_breaks_a_promise_and_every_fault_occurs():
    missing = OUTCOMES | {name for name in vars(Faults) if not name.startswith("_")} - {"inject"}
    # The rarest events belong to these themes, which go on until each has occurred.
    more = (n for n in range(SEEDS, 5000) if plan_for(n).theme in ("comeback", "rewind", "witness"))
    for seed in chain(range(SEEDS), more):
        if seed >= SEEDS and not missing:
            break
        outcome = run_seed(seed)
        assert not outcome.violation, f"replay it: python -m tests.simulation --seed {seed}"
        assert outcome.ids
        missing -= outcome.events.keys()
    assert not missing


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_rare_order_of_events_shows_its_planted_bug(name):
    run_virtually(SCRIPTS[name](Site()))
    with BUGS[name].planted(), pytest.raises(AssertionError) as caught:
        run_virtually(SCRIPTS[name](Site()))
    last_line = inspect.getsource(SCRIPTS[name]).splitlines()[-1]
    assert str(caught.traceback[-1].statement).strip() == last_line.strip()


@pytest.mark.parametrize("name", [name for name in BUGS if name not in SCRIPTS])
def test_a_planted_bug_is_caught(name):
    bug = BUGS[name]
    seeds = islice((n for n in count() if bug.may_show_in(plan_for(n))), MOST_SEEDS_PER_BUG)
    with bug.planted():
        caught = next(((n, found) for n in seeds if (found := run_seed(n).violation)), None)
    assert caught, "no seed noticed"
    seed, violation = caught
    assert violation.kind in bug.caught_as, violation
    assert run_seed(seed).violation is None


def test_seeds_replay_alike_in_any_process_and_under_any_hash_seed():
    seeds = range(len(THEMES))
    here = [f"seed {seed}: {run_seed(seed).fingerprint}" for seed in reversed(seeds)][::-1]
    assert len({line.split()[-1] for line in here}) == len(seeds)
    for jobs in ("1", "2"):
        run = simulate("--seeds", str(len(seeds)), "--fingerprints", "--jobs", jobs, hash_seed=jobs)
        assert run.returncode == 0, run.stdout + run.stderr
        assert run.stdout.splitlines()[: len(seeds)] == here


def test_tracing_a_seed_does_not_change_its_course():
    for seed in range(len(THEMES)):
        events = []
        assert run_seed(seed, events.append).fingerprint == run_seed(seed).fingerprint
        assert any(" issues " in event for event in events)


def test_the_command_replays_a_failure_and_exits_with_1():
    with BUGS["off-by-one-bound"].planted():
        seed, violation = next((n, v) for n in range(50) if (v := run_seed(n).violation))
    run = simulate("--seed", str(seed), "--bug", "off-by-one-bound")
    assert run.returncode == 1
    assert f"seed {seed} fails: {violation}" in run.stdout
    assert " issues " in run.stdout
