"""A counter as the numbers that it stands for."""

from datetime import timedelta
from typing import Any

from segment_service.core.series.periods import FIRST_DAY, LAST_DAY, day_of
from segment_service.core.series.rules import Rules
from segment_service.stores.series import Counter

from .head import CheckedHead


def last_count(known: CheckedHead, counter: Counter) -> int:
    highest = known.rules.highest(counter.scope)
    return min(known.first(counter.period) + counter.used - 1, highest)


def number_in(rules: Rules, counter: Counter, n: int) -> str | None:
    """None where its text would depend on the day within the period."""
    period = counter.period
    first = max(day_of(period), FIRST_DAY) if period else FIRST_DAY
    last = day_of(rules.periods.after(period)) - timedelta(1) if period else LAST_DAY
    texts = {rules.template.render(counter.scope, day, n) for day in (first, last)}
    return texts.pop() if len(texts) == 1 else None


def counter_row(known: CheckedHead, counter: Counter) -> dict[str, Any]:
    n = last_count(known, counter)
    return {
        "scope": counter.scope,
        "number": number_in(known.rules, counter, n),
        "n": n,
        "date": str(max(day_of(counter.period), FIRST_DAY)) if counter.period else None,
    }
