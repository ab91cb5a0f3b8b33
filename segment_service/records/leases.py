"""Worker leases as a registry stores them, and as a witness does."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from segment_service.stores.base import Records

from .stored import decode

LEASE_PREFIX = "lease/"
FENCE_KEY = "lease/era"
LOST_KEY = "lost-leases"
REGISTRY_PIN_PREFIX = "pin/registry/"  # followed by an ID space
STORE = "store"  # in that pin, the registry that the home is
_SLOT = "lease"


@dataclass(frozen=True, slots=True)
class Fence:
    """A lease that does not bear this name may hide a holder whom the registry forgot."""

    name: str
    term: Annotated[str, Field(alias="identity")]  # the one that it was last repaired for
    rewound_ms: int = 0  # forgotten leases were granted before this; 0 if there are none
    named_ms: int = 0  # when a loss gave it its name
    witnessed: bool = False  # only nodes that claim their time may hold a lease


@dataclass(frozen=True, slots=True)
class LostLeases:
    """The home was replaced, and nothing is known of the leases that it held."""

    lost_ms: int
    reach_ms: int


@dataclass(frozen=True, slots=True)
class WorkerLease:
    owner: Annotated[str, Field(alias="token")]  # random for each holder; empty once released
    serial: int  # counts the holder's writes
    fence: Annotated[str, Field(alias="era")]  # the name that the fence had at the last one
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
    short_reach_ms: int = 0  # this holder's reach on a short id
    freed_ms: int = 0

    def is_live(self, now_ms: int) -> bool:
        return bool(self.owner) and now_ms < self.expires_ms


class Claim(NamedTuple):
    """A worker id's holder and the end of its time, in a witness."""

    end_ms: int = 0  # first, so that the latest end wins where witnesses differ
    owner: str = ""  # empty once released
    floor_ms: int = 0  # earlier holders claimed only below this

    @classmethod
    def of(cls, entry: dict[str, list[Any]]) -> "Claim":
        return cls(*entry.get(_SLOT, ())[:3])

    def as_entry(self) -> dict[str, list[Any]]:
        return {_SLOT: list(self)}

    def extended(self, owner: str, start_ms: int, end_ms: int) -> "Claim | None":
        """None if another holder may have stamped any time from `start_ms` on."""
        floor_ms = self.floor_ms if self.owner == owner else self.end_ms
        return Claim(max(self.end_ms, end_ms), owner, floor_ms) if floor_ms <= start_ms else None

    def released(self, owner: str, claimed_ms: int, stamped_ms: int) -> "Claim | None":
        # A release that arrives late must not cut short a later lease of the same holder.
        if self.owner != owner or self.end_ms > claimed_ms:
            return None
        return Claim(min(self.end_ms, max(self.floor_ms, stamped_ms)), "", self.floor_ms)

    def covering(self, lease: WorkerLease) -> "Claim":
        """Raised to a lease in the registry. If two holders overlap, neither keeps the id."""
        end_ms = lease.reserved_until_ms
        if end_ms <= self.end_ms:
            return self
        if lease.owner and self.extended(lease.owner, lease.floor_ms, end_ms):
            return Claim(end_ms, lease.owner, lease.floor_ms)
        return Claim(end_ms, "", end_ms)


def pool_prefix(space: str) -> str:
    return f"{LEASE_PREFIX}{space}/"


def lease_key(space: str, node: int) -> str:
    # Of fixed width, since records are read by prefix.
    return f"{pool_prefix(space)}{node:019d}"


def is_lease_key(key: str) -> bool:
    return key.startswith(LEASE_PREFIX) and key != FENCE_KEY


def leases_by_key(records: Records, prefix: str = LEASE_PREFIX) -> dict[str, WorkerLease]:
    return {
        key: decode(WorkerLease, record.value)
        for key, record in records.items.items()
        if key.startswith(prefix) and is_lease_key(key)
    }


def leases_in(records: Records, space: str) -> dict[int, WorkerLease]:
    """By datacenter and worker id together."""
    found = leases_by_key(records, pool_prefix(space))
    return {int(key.rpartition("/")[2]): lease for key, lease in found.items()}
