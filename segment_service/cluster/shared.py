"""Tokens and pins, kept in every master so that losing the home loses neither."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import TypeVar, TypeVarTuple

from segment_service.errors import UnavailableError
from segment_service.records.copies import PINNED_MS, WitnessedRecords, is_shared, merge
from segment_service.records.pins import PIN_PREFIX, is_pin_key
from segment_service.records.stored import Value, update_record
from segment_service.records.tokens import PREFIX
from segment_service.stores.base import Record, Records, RecordStore
from segment_service.system.tasks import Background, on_each

from .cluster import Cluster
from .master import Master
from .membership import read_records

log = logging.getLogger(__name__)

T = TypeVar("T")
A = TypeVarTuple("A")


class SharedRecords(RecordStore):
    """The cluster's records: tokens and pins from every master, and all others from the home."""

    def __init__(self, cluster: Cluster) -> None:
        self.missed: list[str] = []  # the stores that the last write of a token did not reach
        self._cluster = cluster
        self._last: dict[tuple[str, ...], dict[str, Value]] = {}
        self._witnessed = WitnessedRecords(cluster.witnesses)
        self._asked: set[tuple[str, ...]] = set()  # of the witnesses
        self._tasks = Background()

    def start(self, *, tokens: bool) -> None:
        """Keep the copies up to date, until `close`."""
        self._tasks.spawn(self._keep_copies(tokens))

    async def close(self) -> None:
        await self._tasks.close()

    async def records(self, *prefixes: str) -> Records:
        if not (prefixes and all(map(is_shared, prefixes))):
            return await self._cluster.home.records(*prefixes)
        reads = await self._read(prefixes)
        values = _merged(reads)
        if self._cluster.roster.home not in reads:
            # The others may not have caught up, so their silence about a record proves nothing.
            for key, value in self._last.get(prefixes, {}).items():
                values[key] = merge(key, values.get(key), value)
        if self._cluster.witnesses.active:
            values = await self._with_witnessed(prefixes, values)
        if not values and self._cluster.roster.home not in reads:
            raise self._home_error()
        self._last[prefixes] = values
        first = next(iter(reads.values()))
        items = {key: _as_record(value) for key, value in values.items()}
        return Records(items, first.instance, first.now_ms)

    async def put(self, key: str, value: Value, version: str | None) -> Record | None:
        """A shared record is merged with what is there. A new pin is decided by the home alone."""
        if not is_shared(key):
            return await self._cluster.home.put(key, value, version)
        if is_pin_key(key):
            if version is not None or not await self._cluster.home.put(key, value, None):
                return None
            with suppress(UnavailableError):
                await self._spread(await self._read([key]), tokens=False)
            # A second primary may have told the witnesses of an older pin.
            record = _as_record(self._witnessed.applied(key, value))
            return record if record.value == value else None
        await self._write_token(key, value)
        return _as_record(value)

    async def catch_up(self, *, tokens: bool = True) -> None:
        """Give each master that answers, and the witnesses, what the others have."""
        reads = await self._read([PIN_PREFIX, PREFIX] if tokens else [PIN_PREFIX])
        await self._spread(reads, tokens=tokens)

    async def _with_witnessed(
        self, prefixes: tuple[str, ...], values: dict[str, Value]
    ) -> dict[str, Value]:
        """Waits for the witnesses the first time, and for a pin that no master has."""
        pins = list(filter(is_pin_key, prefixes))
        lacks_a_pin = not set(pins) <= values.keys() | self._witnessed.pins.keys()
        if lacks_a_pin or prefixes not in self._asked:
            try:
                await self._witnessed.read(pins, revocations=len(pins) < len(prefixes))
            except UnavailableError:
                if lacks_a_pin:
                    raise
            self._asked.add(prefixes)
        known = {key: self._witnessed.pins[key] for key in pins if key in self._witnessed.pins}
        return {key: self._witnessed.applied(key, each) for key, each in (known | values).items()}

    async def _keep_copies(self, tokens: bool) -> None:
        complained = False
        while True:
            try:
                if self._has_copies:
                    await self.catch_up(tokens=tokens)
            except UnavailableError:
                pass  # the watch logs an outage
            except Exception:
                if not complained:
                    log.exception("cannot copy the tokens and pins")
                complained = True
            await asyncio.sleep(2 * self._cluster.settings.watch_interval)

    @property
    def _has_copies(self) -> bool:
        return len(self._cluster.roster.members) > 1 or self._cluster.witnesses.active

    def _masters(self) -> list[Master]:
        """Those worth asking, the home first. One that is known to be down would hold up all."""
        roster = self._cluster.roster
        if roster.config_error or not roster.members:
            raise self._home_error()
        masters = [master for master in roster.members if master.up] or roster.members
        return sorted(masters, key=lambda master: (master is not roster.home, master.uuid))

    def _home_error(self) -> UnavailableError:
        cluster = self._cluster
        master = cluster.roster.need_home() if cluster.roster.membership else cluster.listed[0]
        return copy(master.error) or UnavailableError(f"{master.address} does not answer")

    async def _read(self, prefixes: Sequence[str]) -> dict[Master, Records]:
        masters = self._masters()
        reads = await on_each(masters, lambda each: _attempt(read_records, each.store, *prefixes))
        return _successes(dict(zip(masters, reads, strict=True)))

    async def _write_token(self, key: str, value: Value) -> None:
        masters, edit = self._masters(), partial(merge, key, other=value)
        writes = await on_each(masters, lambda each: _attempt(update_record, each.store, key, edit))
        written = {each.uuid for each in _successes(dict(zip(masters, writes, strict=True)))}
        membership = self._cluster.roster.membership
        members = membership.members if membership else {}
        self.missed = [address for uuid, address in members.items() if uuid not in written]
        if value.get("revoked") and self._cluster.witnesses.active:
            try:
                await self._witnessed.write({key: value})
            except UnavailableError:
                self.missed.append("a majority of the witnesses")

    async def _spread(self, reads: dict[Master, Records], *, tokens: bool) -> None:
        if not self._has_copies:
            return
        values, witnessed = self._witnessed.pins | _merged(reads), self._witnessed
        has_witnesses = self._cluster.witnesses.active
        if has_witnesses:
            try:
                await witnessed.read(filter(is_pin_key, values), revocations=tokens)
            except UnavailableError:
                has_witnesses = False  # the masters must not wait for them
        values = {key: witnessed.applied(key, value) for key, value in values.items()}
        now_ms = next(iter(reads.values())).now_ms
        for key in filter(is_pin_key, values):
            values[key] = {PINNED_MS: now_ms} | values[key]

        async def update(master: Master) -> None:
            for key, value in values.items():
                old, version = reads[master].items.get(key) or (None, None)
                if (new := merge(key, old, value)) != old:
                    await master.store.put(key, new, version)  # the next round mends a lost race

        await on_each(reads, update)
        if has_witnesses:
            await witnessed.write(values)


async def _attempt(call: Callable[[*A], Awaitable[T]], *arguments: *A) -> T | UnavailableError:
    try:
        return await call(*arguments)
    except UnavailableError as error:
        return error


def _successes(results: dict[Master, T | UnavailableError]) -> dict[Master, T]:
    """Raises the first error if there is no success."""
    errors = [each for each in results.values() if isinstance(each, UnavailableError)]
    if len(errors) == len(results):
        raise errors[0]
    return {key: each for key, each in results.items() if not isinstance(each, UnavailableError)}


def _merged(reads: dict[Master, Records]) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for read in reads.values():
        for key, record in read.items.items():
            if is_shared(key):
                values[key] = merge(key, values.get(key), record.value)
    return values


def _as_record(value: Value) -> Record:
    # Writes merge, so a version has only to say that the record exists.
    return Record({field: each for field, each in value.items() if field != PINNED_MS}, "merged")
