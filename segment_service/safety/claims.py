"""What a witness keeps under one name, and whether it accepts a range. Nothing here does I/O.

The text begins with a JSON object of *slots*. Each slot is a list, and where two copies differ,
the higher list is the safer one. So a witness can be filled from others with no knowledge of what
the slots mean.

A counter has a slot for each stripe, which holds its *floor*: all below it counts as used. A node
claims a range by appending a line, and gets the whole text back. The witness has accepted the range
if it lies above the floor and overlaps no earlier line. So claims may arrive in any order.

What lies between the lines is a *hole*, kept for a claim that is still on its way. If a witness
goes back in time, a hole that was used may be open again. So a fill raises the floor, and a copy
gets only the end of the highest line.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from segment_service.core.segment import Stripe

TAG_PREFIX = "tag/"
MOST_HOLES = 16
_MOST_NEW_LINES = 8
_TIDIED = "-"  # the name of a line that no node waits for any more
# The end of what /sequence has used. It keeps the order where the home or its stripe went back.
_ORDERED = "ordered"

Slots = dict[str, list[Any]]
Raise = Callable[[Slots], Slots]  # gives slots that are at least as high


class Span(NamedTuple):
    slot: str
    start: int
    stop: int
    ordered: bool = False
    name: str = _TIDIED  # random, so that a node knows its own line

    def line(self) -> str:
        return f"\n{self.slot} {self.start} {self.stop} {self.ordered:d} {self.name}"


def tag_name(tag: str) -> str:
    return TAG_PREFIX + tag


def beyond(prefix: str) -> str:
    """The first text after all the names with this prefix, which ends with a slash."""
    return prefix.removesuffix("/") + "0"


def slot_of(stripe: Stripe) -> str:
    return f"{stripe.delta}/{stripe.remainder}"


def floor_at(stripe: Stripe, end: int) -> Slots:
    return {slot_of(stripe): [end]}


def merged(copies: Iterable[Slots]) -> Slots:
    highest: Slots = {}
    for slots in copies:
        for slot, value in slots.items():
            highest[slot] = max(value, highest.get(slot, value))
    return highest


def raising_to(least: Slots) -> Raise:
    return lambda slots: merged([slots, least])


def covers(slots: Slots, least: Slots) -> bool:
    return merged([slots, least]) == slots


def end_in(slots: Slots, stripe: Stripe, ordered: bool = False) -> int:
    """The highest among the stripes that can meet this one, so that it outlives a restripe."""
    return max(_floor(slots, slot_of(stripe)), slots.get(_ORDERED, [0])[0] if ordered else 0)


def parse(text: str) -> tuple[Slots, list[Span]]:
    first, *lines = text.split("\n")
    spans = [
        Span(slot, int(start), int(stop), ordered == "1", name)
        for slot, start, stop, ordered, name in map(str.split, lines)
    ]
    return json.loads(first), spans


def with_ends(slots: Slots, spans: Iterable[Span]) -> Slots:
    """The slots with no holes: what every reader and every copy gets."""
    ends = dict(slots)
    for span in spans:
        for slot in (span.slot, _ORDERED) if span.ordered else (span.slot,):
            ends[slot] = max([span.stop], ends.get(slot, [0]))
    return ends


def admits(slots: Slots, earlier: Iterable[Span], span: Span) -> bool:
    return _floor(slots, span.slot) <= span.start and not any(
        each.start < span.stop and span.start < each.stop and _meet(each.slot, span.slot)
        for each in earlier
    )


def is_untidy(spans: Sequence[Span]) -> bool:
    return len(spans) > _MOST_NEW_LINES and spans[-_MOST_NEW_LINES].name != _TIDIED


def tidied(slots: Slots, spans: Sequence[Span]) -> str:
    """A short text that refuses all that these did. Only the highest holes stay open."""
    slots = with_ends(slots, (each._replace(slot=_ORDERED) for each in spans if each.ordered))
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and joined[-1].slot == span.slot and span.start <= joined[-1].stop:
            joined[-1] = joined[-1]._replace(stop=max(span.stop, joined[-1].stop))
        else:
            joined.append(Span(*span[:3]))
    joined.sort(key=lambda span: span.start)
    slots, lines = with_ends(slots, joined[:-MOST_HOLES]), []
    for span in joined[-MOST_HOLES:]:
        if span.start <= _floor(slots, span.slot):
            slots = with_ends(slots, [span])
        else:
            lines.append(span.line())
    return json.dumps(slots, sort_keys=True) + "".join(lines)


def _floor(slots: Slots, own: str) -> int:
    ends = (end for slot, [end] in slots.items() if slot != _ORDERED and _meet(slot, own))
    return int(max(ends, default=0))


@lru_cache(1024)
def _meet(one: str, other: str) -> bool:
    first, second = (Stripe(*map(int, slot.split("/"))) for slot in (one, other))
    return first.meets(second)
