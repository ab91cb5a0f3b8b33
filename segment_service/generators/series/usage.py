"""How much of a series is used, for metrics and warnings."""

import logging
from collections.abc import Iterable

from segment_service.stores.series import Counter, Line

from .head import CheckedHead

log = logging.getLogger(__name__)

WARNING_SHARE = 0.8


def share_used(known: CheckedHead, period: int, scope: str, used: int) -> float:
    """Of the numbers that fit the counter's padding and `max_length`. Skipped ones count too."""
    skipped = known.state.skipped(period)
    return min(1.0, (used + skipped) / max(known.room(period, scope) + skipped, 1))


class Usage:
    def __init__(self, name: str) -> None:
        self.issued = 0
        self.replayed = 0
        self.voided = 0
        self._name = name
        self._period = 0
        self._shares: dict[int, float] = {}  # the fullest counter's, by period

    @property
    def share(self) -> float:
        """The fullest counter's, in the present period or the next."""
        return max(self._shares.values(), default=0.0)

    def enter(self, period: int) -> None:
        self._period = period
        self._shares = {each: share for each, share in self._shares.items() if each >= period}

    def forget(self) -> None:
        """A wider padding makes every share smaller."""
        self._shares.pop(self._period, None)

    def note(self, known: CheckedHead, used: Iterable[tuple[Line | Counter, int]]) -> None:
        """Take in some counters, each with its value."""
        highest: dict[tuple[int, int], int] = {}
        for counter, count in used:
            period, scope = counter.period, counter.scope
            # Room depends only on the period and the scope's length, so most counters need no look.
            if count <= highest.get(alike := (period, len(scope)), -1):
                continue
            highest[alike] = count
            share, before = share_used(known, period, scope, count), self._shares.get(period, 0)
            if share > before and period >= self._period:
                self._shares[period] = share
                if before < WARNING_SHARE <= share:
                    log.warning(
                        "series %r has used %.0f%% of its numbers in the scope %r",
                        *(self._name, 100 * share, scope),
                    )
