"""Reading a series' ledger, and voiding its numbers."""

from typing import Any
from unicodedata import normalize

from segment_service.core.series.inputs import checked_text
from segment_service.core.series.periods import day_of
from segment_service.core.series.rules import Rules
from segment_service.core.times import format_time
from segment_service.errors import BadInputError, UnavailableError, UnknownTagError
from segment_service.stores.series import PAGE, Edit, Entry, EntryId
from segment_service.system.races import Races

from .head import CheckedHead
from .keeper import Keeper
from .usage import Usage

DEFAULT_LIMIT = 100


def number_of(rules: Rules, entry: Entry) -> str:
    return rules.render(entry.scope, day_of(entry.day), entry.n, entry.digits)


def is_written_as(rules: Rules, entry: Entry, number: str) -> bool:
    return normalize("NFC", number_of(rules, entry)) == normalize("NFC", number)


def described(rules: Rules, entry: Entry) -> dict[str, Any]:
    return {
        "number": number_of(rules, entry),
        "scope": entry.scope,
        "date": str(day_of(entry.day)) if entry.dated else None,
        "key": entry.key,
        "time": format_time(entry.time_ms),
        "void": entry.void,
        "void_time": format_time(entry.void_ms) if entry.void_ms else None,
        "void_by": entry.void_by,
    }


class Ledger:
    def __init__(self, keeper: Keeper, usage: Usage) -> None:
        self._keeper = keeper
        self._usage = usage

    async def void(
        self, scope: str, number: str, reason: str, by: str | None = None
    ) -> dict[str, Any]:
        """The entry, now void. A second call changes nothing, so that a retry is safe."""
        keeper = self._keeper
        id = _id_of((await self._with_ledger()).rules, number, scope)
        checked_text("reason", reason)
        async with keeper.lock:
            races = Races(str(keeper))
            while True:
                races.count_try()
                known, view, waiting = await keeper.read(ids=[id])
                known.require_open()
                if any(each.id == id for each in waiting):
                    raise UnavailableError(
                        f"only a witness that is down can say who has {number!r}"
                    )
                entry = next((each for each in view.entries if each.id == id), None)
                if entry is None or not is_written_as(known.rules, entry, number):
                    where = f" in the scope {id.scope!r}" * bool(id.scope)
                    raise UnknownTagError(f"{keeper} has not issued {number!r}{where}")
                if entry.void is not None:
                    return described(known.rules, entry)
                void = entry._replace(void=reason, void_ms=view.now_ms, void_by=by)
                self._usage.voided += await keeper.edit(
                    known, Edit(1, removed=[entry], entries=[void])
                )

    async def page(
        self, scope: str, after: str = "", limit: int = DEFAULT_LIMIT
    ) -> tuple[list[dict[str, Any]], bool]:
        """A scope's entries after the number `after`, and whether more follow. A halt allows it."""
        known, keeper = await self._with_ledger(), self._keeper
        scope = known.rules.checked_scope(scope)
        if not 1 <= limit <= PAGE:
            raise BadInputError(f"limit must be from 1 to {PAGE}, not {limit}")
        last = _id_of(known.rules, after, scope) if after else None
        if copies := keeper.copies():
            try:
                await copies.compare_entries(scope, last, limit + 1)
            except UnavailableError:
                if not known.state.filled:
                    raise
        entries = await known.store.entries(keeper.name, scope, last, limit + 1)
        page = []
        for entry in entries[:limit]:
            coming = last.n + 1 if last and last.period == entry.period else known.rules.start
            page.append(described(known.rules, entry) | {"skipped": max(0, entry.n - coming)})
            last = entry.id
        return page, len(entries) > limit

    async def _with_ledger(self) -> CheckedHead:
        if not (known := await self._keeper.load()).rules.ledger:
            raise BadInputError(f"{self._keeper} keeps no ledger, so it has no entries")
        return known


def _id_of(rules: Rules, number: str, scope: str) -> EntryId:
    scope, parsed = rules.read(number, scope)
    return EntryId(scope, rules.periods.of(parsed.day), parsed.n)
