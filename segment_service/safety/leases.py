"""Worker leases behind the guard: their fence is repaired before any lease is read with it."""

import logging
from abc import abstractmethod
from dataclasses import replace
from functools import partial

from segment_service.errors import UnavailableError
from segment_service.records.leases import (
    FENCE_KEY,
    LEASE_PREFIX,
    REGISTRY_PIN_PREFIX,
    STORE,
    Claim,
    Fence,
    WorkerLease,
    is_lease_key,
    leases_by_key,
)
from segment_service.records.stored import (
    Value,
    decode,
    encode,
    found_in,
    update_record,
    version_in,
)
from segment_service.stores.base import Record, Records, RecordStore
from segment_service.system.races import Races

from . import rules
from .claims import Raise, Slots
from .guard import Guard
from .rules import Loss, Majority, Term
from .term_record import TERM_KEY, new_name
from .witnesses import Witnesses

log = logging.getLogger(__name__)


class Registry(RecordStore):
    """Where worker leases are kept."""

    @abstractmethod
    async def leases(self, *prefixes: str) -> Records:
        """These records, together with a fence that has been repaired."""

    @abstractmethod
    async def report_loss(self) -> None:
        """A holder's lease is gone, and no change of the fence explains that."""


class SeparateRegistry(Registry):
    """A registry that is no master, such as ZooKeeper. Each new identity may hide a loss."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store

    async def records(self, *prefixes: str) -> Records:
        return await self._store.records(*prefixes)

    async def put(self, key: str, value: Value, version: str | None) -> Record | None:
        return await self._store.put(key, value, version)

    async def leases(self, *prefixes: str) -> Records:
        races = Races("the worker registry")
        while True:
            races.count_try()
            read = await self._store.records(FENCE_KEY, *prefixes)
            if await _is_repaired(self._store, read, Term(read.instance.identity, 0)):
                return read

    async def report_loss(self) -> None:
        read = await self.leases()
        fence = decode(Fence, read.items[FENCE_KEY].value)
        new = rules.fence_after(Loss.BOUNDED, fence, new_name(), read.now_ms)
        await _store_fence(self._store, read, new)


class LeaseGuard:
    """The leases in one master. Only those of the home are in use."""

    def __init__(self, guard: Guard, witnesses: Witnesses) -> None:
        self._guard = guard
        self._store = guard.store
        self._witnesses = witnesses
        self._marks: dict[str, tuple[str, int]] = {}  # by key: the term, and our last renewal

    async def read(self, *prefixes: str) -> Records:
        """These records, together with a fence that has been repaired. A halt allows it."""
        guard, races = self._guard, Races(f"the leases in {self._store.address}")
        while True:
            races.count_try()
            read = await self._store.records(TERM_KEY, FENCE_KEY, *prefixes)
            if (term := guard.term_in(read)) is None:
                await guard.refresh()
                if guard.term is None and (error := guard.why_not()):
                    raise error
                continue
            fence, whole = found_in(read, FENCE_KEY, Fence), False
            if rules.loss_of_leases(fence, term, whole=True) is Loss.WITNESSED:
                if whole := await self._witnesses.look() is Majority.WHOLE:
                    await self.recall()
                elif term.needs_witnesses:
                    raise UnavailableError("too few witnesses can say which leases were lost")
            witnessed = self._witnesses.must_claim(bool(fence and fence.witnessed))
            if await _is_repaired(self._store, read, term, witnessed, whole):
                return read

    def mark(self, key: str, value: Value) -> None:
        """This node has written that record."""
        if is_lease_key(key) and (term := self._guard.term):
            self._marks[key] = (term.name, decode(WorkerLease, value).renewed_ms)

    async def is_below_marks(self) -> bool:
        if not (marks := dict(self._marks)):
            return False
        read = await self._store.records(TERM_KEY, *marks)
        if TERM_KEY not in read.items:  # it went back once more, to before `migrate`
            return True
        leases, term = leases_by_key(read), read.items[TERM_KEY].value["term"]["name"]
        # What was lost before that term began is behind its fence.
        return any(
            key not in leases or leases[key].renewed_ms < renewed_ms
            for key, (written_in, renewed_ms) in marks.items()
            if written_in == term
        )

    async def recall(self) -> None:
        """Write back each lease that the witnesses know to last longer than this store says."""
        claims = await self._witnesses.read(await self._witnesses.names(LEASE_PREFIX))
        read = await self._store.records(REGISTRY_PIN_PREFIX)
        for key, entry in claims.items():
            claim, pin = Claim.of(entry), read.items.get(REGISTRY_PIN_PREFIX + key.split("/")[1])
            if claim.end_ms > read.now_ms and (pin is None or pin.value["registry"] == STORE):
                await update_record(self._store, key, partial(_recalled, key, claim))

    async def cut_off_writes(self) -> None:
        """Fail every renewal that is on its way, so that a copy made next is the last word."""
        for key in leases_by_key(await self._store.records(LEASE_PREFIX)):
            await update_record(self._store, key, lambda value: value, always=True)

    async def set_witnessed(self, witnessed: bool) -> None:
        if decode(Fence, (await self.read()).items[FENCE_KEY].value).witnessed != witnessed:
            change = {"witnessed": witnessed}
            await update_record(self._store, FENCE_KEY, lambda old: old and old | change)
        if not self._witnesses.required:
            await self.cut_off_writes()

    async def rename_fence(self, loss: Loss) -> None:
        """Leases were granted elsewhere, and to this store that is like a loss."""
        races = Races(f"the leases in {self._store.address}")
        while True:
            races.count_try()
            read = await self.read()
            fence = decode(Fence, read.items[FENCE_KEY].value)
            new = rules.fence_after(loss, fence, new_name(), read.now_ms)
            if await _store_fence(self._store, read, new):
                return

    async def for_witnesses(self) -> dict[str, Raise]:
        """Nothing while some holders may not claim: they would never release their ids there."""
        read = await self.read(LEASE_PREFIX)
        if not decode(Fence, read.items[FENCE_KEY].value).witnessed:
            return {}
        return {key: partial(_covering, lease) for key, lease in leases_by_key(read).items()}


async def _is_repaired(
    store: RecordStore, read: Records, term: Term, witnessed: bool = False, whole: bool = False
) -> bool:
    """If not, try to store the repair."""
    fence = found_in(read, FENCE_KEY, Fence)
    if fence and (fence.term, fence.witnessed) == (term.name, witnessed):
        return True
    new = rules.repair_leases(fence, term, whole, new_name(), read.now_ms)
    await _store_fence(store, read, replace(new, witnessed=witnessed))
    return False


async def _store_fence(store: RecordStore, read: Records, new: Fence) -> bool:
    old = found_in(read, FENCE_KEY, Fence)
    stored = await store.put(FENCE_KEY, encode(new), version_in(read, FENCE_KEY))
    if stored and new.rewound_ms > (old.rewound_ms if old else 0):
        log.warning(
            "the worker registry may have lost a lease: running nodes keep their worker ids, and"
            " new ones get only ids that no forgotten lease can cover"
        )
    return stored is not None


def _recalled(key: str, claim: Claim, value: Value | None) -> Value | None:
    lease = decode(WorkerLease, value) if value else None
    if lease and lease.reserved_until_ms >= claim.end_ms:
        return None
    if lease and lease.owner == claim.owner:
        return encode(replace(lease, reserved_until_ms=claim.end_ms, expires_ms=claim.end_ms))
    forgotten = WorkerLease(
        owner=claim.owner,
        serial=0,
        fence="",
        holder="a node that only the witnesses knew",
        generator=lease.generator if lease else "",
        datacenter=lease.datacenter if lease else 0,
        worker=lease.worker if lease else int(key.rpartition("/")[2]),
        granted_ms=0,
        renewed_ms=lease.renewed_ms if lease else 0,
        expires_ms=claim.end_ms,
        floor_ms=claim.floor_ms,
        reserved_until_ms=claim.end_ms,
        reach_ms=0,
    )
    return encode(forgotten)


def _covering(lease: WorkerLease, entry: Slots) -> Slots:
    return entry | Claim.of(entry).covering(lease).as_entry()
