"""The registry's records, and the terms on which a worker id is leased."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from segment_service.core.rewind import is_other_server
from segment_service.settings.generators import SnowflakeSettings
from segment_service.stores.base import Record, Records

ERA_KEY = "lease/era"
LOST_KEY = "lost-leases"  # not under `lease/`, where the first release expects only leases
SHORT_LEASE = 5.0
HEARTBEAT = 3.0


def is_short(node: int) -> bool:
    """Whether this id only ever gets a lease of seconds. `node` is datacenter and worker."""
    return node % 8 == 7


def has_moved(identity: str) -> bool:
    """From a registry's identity, which `Era.belongs_to` describes. ZooKeeper's has one part."""
    return identity.split("/")[1:2] not in ([], ["0"])


class Terms(NamedTuple):
    seconds: float
    ahead_ms: int  # how far past its own time the holder reserves
    reach_ms: int  # how far past the registry's time that can be

    @classmethod
    def of(cls, config: SnowflakeSettings, *, short: bool) -> "Terms":
        seconds = min(config.lease_seconds, SHORT_LEASE) if short else config.lease_seconds
        borrow = config.max_borrow if config.cached and not short else 0
        ahead_ms = int((seconds + borrow) * 1000) + config.id_layout.tick_ms
        return cls(seconds, ahead_ms, ahead_ms + int(config.max_skew * 1000))

    @property
    def renew_every(self) -> float:
        return min(self.seconds / 5, HEARTBEAT)


@dataclass(frozen=True, slots=True)
class _Stored:
    @classmethod
    def of(cls, record: Record) -> Self:
        """Ignores fields that a later release has added. Those that an earlier lacks default."""
        known = cls.__dataclass_fields__
        return cls(**{name: value for name, value in record.value.items() if name in known})

    def as_value(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True, slots=True)
class Era(_Stored):
    name: str
    identity: str  # the registry server's
    rewound_ms: int  # when the rewind that began it was noticed; 0 for the first era

    def belongs_to(self, identity: str) -> bool:
        """The home's identity is UUID/MOVES/SERVER. A user who may not ask has no SERVER."""
        (*home, server), (*live_home, live) = self.identity.split("/", 2), identity.split("/", 2)
        # A master that went back with no new identity has this word put in its place.
        return home == live_home and server != "rewound" and not is_other_server(server, live)


@dataclass(frozen=True, slots=True)
class LostLeases(_Stored):
    """The home was replaced, and nothing is known of the leases that it held."""

    lost_ms: int
    reach_ms: int


@dataclass(frozen=True, slots=True)
class WorkerLease(_Stored):
    token: str  # the holder's, and empty once released
    serial: int  # counts the holder's writes
    era: str
    holder: str
    generator: str
    datacenter: int
    worker: int
    granted_ms: int  # these three are on the registry's clock
    renewed_ms: int
    expires_ms: int
    floor_ms: int  # earlier holders stamped only below this
    reserved_until_ms: int  # this holder stamps only below this
    reach_ms: int  # how far past the registry's time such a holder may reserve
    # The first release writes none of the rest, and gives a short id a long lease.
    short_reach_ms: int = 0  # this holder's reach on a short id
    legacy_ms: int = 0  # when a holder of the first release last renewed this id
    freed_ms: int = 0
    witnessed: bool = False

    def is_live(self, now_ms: int) -> bool:
        return bool(self.token) and now_ms < self.expires_ms

    @property
    def last_legacy_ms(self) -> int:
        return self.legacy_ms if self.short_reach_ms else self.renewed_ms


def nodes_of(config: SnowflakeSettings) -> range:
    """The ids that a generator may hold, each with its datacenter in the high bits."""
    base = config.datacenter << config.id_layout.worker_bits
    return range(base + config.workers.start, base + config.workers.stop)


def pool_prefix(space: str) -> str:
    return f"lease/{space}/"


def lease_key(space: str, node: int) -> str:
    # Of fixed width, since records are read by prefix.
    return f"{pool_prefix(space)}{node:019d}"


def leases_in(records: Records, space: str) -> dict[int, WorkerLease]:
    prefix = pool_prefix(space)
    return {
        int(key.removeprefix(prefix)): WorkerLease.of(record)
        for key, record in records.items.items()
        if key.startswith(prefix)
    }
