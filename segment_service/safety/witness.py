"""One witness: a further store that keeps the end of each range in use, and may vote on claims.

A witness holds entries. An entry is a JSON object of slots, and each slot is a list. Where two
copies of a slot differ, the higher list is the safer one. So a witness can be filled from others
with no knowledge of what the entries mean.
"""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field

from segment_service.errors import UnavailableError
from segment_service.records.stored import decode, encode
from segment_service.stores.base import STORE_KEY, Record, Store, Swap
from segment_service.stores.instance import Instance
from segment_service.system.races import Races
from segment_service.system.tasks import chunks

SET_KEY = "local/witnesses"  # in each master
SEAL_KEY = "local/seal"  # in each witness
_LAST_CLAIMS_SECONDS = 5.0  # a server renews its worker lease more often than this

Entry = dict[str, list[Any]]
Edit = Callable[[Entry], Entry | None]  # gives the new entry, or None to refuse
Raise = Callable[[Entry], Entry]  # gives an entry that is at least as high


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


def merged(entries: Iterable[Entry]) -> Entry:
    highest: Entry = {}
    for entry in entries:
        for slot, value in entry.items():
            highest[slot] = max(value, highest.get(slot, value))
    return highest


def raising_to(least: Entry) -> Raise:
    return lambda entry: merged([entry, least])


def _covers(entry: Entry, least: Entry) -> bool:
    return merged([entry, least]) == entry


class _LastClaims:
    """What this node claimed in the seconds before it last found a witness whole, and since."""

    def __init__(self) -> None:
        self.entries: dict[str, tuple[float, Entry]] = {}  # each with its time
        self.lost = False  # a later claim found one of them gone
        self._instance: Instance | None = None  # which took the earliest of them

    def add(self, name: str, old: Entry, new: Entry) -> None:
        if name in self.entries and not _covers(old, self.entries[name][1]):
            self.lost = True
        self.entries[name] = (asyncio.get_running_loop().time(), new)

    def trim(self, whole_at: float, instance: Instance) -> None:
        since = whole_at - _LAST_CLAIMS_SECONDS
        self.entries = {name: each for name, each in self.entries.items() if each[0] > since}
        self._instance = instance if any(at < whole_at for at, _ in self.entries.values()) else None
        self.lost = False

    def are_from(self, instance: Instance) -> bool:
        return self._instance is not None and self._instance.matches(instance)


class Witness:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.address = store.address
        self.error: UnavailableError | None = UnavailableError(f"{self.address}: no answer yet")
        self.uuid = ""
        self.seal: Seal | None = None
        self.instance = Instance("", 0)
        self.now_ms = 0
        self.votes = False  # `Witnesses` keeps this
        self.known: dict[str, Entry] = {}  # the entries that this node writes, as last seen
        self._last_claims = _LastClaims()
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
        wanted = dict(last.entries)
        found = await self.read(list(wanted))
        has_all = all(_covers(found[name], entry) for name, (_, entry) in wanted.items())
        if has_all and await self.store.is_durable() and not last.lost:
            await self.seal_as_whole(instance)

    async def read(self, names: Sequence[str]) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for some in chunks(names):
            found |= {
                name: json.loads(text) for name, text in (await self.store.claims(some)).items()
            }
        return {name: found.get(name, {}) for name in names}

    async def read_one(self, name: str) -> Entry:
        entry = self.known[name] = (await self.read([name]))[name]
        return entry

    async def swap(self, name: str, old: Entry, new: Entry, witnesses: WitnessSet) -> bool:
        """Vote for a change of one entry, as a member of this very set."""
        if not self.has_vote_in(witnesses):
            raise self.no_vote()
        if swapped := await self._swap([_swap(name, old, new)]):
            self.known[name] = new
            self._last_claims.add(name, old, new)
        return swapped

    async def after_failed_swap(self, name: str, old: Entry) -> Entry:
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

    async def fill(self, raises: Mapping[str, Raise]) -> None:
        """Raise these entries. That is always safe, so it takes no vote."""
        for names in chunks(list(raises)):
            races = Races(f"the witness {self.address}")
            while True:
                races.count_try()
                swaps = [
                    _swap(name, old, new)
                    for name, old in (await self.read(names)).items()
                    if (new := raises[name](old)) != old
                ]
                if not swaps or await self._swap(swaps):
                    break
                await self.handshake()

    def no_vote(self) -> UnavailableError:
        return UnavailableError(
            f"the witness {self.address} is empty, outdated or being changed, so it has no vote",
            hint="Run `segment-service migrate` with all the stores and witnesses",
        )

    async def _swap(self, swaps: Sequence[Swap]) -> bool:
        if self._version is None:
            raise self.no_vote()
        return await self.store.swap_claims(swaps, SEAL_KEY, self._version)

    def _keep(self, seal: Record | None) -> None:
        self.seal, self._version = (
            (decode(Seal, seal.value), seal.version) if seal else (None, None)
        )


def _swap(name: str, old: Entry, new: Entry) -> Swap:
    # Entries are compared as text, so each has one spelling. An empty one is never stored.
    return Swap(
        name, json.dumps(old, sort_keys=True) if old else None, json.dumps(new, sort_keys=True)
    )
