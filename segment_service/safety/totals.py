"""Remembering a series' total outside its store: in this node's marks, and in the witnesses.

A total is not claimed like a range, for draws that committed and were then refused would erase
the shortfall. Instead the witnesses confirm totals of one ballot only, and a node that doubts the
store moves them to a new ballot before it measures anything.

A witness's entry has two slots: the ballot; and `totals`, which is a ballot, its highest total, and
pairs of a ballot and its base.
"""

import asyncio
from itertools import chain
from typing import NamedTuple

from segment_service.records.series import SeriesState

from .marks import Marks, SeriesMark
from .rules import BALLOTS_KEPT, Confirmed
from .witness import Entry, merged
from .witnesses import Witnesses

ENTRY_PREFIX = "series/"
_BALLOT = "epoch"
_NOTHING = Confirmed()


def _confirmed_in(entry: Entry) -> Confirmed:
    _, total, *pairs = entry.get("totals", [0, 0])
    bases = tuple(zip(pairs[::2], pairs[1::2], strict=True))
    return Confirmed(entry.get(_BALLOT, [0])[0], total, bases)


def with_total(state: SeriesState, total: int, said: Confirmed, entry: Entry) -> Entry | None:
    """None if the witness is in a later ballot."""
    if entry.get(_BALLOT, [0]) > [state.ballot]:
        return None
    bases = [(state.ballot, state.base), *(each for each in said.bases if each[0] < state.ballot)]
    totals = [state.ballot, total, *chain.from_iterable(bases[:BALLOTS_KEPT])]
    return merged([entry, {_BALLOT: [state.ballot], "totals": totals}])


def filled(state: SeriesState, total: int, entry: Entry) -> Entry:
    return with_total(state, total, _confirmed_in(entry), entry) or entry


class _Interval(NamedTuple):
    began: float
    total: int
    revision: int | None  # a skip or an import changes it, and is no use of the series


class Totals:
    def __init__(self, name: str, marks: Marks, witnesses: Witnesses, interval: float) -> None:
        self.lock = asyncio.Lock()  # hold it for every call, so that marks rise in order
        self.said = Confirmed()  # as last read
        self.entered: int | None = None  # the last ballot that this node moved the witnesses to
        self.confirmed_at = float("-inf")
        self._name, self._entry = name, ENTRY_PREFIX + name
        self._marks = marks
        self._witnesses = witnesses
        self._seconds = interval
        self._interval = _Interval(0, 0, None)
        self._told = (0, 0)  # ballot and total

    def mark(self) -> SeriesMark:
        return self._marks.series(self._name)

    async def ask(self) -> Confirmed:
        found = await self._witnesses.read([self._entry]) if self._witnesses.active else None
        self.said = _confirmed_in(found[self._entry]) if found else _NOTHING
        return self.said

    async def enter(self, ballot: int) -> Confirmed | None:
        """End the earlier ballots, and return all that they confirmed. None if another node won."""
        seen: list[Entry] = []

        def edit(entry: Entry) -> Entry | None:
            # A later read could meet another majority, which a confirmation has yet to reach.
            seen.append(entry)
            return entry | {_BALLOT: [ballot]} if entry.get(_BALLOT, [0]) < [ballot] else None

        if self._witnesses.active and not await self._witnesses.update(self._entry, edit):
            return None
        self.said, self.entered = _confirmed_in(merged(seen)), ballot
        return self.said

    async def tell_witnesses(self, state: SeriesState, total: int) -> bool:
        """False if the ballot has ended."""
        said, ours = self.said, (state.ballot, total)
        # What they said is not enough by itself: it may come from a minority.
        if self._told == ours and said.total >= total:
            return True
        if done := await self._witnesses.update(
            self._entry, lambda entry: with_total(state, total, said, entry)
        ):
            self._told = ours
        return done

    def note(self, state: SeriesState, total: int, revision: int | None) -> None:
        """Mark a confirmed total, and how fast it grows."""
        now = self.confirmed_at = asyncio.get_running_loop().time()
        began, total_then, revision_then = self._interval
        intervals = (now - began) / self._seconds
        is_use = revision is not None and revision == revision_then
        used = int((total - total_then) / max(intervals, 1)) if is_use else 0
        if intervals >= 1 or not is_use:
            self._interval = _Interval(now, total, revision)
        self._marks.see_series(self._name, total, state.ballot, max(used, min(total, 1)))
