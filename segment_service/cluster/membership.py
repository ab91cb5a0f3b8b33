"""The record, kept in every store, of which stores are the masters and which one is the home."""

from collections.abc import Iterable
from dataclasses import dataclass

from segment_service.errors import StoreSetupError
from segment_service.stores.base import STORE_KEY, Records, Store, not_migrated

MEMBERSHIP_KEY = "cluster"
LOCAL_PREFIX = "local/"  # records about one store, which stay there when the home moves
MOVED_KEY = LOCAL_PREFIX + "moved"  # in a store that `move` has left: {"to": an address}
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


def refuse_if_moved(address: str, read: Records) -> None:
    if moved := read.items.get(MOVED_KEY):
        raise StoreSetupError(
            f"{address} has moved to {moved.value['to']}, and serves no more",
            hint="Name the new store, in SEGMENT_STORES, in `stores` or with --store",
        )


async def read_records(store: Store, *prefixes: str) -> Records:
    """Refuses an empty table, such as that of a restore under way."""
    read = await store.records(STORE_KEY, *prefixes)
    if STORE_KEY not in read.items:
        raise not_migrated(store.address)
    return read
