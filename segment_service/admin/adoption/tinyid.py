"""TinyID keeps its tables, and triggers tie each of its rows to ours in the same master."""

from fractions import Fraction

import sqlalchemy as sa

from segment_service.admin import masters as master_admin
from segment_service.admin.sharing import (
    is_migrated,
    read_sharing,
    refuse_other_peer,
    update_sharing,
)
from segment_service.admin.table import Table
from segment_service.admin.tags import Tags
from segment_service.cluster import stripes
from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.errors import ConfigError, StoreSetupError
from segment_service.records.tokens import import_token
from segment_service.stores.base import Finding, State
from segment_service.stores.fields import DESCRIPTION_LENGTH
from segment_service.stores.sql.store import SqlStore
from segment_service.system.tasks import chunks

from . import columns, triggers
from .plan import Plan
from .rights import missing_rights
from .tables import has_table, is_ours, need_sql_store, read_foreign, sql_store

PEER = "tinyid"
_INFO, _TOKENS = "tiny_id_info", "tiny_id_token"
_NUMBERS = ("max_id", "step", "delta", "remainder")
_TABLE_KEY, _TOKENS_KEY = "tinyid_table", "tinyid_tokens"  # in the sharing record
_SECONDS = 60
_ROWS_PER_LINK = 50  # TinyID waits for these rows meanwhile


async def plan(cluster: Cluster, name: str | None = None, tokens: str | None = None) -> Plan:
    """The tables' names default to those of an earlier adoption, and then to TinyID's own."""
    found = Plan()
    ours: Table = {}
    for master in cluster.listed:
        if migrated := await is_migrated(master.store):
            for row in (await master.store.rows()).rows:
                ours.setdefault(row.biz_tag, {})[master] = row
        store = sql_store(master) if migrated else need_sql_store(master)
        if not (store and await _read_master(found, master, store, name, tokens)) and not migrated:
            raise _no_table(master, name)
    if not found.rows:
        raise _no_table(cluster.listed[0], name)
    _compare(found, ours)
    tags = set(found.tags())
    for tag in sorted(set().union(*found.tokens.values()) - tags - ours.keys()):
        found.note(f"a token is for {tag!r}, which is no tag; names must match in case too")
    return found


async def adopt(cluster: Cluster, found: Plan) -> None:
    await master_admin.migrate(cluster, adopt=True)
    await cluster.connect_all()
    for master in found.rows:
        names = {_TABLE_KEY: found.tables[master], _TOKENS_KEY: found.token_tables[master]}
        await update_sharing(master.store, peer=PEER, **{PEER: master in found.linked}, **names)
    for tag, floor in found.floors.items():
        await Tags(cluster).update(tag, to=floor)  # so that servers drop what TinyID has issued
    for secret, tags in found.tokens.items():
        await import_token(cluster.home, secret, tags, found.token_names[secret])
    for master in found.rows:
        if master not in found.linked:
            store = need_sql_store(master)
            await _link(store, found.tables[master])
            await update_sharing(store, **{PEER: True})
    await Tags(cluster).put_in_service(found.tags())


async def examine(master: Master) -> list[Finding]:
    """Whether TinyID could issue from this master without our counter knowing."""
    store = sql_store(master)
    if not store:
        return []
    sharing = await read_sharing(store)
    name = sharing.get(_TABLE_KEY, _INFO)
    if not await store.run(lambda each: each.run_sync(has_table, name)):
        return []
    cure = "Run `segment-service migrate --adopt tinyid` with all the stores"
    if PEER not in sharing:
        return [Finding("note", "holds TinyID's table tiny_id_info, which is not adopted", cure)]
    if not await store.run(lambda connection: connection.run_sync(triggers.are_visible)):
        return []
    if await _is_linked(store, name):
        return [Finding("ok", "TinyID reserves from the same counters")]
    text = f"{name} is not tied to the counters, so a TinyID node would repeat IDs"
    return [Finding("risk", text, f"{cure}, or drop TinyID's tables")]


async def _is_linked(store: SqlStore, name: str) -> bool:
    linked = (await read_sharing(store)).get(PEER)
    return bool(linked) and not await store.run(lambda each: each.run_sync(triggers.missing, name))


async def _link(store: SqlStore, name: str) -> None:
    """Any change to a row sets its trigger off. Rows that come later have the insert trigger."""
    await store.transact(lambda connection: connection.run_sync(triggers.install, name), _SECONDS)
    table = sa.table(name, sa.column("biz_type"), sa.column("version"))
    read = await store.run(lambda connection: connection.scalars(sa.select(table.c.biz_type)))
    for names in chunks(read.all(), _ROWS_PER_LINK):
        touch = sa.update(table).where(table.c.biz_type.in_(names))
        await _execute(store, touch.values(version=table.c.version + 1))


async def _execute(store: SqlStore, statement: sa.Executable) -> None:
    await store.run(lambda connection: connection.execute(statement), _SECONDS)


def _no_table(master: Master, name: str | None) -> StoreSetupError:
    return StoreSetupError(
        f"{master.address} has no table {name or _INFO}",
        hint="Give the databases of TinyID's data sources, and a fork's table with --table",
    )


async def _read_master(
    found: Plan, master: Master, store: SqlStore, name: str | None, tokens: str | None
) -> bool:
    """False if TinyID has no table there."""
    sharing = await read_sharing(store)
    before = sharing.get(_TABLE_KEY, _INFO)
    name = name or before
    if not (info := await read_foreign(store, name, ("biz_type", *_NUMBERS, "version"))):
        return False
    if (leaf := await read_foreign(store, "leaf_alloc")) and not is_ours(leaf):
        raise ConfigError(
            f"{master.address} holds Leaf's table too",
            hint="Move from Leaf first, with `migrate --adopt leaf`",
        )
    refuse_other_peer(master, sharing, PEER)
    found.rows[master], found.tables[master] = [], name
    flaws = [
        *columns.counter_flaws(info, "biz_type", (*_NUMBERS, "version")),
        *columns.writing_flaws(info, ("biz_type", *_NUMBERS, "version")),
    ]
    if PEER in sharing and name != before and await read_foreign(store, before):
        flaws.append(f"{before} is adopted already, and a store can share only one such table")
    for row in () if found.refuse(master, flaws) else info.rows:
        tag = row.pop("biz_type")
        if row.pop("version") is None:  # the triggers would not see it change
            found.refuse(master, [f"tag {tag!r}: version is NULL"])
        found.add_row(master, tag, row)
    if await _is_linked(store, name):
        found.linked.add(master)
    else:
        found.refuse(master, await missing_rights(store, name))
    found.token_tables[master] = tokens or sharing.get(_TOKENS_KEY, _TOKENS)
    await _read_tokens(found, master, store, required=bool(tokens))
    return True


async def _read_tokens(found: Plan, master: Master, store: SqlStore, required: bool) -> None:
    wanted, table = ("token", "biz_type", "remark"), found.token_tables[master]
    if not (tokens := await read_foreign(store, table, wanted)):
        if required:
            found.refuse(master, [f"there is no table {table}"])
        else:
            found.note(f"{master.address} has no table {table}. --token-table names another")
        return
    flaws = [f"{table} has no column {each}" for each in wanted[:2] if each not in tokens.columns]
    flaws += columns.text_flaws(tokens, *wanted[:2])
    for row in () if found.refuse(master, flaws) else tokens.rows:
        # TinyID accepts no empty token or tag either.
        if (secret := row.get("token")) and (tag := row.get("biz_type")):
            found.tokens.setdefault(secret, set()).add(tag)
            name = f"TinyID: {row['remark']}" if row.get("remark") else "TinyID"
            found.token_names.setdefault(secret, name[:DESCRIPTION_LENGTH])


def _compare(found: Plan, ours: Table) -> None:
    """TinyID's rows with each other, and with the tags that are here already."""
    table = {tag: dict(rows) for tag, rows in ours.items()}
    folded = {tag.casefold(): tag for tag in ours}
    for master, rows in found.rows.items():
        # The triggers of a linked master keep its rows in step with ours, or stop them.
        for row in rows if master not in found.linked else ():
            tag = row.biz_tag
            about = f"{master.address}: tag {tag!r}"
            own = table.setdefault(tag, {}).setdefault(master, row)
            if (twin := folded.setdefault(tag.casefold(), tag)) != tag:
                found.problems.append(f"{about} differs only in case from {twin!r}")
            elif own.stripe != row.stripe:
                found.problems.append(f"{about} has {row.stripe}, but {own.stripe} in leaf_alloc")
            elif own.state in (State.PAUSED, State.RETIRED):
                found.problems.append(f"{about} is {own.state} in leaf_alloc")
            elif max(own.max_id, row.max_id + 1) + row.step > own.ceiling:
                found.problems.append(f"{about} has no room for a step below its ceiling")
            elif own is not row:
                found.floors[tag] = max(found.floors.get(tag, 0), row.max_id + 1)
    partial = []
    for tag in found.tags():
        counted = stripes.current(table.get(tag, {}))
        if overlap := stripes.overlap(counted):
            found.problems.append(overlap.text)
        elif 0 < sum(Fraction(1, row.delta) for row in counted.values()) < 1:
            partial.append(tag)
    if partial:
        found.note(
            f"the stripes of {len(partial)} tag(s), such as {partial[0]!r}, leave numbers out. If "
            "TinyID has another master, list it too: a restripe without it would repeat its IDs"
        )
