"""A series as `series list`, `series show` and the admin API give it."""

from contextlib import suppress
from typing import Any

from segment_service.core.series.periods import day_of
from segment_service.errors import UnknownTagError
from segment_service.generators.series.counters import counter_row
from segment_service.generators.series.examine import Status, fullest_now, read_status
from segment_service.generators.series.series import Series
from segment_service.safety.series import unknown_series
from segment_service.stores.series import Counter, CounterId


async def loaded_status(series: Series) -> Status:
    """The default store creates a declared series first, and the witnesses give a lost one back."""
    with suppress(UnknownTagError):
        await series.keeper.load()
    return await read_status(series)


async def summary(series: Series, status: Status) -> dict[str, Any]:
    fullest = status.known and await fullest_now(status.known)
    declared = series.context.settings.series.get(series.name)
    settings = status.known.state.defined.settings() if status.known else declared
    return {
        "name": series.name,
        "format": settings and settings.format,
        "reset": settings and settings.reset,
        "ledger": settings and settings.ledger,
        "state": status.word,
        "used_percent": round(100 * fullest[1], 2) if fullest else 0,
    }


async def details(series: Series, status: Status, scope: str | None = None) -> dict[str, Any]:
    """With the settings, and one counter of the present period: the scope's, or the highest."""
    if not (known := status.known):
        raise unknown_series(series.name)
    rules, closed = known.rules, known.state.closed_before
    period = rules.periods.of(rules.today(known.now_ms()))
    if scope is None:
        counter = await known.store.fullest(series.name, period)
    else:
        id = CounterId(period, rules.checked_scope(scope))
        used = (await known.store.read(series.name, counters=[id])).used
        counter = Counter(*id, used[id]) if used else None
    last = counter_row(known, counter) if counter else {}
    settings = known.state.defined.settings().model_dump()
    if section := series.context.settings.series.get(series.name):
        settings |= section.limits(only_given=True)
    return (
        await summary(series, status)
        | settings
        | {
            "total": known.condition.least_total,
            "period": str(day_of(period)) if period else None,
            "closed_before": str(day_of(closed)) if closed else None,
            "skipped": known.state.skipped(period),
            "scope": last.get("scope", scope),
            "last_n": last.get("n"),
            "last_number": last.get("number"),
        }
    )
