from asyncio import sleep

import pytest

from segment_service.core.layout import Layout
from segment_service.errors import ClockError, ConfigError, ExhaustedError, UnavailableError
from tests.snowflakes.world import START, in_a_world

POLICIES = ["offset", "block", "tag", "error"]
TAGGED = {"rollback_bits": 1, "worker_bits": 9}


@pytest.mark.parametrize("error", [-60, 60, 10 * 365 * 86_400])
@in_a_world
async def test_a_wrong_clock_gets_no_lease_and_poisons_none(world, error):
    wrong = await world.start(worker=1, clock_error=error)
    with pytest.raises(ClockError, match=r"(ahead of|behind) the registry's"):
        await wrong.take()
    assert [f.level for f in await wrong.flakes.check()].count("risk") == 1
    right = await world.start(worker=1)
    assert abs(Layout().decode((await right.take())[0]).unix_ms - world.now() * 1000) < 5


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("worker", [3, "lease"])
@in_a_world
async def test_a_restart_a_second_behind_issues_above_the_old_ids(world, policy, worker):
    options = {"layout": TAGGED, "rollback": policy, "worker": worker}
    old = await world.start(**options)
    await sleep(2.9)
    await old.take()
    old.cut = True
    blind = world.node(clock_error=-1, **options)
    blind.cut = True
    await blind.flakes.start()
    with pytest.raises(UnavailableError):
        await blind.take()
    await (await world.start(clock_error=-1, **options)).take()
    assert world.ids == sorted(world.ids)


@in_a_world
async def test_offset_outlasts_its_lease_with_the_clock_an_hour_back(world):
    node = await world.start(lease=10)
    node.clock_error = -3600
    for _ in range(30):
        await sleep(1)
        await node.take()
    assert abs(Layout().decode(world.ids[-1]).unix_ms - world.now() * 1000) < 10
    assert node.flakes.status()[0].rollbacks == 1


@in_a_world
async def test_block_waits_out_a_small_step_and_refuses_a_large_one_at_once(world):
    node = await world.start(rollback="block")
    await node.take()
    node.clock_error, began = -1.5, world.now()
    await node.take()
    assert world.now() - began == pytest.approx(1.5, abs=0.05)
    node.clock_error, began = -60, world.now()
    with pytest.raises(ClockError, match="went back by 58"):
        await node.take()
    assert world.now() == began


@pytest.mark.parametrize("policy", POLICIES)
@in_a_world
async def test_a_node_recovers_from_a_jump_ahead(world, policy):
    node = await world.start(layout=TAGGED, rollback=policy, lease=10)
    node.clock_error = 86_400
    for _ in range(2):
        with pytest.raises(ClockError):
            await node.take()
        await sleep(15)
    node.clock_error = 0
    await sleep(1.1)
    assert len(await node.take()) == 10


@in_a_world
async def test_the_end_of_a_layout_is_announced_and_then_an_error(world, caplog):
    node = await world.start(layout={"time_bits": 35}, epoch=int(START * 1000) - 1000)
    assert "in 397.7 days" in caplog.text
    assert "note" in [finding.level for finding in await node.flakes.check()]
    later = world.now() + 2**35 / 1000
    world.now = lambda: later
    await sleep(1.1)
    with pytest.raises(ExhaustedError, match="layout ended at 2028-02"):
        await node.take()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"epoch": "2030-01-01"}, "in the future"),
        ({"layout": {"time_bits": 31}}, "24.86 days"),
        ({"layout": "baidu"}, "ended at 2024-11-20"),
        ({"layout": "discord"}, "64 bits"),
    ],
)
@in_a_world
async def test_an_unfit_layout_is_refused_at_start_and_not_pinned(world, options, words):
    with pytest.raises(ConfigError, match=words):
        await world.start(**options)
    assert world.db.stored == world.blank.stored
