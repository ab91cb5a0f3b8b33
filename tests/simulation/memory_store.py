"""The store contract in memory, with the history that a rewind needs."""

import asyncio
import json
import marshal
import time
from typing import NamedTuple
from zlib import crc32

from segment_service.errors import StoreSetupError, UnavailableError
from segment_service.stores.base import (
    BUCKETS,
    STORE_KEY,
    Record,
    Records,
    Rows,
    State,
    Store,
    not_migrated,
)
from segment_service.stores.instance import Comeback, Instance
from tests.simulation.memory_series import MemorySeries, SeriesStatements


class Snapshot(NamedTuple):
    """All that a database holds. No part is ever edited in place."""

    table: dict  # tag -> row
    stored: dict  # key -> (the marshalled value, version)
    claimed: dict  # name -> a witness's entry
    migrated: bool
    series: dict  # name -> its head, counters and entries


EMPTY = Snapshot({}, {}, {}, False, {})


class Database(SeriesStatements):
    """The server's side: each method is one atomic, durable statement."""

    def __init__(self, address="memory://", wall=time.time):
        self.address = address
        self.wall = wall
        self.timeline = 1
        self.tables = 0  # how often maintenance has made them anew
        self.boot = self._now_ms()
        self.table, self.stored, self.claimed, self.migrated, self.series = EMPTY
        self.history = []  # a snapshot from before each change
        self.reservations = 0
        self.reserved = {}  # tag -> the end of its highest reservation, rewound or not
        self._writes = 0

    @property
    def identity(self):
        return f"{self.address}#{self.timeline}.{self.tables}"

    @property
    def instance(self):
        return Instance(self.identity, self.boot)

    def snapshot(self):
        return Snapshot(self.table, self.stored, self.claimed, self.migrated, self.series)

    def rewind(self, snapshot, *, new_identity):
        self.table, self.stored, self.claimed, self.migrated, self.series = snapshot
        self.timeline += new_identity

    def restart(self):
        self.boot = max(self.boot + 1, self._now_ms())

    def value(self, key):
        return marshal.loads(self.stored[key][0]) if key in self.stored else None

    def migrate(self):
        changed, self.migrated = not self.migrated, True
        return changed

    def check_schema(self, or_older):
        if not (self.migrated or or_older):
            raise StoreSetupError(f"{self.address} is not migrated.\nRun `segment-service migrate`")

    def reserve(self, known, width, mark, instance):
        row = self.table.get(known.biz_tag)
        if (
            row is None
            or row.state != State.LIVE
            or row.disabled
            or (row.stripe, row.generation) != (known.stripe, known.generation)
            or row.witnessed != known.witnessed
            or instance != self.instance
            or row.term != known.term
            or row.fence_ms > self._now_ms()
            or not mark <= row.max_id <= row.ceiling - width
        ):
            return None
        row = row._replace(max_id=row.max_id + width, widest=max(row.widest, width))
        self._commit(table={**self.table, row.biz_tag: row})
        self.reservations += 1
        self.reserved[row.biz_tag] = max(row.max_id, self.reserved.get(row.biz_tag, 0))
        return row.max_id

    def rows(self, tags, buckets):
        found = list(self.table.values())
        if tags is not None:
            found = [row for row in found if row.biz_tag in tags]
        elif buckets is not None:
            found = [row for row in found if row.bucket in buckets]
        return Rows(found, self.instance, self._now_ms())

    def digests(self):
        """No finer than the SQL stores' sums, so that it misses what they miss."""
        digests = {}
        for row in self.table.values():
            parts = (1, row.max_id + row.revision, row.ceiling + row.step, row.disabled)
            if known := digests.get(row.bucket):
                parts = tuple(map(sum, zip(parts, known, strict=True)))
            digests[row.bucket] = parts
        return digests

    def write(self, changes):
        table = dict(self.table)
        for change in changes:
            old, new = change
            row = table.get(new.biz_tag)
            if (row and row.revision) != (old and old.revision):
                return False
            if old is None:
                row = new._replace(
                    revision=self._unused(), bucket=crc32(new.biz_tag.encode()) % BUCKETS
                )
            elif row.max_id > change.most_counter:
                return False
            else:
                row = row._replace(
                    max_id=max(row.max_id, new.max_id),
                    widest=max(row.widest, new.widest),
                    revision=self._unused(),
                    **change.edits(),
                )
            table[row.biz_tag] = row
        self._commit(table=table)
        return True

    def records(self, prefixes):
        items = {
            key: Record(marshal.loads(data), version)
            for key, (data, version) in self.stored.items()
            if key.startswith(prefixes)
        }
        return Records(items, self.instance, self._now_ms())

    def put(self, key, value, version):
        if key != STORE_KEY and STORE_KEY not in self.stored:
            raise not_migrated(self.address)
        if self.stored.get(key, (None, None))[1] != version:
            return None
        version = f"{self.address}@{self._unused()}"
        data = marshal.dumps(json.loads(json.dumps(value)))  # several times quicker to read
        self._commit(stored={**self.stored, key: (data, version)})
        return Record(value, version)

    def claims(self, names):
        return {name: self.claimed[name] for name in names if name in self.claimed}

    def claims_between(self, after, before, limit):
        return self.claims(sorted(name for name in self.claimed if after < name < before)[:limit])

    def is_sealed(self, seal):
        return self.stored.get(seal.key, (None, None))[1] == seal.version

    def swap_claims(self, swaps, seal):
        texts = {}
        for name, old, new in swaps:
            stored = self.claimed.get(name)
            if (stored and stored[: len(old or "")]) != old:
                return False
            texts[name] = new + (stored[len(old) :] if old else "")
        if self.is_sealed(seal):
            self._commit(claimed=self.claimed | texts)
        return self.is_sealed(seal)

    def append_claims(self, texts, seal):
        if not self.is_sealed(seal):
            return {}
        texts = {name: self.claimed.get(name, "{}") + more for name, more in texts.items()}
        self._commit(claimed=self.claimed | texts)
        return texts

    def delete_claims(self, names):
        self._commit(
            claimed={name: each for name, each in self.claimed.items() if name not in names}
        )

    def _unused(self):
        """Stands in for a random number: a rewind does not bring it back."""
        self._writes += 1
        return self._writes * 1_000_003

    def _commit(self, **parts):
        self.history.append(self.snapshot())
        vars(self).update(parts)

    def _now_ms(self):
        return int(self.wall() * 1000)


class MemoryStore(Store):
    """One process's handle on a `Database`. A subclass puts a network into `_call`."""

    def __init__(self, database=None):
        self.database = database or Database()
        self.address = self.database.address
        self.series = MemorySeries(self)
        self._closed = False

    async def _call(self, statement, *arguments):
        await asyncio.sleep(0)
        if self._closed:
            raise UnavailableError(f"{self.address} is closed")
        return statement(*arguments)

    async def how_it_came_back(self, before, now):
        servers = {each.identity.rpartition(".")[0] for each in (before, now)}
        if before.identity != now.identity and len(servers) == 1:
            return Comeback.UPKEEP
        return await super().how_it_came_back(before, now)

    async def migrate(self, *, adopt=False):
        return await self._call(self.database.migrate)

    async def check_schema(self, *, or_older=False):
        await self._call(self.database.check_schema, or_older)

    async def reserve(self, known, width, mark, instance):
        return await self._call(self.database.reserve, known, width, mark, instance)

    async def rows(self, *, tags=None, buckets=None):
        return await self._call(self.database.rows, tags, buckets)

    async def digests(self):
        return await self._call(self.database.digests)

    async def write(self, changes):
        return await self._call(self.database.write, changes)

    async def records(self, *prefixes):
        return await self._call(self.database.records, prefixes)

    async def put(self, key, value, version):
        return await self._call(self.database.put, key, value, version)

    async def claims(self, names):
        return await self._call(self.database.claims, names)

    async def claims_between(self, after, before, limit):
        return await self._call(self.database.claims_between, after, before, limit)

    async def swap_claims(self, swaps, seal):
        return await self._call(self.database.swap_claims, swaps, seal)

    async def append_claims(self, texts, seal):
        return await self._call(self.database.append_claims, texts, seal)

    async def delete_claims(self, names):
        await self._call(self.database.delete_claims, names)

    async def examine(self):
        return []

    async def close(self):
        self._closed = True
