"""The record, kept in every store, of which stores are the masters and which one is the home."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from segment_service.errors import StoreSetupError
from segment_service.stores.base import Records, Store
from segment_service.stores.deadline import MIGRATE_HINT

STORE_KEY = "store"  # {"uuid": ...}
MEMBERSHIP_KEY = "cluster"
LOCAL_PREFIX = "local/"  # records about one store, which stay there when the home moves
HOME_TRUST_SECONDS = 5.0  # how long a store counts as the home after it last said so


@dataclass(frozen=True)
class MembershipRecord:
    id: str
    founded_ms: int
    generation: int  # of this record
    members: dict[str, str]  # UUID -> the address that it had when it joined
    retired: list[str]
    home: str
    moving: bool = False  # the home is being moved, so there is none to use
    moves: int = 0

    @classmethod
    def parse(cls, value: dict[str, Any]) -> "MembershipRecord":
        return cls(**{each.name: value[each.name] for each in fields(cls)})

    @property
    def rank(self) -> tuple[object, ...]:
        """Where the stores disagree, the highest is right.

        Two commands that reach different stores can make one generation twice. The rest breaks
        that tie, the same way on every node.
        """
        ties = self.moves, self.moving, self.home, self.retired, sorted(self.members)
        return self.generation, *ties

    def describe(self, uuid: str) -> str:
        return f"{self.members[uuid]} ({uuid})" if uuid in self.members else uuid

    def has_home_at(self, uuid: str) -> bool:
        return self.home == uuid and not self.moving


def newest(records: Iterable[MembershipRecord]) -> list[MembershipRecord]:
    """The current record of each cluster among these, the oldest cluster first."""
    current = {each.id: each for each in sorted(records, key=lambda each: each.rank)}
    return sorted(current.values(), key=lambda each: (each.founded_ms, each.id))


async def read_records(store: Store, *prefixes: str) -> Records:
    """Refuses the empty table of a restore under way: a record created there would break it."""
    read = await store.records(STORE_KEY, *prefixes)
    if STORE_KEY not in read.items:
        raise not_migrated(store)
    return read


def not_migrated(store: Store) -> StoreSetupError:
    return StoreSetupError(f"{store.address} is empty or not migrated", hint=MIGRATE_HINT)
