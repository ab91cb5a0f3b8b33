"""The rewind guard's decisions: has a counter gone back in time, and where is it safe again?"""

LEAST_GAP = 1_000_000
WIDTHS_IN_GAP = 100


def went_back(counter: int, mark: int, recorded: str | None, live: str) -> bool:
    """`mark` must have been taken before the counter was read, or a reservation looks like one."""
    return counter < mark or recorded not in (None, live)


def safe_counter(highest: int, widest: int, ceiling: int, gap: int | None) -> int:
    """The highest counter known, plus room for the reservations that no living node saw."""
    if gap is None:
        gap = min(max(WIDTHS_IN_GAP * widest, LEAST_GAP), (ceiling - highest) // 10)
    return max(highest, min(highest + gap, ceiling))
