"""A series' head as a node last found it, which is what its next change is conditional on."""

import asyncio
from dataclasses import dataclass, field

from segment_service.cluster.master import Master
from segment_service.core.series.rules import Rules
from segment_service.errors import UnavailableError
from segment_service.stores.series.base import Guard, SeriesStore

from .state import State


class HaltedError(UnavailableError):
    """Only an operator can end this, so a caller need not wait."""


def halt_text(name: str, rules: Rules, state: State) -> str:
    lost = f", and lost {state.missing:,} or fewer of its changes" * bool(state.missing)
    steps = "`segment-service series import` with the lost entries, and then " * rules.ledger
    return (
        f"series {name!r} is halted: its store went back in time{lost}."
        f" Run {steps}`segment-service recover`"
    )


@dataclass
class Known:
    rules: Rules
    home: Master
    store: SeriesStore
    guard: Guard
    state: State
    clock_offset: float = 0.0  # the store's clock less the loop's, in seconds
    _rooms: dict[tuple[int, int], int] = field(default_factory=dict, init=False)

    def set_clock(self, now_ms: int) -> None:
        self.clock_offset = now_ms / 1000 - asyncio.get_running_loop().time()

    def now_ms(self) -> int:
        """An estimate of the store's clock. A draw's statement checks it."""
        return round((asyncio.get_running_loop().time() + self.clock_offset) * 1000)

    def first(self, period: int) -> int:
        """The count that a counter at 0 gives next."""
        return self.rules.start + self.state.skipped(period)

    def room(self, period: int, scope: str) -> int:
        """How high the counter may go."""
        if (room := self._rooms.get(alike := (period, len(scope)))) is None:
            room = self._rooms[alike] = self.rules.highest(scope) + 1 - self.first(period)
        return room

    def halt(self) -> str:
        return halt_text(self.guard.series, self.rules, self.state)

    @property
    def is_open(self) -> bool:
        return not self.state.halted and self.now_ms() >= self.state.fence_ms

    def require_open(self) -> None:
        if self.state.halted:
            raise HaltedError(self.halt())
        if not self.is_open:
            raise UnavailableError("its store came back, and the nodes are comparing their marks")
