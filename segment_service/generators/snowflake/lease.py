"""The rules for choosing a worker id from the registry's records. No I/O.

`lease/SPACE/NODE` says who holds one worker id of one ID space, and up to which time IDs may have
been stamped with it. Whoever takes it next starts there, so a holder that is frozen, cut off or
wrong about the time cannot meet its successor.

That fails if the registry forgets a write. So the leases' fence gets a new name after each loss.
A lease that does not bear that name may hide a holder that the registry forgot, so its worker id
stays closed until every forgotten lease must have ended. For a short id that takes seconds.
Holders whose leases still run write them again at once, under the new name.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from random import Random
from typing import NamedTuple

from segment_service.core.layout import id_space
from segment_service.core.times import DAY_MS
from segment_service.records.leases import (
    LOST_KEY,
    Claim,
    Fence,
    LostLeases,
    WorkerLease,
    leases_in,
)
from segment_service.records.stored import found_in
from segment_service.settings.generators import SnowflakeSettings
from segment_service.stores.base import Records

# Ids are picked at random, so that two nodes rarely want the same one even when the registry has
# lost everything. They are picked among the lowest, so that the records stay few.
_CHOICE = 1024
RESTART_MS = 60_000  # how long an id that is freed behind a fence waits for its server to return
SHORT_LEASE = 5.0
HEARTBEAT = 3.0


def is_short(node: int) -> bool:
    """Whether this id only ever gets a lease of seconds. `node` is datacenter and worker."""
    return node % 8 == 7


class Durations(NamedTuple):
    seconds: float
    ahead_ms: int  # how far past its own time the holder reserves
    reach_ms: int  # how far past the registry's time that can be

    @classmethod
    def of(cls, config: SnowflakeSettings, *, short: bool) -> "Durations":
        seconds = min(config.lease_seconds, SHORT_LEASE) if short else config.lease_seconds
        borrow = config.max_borrow if config.cached and not short else 0
        ahead_ms = int((seconds + borrow) * 1000) + config.id_layout.tick_ms
        return cls(seconds, ahead_ms, ahead_ms + int(config.max_skew * 1000))

    @property
    def renew_every(self) -> float:
        return min(self.seconds / 5, HEARTBEAT)


def nodes_of(config: SnowflakeSettings) -> range:
    """The ids that a generator may hold, each with its datacenter in the high bits."""
    base = config.datacenter << config.id_layout.worker_bits
    return range(base + config.workers.start, base + config.workers.stop)


def _recent(fence: Fence, leases: Iterable[WorkerLease]) -> list[WorkerLease]:
    """Those of the last day of use. Only that day counts, so that changed settings take effect."""
    known = list(leases)
    last_ms = min(fence.rewound_ms, max((lease.renewed_ms for lease in known), default=0))
    return [lease for lease in known if lease.renewed_ms > last_ms - DAY_MS]


def fence_end(fence: Fence, leases: Iterable[WorkerLease], own_reach_ms: int) -> int:
    """The time by which every lease that the last rewind may have erased has ended."""
    if not fence.rewound_ms:
        return 0
    return fence.rewound_ms + max([own_reach_ms, *(e.reach_ms for e in _recent(fence, leases))])


class Openings(NamedTuple):
    """When the ids open whose leases do not bear the fence's name."""

    ordinary_ms: int
    short_ms: int

    @classmethod
    def of(cls, records: Records, fence: Fence, config: SnowflakeSettings) -> "Openings":
        leases = leases_in(records, id_space(config.id_layout)).values()
        ordinary_ms = fence_end(fence, leases, Durations.of(config, short=False).reach_ms)
        reaches = [lease.short_reach_ms for lease in _recent(fence, leases)]
        reach_ms = max([Durations.of(config, short=True).reach_ms, *reaches])
        short_ms = min(ordinary_ms, fence.rewound_ms + reach_ms)
        lost = found_in(records, LOST_KEY, LostLeases)
        lost_ms = lost.lost_ms + lost.reach_ms if lost else 0
        return cls(max(ordinary_ms, lost_ms), max(short_ms, lost_ms))

    def first(self, nodes: range) -> int:
        return self.short_ms if any(map(is_short, nodes[:8])) else self.ordinary_ms


class Applicant(NamedTuple):
    """Who wants a worker id."""

    owner: str
    address: str
    since_ms: int  # when it first read the pool
    nodes: range


@dataclass(frozen=True, slots=True)
class Pool:
    """One reading of an ID space's leases, as one applicant sees it."""

    leases: dict[int, WorkerLease]
    fence: Fence
    openings: Openings
    now_ms: int
    applicant: Applicant
    claims: dict[int, Claim] = field(default_factory=dict)  # as far as the witnesses were asked

    def floor(self, node: int) -> int:
        """Where a new lease of `node` would begin."""
        floors = [self.now_ms]
        # Of our own lease only the start counts, since the stamper knows what was stamped.
        if lease := self.leases.get(node):
            floors.append(lease.floor_ms if self.is_ours(node) else lease.reserved_until_ms)
        if claim := self.claims.get(node):
            floors.append(claim.floor_ms if claim.owner == self.applicant.owner else claim.end_ms)
        return max(floors)

    def is_ours(self, node: int) -> bool:
        return node in self.leases and self.leases[node].owner == self.applicant.owner

    def is_taken(self, node: int) -> bool:
        lease, claim = self.leases.get(node), self.claims.get(node)
        if lease and lease.is_live(self.now_ms) and not self.is_ours(node):
            return True
        if not claim or claim.owner in ("", self.applicant.owner):
            return False
        # The witnesses know of a holder, or of renewals, that the registry does not.
        known_ms = lease.reserved_until_ms if lease and lease.owner == claim.owner else 0
        return claim.end_ms > max(self.now_ms, known_ms)

    def candidates(self, first: int | None, random: Random, *, short: bool) -> Iterator[int]:
        """The open ids of one sort: our last, and then from index `first`, or from anywhere."""
        nodes = self.applicant.nodes
        known = sorted((n for n in self.leases if n in nodes), key=lambda n: not self.is_ours(n))
        order: Iterable[int]
        if self.now_ms < (self.openings.short_ms if short else self.openings.ordinary_ms):
            order = (node for node in known if self._is_open_behind_the_fence(node))
        else:
            order = chain(filter(self.is_ours, known), _in_order(nodes, first, random))
        return (node for node in order if is_short(node) == short and not self.is_taken(node))

    def _is_open_behind_the_fence(self, node: int) -> bool:
        lease, applicant = self.leases[node], self.applicant
        if lease.fence != self.fence.name:
            return False
        if lease.owner or is_short(node) or self.now_ms >= lease.freed_ms + RESTART_MS:
            return True
        # A server has just freed it. That server, or what replaces it, starts after that.
        has_other_way = self.openings.first(applicant.nodes) < self.openings.ordinary_ms
        is_same_server = lease.holder.rpartition(" pid ")[0] == applicant.address
        return lease.freed_ms <= applicant.since_ms and (is_same_server or not has_other_way)


def _in_order(nodes: range, first: int | None, random: Random) -> Iterator[int]:
    if first is not None:
        return chain(nodes[first:], nodes[:first])
    first = random.randrange(len(nodes[:_CHOICE]))
    return chain(nodes[first:_CHOICE], nodes[:first], nodes[_CHOICE:])
