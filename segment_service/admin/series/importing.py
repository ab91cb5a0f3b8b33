"""`series import`. It raises counters and adds entries, so it can be run again.

The whole file is checked before anything is written. Counters are raised before entries are
added, so that running servers cannot take the file's numbers meanwhile.
"""

import dataclasses
from collections import Counter as Tally
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from segment_service.core.series.periods import day_of
from segment_service.errors import BadInputError, UnavailableError
from segment_service.generators.series.head import CheckedHead
from segment_service.generators.series.keeper import Keeper
from segment_service.records.series import SeriesState
from segment_service.safety.rules import changes_in, restore_changes
from segment_service.stores.series import Counter, CounterId, Edit, Entry, EntryId, View
from segment_service.system.races import Races
from segment_service.system.tasks import chunks

from .contradictions import CHUNK, refuse_contradictions, replace_contradicted, wanted
from .csvfile import FileLine

_RESULTS = ("counters_raised", "entries_added", "entries_voided", "entries_present")


class _Planner(Protocol):
    def __call__(self, known: CheckedHead, view: View, /) -> Edit: ...


async def import_lines(
    keeper: Keeper, lines: Sequence[FileLine], operator: bool, replace: bool = False
) -> dict[str, int]:
    """How many of each of `_RESULTS`. With `operator`, the store may be halted."""

    async def apply(plan: _Planner, **asked: Any) -> Edit:
        races = Races(str(keeper), hint="Import again")
        while True:
            races.count_try()
            known, view, _ = await keeper.read(operator=operator, **asked)
            if (edit := plan(known, view)) == Edit() or await keeper.edit(known, edit):
                return edit

    async def check(some: Sequence[FileLine]) -> None:
        known, view, waiting = await keeper.read(operator=operator, **wanted(some))
        if waiting:
            raise UnavailableError(f"only a witness that is down can say what {keeper} holds")
        refuse_contradictions(some, known, view)

    done = Tally(dict.fromkeys(_RESULTS, 0))
    async with keeper.lock:
        known = (await keeper.read(operator=operator)).known
        entries, highest = _entries(lines), _highest(lines, known)
        if replace:
            done["entries_replaced"] = await replace_contradicted(keeper, entries, operator)
        for some in _whole_keys(entries):
            await check(some)
        counts: dict[CounterId, list[int]] = {}
        for line in entries:
            counts.setdefault(line.entry.counter, []).append(line.entry.n)
        try:
            for ids in chunks(list(highest), CHUNK):
                edit = await apply(partial(_plan_counters, highest, counts, ids), counters=ids)
                done["counters_raised"] += len(edit.counters)
                if copies := keeper.copies():
                    await copies.raise_witnesses({id: highest[id] + 1 for id in ids})
            for some in _whole_keys(entries):
                edit = await apply(partial(_plan_entries, some), **wanted(some))
                added = len(edit.entries) - len(edit.removed)
                done.update(entries_added=added, entries_voided=len(edit.removed))
                done["entries_present"] += len(some) - len(edit.entries)
                if edit.entries and keeper.copies():
                    await check(some)  # which gives them to the witnesses
        except BadInputError as error:
            raise UnavailableError(
                f"a server drew from {keeper} during the import: {error.text}",
                hint="Part of the file was imported. Mend that line, and import again",
            ) from None
        await apply(partial(_plan_note, known.state))
    return dict(done)


def _whole_keys(lines: Sequence[FileLine]) -> Iterator[list[FileLine]]:
    """Chunks that part no key's entries, since the witnesses take those together."""
    chunk: list[FileLine] = []
    for line in lines:
        if len(chunk) >= CHUNK and not line.entry.part:
            yield chunk
            chunk = []
        chunk.append(line)
    if chunk:
        yield chunk


def _highest(lines: Sequence[FileLine], known: CheckedHead) -> dict[CounterId, int]:
    rules, highest = known.rules, dict[CounterId, int]()
    latest = rules.latest_period(rules.today(known.now_ms()))
    for line, entry, _ in lines:
        if entry.period > latest:
            ahead = f"more than one {rules.periods.reset} ahead"
            raise BadInputError(f"line {line}: its date, {day_of(entry.day)}, is {ahead}")
        counter = CounterId(entry.period, entry.scope)
        highest[counter] = max(entry.n, highest.get(counter, 0))
    return highest


def _entries(lines: Sequence[FileLine]) -> list[FileLine]:
    """One for each number, in order. The numbers of one key become its parts."""
    by_id: dict[EntryId, FileLine] = {}
    for each in filter(lambda each: each.is_entry, lines):
        first = by_id.setdefault(each.entry.id, each)
        if first.entry.key != each.entry.key:
            raise BadInputError(f"line {each.line}: line {first.line} gives its number another key")
        if each.entry.void and not first.entry.void:
            by_id[each.entry.id] = each
    ordered: list[FileLine] = []
    last_of_key: dict[tuple[str, str | None], FileLine] = {}
    for id in sorted(by_id):
        each = by_id[id]
        if each.entry.key and (last := last_of_key.get((id.scope, each.entry.key))):
            if last.entry.id != id._replace(n=id.n - 1):
                raise BadInputError(
                    f"line {each.line}: line {last.line} gives its key another number"
                )
            each = each._replace(entry=each.entry._replace(part=last.entry.part + 1))
        last_of_key[id.scope, each.entry.key] = each
        ordered.append(each)
    return ordered


def _plan_counters(
    highest: dict[CounterId, int],
    counts: dict[CounterId, list[int]],
    ids: Sequence[CounterId],
    known: CheckedHead,
    view: View,
) -> Edit:
    """`counts` are those of the file's entries, which add to the total when they are written."""
    raised, weight = [], 0
    for id in ids:
        coming = known.measured.next_count(id)
        if highest[id] >= coming and id.period >= known.state.closed_before:
            raised.append(Counter(*id, highest[id] + 1 - known.first(id.period)))
            with_entry = sum(n >= coming for n in counts.get(id, ()))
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
    if (
        state.measured_ms != before.measured_ms
    ):  # the lines that were written before may be lost again
        raise UnavailableError("the store came back during the import", hint="Import again")
    return Edit(state=dataclasses.replace(state, imported=True).text())
