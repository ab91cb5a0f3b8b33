"""What a series' head holds besides its total."""

import json
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from .pins import PIN_PREFIX
from .stored import decode, encode

SERIES_PINS = f"{PIN_PREFIX}series/"
USED_KEY = "local/series"  # a record, written before the first head, since a pin can be lost alone
LOST_KEY = "series/lost"  # a record: the home was lost, so a series with no head may not be new


@dataclass(frozen=True)
class SeriesState:
    term: str = ""  # the one whose loss was last noted here
    measured: bool = True  # whether the total has met a node's marks and the witnesses since
    # Each measuring begins a ballot. The witnesses confirm the totals of the latest one only.
    ballot: Annotated[int, Field(alias="epoch")] = 0
    base: int = 0  # the highest total of the earlier ballots that this one has accounted for
    witnessed: bool = False  # a node with no witnesses may not draw
    frozen: bool = False  # the home is being moved, or this copy was left behind

    # What was lost, and has not been made up for:
    missing: int = 0  # so much of the total
    unseen: bool = False  # and perhaps more, which nobody saw
    burst: int = 0  # the most that any node saw the series use in one watch interval
    stated: int = 0  # an operator's figure, from `recover --skip`
    fence_ms: int = 0  # until then, other nodes add what they remember

    halted: bool = False
    imported: bool = False  # of a halted series: whether `series import` has run since
    skips: tuple[tuple[int, int], ...] = ()  # (the last period that it covers, how far)
    closed_before: int = 0  # earlier periods are closed for good

    @classmethod
    def parse(cls, text: str) -> "SeriesState":
        return decode(cls, json.loads(text))

    def text(self) -> str:
        return json.dumps(encode(self))

    @property
    def has_loss(self) -> bool:
        return bool(self.missing or self.unseen or self.stated)

    def skipped(self, period: int) -> int:
        """A number is `start`, plus this, plus its counter. So a skip reaches every scope."""
        if not self.skips:
            return 0
        return sum(amount for last, amount in self.skips if period <= last)

    def skipping(self, amount: int, last_period: int) -> "SeriesState":
        """With its loss made up for by a skip."""
        skips = {last: each for last, each in self.skips if last >= self.closed_before}
        if amount:
            skips[last_period] = skips.get(last_period, 0) + amount
        mended = replace(self, missing=0, unseen=False, burst=0, stated=0, fence_ms=0)
        return replace(mended, halted=False, imported=False, skips=tuple(sorted(skips.items())))
