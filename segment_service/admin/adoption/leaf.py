"""Leaf's table becomes ours in place. Both reserve `[old, new)` from one counter."""

from collections.abc import Iterator
from math import inf

import sqlalchemy as sa

from segment_service.admin import masters as master_admin
from segment_service.admin.sharing import (
    is_migrated,
    read_sharing,
    refuse_other_peer,
    update_sharing,
)
from segment_service.admin.tags import Tags
from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.cluster.membership import MEMBERSHIP_KEY, MembershipRecord
from segment_service.errors import ConfigError, StoreSetupError
from segment_service.records.stored import decode
from segment_service.stores.sql.schema import leaf_alloc

from . import columns, renaming
from .plan import Plan
from .rights import missing_rights
from .tables import ForeignTable, is_ours, need_sql_store, read_foreign

PEER = "leaf"
_TABLE = "leaf_alloc"
_SECONDS = 60
_NUMBERS = ("max_id", "step")
_STRIPE = {"delta": 1, "remainder": 0}  # some forks have them already; these are the defaults
_LEAFS_COLUMNS = {"biz_tag", "description", "update_time", *_NUMBERS, *_STRIPE}


async def plan(cluster: Cluster, named: str | None = None) -> Plan:
    found = Plan()
    master = cluster.listed[0]
    await _need_only_master(cluster)
    store = need_sql_store(master)
    refuse_other_peer(master, await read_sharing(store), PEER)
    name = named or _TABLE
    if await store.run(lambda each: each.run_sync(renaming.is_renamed, name)):
        name = _TABLE
    table = await read_foreign(store, name, ("biz_tag", *_NUMBERS, *_STRIPE))
    if not table:
        raise StoreSetupError(
            f"{master.address} has no table {name}",
            hint="Give the database of Leaf's leaf.jdbc.url, and a fork's table with --table",
        )
    found.rows[master], found.tables[master] = [], name
    if not found.refuse(master, _flaws(table)):
        for row in table.rows:
            found.add_row(master, row.pop("biz_tag"), row, longest=inf)
    if not await is_migrated(store):
        lacking = await missing_rights(store, name, altering=True, renaming=name != _TABLE)
        found.refuse(master, lacking)
    if name != _TABLE:
        if obstacle := await store.run(lambda each: each.run_sync(renaming.obstacle, name)):
            found.refuse(master, [obstacle])
        found.note(f"{name} becomes leaf_alloc, and a view under the old name serves the old nodes")
    for each in found.rows[master]:
        if each.delta > 1:
            found.note(f"Leaf ignores the stripe of tag {each.biz_tag!r}, {each.stripe}")
    for note in _notes(table):
        found.note(note)
    return found


async def adopt(cluster: Cluster, found: Plan) -> None:
    store = need_sql_store(cluster.listed[0])
    if (name := found.tables[cluster.listed[0]]) != _TABLE:
        await store.transact(lambda each: each.run_sync(renaming.rename, name), _SECONDS)
    await store.migrate(adopt=True)
    await master_admin.name_store(store)
    await update_sharing(store, peer=PEER)  # before any command can use the store
    await master_admin.migrate(cluster)
    await Tags(cluster).put_in_service(found.tags())
    await update_sharing(store, **{PEER: True})


async def _need_only_master(cluster: Cluster) -> None:
    if len(cluster.listed) > 1 or await _has_company(cluster.listed[0]):
        raise ConfigError(
            "Leaf ignores stripes, so its database must be the only master",
            hint="Adopt it alone; others can join after `migrate --adopt leaf --finish`",
        )


async def _has_company(master: Master) -> bool:
    if not await is_migrated(master.store):
        return False
    record = (await master.store.records(MEMBERSHIP_KEY)).items.get(MEMBERSHIP_KEY)
    return record is not None and len(decode(MembershipRecord, record.value).members) > 1


def _flaws(table: ForeignTable) -> Iterator[str]:
    stripe = [name for name in _STRIPE if name in table.columns]
    yield from columns.counter_flaws(table, "biz_tag", [*_NUMBERS, *stripe])
    yield from columns.text_flaws(table, "description")
    yield from columns.writing_flaws(table, _LEAFS_COLUMNS)
    for name in stripe:  # else the stripe's CHECK would refuse an INSERT that works today
        column = table.columns[name]
        if columns.fills_itself(column) and columns.default_of(column) != _STRIPE[name]:
            yield f"{table.name}.{name} must have the default {_STRIPE[name]}"
    for name in table.columns if not is_ours(table) else ():
        # The first migration adds `identity`, and a later one renames it.
        if (name in leaf_alloc.c or name == "identity") and name not in _LEAFS_COLUMNS:
            yield f"{table.name} has a column {name} of its own, whose name is needed (rename it)"


def _notes(table: ForeignTable) -> Iterator[str]:
    for name, column in table.columns.items():
        if (name not in leaf_alloc.c or name == "update_time") and not columns.fills_itself(column):
            yield f"`tag create` will fail until leaf_alloc.{name} has a default"
        if name == "update_time" and not isinstance(column["type"], sa.DateTime):
            yield "update_time is not a timestamp, so the servers leave it as it is"
        if name in ("biz_tag", "description"):
            length = getattr(column["type"], "length", None) or inf
            if length < getattr(leaf_alloc.c[name].type, "length", 0):
                yield f"leaf_alloc.{name} holds only {length} characters"
