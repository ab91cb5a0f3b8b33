"""`series import`. It raises counters and adds entries, so it can be run again.

The whole file is checked before anything is written. Counters are raised before entries are
added, so that running servers cannot take the file's numbers meanwhile.
"""

import dataclasses
from collections import Counter as Tally
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from segment_service.errors import BadInputError, UnavailableError
from segment_service.generators.series.head import CheckedHead
from segment_service.generators.series.keeper import Found, Keeper
from segment_service.records.series import SeriesState
from segment_service.safety.rules import changes_in, restore_changes
from segment_service.stores.series import Counter, CounterId, Edit, Entry, View
from segment_service.system.races import Races

from .contradictions import refuse_contradictions, replace_contradicted, wanted
from .csvfile import FileLine
from .staging import Staged

_RESULTS = ("counters_raised", "entries_added", "entries_voided", "entries_present")


class _Planner(Protocol):
    def __call__(self, known: CheckedHead, view: View, /) -> Edit: ...


async def import_lines(
    keeper: Keeper, staged: Staged, operator: bool, *, replace: bool = False, dry_run: bool = False
) -> dict[str, int]:
    """How many of each of `_RESULTS`. With `operator`, the store may be halted."""
    unwritten: dict[Entry, Entry] = {}  # what a dry run would have replaced

    async def read(**asked: Any) -> Found:
        known, view, waiting = await keeper.read(operator=operator, **asked)
        entries = [unwritten.get(each, each) for each in view.entries]
        return Found(known, view._replace(entries=entries), waiting)

    async def apply(plan: _Planner, **asked: Any) -> Edit:
        races = Races(str(keeper), hint="Import again")
        while True:
            races.count_try()
            known, view, _ = await read(**asked)
            if (edit := plan(known, view)) == Edit() or dry_run or await keeper.edit(known, edit):
                return edit

    async def check(some: Sequence[FileLine]) -> None:
        known, view, waiting = await read(**wanted(some))
        if waiting:
            raise UnavailableError(f"only a witness that is down can say what {keeper} holds")
        refuse_contradictions(some, known, view)

    done = Tally(dict.fromkeys(_RESULTS, 0))
    async with keeper.lock:
        known = (await read()).known
        if replace:
            replaced = await replace_contradicted(keeper, staged, operator, dry_run)
            done["entries_replaced"], unwritten = len(replaced), replaced if dry_run else {}
        for some in staged.entries():
            await check(some)
        try:
            for highest in staged.counters():
                edit = await apply(partial(_plan_counters, staged, highest), counters=list(highest))
                done["counters_raised"] += len(edit.counters)
                if not dry_run and (copies := keeper.copies()):
                    await copies.raise_witnesses({id: n + 1 for id, n in highest.items()})
            for some in staged.entries():
                edit = await apply(partial(_plan_entries, some), **wanted(some))
                done["entries_added"] += len(edit.entries) - len(edit.removed)
                done["entries_voided"] += sum(each.void is not None for each in edit.entries)
                done["entries_present"] += len(some) - len(edit.entries)
                if edit.entries and keeper.copies() and not dry_run:
                    await check(some)  # which gives them to the witnesses
        except BadInputError as error:
            raise UnavailableError(
                f"a server drew from {keeper} during the import: {error.text}",
                hint="Part of the file was imported. Mend that line, and import again",
            ) from None
        await apply(partial(_plan_note, known.state))
    return dict(done)


def _plan_counters(
    staged: Staged, highest: dict[CounterId, int], known: CheckedHead, view: View
) -> Edit:
    """The file's entries add to the total later, when they are written."""
    raised, weight = [], 0
    for id in highest:
        coming = known.measured.next_count(id)
        if highest[id] >= coming and id.period >= known.state.closed_before:
            raised.append(Counter(*id, highest[id] + 1 - known.first(id.period)))
            with_entry = staged.entries_from(id, coming)
            weight = max(weight, highest[id] + 1 - coming - with_entry)
    # With a new revision, other nodes do not take the rise for a burst of draws.
    return Edit(weight, known.state.text(), raised) if raised else Edit()


def _plan_entries(lines: Sequence[FileLine], known: CheckedHead, view: View) -> Edit:
    refuse_contradictions(lines, known, view)
    by_id = {each.id: each for each in view.entries}
    new: list[Entry] = []
    voided = []
    for _, entry, _ in lines:
        stored = by_id.get(entry.id)
        if not stored:
            new.append(entry._replace(time_ms=entry.time_ms or view.now_ms))
        elif entry.void and not stored.void:
            voided.append(stored)
            new.append(
                stored._replace(void=entry.void, void_ms=entry.void_ms, void_by=entry.void_by)
            )
    state, weight = restore_changes(known.state, changes_in(voided, new))
    return Edit(weight, state.text(), (), new, voided) if new else Edit()


def _plan_note(before: SeriesState, known: CheckedHead, view: View) -> Edit:
    """`recover` asks whether a halted ledger has had an import."""
    state = known.state
    if not state.halted or state.imported:
        return Edit()
    if state.measured_ms != before.measured_ms:  # the lines written so far may be lost again
        raise UnavailableError("the store came back during the import", hint="Import again")
    return Edit(state=dataclasses.replace(state, imported=True).text())
