"""A series' head as a node last checked it, which is what its next change is conditional on."""

import asyncio
from datetime import date

from segment_service.core.series.rules import Rules
from segment_service.errors import BadInputError, ExhaustedError, UnavailableError
from segment_service.records.series import SeriesState
from segment_service.safety.copies import Measured
from segment_service.safety.guard import HaltedError

MORE_ROOM = "`series set` can widen its padding, or raise its limits"


def halt_text(name: str, state: SeriesState) -> str:
    halted = f"series {name!r} is halted: its store went back in time"
    if not state.has_ledger:
        lost = f", and lost at least {state.missing:,} numbers" * bool(state.missing)
        return f"{halted}{lost}. Run `segment-service recover`"
    lost = "and no loss is known, though there may be one"
    if state.missing:
        lost = f"and it lacks at least {state.missing:,} entries, voids or skipped numbers"
    return (
        f"{halted}, {lost}. Run `segment-service series import` with the numbers and keys that"
        " your application holds, and then `segment-service recover`"
    )


class CheckedHead:
    def __init__(self, name: str, rules: Rules, measured: Measured) -> None:
        self.rules = rules
        self.measured = measured
        self.state = measured.state
        self.store = measured.guard.store.series
        self.condition = measured.view.condition(name)
        self._rooms: dict[tuple[int, int], int] = {}
        self.set_clock(measured.view.now_ms)

    def set_clock(self, now_ms: int) -> None:
        self._clock_offset = now_ms / 1000 - asyncio.get_running_loop().time()

    def now_ms(self) -> int:
        """An estimate of the store's clock. A draw's statement checks it."""
        return round((asyncio.get_running_loop().time() + self._clock_offset) * 1000)

    def first(self, period: int) -> int:
        """The count that a counter at 0 gives next."""
        return self.state.first(period)

    def room(self, period: int, scope: str) -> int:
        """How high the counter may go."""
        if (room := self._rooms.get(alike := (period, len(scope)))) is None:
            room = self._rooms[alike] = self.rules.highest(scope) + 1 - self.first(period)
        return room

    def why_not_on(self, day: date, today: date) -> BadInputError | None:
        return self.rules.why_not_on(day, today, self.state.closed_before)

    def exhausted(self, scope: str, day: date, left: int) -> ExhaustedError:
        whose = f" for the scope {scope!r}" * bool(scope)
        return ExhaustedError(
            f"series {self.condition.series!r} has {max(left, 0)} numbers left{whose} on {day}: a"
            f" count above {self.rules.highest(scope)} would outgrow its padding or limits",
            hint=MORE_ROOM,
        )

    def halt(self) -> str:
        return halt_text(self.condition.series, self.state)

    @property
    def is_open(self) -> bool:
        state = self.state
        return not (state.halted or state.has_loss) and self.now_ms() >= state.fence_ms

    def require_open(self) -> None:
        if self.state.halted:
            raise HaltedError(self.halt())
        if not self.is_open:
            raise UnavailableError("its store came back, and the nodes are comparing their marks")
