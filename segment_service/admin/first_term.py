"""Giving a store its first term: a new store, or one that an earlier release has used.

The term's record is written last, and no node starts without it. So a crash here does no harm.
"""

import json
from dataclasses import replace
from typing import Any
from unicodedata import is_normalized, normalize

from segment_service.cluster.membership import MEMBERSHIP_KEY
from segment_service.core.series.inputs import bare_key
from segment_service.records.leases import FENCE_KEY
from segment_service.records.series import SERIES_PINS, Definition, SeriesState, definition_in
from segment_service.records.stored import Value, encode, update_record
from segment_service.safety.nodes import NODES_PREFIX, Listed, edit_list
from segment_service.safety.rules import SeriesRepair, Term
from segment_service.safety.series import pinned_in, store_repair
from segment_service.safety.term_record import TERM_KEY, TermRecord, new_name
from segment_service.stores.base import STORE_KEY, Records, Store
from segment_service.stores.instance import UNREADABLE, Instance
from segment_service.system.races import Races

_NODES_KEY = "local/nodes"  # format 2's record of the trusted instance, its nodes and any doubt
_LOST_KEY = "series/lost"  # in format 2: the home was lost, so a series with no head may not be new


async def begin_first_term(store: Store) -> None:
    read = await store.records(TERM_KEY)
    if TERM_KEY in read.items:
        return
    if MEMBERSHIP_KEY in (read := await store.records(MEMBERSHIP_KEY, _NODES_KEY)).items:
        record = await _carry_over(store, read)
    else:
        record = TermRecord(Term(new_name(), read.now_ms), read.instance)
    await store.put(TERM_KEY, encode(record), None)


async def _carry_over(store: Store, read: Records) -> TermRecord:
    """Formats 1 and 2 stamped each row with the identity that it was trusted on.

    That identity becomes the term's name, so what was sound stays sound with no write.
    """
    membership = read.items[MEMBERSHIP_KEY].value
    if stored := read.items.get(_NODES_KEY):
        nodes = stored.value
        trusted = Instance(nodes["identity"], nodes["boot"])
    else:
        nodes = {
            "written_ms": membership["founded_ms"],
            "era": None,
            "heartbeats": {},
            "doubt": None,
        }
        trusted = await _trusted_by_rows(store)
    record = TermRecord(Term(trusted.identity, nodes["written_ms"]), trusted, nodes["written_ms"])
    home = f"{membership['home']}/{membership['moves']}"
    await update_record(store, FENCE_KEY, lambda old: old and _fence_in_term(old, home, trusted))
    pins = await store.records(SERIES_PINS, _LOST_KEY, STORE_KEY)
    is_home = pins.items[STORE_KEY].value["uuid"] == membership["home"]
    for name in await store.series.names():
        await _bring_series(store, name, pins, home, trusted, nodes["era"])
    for name in pinned_in(pins) if is_home else ():
        if not (view := await store.series.read(name)).head:  # it was declared, and not yet used
            lost = _LOST_KEY in pins.items and pins.items[_LOST_KEY].value["lost"]
            definition = await _definition(store, name, pins)
            state = SeriesState(definition, trusted.identity, frozen=lost, old_totals=True)
            await store_repair(store, name, view, SeriesRepair(state))

    if doubt := nodes["doubt"]:
        misses = doubt["lost"] or doubt["action"] == "skip"
        inquiry = record.new_inquiry(read.instance, read.now_ms, misses=misses)
        record = replace(record, inquiry=replace(inquiry, halted=doubt["was_halted"]))
    if not doubt and trusted.matches(read.instance):
        # No server of an earlier release can reserve any more, so the list of nodes begins empty.
        record = replace(
            record, written_ms=record.written_ms and max(record.written_ms, read.now_ms)
        )
    else:  # the verdict must know who was running
        listed = {process: Listed(*beat) for process, beat in nodes["heartbeats"].items()}
        races = Races(store.address)
        while True:
            races.count_try()
            if await edit_list(store, await store.records(NODES_PREFIX), dict(listed)):
                break
    return record


async def _trusted_by_rows(store: Store) -> Instance:
    """Where no instance is stored, as in a file. A node stamped each row that it had checked."""
    read = await store.rows()
    stamps = {row.term for row in read.rows if row.term}
    if not stamps or read.instance.identity in (*stamps, UNREADABLE):
        return read.instance
    return Instance(min(stamps), read.instance.boot)


def _fence_in_term(fence: Value, home: str, trusted: Instance) -> Value:
    """It named the home too. One that names anything else is raised when it is next read."""
    identity = fence["identity"].removeprefix(f"{home}/")
    return (
        fence | {"identity": trusted.identity}
        if Instance(identity, trusted.boot).matches(trusted)
        else fence
    )


async def _bring_series(
    store: Store, name: str, pins: Records, home: str, trusted: Instance, era: int | None
) -> None:
    races = Races(f"series {name!r}")
    while (view := await store.series.read(name)).head:
        races.count_try()
        old: dict[str, Any] = json.loads(view.head.state)
        if "place" not in old:
            return
        place_home, *instance = old["place"]
        only_restarted = era is not None and old["era"] == era
        is_sound = place_home == home and (trusted.matches(Instance(*instance)) or only_restarted)
        state = replace(
            SeriesState.parse(view.head.state),
            definition=await _definition(store, name, pins),
            old_totals=True,
            term=trusted.identity,
            unseen=not is_sound,
            measured=is_sound,
        )
        await store_repair(store, name, view, SeriesRepair(state))


async def _definition(store: Store, name: str, pins: Records) -> Definition | None:
    """Format 2 had the settings in a pin alone, and took any scope and any key as it was sent."""
    if not (pinned := definition_in(pins, name)):
        return None
    scopes: set[str] = set()
    quoted_keys = False
    async for counters in store.series.counters(name):
        scopes.update(each.scope for each in counters)
    async for entries in store.series.all_entries(name):
        scopes.update(each.scope for each in entries)
        quoted_keys = quoted_keys or any(e.key and e.key != bare_key(e.key) for e in entries)
    spellings = {scope: scope for scope in sorted(scopes) if not is_normalized("NFC", scope)}
    for scope in list(spellings):
        if normalize("NFC", scope) not in scopes:
            spellings.setdefault(normalize("NFC", scope), scope)
    return replace(
        pinned,
        any_scope=any(scopes) and not pinned.rules().template.has_scope,
        quoted_keys=quoted_keys,
        spellings=spellings,
    )
