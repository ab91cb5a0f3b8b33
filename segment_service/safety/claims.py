"""Claiming a range in one witness. A tag's entry has a slot for each stripe, holding its end."""

import asyncio

from segment_service.core.segment import Stripe

from .witness import Entry, Witness, WitnessSet

ENTRY_PREFIX = "tag/"
TURN_SECONDS = 0.05  # how long a claim waits for the claims of lower ranges
_POLL_SECONDS = 0.002
# The end of what /sequence has used. It keeps the order where the home or its stripe went back.
_ORDERED = "ordered"


def entry_name(tag: str) -> str:
    return ENTRY_PREFIX + tag


def entry_for(stripe: Stripe, end: int) -> Entry:
    return {f"{stripe.delta}/{stripe.remainder}": [end]}


def end_in(entry: Entry, stripe: Stripe, ordered: bool = False) -> int:
    """The highest end among the stripes that can meet this one, so that it outlives a restripe."""

    def counts(slot: str) -> bool:
        return ordered if slot == _ORDERED else stripe.meets(Stripe(*map(int, slot.split("/"))))

    return int(max((end for slot, [end] in entry.items() if counts(slot)), default=0))


def admits(end: int, old: int, new: int) -> bool:
    """Whether `[old, new)` lies wholly above what was used."""
    return end <= old


async def claim(
    witness: Witness, witnesses: WitnessSet, tag: str, stripe: Stripe, span: range, ordered: bool
) -> int | None:
    """None if the witness agrees. Otherwise the end that stands in the way."""
    name, now = entry_name(tag), asyncio.get_running_loop().time
    old, new, turn_ends = span.start, span.stop, now() + TURN_SECONDS

    def ending_at(end: int) -> Entry:
        return entry_for(stripe, end) | ({_ORDERED: [end]} if ordered else {})

    # Most often the range before this one has been claimed already, and one statement is enough.
    entry = witness.known.get(name)
    if entry is None or (end := end_in(entry, stripe, ordered)) > old:
        entry = await witness.read_one(name)
    elif entry and end < old:
        entry = entry | ending_at(old)
    while admits(end := end_in(entry, stripe, ordered), old, new):
        if 0 < end < old and now() < turn_ends:
            # Jumping ahead would void a slower node's range, and could starve that node for good.
            await asyncio.sleep(_POLL_SECONDS)
            entry = await witness.read_one(name)
        elif await witness.swap(name, entry, entry | ending_at(new), witnesses):
            return None
        else:
            entry = await witness.after_failed_swap(name, entry)
    return end
