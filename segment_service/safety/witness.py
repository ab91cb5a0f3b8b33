"""One witness: a further store that keeps what is in use, and may vote on claims.

It keeps counters, leases and pins by name, as `claims.py` describes, and ledgers entry by entry.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from segment_service.errors import UnavailableError
from segment_service.records.stored import decode, encode
from segment_service.stores.base import STORE_KEY, Record, Store, Swap
from segment_service.stores.instance import Instance
from segment_service.stores.series import PAGE, Entry, RecordVersion
from segment_service.system.races import Races
from segment_service.system.tasks import Background, chunks

from . import claims
from .claims import Raise, Slots, Span, covers

SET_KEY = "local/witnesses"  # in each master
SEAL_KEY = "local/seal"  # in each witness
_LAST_CLAIMS_SECONDS = 5.0  # a server renews its worker lease more often than this

Edit = Callable[[Slots], Slots | None]  # gives the new slots, or None to refuse


@dataclass(frozen=True)
class WitnessSet:
    generation: int = 0
    members: dict[str, str] = field(default_factory=dict)  # UUID -> its address when it joined
    required_ms: int = 0  # when they became required; 0 if they are not

    @property
    def rank(self) -> tuple[int, int, list[str]]:
        """Where copies disagree, the one with the highest rank is right.

        If every store forgets a generation, it can be made twice. The members settle that tie.
        """
        return self.generation, self.required_ms, sorted(self.members)

    @property
    def majority(self) -> int:
        return len(self.members) // 2 + 1


@dataclass(frozen=True)
class Seal:
    """A witness's right to vote. Every swap is made on the condition that it has not changed."""

    set: WitnessSet
    # It refuses claims of any generation below this.
    least_generation: Annotated[int, Field(alias="fence")]
    identity: str  # with `boot`: the instance on which it was last known to be whole
    boot: int


class Claimed(NamedTuple):
    refused: set[str]
    ends: dict[str, Slots]  # of the refused names, and of those that were only read


class _LastClaims:
    """What this node claimed in the seconds before it last found a witness whole, and since."""

    def __init__(self) -> None:
        self.slots: dict[str, tuple[float, Slots]] = {}  # each with its time
        self.entries: dict[tuple[str, Entry], float] = {}  # each with its series
        self.lost = False  # a later claim found one of them gone
        self._instance: Instance | None = None  # which took the earliest of them

    def add(self, name: str, old: Slots, new: Slots) -> None:
        if name in self.slots and not covers(old, self.slots[name][1]):
            self.lost = True
        self.slots[name] = (asyncio.get_running_loop().time(), new)

    def trim(self, whole_at: float, instance: Instance) -> None:
        since = whole_at - _LAST_CLAIMS_SECONDS
        self.slots = {name: each for name, each in self.slots.items() if each[0] > since}
        self.entries = {entry: at for entry, at in self.entries.items() if at > since}
        self._instance = instance if any(at < whole_at for at, _ in self.slots.values()) else None
        self.lost = False

    def are_from(self, instance: Instance) -> bool:
        return self._instance is not None and self._instance.matches(instance)


class Witness:
    def __init__(self, store: Store, tasks: Background) -> None:
        self.store = store
        self.address = store.address
        self.error: UnavailableError | None = UnavailableError(f"{self.address}: no answer yet")
        self.uuid = ""
        self.seal: Seal | None = None
        self.instance = Instance("", 0)
        self.now_ms = 0
        self.votes = False  # `Witnesses` keeps this
        self.known: dict[str, Slots] = {}  # the entries that this node writes, as last seen
        self._last_claims = _LastClaims()
        self._tasks = tasks
        self._tidying: asyncio.Task[None] | None = None
        self._version: str | None = None
        self._schema_checked = False

    @property
    def came_back(self) -> bool:
        """Whether it may have gone back in time since it was last whole."""
        seal = self.seal
        return not (seal and self.instance.matches(Instance(seal.identity, seal.boot)))

    def has_vote_in(self, witnesses: WitnessSet) -> bool:
        seal, generation = self.seal, witnesses.generation
        in_force = seal is not None and seal.set.generation == seal.least_generation == generation
        return in_force and self.uuid in witnesses.members

    def need_vote_in(self, witnesses: WitnessSet) -> None:
        if not self.has_vote_in(witnesses):
            raise self.no_vote()

    async def handshake(self) -> None:
        if not self._schema_checked:
            await self.store.check_schema()
            self._schema_checked = True
        began = asyncio.get_running_loop().time()
        read = await self.store.records(STORE_KEY, SEAL_KEY)
        own, seal = read.items.get(STORE_KEY), read.items.get(SEAL_KEY)
        self.uuid = own.value["uuid"] if own else ""
        self.instance, self.now_ms = read.instance, read.now_ms
        self._keep(seal)
        if not self.came_back:
            self._last_claims.trim(began, self.instance)

    async def reseal(self, **changes: Any) -> bool:
        """Change the seal, unless another node has done so since the last handshake."""
        old = self.seal or Seal(WitnessSet(), 0, "", 0)
        if record := await self.store.put(SEAL_KEY, encode(replace(old, **changes)), self._version):
            self._keep(record)
        return record is not None

    async def seal_as_whole(self, instance: Instance) -> bool:
        return await self.reseal(**instance._asdict())

    async def vouch(self) -> None:
        """Seal it as whole again, if it still has what this node claimed just before it went."""
        instance, seal, last = self.instance, self.seal, self._last_claims
        if not seal or not last.are_from(Instance(seal.identity, seal.boot)):
            return
        wanted, entries = dict(last.slots), list(last.entries)
        found = await self.read(list(wanted))
        if not all(covers(found[name], slots) for name, (_, slots) in wanted.items()):
            return
        for series in dict.fromkeys(series for series, _ in entries):
            ids = {entry.id for each, entry in entries if each == series}
            if len((await self.store.series.read(series, ids=ids)).entries) < len(ids):
                return
        if await self.store.is_durable() and not last.lost:
            await self.seal_as_whole(instance)

    async def read(self, names: Sequence[str]) -> dict[str, Slots]:
        found: dict[str, str] = {}
        for some in chunks(names, PAGE):
            found |= await self.store.claims(some)
        return {name: claims.with_ends(*claims.parse(found.get(name, "{}"))) for name in names}

    async def page(self, after: str, before: str) -> dict[str, Slots]:
        """The next names between these two. Fewer than `PAGE` are the last."""
        found = await self.store.claims_between(after, before, PAGE)
        return {name: claims.with_ends(*claims.parse(text)) for name, text in found.items()}

    async def pages(self, after: str, before: str) -> AsyncIterator[dict[str, Slots]]:
        while page := await self.page(after, before):
            yield page
            if len(page) < PAGE:
                return
            after = max(page)

    async def names(self, prefix: str) -> list[str]:
        return [name async for page in self.pages(prefix, claims.beyond(prefix)) for name in page]

    async def read_one(self, name: str) -> Slots:
        entry = self.known[name] = (await self.read([name]))[name]
        return entry

    async def claim(
        self, spans: Mapping[str, Span], also_read: Sequence[str], witnesses: WitnessSet
    ) -> Claimed:
        """Vote on these ranges, in one call of the store."""
        lines = {name: span.line() for name, span in spans.items()} | dict.fromkeys(also_read, "")
        races = Races(f"the witness {self.address}")
        while True:
            races.count_try()
            self.need_vote_in(witnesses)
            texts = await self.store.append_claims(lines, self._sealed())
            if all(name in texts and line in texts[name] for name, line in lines.items()):
                break
            await self.handshake()
        claimed = Claimed(set(), {name: claims.parse(texts[name])[0] for name in also_read})
        untidy = []
        for name, span in spans.items():
            slots, found = claims.parse(texts[name])
            earlier = found[: found.index(span)]
            ends = claims.with_ends(slots, earlier)
            if claims.admits(slots, earlier, span):
                self._last_claims.add(name, ends, claims.with_ends(ends, [span]))
            else:
                claimed.refused.add(name)
                claimed.ends[name] = ends
            if claims.is_untidy(found):
                untidy.append(Swap(name, texts[name], claims.tidied(slots, found)))
        if untidy and (self._tidying is None or self._tidying.done()):
            self._tidying = self._tasks.spawn(self._tidy(untidy))
        return claimed

    async def _tidy(self, swaps: Sequence[Swap]) -> None:
        with suppress(UnavailableError):  # a later claim tries again
            await self._swap(swaps)

    async def swap_entries(
        self, series: str, removed: Sequence[Entry], entries: Sequence[Entry]
    ) -> bool:
        """Change a ledger, under the seal as it was last read."""
        return await self.store.series.swap(series, removed, entries, self._sealed())

    async def claim_entries(
        self, series: str, entries: Sequence[Entry], witnesses: WitnessSet
    ) -> bool:
        """Vote for new entries. False, with none taken, if it has one of their numbers or keys."""
        self.need_vote_in(witnesses)
        if taken := await self.swap_entries(series, (), entries):
            self._last_claims.entries[series, entries[-1]] = asyncio.get_running_loop().time()
        return taken

    async def swap(self, name: str, old: Slots, new: Slots, witnesses: WitnessSet) -> bool:
        """Vote for a change of one entry, as a member of this very set."""
        self.need_vote_in(witnesses)
        if swapped := await self._swap([_swap(name, old, new)]):
            self.known[name] = new
            self._last_claims.add(name, old, new)
        return swapped

    async def after_failed_swap(self, name: str, old: Slots) -> Slots:
        """The entry as it is now. If that has not changed, the seal has."""
        if (entry := await self.read_one(name)) == old:
            await self.handshake()
        return entry

    async def update(self, name: str, edit: Edit, witnesses: WitnessSet) -> bool:
        entry = self.known.get(name)
        if entry is None or edit(entry) is None:  # a refusal must rest on the present entry
            entry = await self.read_one(name)
        races = Races(f"the witness {self.address}")
        while True:
            races.count_try()
            if (new := edit(entry)) is None:
                return False
            if await self.swap(name, entry, new, witnesses):
                return True
            entry = await self.after_failed_swap(name, entry)

    async def fill(self, raises: Mapping[str, Raise], voter_in: WitnessSet | None = None) -> None:
        """Raise these slots. That is always safe, so it takes a vote only if it must count."""
        for names in chunks(list(raises), PAGE):
            races = Races(f"the witness {self.address}")
            while True:
                races.count_try()
                texts, swaps = await self.store.claims(names), []
                for name in names:
                    slots, spans = claims.parse(texts.get(name, "{}"))
                    if (new := raises[name](slots)) != slots:
                        swaps.append(Swap(name, texts.get(name), claims.tidied(new, spans)))
                if voter_in:
                    self.need_vote_in(voter_in)
                if not swaps or await self._swap(swaps):
                    break
                await self.handshake()

    def no_vote(self) -> UnavailableError:
        return UnavailableError(
            f"the witness {self.address} is empty, outdated or being changed, so it has no vote",
            hint="Run `segment-service migrate` with all the stores and witnesses",
        )

    def _sealed(self) -> RecordVersion:
        if self._version is None:
            raise self.no_vote()
        return RecordVersion(SEAL_KEY, self._version)

    async def _swap(self, swaps: Sequence[Swap]) -> bool:
        return await self.store.swap_claims(swaps, self._sealed())

    def _keep(self, seal: Record | None) -> None:
        self.seal, self._version = (
            (decode(Seal, seal.value), seal.version) if seal else (None, None)
        )


def _swap(name: str, old: Slots, new: Slots) -> Swap:
    # Slots are compared as text, so each has one spelling. An empty one is never stored.
    return Swap(
        name, json.dumps(old, sort_keys=True) if old else None, json.dumps(new, sort_keys=True)
    )
