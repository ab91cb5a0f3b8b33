"""Giving a store its first term: a new store, or one that an earlier release has used.

The term's record is written last, and no node starts without it. So a crash here does no harm.
"""

import json
from dataclasses import replace
from typing import Any

from segment_service.cluster.membership import MEMBERSHIP_KEY
from segment_service.records.leases import FENCE_KEY
from segment_service.records.series import SeriesState
from segment_service.records.stored import Value, encode, update_record
from segment_service.safety.nodes import NODES_PREFIX, Listed, edit_list
from segment_service.safety.rules import SeriesRepair, Term
from segment_service.safety.series import store_repair, stored_series
from segment_service.safety.term_record import TERM_KEY, TermRecord, new_name
from segment_service.stores.base import Records, Store
from segment_service.stores.instance import UNREADABLE, Instance
from segment_service.system.races import Races

_NODES_KEY = "local/nodes"  # format 2's record of the trusted instance, its nodes and any doubt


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
    for name in await stored_series(store):
        await _bring_series(store, name, home, trusted, nodes["era"])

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
    store: Store, name: str, home: str, trusted: Instance, era: int | None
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
            term=trusted.identity,
            unseen=not is_sound,
            measured=is_sound,
        )
        await store_repair(store, name, view, SeriesRepair(state))
