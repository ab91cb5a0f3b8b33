"""Where worker leases are kept, and the pin that gives each ID space only one such place."""

from typing import Any

from segment_service.errors import ConfigError
from segment_service.records.leases import (
    FENCE_KEY,
    REGISTRY_PIN_PREFIX,
    STORE,
    Fence,
    leases_in,
    pool_prefix,
)
from segment_service.records.stored import decode
from segment_service.safety.leases import Registry
from segment_service.settings.generators import split_registry
from segment_service.stores.base import RecordStore
from segment_service.system.races import Races

from .lease import fence_end


class Registries:
    """The registries of one process, by address: `STORE` or a ZooKeeper URL."""

    def __init__(self, home: Registry, pins: RecordStore, timeout: float) -> None:
        self.pins = pins
        self._home = home
        self._timeout = timeout
        self._open: dict[str, Any] = {}

    def at(self, address: str) -> Registry:
        if address == STORE:
            return self._home
        if address not in self._open:
            try:
                from .zookeeper import ZooKeeperRegistry
            except ImportError as error:
                raise ConfigError(
                    f"the registry {address} needs kazoo ({error}):"
                    " install this package with its zookeeper extra"
                ) from None
            self._open[address] = ZooKeeperRegistry(address, self._timeout)
        registry: Registry = self._open[address]
        return registry

    async def close(self) -> None:
        for registry in self._open.values():
            await registry.close()

    async def check_pin(self, space: str, address: str, *, may_move: bool) -> int:
        """Make sure that `space` is kept at `address`. Returns the time that leases start above.

        A space moves to another registry once the old one has no live holder. The move is
        announced in the pin and then the old registry is read again, since a node may just have
        taken a lease there. That node reads the pin after its grant, so one of the two gives way.
        """
        key = REGISTRY_PIN_PREFIX + space
        races = Races("this layout's registry", hint="Make all the nodes agree on it")
        while True:
            races.count_try()
            record = (await self.pins.records(key)).items.get(key)
            if record is None:
                pin: dict[str, Any] = {"registry": address, "previous": None, "floor_ms": 0}
            else:
                pin = dict(record.value)
                is_ours = _same_registry(pin["registry"], address)
                if is_ours and pin["previous"] is None:
                    return int(pin["floor_ms"])
                old = pin["previous"] or pin["registry"]
                if _same_registry(old, address):
                    pin.update(registry=address, previous=None)  # calls off an unfinished move
                elif not may_move:
                    raise _other_registry(old, address)
                else:
                    pin["floor_ms"] = max(pin["floor_ms"], await self._end(space, old, address))
                    pin.update(registry=address, previous=None if is_ours else old)
            await self.pins.put(key, pin, record.version if record else None)

    async def _end(self, space: str, old: str, new: str) -> int:
        """The end of all that was reserved at `old`, which must have no live holder."""
        records = await self.at(old).leases(pool_prefix(space))
        leases = leases_in(records, space).values()
        if any(lease.is_live(records.now_ms) for lease in leases):
            raise _other_registry(old, new)
        ends = [lease.reserved_until_ms for lease in leases]
        return max([fence_end(decode(Fence, records.items[FENCE_KEY].value), leases, 0), *ends])


def _same_registry(one: str, other: str) -> bool:
    """An ensemble stays the same when some of its members are replaced."""
    if STORE in (one, other):
        return one == other
    (hosts, path), (other_hosts, other_path) = split_registry(one), split_registry(other)
    return path == other_path and not set(hosts).isdisjoint(other_hosts)


def _other_registry(pinned: str, ours: str) -> ConfigError:
    return ConfigError(
        f"this layout's worker ids are in use in the registry `{pinned}`, not `{ours}`:"
        " use the same registry, or stop every holder there before you change it"
    )
