"""A ledger's entries as callers see them, and voiding one."""

from typing import Any
from unicodedata import normalize

from segment_service.core.series.inputs import checked_text
from segment_service.core.series.periods import day_of
from segment_service.core.series.rules import Rules
from segment_service.core.times import format_time
from segment_service.errors import BadInputError, UnavailableError, UnknownTagError
from segment_service.stores.series import Edit, Entry, EntryId
from segment_service.system.races import Races

from .head import CheckedHead
from .keeper import Keeper
from .usage import Usage


def number_of(rules: Rules, entry: Entry) -> str:
    return rules.render(entry.scope, day_of(entry.day), entry.n, entry.digits)


def id_of(rules: Rules, number: str, scope: str) -> EntryId:
    scope, parsed = rules.read(number, scope)
    return EntryId(scope, rules.periods.of(parsed.day), parsed.n)


def is_written_as(rules: Rules, entry: Entry, number: str) -> bool:
    return normalize("NFC", number_of(rules, entry)) == normalize("NFC", number)


def described(rules: Rules, entry: Entry) -> dict[str, Any]:
    return {
        "number": number_of(rules, entry),
        "scope": entry.scope,
        "n": entry.n,
        "date": str(day_of(entry.day)) if entry.dated else None,
        "key": entry.key,
        "time": format_time(entry.time_ms),
        "void": entry.void,
        "void_time": format_time(entry.void_ms) if entry.void_ms else None,
        "void_by": entry.void_by,
    }


def need_ledger(known: CheckedHead) -> CheckedHead:
    if not known.rules.ledger:
        raise BadInputError(
            f"series {known.condition.series!r} keeps no ledger, so it has no entries"
        )
    return known


async def void_number(
    keeper: Keeper, usage: Usage, scope: str, number: str, reason: str, by: str | None
) -> dict[str, Any]:
    """The entry, now void. A second call changes nothing, so that a retry is safe."""
    id = id_of(need_ledger(await keeper.load()).rules, number, scope)
    checked_text("reason", reason)
    async with keeper.lock:
        races = Races(str(keeper))
        while True:
            races.count_try()
            known, view, waiting = await keeper.read(ids=[id])
            known.require_open()
            if any(each.id == id for each in waiting):
                raise UnavailableError(f"only a witness that is down can say who has {number!r}")
            entry = next((each for each in view.entries if each.id == id), None)
            if entry is None or not is_written_as(known.rules, entry, number):
                where = f" in the scope {id.scope!r}" * bool(id.scope)
                raise UnknownTagError(f"{keeper} has not issued {number!r}{where}")
            if entry.void is not None:
                return described(known.rules, entry)
            void = entry._replace(void=reason, void_ms=view.now_ms, void_by=by)
            usage.voided += await keeper.edit(known, Edit(1, removed=[entry], entries=[void]))
