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
from segment_service.generators.series.ledger import is_written_as, number_of
from segment_service.safety.rules import restore_changes
from segment_service.stores.series import Edit, Entry, View

from .csvfile import FileLine
from .staging import Staged

log = logging.getLogger(__name__)

_REPLACE_HINT = "If the file is right and that entry is from before a rewind, add --replace"


def wanted(lines: Sequence[FileLine]) -> dict[str, Any]:
    """What to read, to find the entries that have these lines' numbers or keys."""
    keys = {(each.entry.scope, each.entry.key): None for each in lines if each.entry.key}
    return {"keys": list(keys), "ids": [each.entry.id for each in lines]}


def refuse_contradictions(lines: Sequence[FileLine], known: CheckedHead, view: View) -> None:
    for line, entry in _contradicted(lines, known, view):
        raise BadInputError(
            f"line {line}: the ledger has already issued {_described(entry, known)}",
            hint=_REPLACE_HINT * known.state.halted,
        )


async def replace_contradicted(
    keeper: Keeper, staged: Staged, operator: bool, dry_run: bool
) -> dict[Entry, Entry]:
    """The entries that give way, each with the file's line for its number, or with a void."""
    known = (await keeper.read(operator=operator)).known
    if not (known.rules.ledger and known.state.halted):
        raise BadInputError(f"--replace is for a halted ledger, and {keeper} is not one")
    stale: dict[Entry, None] = {}
    for some in staged.entries():
        view = (await keeper.read(operator=operator, **wanted(some))).view
        found = [entry for _, entry in _contradicted(some, known, view)]
        # A key's other numbers go too, or its retry would get only some of them.
        if keys := {(each.scope, each.key): None for each in found if each.key}:
            view = (await keeper.read(operator=operator, keys=list(keys))).view
            found += [each for each in view.entries if (each.scope, each.key) in keys]
        stale |= dict.fromkeys(found)
    if not stale:
        return {}
    ids = {each.id for each in stale}
    listed = {e.entry.id: e.entry for some in staged.entries() for e in some if e.entry.id in ids}
    new = [listed.get(each.id) or _void(each, view.now_ms) for each in stale]
    new = [each._replace(time_ms=each.time_ms or view.now_ms) for each in new]
    replaced = dict(zip(stale, new, strict=True))
    if dry_run:
        return replaced
    state, weight = restore_changes(known.state, sum(each.id in listed for each in new))
    # `known` is from the first read, so this is refused if the ledger has resumed since.
    if not await keeper.edit(known, Edit(weight, state.text(), (), new, list(stale))):
        raise UnavailableError(f"{keeper} changed during the import", hint="Import again")
    if copies := keeper.copies():
        await copies.read(stated=new)
    for entry in stale:
        log.warning("%s no longer gives %s", keeper, _described(entry, known))
    return replaced


def _contradicted(
    lines: Sequence[FileLine], known: CheckedHead, view: View
) -> Iterator[tuple[int, Entry]]:
    by_id = {each.id: each for each in view.entries}
    by_key = {(each.scope, each.key, each.part): each for each in view.entries if each.key}
    for line, entry, number in lines:
        stored = by_id.get(entry.id)
        is_alike = stored and (not number or is_written_as(known.rules, stored, number))
        if stored and is_alike and entry.key in (None, stored.key):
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
