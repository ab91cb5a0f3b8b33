"""One series in its master and in the witnesses: whichever side lacks something gets it.

The witnesses keep a series' definition and skips under `head/`, each counter's printed counts
under `counter/`, and a ledger's entries as the master does. They are always read before the
master, and written after it. So a master that lacks something has truly gone back.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from segment_service.core.segment import Stripe
from segment_service.errors import UnavailableError
from segment_service.records.series import SeriesState
from segment_service.stores.series import PAGE, Counter, CounterId, Edit, Entry, EntryId, View
from segment_service.system.races import Races
from segment_service.system.tasks import chunks

from . import claims, ledgers, rules
from .claims import Slots
from .guard import Guard
from .ledgers import Entries
from .panels import Panel
from .witness import Witness

log = logging.getLogger(__name__)

HEAD_PREFIX = "head/"
COUNTER_PREFIX = "counter/"
OLD_TOTAL_PREFIX = "series/"  # all that a witness kept of a series in format 2
EVERY_COUNT = Stripe(1, 0)
_LONGEST_GAP = 10_000  # more numbers in a row than claims could have lost, so they were skipped


class Measured(NamedTuple):
    """A head whose losses are all in its state."""

    guard: Guard
    changes: int  # the guard's, at that time
    state: SeriesState
    view: View

    def next_count(self, counter: CounterId) -> int:
        return self.state.first(counter.period) + self.view.used.get(counter, 0)


class Settled(NamedTuple):
    head: Measured
    waiting: list[Entry]  # only a witness that is down can say whether these have won


def counter_name(series: str, period: int, scope: str) -> str:
    return f"{COUNTER_PREFIX}{series}/{period:08}/{scope}"


def _counter_in(name: str) -> CounterId:
    _, _, period, scope = name.split("/", 3)
    return CounterId(int(period), scope)


def _by_id(entries: Iterable[Entry]) -> Entries:
    return {entry.id: entry for entry in entries}


class Copies:
    def __init__(self, name: str, read: Callable[..., Awaitable[Measured]], panel: Panel) -> None:
        """`read` reads the master as `SeriesStore.read` does, behind the guard."""
        self.rows = 0  # how many counters and entries were compared
        self._name, self._read, self._panel = name, read, panel
        self._adopted: list[Entry] = []  # by the master, whose counters may still be below them

    # What is in use

    async def read(
        self,
        counters: Collection[CounterId] = (),
        keys: Iterable[tuple[str, str]] = (),
        ids: Iterable[EntryId] = (),
        stated: Sequence[Entry] = (),
    ) -> Settled:
        """Read the master, once these entries are alike there and in a majority."""
        keys, ids = list(keys), list(ids)
        while True:
            settled = await self._settle(keys, ids, counters, stated=stated, patient=bool(stated))
            if not self._adopted:
                return settled
            await self._raise_above(self._adopted)

    async def raise_master(self, counters: Sequence[CounterId]) -> None:
        """Raise these counters above all that the witnesses have accepted."""
        head = await self._raise(await self._ends(counters), counters)
        if head.state.has_ledger:
            coming = [EntryId(each.scope, each.period, head.next_count(each)) for each in counters]
            found = await self._panel.ask(
                lambda witness: witness.store.series.read(self._name, ids=coming), patient=False
            )
            await self._raise_above([each for view in found.values() for each in view.entries])

    async def raise_witnesses(self, ends: dict[CounterId, int]) -> None:
        raises = {
            counter_name(self._name, *counter): claims.raising_to(claims.floor_at(EVERY_COUNT, end))
            for counter, end in ends.items()
        }
        await self._panel.ask(lambda witness: witness.fill(raises, self._panel.voter_in))

    # Everything, a page at a time

    async def compare_all(
        self, *, is_fill: bool, ripen: float | None
    ) -> AsyncIterator[SeriesState]:
        """Yields after each page.

        A counter reaches the witnesses `ripen` seconds after it was read, since it refuses every
        claim below it that is still on its way. With None, it does not.
        """
        head = await self._read()
        prefix = f"{COUNTER_PREFIX}{self._name}/"
        after: str | None = prefix
        while after:
            head, after = await self._compare_counters(after, claims.beyond(prefix))
            yield head.state
        # A ledger's floors are its skips. Only a fill must guess them, and its entries follow.
        if ripen is not None and (is_fill or not head.state.has_ledger):
            async for counters in head.guard.store.series.counters(self._name):
                ids = [CounterId(each.period, each.scope) for each in counters]
                head = await self._read(counters=ids)
                ends = {id: head.next_count(id) for id in ids if id in head.view.used}
                await asyncio.sleep(0 if head.state.has_ledger else ripen)
                await self.raise_witnesses(ends)
                self.rows += len(ids)
                yield head.state
        last, more = None, head.state.has_ledger
        while more:
            head, last = await self._compare_entries(last)
            more = last is not None
            yield head.state

    async def _compare_counters(self, after: str, before: str) -> tuple[Measured, str | None]:
        """Also returns the name to go on after, if more may follow."""
        pages = await self._panel.ask(lambda witness: witness.page(after, before))
        last = min((max(page) for page in pages.values() if len(page) == PAGE), default=None)
        found: dict[str, Slots] = {}
        for page in pages.values():
            for name in (name for name in page if last is None or name <= last):
                found[name] = claims.merged([found.get(name, {}), page[name]])
        ends = {
            _counter_in(name): claims.end_in(slots, EVERY_COUNT) for name, slots in found.items()
        }
        head = await self._raise(ends, list(ends))
        closed = [name for name in found if _counter_in(name).period < head.state.closed_before]
        for witness in pages if closed else ():
            with suppress(UnavailableError):  # a role may lack the right, and they only take room
                await witness.store.delete_claims(closed)
        return head, last

    async def _compare_entries(self, after: EntryId | None) -> tuple[Measured, EntryId | None]:
        """Also returns the entry to go on after, if more may follow."""
        pages = await self._panel.ask(
            lambda witness: witness.store.series.entries(self._name, None, after, PAGE)
        )
        head = await self._read()
        own = await head.guard.store.series.entries(self._name, None, after, PAGE)
        last = min(
            (page[-1].id for page in (own, *pages.values()) if len(page) == PAGE), default=None
        )

        def part(page: list[Entry]) -> Entries:
            return _by_id(each for each in page if last is None or each[:3] <= last)

        master, copies = part(own), {witness: part(page) for witness, page in pages.items()}
        if any(copy != master for copy in copies.values()):
            await self._claim_missing(master, copies, own)
            differing = {
                id: None
                for copy in copies.values()
                for id, entry in (copy | master).items()
                if not all(ledgers.is_same(each.get(id), entry) for each in (copy, master))
            }
            if differing:
                await self._settle([], list(differing))
        await self._raise_above([*self._adopted, *master.values()])
        self.rows += len(master)
        return head, last

    async def _claim_missing(
        self, master: Entries, copies: dict[Witness, Entries], page: list[Entry]
    ) -> None:
        """A short cut for a fill: claim as a draw does, and leave to `_settle` what is refused."""
        # A key's entries are claimed together, and the page may hold only some of them.
        several = {(each.scope, each.key) for each in page if each.part or each is page[-1]}
        single = [each for each in master.values() if (each.scope, each.key) not in several]

        async def claim(witness: Witness) -> None:
            missing = [e for e in single if e.id not in copies[witness]]
            self._panel.need_unchanged(witness)
            if missing and await witness.swap_entries(self._name, (), missing):
                copies[witness].update(_by_id(missing))

        await self._panel.tell(copies, claim)

    # Counters

    async def _ends(self, counters: Sequence[CounterId]) -> dict[CounterId, int]:
        names = [counter_name(self._name, *each) for each in counters]
        found = await self._panel.ask(lambda witness: witness.read(names), patient=False)
        return {
            counter: max(claims.end_in(slots[name], EVERY_COUNT) for slots in found.values())
            for counter, name in zip(counters, names, strict=True)
        }

    async def _raise(self, ends: dict[CounterId, int], counters: Sequence[CounterId]) -> Measured:
        races = Races(f"series {self._name!r}")
        while True:
            races.count_try()
            head = await self._read(counters=counters)
            short = {
                counter: end - head.next_count(counter)
                for counter, end in ends.items()
                if end > head.next_count(counter) and counter.period >= head.state.closed_before
            }
            if not short:
                return head
            raised = [Counter(*id, head.view.used.get(id, 0) + more) for id, more in short.items()]
            weight = 0 if head.state.has_ledger else max(short.values())
            await self._adopt(head, Edit(weight, counters=raised))

    async def _raise_above(self, entries: Sequence[Entry]) -> None:
        highest = {each.counter: each.n for each in sorted(entries, key=lambda each: each.n)}
        self._adopted = []
        head = await self._read(counters=highest) if highest else None
        for counter, n in highest.items():
            if (
                head
                and n >= head.next_count(counter)
                and counter.period >= head.state.closed_before
            ):
                await self._follow_entries(counter, head.next_count(counter))

    async def _follow_entries(self, counter: CounterId, count: int) -> None:
        """Take a counter from `count` to the witnesses' last entry. The gaps become void."""
        period, scope = counter
        while True:
            after = EntryId(scope, period, count - 1)
            pages = await self._panel.ask(
                lambda witness: witness.store.series.entries(self._name, scope, after, PAGE)  # noqa: B023
            )
            last = min((page[-1].id for page in pages.values() if len(page) == PAGE), default=None)
            found = _by_id(
                each
                for page in pages.values()
                for each in page
                if each.period == period and (last is None or each[:3] <= last)
            )
            if not found:
                return
            count, gaps = max(count, (await self._ends([counter]))[counter]), []
            for id in sorted(found):
                if id.n - count <= _LONGEST_GAP:
                    gaps += [ledgers.blank(found[id]._replace(n=n)) for n in range(count, id.n)]
                count = max(count, id.n + 1)
            await self._settle([], list(found))
            for some in chunks(gaps, PAGE):
                await self._settle([], [each.id for each in some], gaps=some)
            await self._raise({counter: count}, [counter])
            self._adopted = [e for e in self._adopted if e.counter != counter or e.n >= count]
            if last is None:
                return

    # Entries

    async def _settle(
        self,
        keys: Sequence[tuple[str, str]],
        ids: Sequence[EntryId],
        counters: Collection[CounterId] = (),
        *,
        gaps: Sequence[Entry] = (),
        stated: Sequence[Entry] = (),
        patient: bool = True,
    ) -> Settled:
        """Carry out `ledgers.decide`, until there is nothing left to write."""
        panel, races = self._panel, Races(f"series {self._name!r}", "Are there two primaries?")
        wanted_keys, wanted_ids = dict.fromkeys(keys), dict.fromkeys(ids)

        async def read(witness: Witness) -> Entries:
            view = await witness.store.series.read(self._name, keys=wanted_keys, ids=wanted_ids)
            await witness.handshake()
            panel.need_unchanged(witness)
            return _by_id(view.entries)

        while True:
            races.count_try()
            copies = await panel.ask(read, patient=patient)
            head = await self._read(counters=counters, keys=wanted_keys, ids=wanted_ids)
            master = _by_id(head.view.entries)
            if not (gaps or stated) and all(copy == master for copy in copies.values()):
                return Settled(head, [])
            seen = [
                *stated,
                *(each for copy in (master, *copies.values()) for each in copy.values()),
            ]
            more_keys = wanted_keys | {(each.scope, each.key): None for each in seen if each.key}
            more_ids = wanted_ids | {each.id: None for each in seen}
            if (more_keys, more_ids) != (wanted_keys, wanted_ids):  # the rivals must be read too
                wanted_keys, wanted_ids = more_keys, more_ids
                continue

            voters = [each for each in copies if each.uuid in panel.set.members]
            votes = ledgers.Votes(
                [copies[each] for each in voters],
                len(panel.set.members) or 1,
                panel.votes_are_final,
            )
            others = [*(copies[each] for each in copies if each not in voters), _by_id(gaps)]
            final, claimed = ledgers.decide(master, votes, others, stated)
            if await self._write(copies, final, dict(zip(voters, claimed, strict=True))):
                continue
            removed, added = ledgers.changes(master, final, in_witness=False)
            if added:
                weight = rules.changes_in(removed, added)
                if await self._adopt(head, Edit(weight, removed=removed, entries=added)):
                    self._adopted += added
                continue
            waiting = [each for each in seen if each.id not in final]
            if patient or not waiting:
                return Settled(head, waiting)
            patient = True

    async def _write(
        self,
        copies: dict[Witness, Entries],
        final: Entries,
        claimed: dict[Witness, Entries],
    ) -> bool:
        """Whether any witness needed a change. The next read shows whether it took it."""
        swaps = {
            witness: ledgers.changes(copy, claimed.get(witness, {}) | final, in_witness=True)
            for witness, copy in copies.items()
        }
        swaps = {witness: swap for witness, swap in swaps.items() if any(swap)}

        async def write(witness: Witness) -> None:
            self._panel.need_unchanged(witness)
            await witness.swap_entries(self._name, *swaps[witness])

        await self._panel.tell(swaps, write)
        return bool(swaps)

    async def _adopt(self, head: Measured, edit: Edit) -> bool:
        """Give the master what the witnesses hold."""
        state, weight = rules.restore_changes(rules.note_behind(head.state), edit.weight)
        edit = edit._replace(weight=weight, state=state.text() if state != head.state else None)
        if await head.guard.store.series.edit(head.view.condition(self._name), edit) is None:
            return False
        if head.state.filled:
            log.error("series %r went back in time. The witnesses hold what it lost", self._name)
        return True
