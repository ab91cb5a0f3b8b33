"""`series set` and `series advance`: the changes that cannot repeat a number."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from segment_service.core.series.inputs import parse_day
from segment_service.core.series.periods import day_of
from segment_service.core.series.template import refuse_new_padding
from segment_service.errors import BadInputError
from segment_service.generators.contract import Context
from segment_service.generators.series.keeper import Keeper
from segment_service.records.series import Definition
from segment_service.settings.series import LIMITS, SeriesSettings
from segment_service.stores.series import Counter, CounterId, Edit
from segment_service.system.races import Races

NO_LIMIT = "none"


def with_limits_lifted(given: dict[str, Any]) -> dict[str, Any]:
    return given | {name: None for name in LIMITS if given.get(name) == NO_LIMIT}


def checked_settings(**fields: Any) -> SeriesSettings:
    try:
        return SeriesSettings(**fields)
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{part}: " for part in problem["loc"])
        raise BadInputError(where + problem["msg"].removeprefix("Value error, ")) from None


async def change_series(context: Context, name: str, changes: dict[str, Any]) -> None:
    """A limit of None is lifted."""
    keeper = Keeper(context, name, None)  # its section may be waiting for this very change
    async with keeper.lock:
        races = Races(str(keeper))
        while True:
            races.count_try()
            known, view, _ = await keeper.read(operator=True)
            old = known.state.defined
            if (new := _changed(old, changes, view.now_ms)) == old:
                return
            await keeper.edit(known, Edit(state=replace(known.state, definition=new).text()))


def _changed(old: Definition, changes: dict[str, Any], now_ms: int) -> Definition:
    before = old.settings()
    after = checked_settings(**before.model_dump() | changes)
    for setting, value in before.pin().items():
        if value != getattr(after, setting) and setting not in ("format", "ledger"):
            raise BadInputError(
                f"{setting} is {value}, and cannot change: numbers could come again",
                hint="Create a series whose numbers look different",
            )
    if before.ledger and not after.ledger:
        raise BadInputError("a ledger cannot be taken away: its keys would get second numbers")
    new = replace(old, ledger=True) if after.ledger != before.ledger else old
    if after.format != before.format:
        refuse_new_padding(before.format, after.format)
        new = replace(new, digits=after.rules().template.digits)
    if after.limits() != before.limits():
        new = replace(new, limits=after.limits(), limits_ms=max(now_ms, old.limits_ms + 1))
    return new


async def advance_series(keeper: Keeper, to: int, scope: str, date: str) -> dict[str, Any]:
    """Make `to` one counter's next count. Says which counter, and how many numbers that skips."""
    async with keeper.lock:
        known = (await keeper.read(operator=True)).known
        rules, today = known.rules, known.rules.today(known.now_ms())
        day = parse_day(date) if date else today
        counter = CounterId(rules.periods.of(day), rules.checked_scope(scope))
        if error := known.why_not_on(day, today):
            raise error
        if to > rules.highest(counter.scope):
            raise BadInputError(f"the count {to} does not fit the padding or the limits")
        races = Races(str(keeper))
        while True:
            races.count_try()
            if copies := keeper.copies():
                await copies.raise_master([counter])
            known, view, _ = await keeper.read(operator=True, counters=[counter])
            if (skipped := to - known.measured.next_count(counter)) < 0:
                raise BadInputError(
                    f"the next count is {to - skipped}, and a counter never goes down"
                )
            raised = [Counter(*counter, view.used.get(counter, 0) + skipped)]
            # With a new revision, other nodes do not take the rise for a burst of draws.
            if not skipped or await keeper.edit(known, Edit(skipped, known.state.text(), raised)):
                break
        if copies := keeper.copies():
            await copies.raise_witnesses({counter: to})
    return {
        "scope": counter.scope,
        "period": str(day_of(counter.period)) if counter.period else None,
        "next": rules.template.render(counter.scope, day, to),
        "skipped": skipped,
    }
