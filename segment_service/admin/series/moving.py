"""The part of `master move-home` that carries the series over. It can be rerun after a crash."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from segment_service.cluster.master import Master
from segment_service.errors import UnavailableError
from segment_service.records.series import SERIES_PINS, SeriesState, definition_in
from segment_service.safety.series import pinned_in, stored_series
from segment_service.stores.series import Edit, SeriesStore, View
from segment_service.system.races import Races

# Raises if a later command has taken the move over. Call it between a read and the write that is
# conditional on that read, so that a slow command cannot touch a home that is in use again.
StillOurs = Callable[[], Awaitable[None]]


async def move_series(
    old: Master | None, new: Master, terms: dict[str, str], still_ours: StillOurs
) -> None:
    """Call while there is no home. With no `old`, each series is left to be repaired.

    `terms` maps the old home's term to the new one's. A head that bears another stays in doubt.
    """
    if old is None:
        await _begin_lost_series(new, still_ours)
        return
    source, target = old.store.series, new.store.series
    for name in await stored_series(old.store):
        view, state = await _freeze(source, name, still_ours)
        if old is not new:
            await _copy(source, target, name, state, still_ours)
            if (await source.read(name))[:2] != view[:2]:  # a failover, perhaps to an older copy
                raise _disturbed(name)
        there = await _read(target, name, still_ours)
        text = replace(state, frozen=False, term=terms.get(state.term, "")).text()
        await _edit(target, name, there, Edit(view.total - there.total, text))


async def _begin_lost_series(home: Master, still_ours: StillOurs) -> None:
    """Every master has the pins. A frozen head is repaired as a copy of any age is."""
    pins = await home.store.records(SERIES_PINS)
    for name in pinned_in(pins):
        view = await _read(home.store.series, name, still_ours)
        if not view.head:
            state = SeriesState(definition_in(pins, name), home.term_name or "", frozen=True)
            await _edit(home.store.series, name, view, Edit(state=state.text()))


async def _read(store: SeriesStore, name: str, still_ours: StillOurs) -> View:
    view = await store.read(name)
    await still_ours()
    return view


async def _freeze(store: SeriesStore, name: str, still_ours: StillOurs) -> tuple[View, SeriesState]:
    """The new revision stops every draw, also of a server that has not heard of the move."""
    races = Races(f"series {name!r}")
    while True:
        races.count_try()
        view = await _read(store, name, still_ours)
        assert view.head
        if (state := SeriesState.parse(view.head.state)).frozen:
            return view, state
        await store.edit(view.condition(name), Edit(state=replace(state, frozen=True).text()))


async def _copy(
    source: SeriesStore, target: SeriesStore, name: str, frozen: SeriesState, still_ours: StillOurs
) -> None:
    """The copy's total stays 0 until it is whole, so half a copy counts as a rewind to zero."""
    view = await _read(target, name, still_ours)
    await _edit(target, name, view, Edit(-view.total, frozen.text()))
    view = await _read(target, name, still_ours)
    while await target.erase(view.condition(name)):
        pass
    async for counters in source.counters(name):
        await _edit(target, name, view, Edit(counters=counters))
    async for entries in source.all_entries(name):
        await _edit(target, name, view, Edit(entries=entries))


async def _edit(store: SeriesStore, name: str, view: View, edit: Edit) -> None:
    if await store.edit(view.condition(name)._replace(least_total=0), edit) is None:
        raise _disturbed(name)


def _disturbed(name: str) -> UnavailableError:
    text = f"the series {name!r} was changed while it was being moved"
    return UnavailableError(text, hint="Run the command again")
