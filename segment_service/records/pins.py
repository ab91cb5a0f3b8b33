"""Settings that must never change once IDs were issued under them, recorded in the stores."""

import asyncio
import logging
from contextlib import suppress
from copy import copy

from segment_service.errors import ConfigError, UnavailableError
from segment_service.stores.base import Finding, Records, RecordStore
from segment_service.system.tasks import Background

from .stored import Value, update_record

log = logging.getLogger(__name__)

PIN_PREFIX = "pin/"
PIN_INTERVAL = 2.0


def pin_key(kind: str, name: str) -> str:
    # Records are read by prefix, and no name holds a slash.
    return f"{PIN_PREFIX}{kind}/{name}/"


def is_pin_key(key: str) -> bool:
    return key.startswith(PIN_PREFIX) and key.endswith("/") and key.count("/") == 3


def check_pin(records: Records, kind: str, name: str, ours: Value) -> bool:
    """Whether the pin exists. Raises `ConfigError` if it differs from `ours`."""
    if record := records.items.get(pin_key(kind, name)):
        _compare(record.value, kind, name, ours)
    return record is not None


def _compare(pinned: Value, kind: str, name: str, ours: Value) -> None:
    changes = [
        f"{setting} was {pinned.get(setting)} and is now {value}"
        for setting, value in ours.items()
        if pinned.get(setting) != value
    ]
    if changes:
        raise ConfigError(
            f"[{kind}.{name}] differs from what the store has pinned ({', '.join(changes)}), so it"
            " could repeat an ID: put the old settings back, and give the new ones a new name"
        )


async def pin(store: RecordStore, kind: str, name: str, ours: Value) -> None:
    """Record `ours`, or make sure that it is what was recorded."""
    _compare(
        await update_record(store, pin_key(kind, name), lambda old: old or ours), kind, name, ours
    )


class Pin:
    """One generator's pin. It is written again when a restore loses it, until `close`.

    `if_new` is the error for settings that may go on where they are pinned, but may not begin.
    """

    def __init__(
        self,
        store: RecordStore,
        kind: str,
        name: str,
        ours: Value,
        interval: float = PIN_INTERVAL,
        if_new: ConfigError | None = None,
    ) -> None:
        self.holds = False  # whether the generator may issue; an outage does not change it
        self._store = store
        self._kind, self._name, self._ours = kind, name, ours
        self._interval = interval
        self._if_new = if_new
        self._tasks = Background()
        self._begun = False

    async def require(self) -> None:
        """Call before issuing. Free while the pin holds; raises `ConfigError` if it differs."""
        if not self.holds:
            if self._if_new and not await self._exists():
                raise copy(self._if_new)
            await self._write()
            if not self._begun:
                self._begun = True
                self._tasks.spawn(self._keep())

    async def close(self) -> None:
        self._begun = True
        await self._tasks.close()

    async def findings(self) -> list[Finding]:
        """What `doctor` reports. It writes nothing."""
        try:
            if await self._exists():
                return [Finding("ok", f"{self._name}: the settings are the pinned ones")]
        except (ConfigError, UnavailableError) as error:
            return [Finding("risk", f"{self._name}: {error}")]
        return [Finding("risk", self._if_new.text, self._if_new.hint)] if self._if_new else []

    async def _exists(self) -> bool:
        records = await self._store.records(pin_key(self._kind, self._name))
        return check_pin(records, self._kind, self._name, self._ours)

    async def _write(self) -> None:
        try:
            await pin(self._store, self._kind, self._name, self._ours)
        except ConfigError as error:
            if self.holds:
                log.error("%s %s stops issuing: %s", self._kind, self._name, error)
            self.holds = False
            raise
        self.holds = True

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(self._interval)
            with suppress(ConfigError, UnavailableError):
                await self._write()
