"""The periods after which a counter starts again.

A period is named by its first day, written as a number such as 20260401. A series that never
resets has the one period 0.
"""

from dataclasses import dataclass
from datetime import date, timedelta

from ...errors import BadInputError

# Within these days no two periods share a two-digit year.
FIRST_DAY = date(2000, 1, 1)
LAST_DAY = date(2098, 12, 31)

# From a period's first day, this many days always lead into the next period.
_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}


def day_number(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def day_of(number: int) -> date:
    return date(number // 10_000, number // 100 % 100, number % 100)


def fiscal_year(day: date, year_starts: int) -> int:
    """The calendar year in which the day's fiscal year began."""
    return day.year - (day.month < year_starts)


@dataclass(frozen=True)
class Periods:
    reset: str = "never"
    year_starts: int = 1

    def __post_init__(self) -> None:
        if self.reset not in ("never", *_DAYS):
            raise BadInputError(f"reset must be never, {', '.join(_DAYS)}, not {self.reset!r:.40}")

    def of(self, day: date) -> int:
        if self.reset == "never":
            return 0
        if self.reset == "week":
            day -= timedelta(day.weekday())
        elif self.reset == "month":
            day = day.replace(day=1)
        elif self.reset == "year":
            day = date(fiscal_year(day, self.year_starts), self.year_starts, 1)
        return day_number(day)

    def after(self, period: int) -> int:
        return period and self.of(day_of(period) + timedelta(_DAYS[self.reset]))
