from asyncio import sleep

import pytest

from segment_service.errors import ConfigError, UnavailableError
from tests.snowflakes.world import in_a_world

ONE_ID = {"worker_range": (1, 1), "lease": 30}


async def used_once(world):
    """A snapshot in which the only worker id is free."""
    await (await world.start(**ONE_ID)).flakes.close()
    return world.snapshot()


async def draw_together(nodes, seconds):
    """How often each node could issue. Two that held one id would draw the same IDs."""
    served = [0] * len(nodes)
    for _ in range(seconds * 2):
        await sleep(0.5)
        for index, node in enumerate(nodes):
            if node.ready:
                served[index] += bool(await node.take(4096))
    return served


@pytest.mark.parametrize("cached", [False, True])
@in_a_world
async def test_a_forgotten_holder_that_is_cut_off_is_waited_out(world, cached):
    snapshot = await used_once(world)
    old = await world.start(cached=cached, **ONE_ID)
    old.cut = True
    world.rewind(snapshot)
    new = await world.start(cached=cached, **ONE_ID)
    with pytest.raises(UnavailableError, match=r"rewound.*granted in \d\d"):
        await new.take()
    assert any("after a rewind" in finding.text for finding in await new.flakes.check())
    for _ in range(100):
        await sleep(0.5)
        assert not (old.ready and new.ready)
    await new.take()


@pytest.mark.parametrize("loss", ["failover", "silent", "everything"])
@in_a_world
async def test_a_live_holder_keeps_its_id_and_shields_those_cut_off(world, loss, caplog):
    snapshot = await used_once(world)
    options = {"worker_range": (1, 2), "lease": 30}
    live, hidden = await world.start(**options), await world.start(**options)
    hidden.cut = True
    world.rewind(world.blank if loss == "everything" else snapshot, silently=loss != "failover")
    await sleep(1.1)
    assert "may have lost a lease" in caplog.text
    new = await world.start(**options)
    assert await draw_together([live, hidden, new], 25) == [50, 50, 0]
    await sleep(15)
    assert await draw_together([live, hidden, new], 1) == [2, 0, 2]


@in_a_world
async def test_the_wait_covers_the_longest_lease_in_use(world):
    snapshot = await used_once(world)
    old = await world.start(**ONE_ID)
    old.cut = True
    world.rewind(snapshot)
    new = await world.start(worker=1)
    assert await draw_together([old, new], 25) == [50, 0]


@in_a_world
async def test_a_rolling_restart_after_a_failover_does_not_wait(world):
    old = await world.start()
    worker = old.worker
    await old.take()
    world.rewind(world.snapshot())
    await sleep(1.1)
    await old.flakes.close()
    new = await world.start()
    await new.take()
    assert new.worker == worker


@in_a_world
async def test_an_expired_lease_that_a_rewind_brings_back_is_not_extended(world):
    old = await world.start(**ONE_ID)
    old.cut = True
    snapshot = world.snapshot()
    await sleep(31)
    successor = await world.start(**ONE_ID)
    successor.cut = True
    world.rewind(snapshot)
    old.cut = False
    assert await draw_together([old, successor], 25) == [0, 50]


@in_a_world
async def test_a_renewal_that_lands_after_its_lease_and_a_failover_is_void(world):
    old = await world.start(**ONE_ID)
    old.put_delay, snapshot = 28, world.snapshot()
    await sleep(30.1)
    successor = await world.start(**ONE_ID)
    successor.cut, old.put_delay = True, 0
    world.rewind(snapshot)
    assert await draw_together([old, successor], 10) == [0, 20]


@in_a_world
async def test_a_lost_renewal_is_enough_to_show_a_silent_rewind(world):
    options = {"worker_range": (1, 2), "lease": 30}
    live = await world.start(**options)
    snapshot = world.snapshot()
    hidden = await world.start(**options)
    await sleep(5)
    hidden.cut = True
    world.rewind(snapshot, silently=True)
    await sleep(1.1)
    assert await draw_together([live, hidden, await world.start(**options)], 20) == [40, 40, 0]


@in_a_world
async def test_a_failover_between_the_read_and_the_grant_is_noticed(world):
    snapshot = await used_once(world)
    hidden = await world.start(**ONE_ID)
    hidden.cut = True
    world.rewind(snapshot, silently=True)
    new = world.node(**ONE_ID)
    new.after_put = lambda key: setattr(world.db, "timeline", 99)
    await new.flakes.start()
    assert await draw_together([hidden, new], 25) == [50, 0]


@in_a_world
async def test_a_holder_gives_way_to_one_that_came_before_it_saw_the_rewind(world):
    snapshot = await used_once(world)
    old = await world.start(**ONE_ID)
    world.rewind(snapshot, silently=True)
    new = await world.start(**ONE_ID)
    await sleep(1.1)
    assert await draw_together([old, new], 50) == [0, 100]
    assert world.db.value("lease/era")["rewound_ms"]


@in_a_world
async def test_lost_pins_are_written_again(world):
    await world.start()
    world.rewind(world.blank)
    await sleep(6)
    with pytest.raises(ConfigError, match="pinned"):
        await world.start(epoch="2023-01-01")
