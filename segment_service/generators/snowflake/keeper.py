"""Taking, renewing and releasing one generator's worker lease. The rules are in lease.py."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple
from zlib import crc32

from segment_service.core.layout import id_space
from segment_service.errors import UnavailableError
from segment_service.generators.contract import Context
from segment_service.records.leases import (
    FENCE_KEY,
    LOST_KEY,
    Fence,
    WorkerLease,
    lease_key,
    leases_in,
    pool_prefix,
)
from segment_service.records.stored import decode, encode
from segment_service.safety.leases import Registry
from segment_service.stores.base import Records
from segment_service.system.tasks import on_each

from .claims import Claims
from .lease import HEARTBEAT, Applicant, Durations, Openings, Pool, is_short, nodes_of
from .refusals import RacedError, Refusals
from .stamper import Stamper

log = logging.getLogger(__name__)

_IDS_PER_READ = 8  # of the witnesses


class _Held(NamedTuple):
    node: int
    lease: WorkerLease
    fence: Fence  # as it was when the lease was last known to be stored
    asked: float  # monotonic, and no later than the lease's `renewed_ms`


class _Reading(NamedTuple):
    records: Records
    fence: Fence
    asked: float
    lead_ms: int  # of our clock over the registry's


class LeaseKeeper:
    def __init__(self, name: str, context: Context, registry: Registry, stamper: Stamper) -> None:
        self._name = name
        self._config = config = context.settings.snowflake[name]
        self._cluster = context.cluster
        self._registry = registry
        self._stamper = stamper
        self._address = f"{context.host}:{context.settings.port}"
        self._monotonic = context.monotonic
        self._random = context.random
        self._space = id_space(config.id_layout)
        self._owner = f"{self._random.getrandbits(96):024x}"
        self._claims = Claims(context.cluster, self._space, self._owner)
        self._refusals = Refusals(config)
        self._nodes = nodes_of(config)
        self._durations = {short: Durations.of(config, short=short) for short in (False, True)}
        self._serial = 0
        self._held: _Held | None = None
        self._written: dict[int, None] = {}  # the nodes whose records may name us
        self._first_read_ms: int | None = None
        self._looked_at = 0.0

    @property
    def worker(self) -> int | None:
        return self._held.lease.worker if self._held else None

    @property
    def renew_every(self) -> float:
        return self._durations[self._held is not None and is_short(self._held.node)].renew_every

    @property
    def is_looking(self) -> bool:
        """Whether `acquire` is due: we have no id, or a short one that we would rather leave."""
        if self._held is None:
            return True
        can_move = is_short(self._held.node) and len(self._nodes) > 1
        return can_move and self._monotonic() >= self._looked_at + HEARTBEAT

    async def acquire(self, check_pins: Callable[[], Awaitable[int]]) -> None:
        """`check_pins` raises if we may not issue, and gives the earliest time that we may."""
        old, self._looked_at = self._held, self._monotonic()
        earliest_ms = await check_pins()
        reading = await self._read(LOST_KEY, pool_prefix(self._space))
        pool = self._pool(reading)
        await self._heartbeat(reading)
        node = await self._choose(pool, moving=old is not None)
        if node is None:
            if old:
                return
            raise self._refusals.why_none(pool)
        floor_ms = max(pool.floor(node), earliest_ms)
        lease = await self._write(node, reading, pool.now_ms, floor_ms, floor_ms)
        if not await self._claims.extend(node, floor_ms, lease.reserved_until_ms):
            raise RacedError("the witnesses did not confirm a worker id; try again")
        if old and reading.lead_ms < 0:  # the old id serves until our clock reaches the new lease
            await asyncio.sleep(-reading.lead_ms / 1000)
        # The registry or a witness may have been rewound between the read and the write.
        after = await self._read(lease_key(self._space, node))
        if (
            after.fence != reading.fence
            or leases_in(after.records, self._space).get(node) != lease
            or await check_pins() != earliest_ms
        ):
            raise RacedError
        self._held = _Held(node, lease, reading.fence, reading.asked)
        self._refusals.forget()
        stamped_ms = self._stamper.grant(
            node, floor_ms, lease.reserved_until_ms, pool.now_ms, may_borrow=not is_short(node)
        )
        log.info("snowflake %s holds worker id %d", self._name, lease.worker)
        with suppress(UnavailableError):  # then those leases run out
            await self._free([each for each in self._written if each != node], stamped_ms)

    async def keep(self) -> None:
        """Check that the lease is still ours, and renew it when due. Drops it otherwise."""
        held = self._held
        if held is None:
            return
        ours = held.lease
        reading = await self._read(lease_key(self._space, held.node))
        found, fence = leases_in(reading.records, self._space).get(held.node), reading.fence
        intact = found is not None and found.owner == ours.owner and found.serial >= ours.serial
        taken_ms = found.granted_ms if found and found.owner != ours.owner else 0
        if taken_ms > ours.granted_ms:
            self.drop("another process has taken it")
        # Only a registry that forgot this lease can lack it, or have given it away before its end.
        if not intact and taken_ms < ours.expires_ms and fence.named_ms <= held.fence.named_ms:
            await self._registry.report_loss()
            if self._held is held:
                self._held = held._replace(fence=fence)
            raise RacedError("the registry has lost a lease; try again")
        if self._held is not held:
            return
        # Past its end, a successor may exist that a rewind has erased. So it is never extended.
        deadline = held.asked + self._durations[is_short(held.node)].seconds
        if reading.records.now_ms >= ours.expires_ms or self._monotonic() >= deadline:
            self.drop("it ran out")
        elif (
            not intact or fence.name != ours.fence or reading.asked >= held.asked + self.renew_every
        ):
            await self._renew(held, reading, deadline)

    def drop(self, reason: str) -> None:
        self._stamper.revoke()
        if self._held is not None:
            log.warning("snowflake %s lost worker id %s: %s", self._name, self.worker, reason)
        self._held = None

    async def release(self) -> None:
        """Stop issuing, then hand back the time that was not stamped."""
        stamped_ms = self._stamper.revoke()
        self._held = None
        await self._free(list(self._written), stamped_ms)

    def _pool(self, reading: _Reading) -> Pool:
        records, fence = reading.records, reading.fence
        self._first_read_ms = self._first_read_ms or records.now_ms
        applicant = Applicant(self._owner, self._address, self._first_read_ms, self._nodes)
        openings = Openings.of(records, fence, self._config)
        return Pool(leases_in(records, self._space), fence, openings, records.now_ms, applicant)

    async def _choose(self, pool: Pool, *, moving: bool) -> int | None:
        """An id to use at once, an ordinary one if possible. Or else the one that opens first."""
        by_hash = self._config.worker == "hash"
        first = crc32(self._address.encode()) % len(self._nodes) if by_hash else None
        candidates = pool.candidates(first, self._random, short=False)
        if not moving:
            candidates = chain(candidates, pool.candidates(first, self._random, short=True))
        later = []
        while some := list(islice(candidates, _IDS_PER_READ)):
            pool.claims.update(await self._claims.read(some))
            for node in (each for each in some if not pool.is_taken(each)):
                wait_ms = pool.floor(node) - pool.now_ms
                if not wait_ms or (pool.is_ours(node) and not moving):
                    return node
                if not moving and wait_ms <= self._durations[False].reach_ms:
                    later.append(node)
        return min(later, key=pool.floor, default=None)

    async def _renew(self, held: _Held, reading: _Reading, deadline: float) -> None:
        node, ours = held.node, held.lease
        await self._heartbeat(reading)
        end_ms = ours.reserved_until_ms
        lease = await self._write(node, reading, ours.granted_ms, ours.floor_ms, end_ms)
        if not await self._claims.extend(node, end_ms, lease.reserved_until_ms):
            claim = (await self._claims.read([node])).get(node)
            if not claim or claim.extended(self._owner, end_ms, end_ms):
                raise UnavailableError("the witnesses did not confirm the lease's renewal")
            self.drop("the witnesses know of another holder")
        elif self._monotonic() >= deadline:
            self.drop("it ran out")
        elif self._held is held:
            self._held = _Held(node, lease, reading.fence, reading.asked)
            self._stamper.extend(lease.reserved_until_ms)

    async def _free(self, nodes: list[int], stamped_ms: int) -> None:
        # All at once, so that a silent witness does not keep an id from being freed.
        frees = [
            free(node, stamped_ms) for node in nodes for free in (self._claims.release, self._clear)
        ]
        await on_each(frees, lambda free: free)

    async def _clear(self, node: int, stamped_ms: int) -> None:
        key = lease_key(self._space, node)
        # Twice, since a renewal that was cancelled can still land in between.
        for _ in range(2):
            records = await self._registry.records(key)
            record = records.items.get(key)
            if record is None or (lease := decode(WorkerLease, record.value)).owner != self._owner:
                break
            until_ms = max(lease.floor_ms, stamped_ms)
            freed = replace(lease, owner="", reserved_until_ms=until_ms, freed_ms=records.now_ms)
            if await self._registry.put(key, encode(freed), record.version):
                break
        self._written.pop(node, None)

    async def _heartbeat(self, reading: _Reading) -> None:
        # Only ZooKeeper has heartbeats apart from the renewals.
        if heartbeat := getattr(self._registry, "heartbeat", None):
            await heartbeat(self._owner, reading.lead_ms, int(self._config.max_skew * 1000))

    async def _read(self, *prefixes: str) -> _Reading:
        asked = self._monotonic()
        records = await self._registry.leases(*prefixes)
        fence = decode(Fence, records.items[FENCE_KEY].value)
        if fence.witnessed and not self._claims.active:
            raise self._cluster.witnesses.why_no_majority() or RacedError()
        return _Reading(records, fence, asked, self._stamper.compare_clock(records.now_ms, asked))

    async def _write(
        self, node: int, reading: _Reading, granted_ms: int, floor_ms: int, least_ms: int
    ) -> WorkerLease:
        now_ms, durations = reading.records.now_ms, self._durations[is_short(node)]
        until_ms = max(least_ms, now_ms + max(0, reading.lead_ms) + durations.ahead_ms)
        key = lease_key(self._space, node)
        record = reading.records.items.get(key)
        self._serial += 1
        lease = WorkerLease(
            owner=self._owner,
            serial=self._serial,
            fence=reading.fence.name,
            holder=f"{self._address} pid {os.getpid()}",
            generator=self._name,
            datacenter=self._config.datacenter,
            worker=self._config.workers[self._nodes.index(node)],
            granted_ms=granted_ms,
            renewed_ms=now_ms,
            expires_ms=now_ms + int(durations.seconds * 1000),
            floor_ms=floor_ms,
            reserved_until_ms=until_ms,
            reach_ms=max(until_ms - now_ms, self._durations[False].reach_ms),
            short_reach_ms=self._durations[True].reach_ms,
        )
        self._written[node] = None
        if not await self._registry.put(key, encode(lease), record.version if record else None):
            raise RacedError
        return lease
