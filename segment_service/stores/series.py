"""What a store does for series. The rules built on these calls are above the stores.

A series has one head, a counter for each period and scope, and perhaps a ledger of entries. Every
change checks a `Condition` and adds to the head's total in one atomic step, or is refused whole.
As in `stores/base.py`, a call that returns is durable, and one that raises may have landed.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Sequence
from typing import NamedTuple

from .instance import Instance

PAGE = 1000  # rows in one call


class RecordVersion(NamedTuple):
    key: str
    version: str


class Head(NamedTuple):
    total: int
    revision: int  # random for each change of the state; draws leave it alone
    state: str  # JSON that the store does not read


class Condition(NamedTuple):
    """What must hold for a change to be made."""

    series: str
    revision: int | None  # the head's; None if there must be no head yet
    instance: Instance
    least_total: int


class CounterId(NamedTuple):
    period: int
    scope: str


class Counter(NamedTuple):
    period: int
    scope: str
    used: int


class EntryId(NamedTuple):
    scope: str
    period: int
    n: int


class Entry(NamedTuple):
    """One number in a ledger. It is unique by its id, and by scope, key and part."""

    scope: str
    period: int
    n: int
    key: str | None
    part: int  # which of its key's numbers it is, from 0
    day: int  # the document's date, as in 20260401
    dated: bool  # False if an import had no date, so that `day` only fits the number's text
    time_ms: int
    void: str | None = None  # the reason
    digits: int = 0  # its padding, if that is not the one that the series was created with
    void_ms: int = 0
    void_by: str | None = None

    @property
    def id(self) -> EntryId:
        return EntryId(self.scope, self.period, self.n)

    @property
    def counter(self) -> CounterId:
        return CounterId(self.period, self.scope)


class Tally(NamedTuple):
    """One counter's entries of some days."""

    scope: str
    period: int
    first: int  # the lowest and the highest count
    last: int
    entries: int
    voids: int

    def id(self, n: int) -> EntryId:
        return EntryId(self.scope, self.period, n)


class View(NamedTuple):
    """The head was read last, so its total covers all that is here."""

    head: Head | None
    instance: Instance
    now_ms: int
    used: dict[CounterId, int]
    entries: list[Entry]

    @property
    def total(self) -> int:
        return self.head.total if self.head else 0

    def condition(self, series: str) -> Condition:
        """That nothing but draws has changed the series since this read."""
        return Condition(series, self.head and self.head.revision, self.instance, self.total)


class Line(NamedTuple):
    """Add `added` to a counter, if that leaves it from `least` to `most`."""

    period: int
    scope: str
    added: int
    most: int
    least: int = 0


class Posting(NamedTuple):
    """An entry to write with a draw. Its `n` is its line's counter after the draw, plus `shift`."""

    line: int  # an index into the draw's lines
    shift: int
    key: str
    part: int
    day: int


class Draw(NamedTuple):
    lines: Sequence[Line]  # one for each counter
    postings: Sequence[Posting]
    weight: int  # what the total grows by
    times: range  # the store's clock must be within these Unix ms
    digits: int = 0  # for the entries

    def entries(self, used: Sequence[int], now_ms: int) -> list[Entry]:
        """What the postings become, once the lines' counters are known."""
        entries = []
        for at, shift, key, part, day in self.postings:
            period, scope, *_ = self.lines[at]
            n = used[at] + shift
            entries.append(Entry(scope, period, n, key, part, day, True, now_ms, None, self.digits))
        return entries


class Drawn(NamedTuple):
    total: int
    now_ms: int
    used: list[int]  # each line's counter


class Edit(NamedTuple):
    weight: int = 0
    state: str | None = None  # a new state, which gives the head a new revision
    counters: Sequence[Counter] = ()  # each is made, or raised to this; never lowered
    entries: Sequence[Entry] = ()  # each must be new
    removed: Sequence[Entry] = ()  # each must be stored with that key, time and void. They go first


class SeriesStore(ABC):
    @abstractmethod
    async def read(
        self,
        series: str,
        *,
        counters: Collection[CounterId] = (),
        keys: Collection[tuple[str, str]] = (),
        ids: Collection[EntryId] = (),
    ) -> View:
        """The head, these counters, and the entries with these scopes and keys or these ids."""

    @abstractmethod
    async def draw(self, condition: Condition, draw: Draw) -> Drawn | None:
        """None if the condition, the clock or a line's bounds refuse, or if a key is taken."""

    @abstractmethod
    async def edit(self, condition: Condition, edit: Edit) -> int | None:
        """The new total, or None if anything is refused. A new head needs a state."""

    @abstractmethod
    async def swap(
        self, series: str, removed: Sequence[Entry], entries: Sequence[Entry], seal: RecordVersion
    ) -> bool:
        """As a witness: change entries as `edit` does, while that record is unchanged."""

    @abstractmethod
    async def drop(self, condition: Condition, before: int) -> bool:
        """Delete some counters of the periods before this one. True if more may be left."""

    @abstractmethod
    async def erase(self, condition: Condition) -> bool:
        """Delete some counters and entries, for a move. True if more may be left."""

    @abstractmethod
    async def names(self) -> list[str]: ...

    @abstractmethod
    def counters(self, series: str) -> AsyncIterator[list[Counter]]:
        """Every counter, a page at a time, the oldest period first."""

    @abstractmethod
    async def counter_page(
        self, series: str, scope: str | None, periods: range, after: CounterId | None, limit: int
    ) -> list[Counter]:
        """By period and then scope."""

    @abstractmethod
    async def fullest(self, series: str, period: int) -> Counter | None:
        """The period's highest counter."""

    @abstractmethod
    async def entries(
        self,
        series: str,
        scope: str | None,
        after: EntryId | None,
        limit: int,
        *,
        only_void: bool = False,
    ) -> list[Entry]:
        """Entries in the order of their ids, of one scope or of all."""

    @abstractmethod
    async def tally(
        self, series: str, scope: str | None, days: range, after: CounterId | None, limit: int
    ) -> list[Tally]:
        """By scope and then period. It costs as much as these days have entries."""

    @abstractmethod
    async def span(self, series: str, first: EntryId, last: int) -> tuple[int | None, int]:
        """In one counter: the count of the entry before `first`, and the entries from there on."""

    async def all_entries(self, series: str) -> AsyncIterator[list[Entry]]:
        after = None
        while page := await self.entries(series, None, after, PAGE):
            yield page
            after = page[-1].id
