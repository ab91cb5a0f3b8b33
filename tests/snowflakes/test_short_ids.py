"""Every eighth worker id is leased for seconds, so that a rewind closes it only for seconds."""

from asyncio import sleep

import pytest

from segment_service.core.layout import Layout
from segment_service.errors import UnavailableError
from tests.snowflakes.world import in_a_world


async def seconds_until_it_issues(world, node):
    began = world.now()
    while node.flakes.problem():
        await sleep(0.5)
    await node.take()
    return world.now() - began


async def after_a_failover(world, **options):
    """A server that was running before it."""
    old = await world.start(**options)
    world.rewind(world.snapshot())
    await sleep(1.1)
    return old


@in_a_world
async def test_a_short_id_is_the_last_resort(world):
    nodes = [await world.start(worker_range=(0, 7)) for _ in range(8)]
    assert (nodes[-1].worker, nodes[-1].flakes.status()[0].lease_seconds < 6) == (7, True)
    freed = nodes[0].worker
    await nodes[0].flakes.close()
    await sleep(5)
    assert nodes[-1].worker == freed
    assert (await world.start(worker_range=(0, 7))).worker == 7


@pytest.mark.parametrize(
    "options",
    [{}, {"cached": True}, {"worker": "hash"}, {"rollback": "block", "clock_error": -3}],
    ids=str,
)
@in_a_world
async def test_a_new_server_issues_within_15_s_and_later_moves_with_no_error(world, options):
    old = await world.start()
    old.cut = True
    world.rewind(world.snapshot())
    new = await world.start(**options)
    assert "was rewound" in new.flakes.problem()
    assert await seconds_until_it_issues(world, new) < 15
    assert new.worker % 8 == 7
    assert any("only short worker ids" in finding.text for finding in await new.flakes.check())
    await sleep(580)
    for _ in range(400):
        await new.take(3)
        await sleep(0.1)
    assert world.ids == sorted(world.ids)
    assert [Layout().decode(world.ids[at]).worker % 8 == 7 for at in (3, -1)] == [True, False]
    assert new.flakes.status()[0].lease_seconds > 590


@pytest.mark.parametrize(
    "options", [{}, {"lease": 600, "cached": True}, {"clock_error": 4.5}], ids=str
)
@in_a_world
async def test_a_forgotten_holder_of_a_short_id_is_waited_out(world, options):
    only = {"worker_range": (7, 7), "layout": {"sequence_bits": 1}}
    await (await world.start(**only)).flakes.close()
    snapshot = world.snapshot()
    old = await world.start(**only, **options)
    old.cut = True
    world.rewind(snapshot)
    new = await world.start(**only)
    while not old.flakes.problem():
        world.ids += iter(lambda: old.flakes.try_one("default"), None)
        lead_ms = Layout(sequence_bits=1).decode(world.ids[-1]).unix_ms - world.now() * 1000
        assert lead_ms <= old.clock_error * 1000 + 1, "it borrowed"
        await sleep(0.25)
    last = world.ids[-1]
    assert await seconds_until_it_issues(world, new) < 15
    assert world.ids[-10] > last


@in_a_world
async def test_the_wait_covers_a_peer_that_allows_more_skew(world):
    await after_a_failover(world, max_skew=30)
    assert 30 < await seconds_until_it_issues(world, await world.start()) < 40


@pytest.mark.parametrize("ids", [(0, 1023), (0, 3)], ids=["short ids", "none"])
@in_a_world
async def test_the_id_that_a_restarting_server_frees_is_left_for_it(world, ids):
    old = await after_a_failover(world, worker_range=ids)
    waiting = await world.start(worker_range=ids)
    worker = old.worker
    await old.flakes.close()
    await sleep(20)
    assert waiting.worker != worker
    assert (await world.start(worker_range=ids)).worker == worker


@in_a_world
async def test_a_freed_id_goes_to_a_stranger_only_after_a_minute(world):
    old = await after_a_failover(world)
    worker = old.worker
    await old.flakes.close()
    stranger = await world.start(top={"port": 9090})
    await sleep(55)
    assert stranger.worker % 8 == 7
    await sleep(10)
    assert stranger.worker == worker


@in_a_world
async def test_with_no_short_ids_a_replacement_elsewhere_does_not_wait(world):
    old = await after_a_failover(world, worker_range=(0, 3))
    await old.flakes.close()
    await (await world.start(worker_range=(0, 3), top={"port": 9090})).take()


@in_a_world
async def test_the_problem_is_what_a_caller_would_meet_and_names_no_store(world):
    node = await world.start(lease=10)
    node.cut = True
    await sleep(5)
    assert node.flakes.problem() is None
    await sleep(6)
    with pytest.raises(UnavailableError, match="store is down"):
        await node.take()
    assert node.flakes.problem().startswith("snowflake default: its worker lease has run out")
    node.cut = False
    await sleep(1.1)
    assert node.flakes.problem() is None
    node.clock_error = 60
    assert "clock has jumped" in node.flakes.problem()
