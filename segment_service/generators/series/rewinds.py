"""What becomes of a series whose store may have gone back. These rules do no I/O.

Each change adds to the total at least as much as it adds to any one counter, and marks and
witnesses remember the total. So the total's shortfall bounds what any one scope has lost. A plain
series skips that far in every scope. A ledger halts, since it cannot guess its lost entries.

A skip counts twice in the total: once for what was lost, and once for the skip itself. The bound
then also holds if the abandoned copy of the store comes back.
"""

from dataclasses import replace
from typing import NamedTuple

from segment_service.core.series.rules import Rules

from .state import Place, State

_MARGIN = 1000  # for the last second's draws, which no mark may have seen
_BLIND_MARGIN = 100_000  # where this node remembers nothing
_CLOCK_SLACK_MS = 600_000  # the lost server's clock may have been in the next period already
EPOCHS_KEPT = 8


class Mark(NamedTuple):
    total: int = 0
    epoch: int = 0


class Testimony(NamedTuple):
    """What the witnesses remember of a series."""

    epoch: int = 0  # only its draws can be confirmed
    total: int = 0  # the highest of the last epoch that confirmed any
    bases: tuple[tuple[int, int], ...] = ()  # such epochs and their bases, the newest first
    since_ms: int = 0  # the witnesses' `exact_since_ms`, when a total was last confirmed

    def trusted(self, state: State, total: int) -> int:
        """How much of a head's total later epochs built on. The rest was never confirmed."""
        later = [base for epoch, base in self.bases if epoch > state.epoch]
        return min(total, *later, state.base if len(later) == EPOCHS_KEPT else total)


class Evidence(NamedTuple):
    """What a node knows when it begins an epoch. It read the head last."""

    state: State | None  # None if the series has no head
    total: int
    place: Place
    era: int | None
    now_ms: int
    mark: Mark
    testimony: Testimony
    required: bool  # whether witnesses are required
    exact: bool  # whether they have seen every number of this series, and forgotten none
    suspect: bool  # whether the store went back, by the rewind guard's verdict


class Repair(NamedTuple):
    state: State
    weight: int  # what the total grows by


def begin_epoch(
    rules: Rules, epoch: int, seen: Evidence, fence_ms: int, *, halt: bool = False
) -> Repair:
    """With `halt`, a plain series in doubt halts too, for `recover` to decide."""
    old = seen.state or State(seen.place, seen.era, 0, 0)
    known = max(seen.mark.total, seen.testimony.total)
    trusted = seen.testimony.trusted(old, seen.total)
    lost = max(0, known - trusted)
    behind = seen.mark.total > 0 and seen.mark.epoch > old.epoch
    doubted = not seen.exact and (lost > 0 or behind or seen.suspect)
    state = replace(
        old,
        place=seen.place,
        era=seen.era,
        epoch=epoch,
        base=known if seen.exact else max(known, seen.total),
        witnessed=seen.required,
        doubted=doubted,
        frozen=False,
        fence_ms=min(old.fence_ms, seen.now_ms + fence_ms),
    )
    weight = max(0, known - seen.total) + seen.total - trusted
    if not (lost or doubted):
        return Repair(state, weight)
    margin = _margin(rules, seen.mark) if doubted else 0
    fenced = replace(state, fence_ms=seen.now_ms + fence_ms) if doubted else state
    state, added = _make_up_for(rules, fenced, lost, margin, seen.now_ms, halt)
    return Repair(state, weight + added)


def add_late_mark(rules: Rules, state: State, mark: Mark, now_ms: int) -> Repair | None:
    """This node may remember more of an earlier epoch than the one that began the present one."""
    if mark.epoch >= state.epoch or mark.total <= state.base:
        return None
    lost, margin = mark.total - state.base, 0 if state.doubted else _margin(rules, mark)
    state = replace(state, base=mark.total, doubted=True)
    state, added = _make_up_for(rules, state, lost, margin, now_ms, False)
    return Repair(state, lost + added)


def resume(rules: Rules, state: State, skip: int | None, now_ms: int) -> Repair | None:
    """What `recover` does. None if a ledger needs an import first.

    A skip cannot stand in for one. An old primary may hold an entry whose number has gone to
    another key since, and only the application's own numbers show that.
    """
    if rules.ledger and not state.imported and (state.missing or skip is not None):
        return None
    amount = 0 if rules.ledger and skip is None else max(skip or 0, state.missing)
    state = replace(state, halted=False, missing=0, imported=False, fence_ms=0)
    return Repair(state.skipping(amount, _last_period(rules, now_ms)), amount)


def _make_up_for(
    rules: Rules, state: State, lost: int, margin: int, now_ms: int, halt: bool
) -> Repair:
    if rules.ledger or halt or state.halted:
        return Repair(
            replace(state, halted=True, missing=state.missing + lost, imported=False), lost
        )
    return Repair(state.skipping(lost + margin, _last_period(rules, now_ms)), lost + margin)


def _last_period(rules: Rules, now_ms: int) -> int:
    return rules.latest_period(rules.today(now_ms + _CLOCK_SLACK_MS))


def _margin(rules: Rules, mark: Mark) -> int:
    hundredth = (rules.highest("x") + 1 - rules.start) // 100
    return max(1, min(hundredth, _MARGIN if mark.total else _BLIND_MARGIN))
