"""What every store provides. The rules built on these few calls are written once, above them.

A store holds one `Row` for each tag, and small JSON `Record`s for all else: the list of masters,
worker leases, pins and tokens. A call that returns has been made durable. A call that raises
`UnavailableError` may or may not have landed, and each call ends by a deadline.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from segment_service.core.segment import MAX_ID, Stripe
from segment_service.errors import StoreSetupError

from .instance import Comeback, Instance
from .series import RecordVersion, SeriesStore

BUCKETS = 256
ONE_WRITER_HINT = (
    "Send every server and command to one node at a time: in HAProxy, mark the others `backup`."
    " See docs/stores.md"
)
MIGRATE_HINT = "Run `segment-service migrate` with all the stores"
STORE_KEY = "store"  # the first record of every store: {"uuid": ...}


class State(StrEnum):
    UNCHECKED = "unchecked"  # not yet compared with every other master's row
    LIVE = "live"
    PAUSED = "paused"  # a restripe is under way, or is needed
    RETIRED = "retired"  # this master was removed from the tag
    HALTED = "halted"  # the counter may have gone back by any amount; see `recover`


class Row(NamedTuple):
    """One tag in one store. The fields are the columns of `leaf_alloc`, but for `bucket`."""

    biz_tag: str
    max_id: int  # the first number not yet reserved
    step: int
    delta: int = 1
    remainder: int = 0
    description: str | None = None
    ceiling: int = MAX_ID  # IDs stay below it
    min_id: int = 0  # servers drop buffered IDs below it
    disabled: bool = False
    state: str = State.UNCHECKED
    masters: str = ""  # UUIDs of the stores that were checked to share the tag
    generation: int = 0  # raised by each restripe
    term: str | None = None  # the one that it was last repaired for; None if plain SQL made it
    fence_ms: int = 0  # no reservation before this time, on the store's clock
    widest: int = 0  # the widest reservation so far
    revision: int = 0  # random for each `write`, so that none comes again after a rewind
    max_step: int | None = None  # these two override the settings of the same names
    rewind_gap: int | None = None
    witnessed: bool = False  # only nodes that claim their ranges in the witnesses may reserve
    bucket: int = 0  # the store's own choice, below BUCKETS; see `Store.digests`

    @property
    def stripe(self) -> Stripe:
        return Stripe(self.delta, self.remainder)


class Change(NamedTuple):
    """Insert `new` if `old` is None. Otherwise set the fields that differ from `old`.

    An update needs the row's revision to be still `old`'s, and gives it a new one. `max_id` and
    `widest` are only ever raised, since reservations move them meanwhile.
    """

    old: Row | None
    new: Row

    def edits(self) -> dict[str, Any]:
        """The fields to set as they are: all but the key, the raised ones and the store's own."""
        return {
            name: value
            for name, value in self.new._asdict().items()
            if name not in ("biz_tag", "max_id", "widest", "revision", "bucket")
            and (self.old is None or value != getattr(self.old, name))
        }

    @property
    def most_counter(self) -> int:
        """The update is refused if a reservation has passed a ceiling that it lowers."""
        lowers = self.old is not None and self.new.ceiling < self.old.ceiling
        return self.new.ceiling if lowers else MAX_ID


class Swap(NamedTuple):
    """Replace the start of a witness's entry, if that is still `old`. What was appended stays."""

    name: str
    old: str | None  # None if the entry does not exist
    new: str


class Rows(NamedTuple):
    rows: list[Row]
    instance: Instance  # the one that they were read from
    now_ms: int  # the store's clock

    def is_fenced(self, row: Row) -> bool:
        return row.fence_ms > self.now_ms


class Record(NamedTuple):
    value: dict[str, Any]
    version: str  # random for each write, so that one from before a rewind never matches again


class Records(NamedTuple):
    items: dict[str, Record]
    instance: Instance
    now_ms: int


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of `doctor`. A risk can lead to a repeated ID or an outage."""

    level: Literal["ok", "note", "risk"]
    text: str
    cure: str = ""


READ_ONLY = Finding("risk", "it is read-only, so no ID can be reserved", "Let it take writes")


class RecordStore(ABC):
    """Small JSON records. Keys have at most 255 bytes, and records are never deleted."""

    @abstractmethod
    async def records(self, *prefixes: str) -> Records:
        """The records whose keys start with one of the prefixes, in one consistent read."""

    @abstractmethod
    async def put(self, key: str, value: dict[str, Any], version: str | None) -> Record | None:
        """Compare and set: None unless the record has `version` (None: does not exist)."""


def not_migrated(address: str) -> StoreSetupError:
    return StoreSetupError(f"{address} is empty or not migrated", hint=MIGRATE_HINT)


class Store(RecordStore):
    """`records` raises unless the schema is this release's, so a node stops at a newer one.

    `put` raises while there is no `STORE_KEY`: a record in the empty table of a restore that is
    under way would break that restore.
    """

    address: str  # the URL without user, password and options: safe to print
    series: SeriesStore
    has_server = True  # False for a file, which is never restarted

    async def keeps_its_writer(self) -> bool:
        """Where several servers take writes: whether a new connection finds the same one."""
        return False

    async def how_it_came_back(self, before: Instance, now: Instance) -> Comeback:
        return Comeback.RESTART if before.identity == now.identity else Comeback.REPLACEMENT

    async def is_durable(self) -> bool:
        """Whether the server's settings say that a crash keeps every acknowledged write."""
        return True

    async def claims(self, names: Collection[str]) -> dict[str, str]:
        """As a witness: the entries that have these names."""
        raise NotImplementedError

    async def claims_between(self, after: str, before: str, limit: int) -> dict[str, str]:
        """The first entries whose names lie between these two, in the order of code points."""
        raise NotImplementedError

    async def swap_claims(self, swaps: Sequence[Swap], seal: RecordVersion) -> bool:
        """Make all the swaps or none, and only while that record is unchanged."""
        raise NotImplementedError

    async def append_claims(self, texts: Mapping[str, str], seal: RecordVersion) -> dict[str, str]:
        """Append to each entry, under the same condition, and return the entries as that left them.

        A new entry begins as `{}`. If the condition fails, the result lacks the texts.
        """
        raise NotImplementedError

    async def delete_claims(self, names: Collection[str]) -> None:
        raise NotImplementedError

    @abstractmethod
    async def migrate(self, *, adopt: bool = False) -> bool:
        """Bring the schema up to date. True if that changed anything.

        Unless `adopt`, refuse a database that holds Leaf's or TinyID's tables and none of ours.
        """

    @abstractmethod
    async def check_schema(self, *, or_older: bool = False) -> None:
        """Raise `StoreSetupError` unless the schema is this release's, or one it can migrate."""

    @abstractmethod
    async def reserve(self, known: Row, width: int, mark: int, instance: Instance) -> int | None:
        """Add `width` to the counter in one atomic step, and return the counter as that left it.

        None, with nothing changed, unless the server is that instance, and the row is live,
        enabled, unfenced, at `mark` or above, has `known`'s term, stripe, generation and
        `witnessed`, and has the room.
        """

    @abstractmethod
    async def rows(
        self, *, tags: Collection[str] | None = None, buckets: Collection[int] | None = None
    ) -> Rows:
        """The rows with these exact names, or in these buckets, or all."""

    @abstractmethod
    async def digests(self) -> dict[int, Hashable]:
        """For each bucket that has rows, a value that changes when they do."""

    @abstractmethod
    async def write(self, changes: Sequence[Change]) -> bool:
        """Make all the changes, or none and return False if another writer got there first."""

    @abstractmethod
    async def examine(self) -> list[Finding]:
        """Judge the server's durability and replication settings."""

    @abstractmethod
    async def close(self) -> None: ...
