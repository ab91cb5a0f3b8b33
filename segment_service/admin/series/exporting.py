"""A series' entries and counters, a page at a time, as rows that `series import` takes back."""

from collections.abc import AsyncIterator

from segment_service.core.series.reading import COLUMNS, Query
from segment_service.generators.series.counters import counter_row, last_count
from segment_service.generators.series.head import CheckedHead
from segment_service.generators.series.ledger import described
from segment_service.generators.series.reader import Reader, Rows
from segment_service.stores.series import EntryId


async def export_rows(reader: Reader, known: CheckedHead, query: Query) -> AsyncIterator[Rows]:
    """The entries, and then each counter that is ahead of its entries.

    Within dates, a ledger gives only its entries: they are for a reader, and not for a recovery.
    """
    name, rules = known.condition.series, known.rules
    scope = rules.checked_scope(query.scope) if query.scope else None
    if rules.ledger:
        async for entries in reader.entries(known, scope, query):
            yield [described(rules, entry) for entry in entries]
        if query.is_dated:
            return
    periods = query.periods(rules)
    async for counters in known.store.counters(name):
        lasts = {
            EntryId(each.scope, each.period, last_count(known, each)): each
            for each in counters
            if scope in (None, each.scope) and each.period in periods
        }
        if rules.ledger and lasts:
            for entry in (await known.store.read(name, ids=lasts)).entries:
                del lasts[entry.id]
        # In a ledger's file, a line with a number would become an entry.
        blanks = dict.fromkeys(("number", *COLUMNS[4:]) if rules.ledger else ())
        yield [counter_row(known, counter) | blanks for counter in lasts.values()]
