import asyncio

import pytest

from segment_service.errors import ConfigError, UnavailableError
from segment_service.generators.code import Codes
from segment_service.generators.contract import Context
from segment_service.settings.model import Settings
from tests.snowflakes.world import in_a_world

LINKS = {"tag": "links", "key": "ab" * 16}


class Counter:
    async def take(self, tag, count):
        return range(count)


def codes_on(home, **changes):
    settings = Settings(code={"links": LINKS | changes})
    return Codes(Context(settings, None, None, home, generators={"segment": Counter()}))


@pytest.mark.parametrize(
    "change",
    [
        {"key": "cd" * 16},
        {"key": None},
        {"length": 8},
        {"alphabet": "base32"},
        {"tag": "other"},
        {"prefix": "a"},
    ],
)
@in_a_world
async def test_changed_settings_are_refused_at_start_or_at_first_use(world, change):
    home = world.node()
    await codes_on(home).start()
    with pytest.raises(ConfigError, match=r"\[code.links\] differs") as caught:
        await codes_on(home, **change).start()
    assert "abab" not in f"{caught.value}{world.snapshot()}"
    home.cut = True
    late = codes_on(home, **change)
    await late.start()
    with pytest.raises(UnavailableError):
        await late.take("links", 1)
    home.cut = False
    with pytest.raises(ConfigError):
        await late.take("links", 1)
    assert [finding.level for finding in await late.check()] == ["risk"]


@in_a_world
async def test_a_large_batch_lets_other_callers_run(world):
    codes = codes_on(world.node(), key="AB" * 16)
    await codes.start()
    batch, turns = asyncio.create_task(codes.take("links", 12_000)), 0
    while not batch.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns >= 20
    assert (await codes.codec("links")).decode_many(batch.result()) == list(range(12_000))


@in_a_world
async def test_a_pin_that_a_restore_lost_is_written_again(world):
    home, before = world.node(), world.snapshot()
    await codes_on(home).start()
    world.rewind(before)
    await asyncio.sleep(6)
    with pytest.raises(ConfigError, match="differs"):
        await codes_on(home, key="cd" * 16).start()
