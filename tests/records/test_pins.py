import pytest

from segment_service.errors import ConfigError
from segment_service.records.pins import Pin, pin
from segment_service.stores.base import STORE_KEY
from tests.simulation.memory_store import MemoryStore
from tests.support.waiting import eventually_async


async def test_a_lost_pin_is_written_again_and_a_different_one_stops_the_generator():
    store = MemoryStore()
    await store.put(STORE_KEY, {}, None)
    blank = store.database.stored
    kept = Pin(store, "code", "links", {"length": 7}, interval=0.01)
    assert await kept.findings() == []
    await kept.require()
    store.database.stored = blank
    await eventually_async(lambda: store.database.stored != blank)
    with pytest.raises(ConfigError, match="length was 7 and is now 8"):
        await pin(store, "code", "links", {"length": 8})

    store.database.stored = blank
    store.database.put("pin/code/links/", {"length": 8}, None)
    await eventually_async(lambda: not kept.holds)
    with pytest.raises(ConfigError, match="length was 8 and is now 7"):
        await kept.require()
    assert [finding.level for finding in await kept.findings()] == ["risk"]
    await kept.close()
