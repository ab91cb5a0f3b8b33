"""A series' entries and counters, a page at a time, as rows that `series import` takes back."""

from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any

from segment_service.core.series.periods import FIRST_DAY, LAST_DAY, day_of
from segment_service.core.times import format_time
from segment_service.generators.series.head import CheckedHead
from segment_service.generators.series.ledger import number_of
from segment_service.stores.series import Counter, Entry, EntryId

Rows = list[dict[str, Any]]


async def export_rows(known: CheckedHead, scope: str | None) -> AsyncIterator[Rows]:
    """Every entry, and then each counter that is ahead of its entries."""
    name, ledger = known.condition.series, known.rules.ledger
    if ledger:
        async for entries in known.store.all_entries(name, scope):
            yield [_entry_row(known, entry) for entry in entries]
    async for counters in known.store.counters(name):
        lasts = {
            EntryId(each.scope, each.period, last_count(known, each)): each
            for each in counters
            if scope in (None, each.scope)
        }
        if ledger and lasts:
            for entry in (await known.store.read(name, ids=lasts)).entries:
                del lasts[entry.id]
        # In a ledger's file, a line with a number would become an entry.
        blanks = dict.fromkeys(("number", "key", "time", "void") if ledger else ())
        yield [counter_row(known, counter) | blanks for counter in lasts.values()]


def last_count(known: CheckedHead, counter: Counter) -> int:
    highest = known.rules.highest(counter.scope)
    return min(known.first(counter.period) + counter.used - 1, highest)


def counter_row(known: CheckedHead, counter: Counter) -> dict[str, Any]:
    """The number is left out where its text would depend on the day within the period."""
    rules, period, n = known.rules, counter.period, last_count(known, counter)
    first = max(day_of(period), FIRST_DAY) if period else FIRST_DAY
    last = day_of(rules.periods.after(period)) - timedelta(1) if period else LAST_DAY
    texts = {rules.template.render(counter.scope, day, n) for day in (first, last)}
    number = texts.pop() if len(texts) == 1 else None
    return {
        "scope": counter.scope,
        "number": number,
        "n": n,
        "date": str(first) if period else None,
    }


def _entry_row(known: CheckedHead, entry: Entry) -> dict[str, Any]:
    return {
        "scope": entry.scope,
        "number": number_of(known.rules, entry),
        "n": entry.n,
        "date": str(day_of(entry.day)) if entry.dated else None,
        "key": entry.key,
        "time": format_time(entry.time_ms),
        "void": entry.void,
    }
