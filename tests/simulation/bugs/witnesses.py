"""Bugs in the rules for witnesses."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from segment_service.cluster import reserving
from segment_service.cluster.reconcile import Reconciler
from segment_service.errors import UnavailableError
from segment_service.safety import claims, rules
from segment_service.safety.witness import Witness, WitnessSet
from segment_service.safety.witnesses import Witnesses
from segment_service.stores.base import STORE_KEY

from .planting import bug, plans

_TWO_PRIMARIES = plans("witness", "split", witnesses=1, masters=1)


@bug(claims, "admits", "duplicate order", _TWO_PRIMARIES)
def claim_compares_only_the_end(real, slots, earlier, span):
    return real(slots, earlier, span._replace(start=span.stop - 1))


@bug(Witness, "fill", "claim duplicate", plans("forgetful", "lag", witnesses=3))
async def a_hole_outlives_a_restart(real, witness, raises, *rest):
    """A fill raises only what is below the end, and so leaves the holes."""
    ends = await witness.read(list(raises))
    await real(witness, {n: up for n, up in raises.items() if up(ends[n]) != ends[n]}, *rest)


@bug(Witnesses, "ends", "order", plans("witness", "split", witnesses=1, sequences=0.3))
async def sequence_reserves_below_the_end(real, witnesses, rows, ordered=False):
    return [0] * len(rows) if ordered else await real(witnesses, rows)


@bug(reserving, "claim", "claim duplicate", _TWO_PRIMARIES)
async def range_used_before_its_claim(real, master, *rest):
    async def claim():
        with suppress(UnavailableError):
            await real(master, *rest)

    master.claiming = asyncio.create_task(claim())
    return True


@bug(WitnessSet, "majority", "claim duplicate", plans("forgetful", witnesses=3))
def minority_counts_as_a_majority(real, witnesses):
    return max(1, len(witnesses.members) // 2)


@bug(Witness, "handshake", "claim duplicate", plans("forgetful", witnesses=1))
async def wiped_witness_votes(real, witness):
    uuid, seal = witness.uuid, witness.seal
    await real(witness)
    if seal and not witness.seal:
        await witness.store.put(STORE_KEY, {"uuid": uuid}, None)
        await witness.reseal(**vars(seal))
        await real(witness)


@bug(claims, "_meet", "duplicate", plans("witness", "disaster", witnesses=1, sequences=False))
def claim_sees_only_its_own_stripe(real, one, other):
    return one == other


@bug(rules, "repair_tag", "recovery", plans("witness", "rewind", witnesses=1))
def witnessed_rewind_skips(real, row, mark, term, whole, *rest):
    return real(row, mark, term, False, *rest)


@bug(rules, "verdict", "recovery", plans("witness", "rewind", "outage", witnesses=1))
def guesses_while_a_witness_is_down(real, evidence):
    return real(replace(evidence, witnesses=rules.Majority.LACKING))


@bug(Reconciler, "round", "progress", plans("witness", "advance", checks_copies=True))
async def witness_that_lags_is_not_raised(real, reconciler):
    pass
