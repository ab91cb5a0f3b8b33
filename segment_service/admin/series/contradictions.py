"""Ledger entries that an import's file contradicts, and replacing them.

An old primary that comes back can hold entries that no caller ever got, for numbers that went to
other keys since. A retry of such a key would repeat a number, so the file must be able to win.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from segment_service.errors import BadInputError, UnavailableError
from segment_service.generators.series.head import CheckedHead
from segment_service.generators.series.keeper import Keeper
from segment_service.generators.series.ledger import number_of
from segment_service.safety.rules import restore_changes
from segment_service.stores.series import Edit, Entry, View
from segment_service.system.tasks import chunks

from .csvfile import FileLine

log = logging.getLogger(__name__)

CHUNK = 500  # lines in one call of the store
_REPLACE_HINT = "If the file is right and that entry is from before a rewind, add --replace"


def wanted(lines: Sequence[FileLine]) -> dict[str, Any]:
    """What to read, to find the entries that have these lines' numbers or keys."""
    keys = {(each.entry.scope, each.entry.key): None for each in lines if each.entry.key}
    return {"keys": list(keys), "ids": [each.entry.id for each in lines]}


def refuse_contradictions(lines: Sequence[FileLine], known: CheckedHead, view: View) -> None:
    for line, entry in _contradicted(lines, view):
        raise BadInputError(
            f"line {line}: the ledger has already issued {_described(entry, known)}",
            hint=_REPLACE_HINT * known.state.halted,
        )


async def replace_contradicted(keeper: Keeper, lines: Sequence[FileLine], operator: bool) -> int:
    """Returns how many entries gave way. Their numbers go to the file's lines, or become void."""
    known = (await keeper.read(operator=operator)).known
    if not (known.rules.ledger and known.state.halted):
        raise BadInputError(f"--replace is for a halted ledger, and {keeper} is not one")
    stale: dict[Entry, None] = {}
    for some in chunks(lines, CHUNK):
        view = (await keeper.read(operator=operator, **wanted(some))).view
        found = [entry for _, entry in _contradicted(some, view)]
        # A key's other numbers go too, or its retry would get only some of them.
        if keys := {(each.scope, each.key): None for each in found if each.key}:
            view = (await keeper.read(operator=operator, keys=list(keys))).view
            found += [each for each in view.entries if (each.scope, each.key) in keys]
        stale |= dict.fromkeys(found)
    if not stale:
        return 0
    listed = {each.entry.id: each.entry for each in lines}
    new = [listed.get(each.id) or _void(each, view.now_ms) for each in stale]
    new = [each._replace(time_ms=each.time_ms or view.now_ms) for each in new]
    state, weight = restore_changes(known.state, sum(each.id in listed for each in new))
    # `known` is from the first read, so this is refused if the ledger has resumed since.
    if not await keeper.edit(known, Edit(weight, state.text(), (), new, list(stale))):
        raise UnavailableError(f"{keeper} changed during the import", hint="Import again")
    if copies := keeper.copies():
        await copies.read(stated=new)
    for entry in stale:
        log.warning("%s no longer gives %s", keeper, _described(entry, known))
    return len(stale)


def _contradicted(lines: Sequence[FileLine], view: View) -> Iterator[tuple[int, Entry]]:
    by_id = {each.id: each for each in view.entries}
    by_key = {(each.scope, each.key, each.part): each for each in view.entries if each.key}
    for line, entry, _ in lines:
        stored = by_id.get(entry.id)
        if stored and entry.key in (None, stored.key):
            continue
        for other in (stored, by_key.get((entry.scope, entry.key or "", entry.part))):
            if other:
                yield line, other


def _void(entry: Entry, now_ms: int) -> Entry:
    reason = entry.void or f"Drawn before a rewind for the key {entry.key}, which has lost it"
    return entry._replace(key=None, part=0, void=reason, void_ms=entry.void_ms or now_ms)


def _described(entry: Entry, known: CheckedHead) -> str:
    owner = f"to the key {entry.key!r}" if entry.key else "with no key"
    return f"{number_of(known.rules, entry)!r} {owner}"
