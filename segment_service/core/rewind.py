"""The rewind guard's decisions: has a store gone back in time, and where is it safe again?"""

from dataclasses import dataclass
from typing import Literal

LEAST_GAP = 1_000_000
WIDTHS_IN_GAP = 100
GAPS_IN_ROOM = 100  # so one rewind costs a tag at most 1% of the room below its ceiling
UNKNOWN = "?"  # the identity that a Redis user reads who may not run INFO

Verdict = Literal["go on", "wait", "skip", "halt"]


def is_other_server(recorded: str | None, live: str) -> bool:
    return recorded not in (None, live, UNKNOWN) and live != UNKNOWN


def went_back(counter: int, mark: int, recorded: str | None, live: str) -> bool:
    """`mark` must have been taken before the counter was read, or a reservation looks like one."""
    return counter < mark or is_other_server(recorded, live)


def safe_counter(highest: int, widest: int, ceiling: int, gap: int | None) -> int:
    """The highest counter known, plus room for the reservations that no living node saw."""
    if gap is None:
        gap = min(max(WIDTHS_IN_GAP * widest, LEAST_GAP), (ceiling - highest) // GAPS_IN_ROOM)
    return max(highest, min(highest + gap, ceiling))


def widest_segment(counter: int, ceiling: int) -> int:
    """The width at which the largest gap that the ceiling allows still covers many segments."""
    return (ceiling - counter) // (GAPS_IN_ROOM * WIDTHS_IN_GAP)


@dataclass(frozen=True)
class Evidence:
    """What is known about a store that came back with a new boot or identity."""

    restarted: bool  # only its boot changed
    upkeep: bool  # its identity changed, but only as table maintenance would change it
    durable: bool  # a restart is known to keep its writes
    lost: bool  # a counter is below a mark, or a heartbeat is missing
    running: bool  # it shows nodes that did not stop cleanly
    fresh: bool  # the last of their heartbeats is within `rewind_window`
    vouched: bool  # each of those nodes has found its own last heartbeat there
    remembered: bool  # some node was in contact within `rewind_window` before it came back
    seen_through: bool  # such a node has run ever since, and missed nothing that the store shows
    waited: bool  # other nodes have had `rewind_grace` to speak
    looked: bool = True  # nodes that kept running have had a round of their watch

    @property
    def someone_remembers(self) -> bool:
        return self.remembered or (self.running and self.vouched)


def verdict(known: Evidence) -> Verdict:
    """Go on only if nothing can be lost, skip the gap only if it is enough, and otherwise halt."""
    remembered = known.someone_remembers
    if (known.restarted or known.upkeep) and not known.lost:
        if known.vouched if known.running else remembered:
            return "go on"
        # Another node may yet show a higher mark, or remember. With no node running, a backup
        # looks the same as a restart, and only marks can tell.
        if not (known.waited if known.running else known.looked):
            return "wait"
        if known.seen_through or (known.restarted and not known.running):
            return "go on"
    if remembered or (known.durable and (known.fresh or not known.running)):
        return "skip"
    return "halt" if known.waited else "wait"
