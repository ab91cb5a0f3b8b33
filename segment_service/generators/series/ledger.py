"""Reading a series' ledger, and voiding its numbers."""

from typing import Any

from segment_service.core.series.inputs import checked_text
from segment_service.core.series.periods import day_of
from segment_service.core.series.rules import Rules
from segment_service.core.times import format_time
from segment_service.errors import BadInputError, UnknownTagError
from segment_service.stores.series import PAGE, Edit, Entry, EntryId
from segment_service.system.races import Races

from .keeper import Keeper
from .usage import Usage

DEFAULT_LIMIT = 100


def number_of(rules: Rules, entry: Entry) -> str:
    return rules.template.render(entry.scope, day_of(entry.day), entry.n)


class Ledger:
    def __init__(self, keeper: Keeper, usage: Usage) -> None:
        self._keeper = keeper
        self._rules = keeper.rules
        self._usage = usage

    async def void(self, scope: str, number: str, reason: str) -> dict[str, Any]:
        """The entry, now void. A second call changes nothing, so that a retry is safe."""
        keeper, id = self._keeper, self._id_of(number, scope)
        checked_text("reason", reason)
        async with keeper.lock:
            races = Races(str(keeper))
            while True:
                races.count_try()
                known, view = await keeper.read(ids=[id])
                known.require_open()
                entry = next(iter(view.entries), None)
                if entry is None or number_of(self._rules, entry) != number:
                    where = f" in the scope {id.scope!r}" * bool(id.scope)
                    raise UnknownTagError(f"{keeper} has not issued {number!r}{where}")
                if entry.void is not None:
                    return self._describe(entry)
                if await keeper.edit(known, Edit(1, voids=[(id, reason)])):
                    self._usage.voided += 1
                    return self._describe(entry._replace(void=reason))

    async def page(
        self, scope: str, after: str = "", limit: int = DEFAULT_LIMIT
    ) -> tuple[list[dict[str, Any]], bool]:
        """A scope's entries after the number `after`, and whether more follow. A halt allows it."""
        self._require_ledger()
        scope = self._rules.checked_scope(scope)
        if not 1 <= limit <= PAGE:
            raise BadInputError(f"limit must be from 1 to {PAGE}, not {limit}")
        start = self._id_of(after, scope) if after else None
        entries = await self._keeper.store().entries(self._keeper.name, scope, start, limit + 1)
        return list(map(self._describe, entries[:limit])), len(entries) > limit

    def _require_ledger(self) -> None:
        if not self._rules.ledger:
            raise BadInputError(f"{self._keeper} keeps no ledger, so it has no entries")

    def _id_of(self, number: str, scope: str) -> EntryId:
        self._require_ledger()
        scope, parsed = self._rules.read(number, scope)
        return EntryId(scope, self._rules.periods.of(parsed.day), parsed.n)

    def _describe(self, entry: Entry) -> dict[str, Any]:
        return {
            "number": number_of(self._rules, entry),
            "key": entry.key,
            "time": format_time(entry.time_ms),
            "void": entry.void,
        }
