"""The store contract in SQL. A dialect adds its clock, identity, buckets and connections."""

import json
import secrets
from abc import abstractmethod
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.errors import StoreSetupError
from segment_service.stores.base import (
    STORE_KEY,
    Change,
    Record,
    Records,
    Row,
    Rows,
    Swap,
    not_migrated,
)
from segment_service.stores.deadline import SECONDS_PER_ROW, new_revision
from segment_service.stores.instance import Instance
from segment_service.stores.series import RecordVersion
from segment_service.stores.urls import StoreUrl

from .connections import ConnectedStore
from .schema import (
    VERSIONS,
    leaf_alloc,
    metadata,
    schema_version,
    segment_claim,
    segment_record,
)
from .series import SqlSeries
from .statements import SEALED, SWAP_CLAIM, UPDATE_ROW, ServerFacts, sealed_by
from .upgrade import read_version, upgrade

_ROW = leaf_alloc.c
_RECORD = segment_record.c
_CLAIM = segment_claim.c
_MIGRATION_SECONDS = 600
_MANY_ROWS_SECONDS = 25
_NAMES_IN_A_QUERY = 1000
_COUNTED = {"preserve_rowcount": True}


class SqlStore(ConnectedStore):
    _NOW_MS: ClassVar[str]
    _BUCKET: ClassVar[str]
    _BOOT: ClassVar[str] = "0"
    _MAKE_DURABLE: ClassVar[str] = ""  # what a write in autocommit must also evaluate
    _LOCK_SCHEMA: ClassVar[tuple[str, ...]] = ()
    _UNLOCK_SCHEMA: ClassVar[tuple[str, ...]] = ()
    _LOSSY_TABLES: ClassVar[str] = ""  # a query for the names of those that can lose a commit
    _MEND_TABLE: ClassVar[str] = ""

    def __init__(self, url: StoreUrl, timeout: float, driver: str | sa.URL, **options: Any) -> None:
        super().__init__(url, timeout, driver, **options)
        self.series = SqlSeries(self, self._server)

    @abstractmethod
    def _identity(self) -> sa.ColumnElement[str]: ...

    def _server(self) -> ServerFacts:
        now_ms, boot = (sa.literal_column(sql, sa.BigInteger) for sql in (self._NOW_MS, self._BOOT))
        return ServerFacts(self._identity(), now_ms, boot)

    @abstractmethod
    async def _add_to_counter(
        self, connection: AsyncConnection, values: dict[str, Any]
    ) -> int | None:
        """Run `reservation` with these values, durably; the new counter if a row matched."""

    async def migrate(self, *, adopt: bool = False) -> bool:
        await self.check_schema(or_older=True)
        if await self._version() == VERSIONS[-1]:
            return False

        async def locked(connection: AsyncConnection) -> bool:
            for statement in self._LOCK_SCHEMA:
                await connection.exec_driver_sql(statement)
            if not adopt:
                await connection.run_sync(self._refuse_peers)
            await upgrade(connection)
            for statement in self._UNLOCK_SCHEMA:
                await connection.exec_driver_sql(statement)
            return True

        if not await self.transact(locked, _MIGRATION_SECONDS):
            raise StoreSetupError(
                f"{self.address}: a row of leaf_alloc has a step below 1 or a negative max_id",
                hint="Mend it, then migrate again",
            )
        return True

    def _refuse_peers(self, connection: sa.Connection) -> None:
        inspector = sa.inspect(connection)
        if inspector.has_table("leaf_alloc"):
            if any(column["name"] == "fence_ms" for column in inspector.get_columns("leaf_alloc")):
                return
            peer, table = "leaf", "Leaf's table leaf_alloc"
        elif inspector.has_table("tiny_id_info"):
            peer, table = "tinyid", "TinyID's table tiny_id_info"
        else:
            return
        raise StoreSetupError(
            f"{self.address} holds {table}",
            hint=f"Run `segment-service migrate --adopt {peer}` to take it over",
        )

    async def _version(self) -> str | None:
        return await self.run(lambda connection: connection.run_sync(read_version))

    async def check_schema(self, *, or_older: bool = False) -> None:
        self._judge_schema(await self._version(), VERSIONS, or_older)
        if self._LOSSY_TABLES and not or_older:
            found = await self.run(lambda each: each.exec_driver_sql(self._LOSSY_TABLES))
            if lossy := sorted(set(found.scalars()) & metadata.tables.keys()):
                raise StoreSetupError(
                    f"{self.address}: the table {lossy[0]} is of a kind that can lose a commit",
                    hint=f"Run ALTER TABLE {lossy[0]} {self._MEND_TABLE}",
                )

    async def _reserve(self, values: dict[str, Any]) -> int | None:
        return await self.run(lambda connection: self._add_to_counter(connection, values))

    async def reserve(self, known: Row, width: int, mark: int, instance: Instance) -> int | None:
        values = {
            "tag": known.biz_tag,
            "known_term": known.term,
            "known_delta": known.delta,
            "known_remainder": known.remainder,
            "known_generation": known.generation,
            "known_witnessed": known.witnessed,
            "identity": instance.identity,
            "boot": instance.boot,
            "width": width,
            "mark": mark,
        }
        return await self._reserve(values)

    async def _with_server(
        self,
        table: sa.Table,
        columns: Sequence[sa.ColumnElement[Any]],
        condition: sa.ColumnElement[bool],
        extra_seconds: float = 0,
    ) -> tuple[list[Sequence[Any]], Instance, int]:
        """The rows and the server's facts from one statement, so no failover falls between."""

        async def read(connection: AsyncConnection) -> Sequence[Sequence[Any]]:
            facts = [fact.label(name) for name, fact in self._server()._asdict().items()]
            version = sa.select(schema_version).scalar_subquery().label("schema_version")
            server = sa.select(*facts, version).subquery("server")
            query = sa.select(*server.c, *columns).select_from(server.outerjoin(table, condition))
            return (await connection.execute(query)).all()

        found = await self.run(read, extra_seconds)
        identity, now_ms, boot, version = found[0][:4]
        self._judge_schema(version, VERSIONS, or_older=False)
        rows = [row[4:] for row in found if row[4] is not None]
        return rows, Instance(identity, int(boot)), int(now_ms)

    async def rows(
        self, *, tags: Collection[str] | None = None, buckets: Collection[int] | None = None
    ) -> Rows:
        bucket = sa.literal_column(self._BUCKET, sa.Integer)
        columns = {
            **_ROW,
            "masters": sa.func.coalesce(_ROW.masters, sa.literal_column("''")),
            "bucket": bucket,
        }
        condition: sa.ColumnElement[bool] = sa.true()
        if tags is not None:
            condition = _ROW.biz_tag.in_(list(tags))
        elif buckets is not None:
            condition = bucket.in_(list(buckets))
        found, instance, now_ms = await self._with_server(
            leaf_alloc,
            [columns[name] for name in Row._fields],
            condition,
            _MANY_ROWS_SECONDS if tags is None and buckets is None else 0,
        )
        rows = list(map(Row._make, found))
        if tags is not None:  # an adopted table may ignore case and trailing spaces
            exact = set(tags)
            rows = [row for row in rows if row.biz_tag in exact]
        return Rows(rows, instance, now_ms)

    @cached_property
    def _digests(self) -> sa.Executable:
        # Besides `revision`, these catch reservations and an operator's own UPDATE.
        prime = sa.literal_column("1000000007", sa.BigInteger)
        bucket = sa.literal_column(self._BUCKET, sa.Integer)
        return sa.select(
            bucket,
            sa.func.count(),
            sa.func.sum(_ROW.max_id % prime + _ROW.revision),
            sa.func.sum(_ROW.ceiling % prime + _ROW.step),
            sa.func.sum(sa.cast(_ROW.disabled, sa.Integer)),
        ).group_by(bucket)

    async def digests(self) -> dict[int, Hashable]:
        result = await self.run(lambda connection: connection.execute(self._digests))
        return {row[0]: row[1:] for row in result}

    async def write(self, changes: Sequence[Change]) -> bool:
        ordered = sorted(changes, key=lambda change: change.new.biz_tag)  # so none deadlock
        revision = new_revision()
        inserts, updates = [], []
        for change in ordered:
            old, new = change
            values = change.edits() | {"revision": revision}
            if old is None:
                own = {"biz_tag": new.biz_tag, "max_id": new.max_id, "widest": new.widest}
                inserts.append(values | own)
            else:
                least = {"least_counter": new.max_id, "least_widest": new.widest}
                least["most_counter"] = change.most_counter
                updates.append(values | least | {"tag": old.biz_tag, "known": old.revision})

        async def apply(connection: AsyncConnection) -> bool:
            # Drivers batch statements of one shape, but then do not all count the rows.
            for _, alike in groupby(updates, key=list):
                await connection.execute(UPDATE_ROW, list(alike))
            if updates:
                count = sa.select(sa.func.count()).where(_ROW.revision == revision)
                if len(updates) <= _NAMES_IN_A_QUERY:
                    count = count.where(_ROW.biz_tag.in_([each["tag"] for each in updates]))
                if await connection.scalar(count) != len(updates):
                    return False
            if inserts:
                await connection.execute(sa.insert(leaf_alloc), inserts)
            return True

        return await self.transact(apply, len(changes) * SECONDS_PER_ROW)

    async def records(self, *prefixes: str) -> Records:
        starts = [sa.func.substr(_RECORD.name, 1, len(each)) == each for each in prefixes]
        found, instance, now_ms = await self._with_server(
            segment_record, list(_RECORD), sa.or_(sa.false(), *starts)
        )
        items = {name: Record(json.loads(value), version) for name, value, version in found}
        return Records(items, instance, now_ms)

    async def put(self, key: str, value: dict[str, Any], version: str | None) -> Record | None:
        record = Record(value, secrets.token_hex(8))
        fields = {"value": json.dumps(value), "version": record.version}

        async def swap(connection: AsyncConnection) -> bool:
            if version is None:
                new = sa.select(*map(sa.literal, (key, *fields.values())))
                if key != STORE_KEY:
                    new = new.where(_RECORD.name == STORE_KEY)
                insert = sa.insert(segment_record).from_select(list(_RECORD), new)
                if not (await connection.execute(insert, execution_options=_COUNTED)).rowcount:
                    raise not_migrated(self.address)
                return True
            update = sa.update(segment_record).where(
                _RECORD.name == key, _RECORD.version == version
            )
            return await _changes_one(connection, update.values(fields))

        return record if await self.transact(swap) else None

    async def claims(self, names: Collection[str]) -> dict[str, str]:
        query = sa.select(segment_claim).where(_CLAIM.name.in_(list(names)))
        found: Any = await self.run(lambda each: each.execute(query))
        return dict(found.all())

    async def claims_between(self, after: str, before: str, limit: int) -> dict[str, str]:
        query = sa.select(segment_claim).where(_CLAIM.name > after, _CLAIM.name < before)
        found: Any = await self.run(lambda each: each.execute(query.order_by("name").limit(limit)))
        return dict(found.all())

    async def delete_claims(self, names: Collection[str]) -> None:
        delete = sa.delete(segment_claim).where(_CLAIM.name.in_(list(names)))
        await self.run(lambda each: each.execute(delete))

    @cached_property
    def _swap_one(self) -> sa.Update:
        update = SWAP_CLAIM.where(SEALED.exists())
        return update.returning(sa.text(self._MAKE_DURABLE)) if self._MAKE_DURABLE else update

    async def swap_claims(self, swaps: Sequence[Swap], seal: RecordVersion) -> bool:
        updates = [
            {"entry_name": n, "old": old, "new": new} for n, old, new in sorted(swaps) if old
        ]
        inserts = [{"name": name, "value": new} for name, old, new in sorted(swaps) if not old]
        if len(swaps) == len(updates) == 1:  # one statement holds no lock for long
            return await self.run(
                lambda each: _changes_one(each, self._swap_one, updates[0] | sealed_by(seal))
            )

        async def apply(connection: AsyncConnection) -> bool:
            if not await connection.scalar(SEALED, sealed_by(seal)):
                return False
            for update in updates:
                if not await _changes_one(connection, SWAP_CLAIM, update):
                    return False
            if inserts:
                await connection.execute(sa.insert(segment_claim), inserts)
            return True

        return await self.transact(apply, len(swaps) * SECONDS_PER_ROW)


async def _changes_one(
    connection: AsyncConnection, update: sa.Update, values: dict[str, Any] | None = None
) -> bool:
    return (await connection.execute(update, values)).rowcount == 1
