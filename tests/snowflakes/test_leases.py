import asyncio
import socket
from asyncio import sleep

import pytest

from segment_service.core.layout import Layout
from segment_service.errors import ConfigError, UnavailableError, UnknownTagError
from tests.snowflakes.world import TWO_BITS, in_a_world


@pytest.mark.parametrize("worker", ["lease", "hash"])
@in_a_world
async def test_identical_nodes_that_start_together_get_different_ids(world, worker):
    nodes = await asyncio.gather(*(world.start(worker=worker) for _ in range(8)))
    assert len({Layout().decode((await node.take())[0]).worker for node in nodes}) == 8


@in_a_world
async def test_a_hash_finds_its_id_again_after_a_restart(world):
    first = await world.start(worker="hash")
    worker = first.worker
    await first.flakes.close()
    assert (await world.start(worker="hash")).worker == worker


@in_a_world
async def test_ids_of_killed_nodes_are_reused_and_live_ones_never(world):
    for _ in range(20):
        node = await world.start(layout=TWO_BITS, lease=10)
        await node.take()
        node.cut = True
        await sleep(10.1)
    live = [await world.start(layout=TWO_BITS, lease=10) for _ in range(4)]
    fifth = await world.start(layout=TWO_BITS, lease=10)
    await sleep(30)
    with pytest.raises(UnavailableError, match="no free worker id: all 4"):
        await fifth.take()
    assert not fifth.ready
    freed = live[0].worker
    await live[0].flakes.close()
    await sleep(1.1)
    assert (fifth.worker, fifth.ready) == (freed, True)


@in_a_world
async def test_a_restarting_node_gets_the_one_free_id_at_once(world):
    held = {(await world.start(layout=TWO_BITS)).worker for _ in range(3)}
    for _ in range(10):
        node = await world.start(layout=TWO_BITS)
        await node.take(5000)
        assert held | {node.worker} == {0, 1, 2, 3}
        await node.flakes.close()
    assert world.ids == sorted(world.ids)


@in_a_world
async def test_datacenter_and_range_bound_the_id(world):
    options = {"layout": "twitter", "worker_range": (30, 31)}
    nodes = [await world.start(datacenter=number, **options) for number in (3, 3, 4, 4)]
    decoded = [Layout.preset("twitter").decode((await node.take())[0]) for node in nodes]
    assert {(d.datacenter, d.worker) for d in decoded} == {(3, 30), (3, 31), (4, 30), (4, 31)}


@in_a_world
async def test_generators_of_one_space_share_its_ids(world):
    node = await world.start(
        generators={
            "tweets": {"layout": "twitter", "datacenter": 1, "worker_range": (0, 0)},
            "old": {"layout": "leaf", "worker_range": (32, 32)},
        }
    )
    assert [status.worker for status in node.flakes.status()[1:]].count(None) == 1


@pytest.mark.parametrize("ending", ["thaw", "stop"])
@in_a_world
async def test_a_node_cut_off_past_its_lease_leaves_the_successor_alone(world, ending):
    both = {name: {"layout": {"worker_bits": 1}, "lease": 10} for name in ("default", "other")}
    old = await world.start(generators=both)
    await sleep(30)
    assert all(status.lease_seconds > 6 for status in old.flakes.status())
    old.cut = True
    await sleep(10.1)
    new = await world.start(generators=both)
    old.cut = False
    if ending == "stop":
        await old.flakes.close()
    third = await world.start(generators=both)
    for name in both:
        for loser in (old, third):
            with pytest.raises(UnavailableError):
                await loser.take(name=name)
        await new.take(name=name)


@in_a_world
async def test_an_outage_shorter_than_the_lease_is_not_noticed(world):
    node = await world.start()
    worker = node.worker
    node.cut = True
    for _ in range(59):
        await sleep(10)
        await node.take()
    await sleep(11)
    with pytest.raises(UnavailableError, match="store is down"):
        await node.take()
    node.cut = False
    await sleep(1.1)
    await node.take()
    assert (node.worker, world.ids) == (worker, sorted(world.ids))


@in_a_world
async def test_it_starts_with_the_store_down_and_issues_once_that_is_up(world):
    node = world.node()
    node.cut = True
    await node.flakes.start()
    assert node.flakes.try_one("default") is None
    with pytest.raises(UnavailableError, match="store is down"):
        await node.take()
    node.cut = False
    await sleep(1.1)
    assert node.flakes.try_one("default") > 0


@in_a_world
async def test_writes_whose_answers_are_lost_cost_no_id(world):
    def lose_the_answer(key):
        if key[-1].isdigit() and key.startswith("lease/"):
            raise UnavailableError("timed out")

    node = world.node(worker_range=(1, 1))
    node.after_put = lose_the_answer
    await node.flakes.start()
    for hook in (lambda key: None, lose_the_answer, lambda key: None):
        node.after_put = hook
        await sleep(5)
        await node.take()
    assert world.db.value("lease/era")["rewound_ms"] == 0


@pytest.mark.parametrize("holder", [7, "lease"])
@in_a_world
async def test_a_number_that_a_live_process_holds_is_refused(world, holder):
    await world.start(worker=holder, worker_range=(7, 7))
    with pytest.raises(ConfigError, match=r"worker id 7 is held by .* alive"):
        await world.start(worker=7)


@in_a_world
async def test_a_number_cannot_serve_several_processes(world):
    with pytest.raises(ConfigError, match="2 processes cannot share"):
        await world.start(worker=7, top={"workers": 2})


@pytest.mark.parametrize("ending", ["kill", "stop"])
@in_a_world
async def test_borrowed_time_is_not_used_again_after_a_restart(world, ending):
    options = {"worker": 6, "cached": True, "layout": "baidu", "epoch": "2026-01-01"}
    old = await world.start(**options)
    began = world.now()
    await old.take(80_000)
    assert world.now() - began < 0.001
    if ending == "stop":
        await old.flakes.close()
    old.cut = True
    new = await world.start(**options)
    assert world.now() - began < 6
    await new.take()
    assert world.ids == sorted(world.ids)


@in_a_world
async def test_a_holder_that_stamped_nothing_keeps_its_predecessors_time(world):
    options = {"worker": 6, "cached": True, "layout": {"sequence_bits": 1}}
    old = await world.start(**options)
    await old.take(10_000)
    await old.flakes.close()
    await (await world.start(**options | {"cached": False})).flakes.close()
    await (await world.start(**options)).take(10_000)
    assert world.ids == sorted(world.ids)


@pytest.mark.parametrize("change", [{"epoch": "2023-01-01"}, {"layout": {"worker_bits": 9}}])
@in_a_world
async def test_a_changed_layout_is_refused(world, change):
    await (await world.start()).flakes.close()
    with pytest.raises(ConfigError, match=r"(epoch_ms was 1640995200000|bits was 10) and is now"):
        await world.start(**change)
    late = world.node(**change)
    late.cut = True
    await late.flakes.start()
    late.cut = False
    await sleep(2)
    with pytest.raises(ConfigError, match="pinned"):
        await late.take()


@in_a_world
async def test_a_lazy_start_leases_only_what_is_used(world):
    node = world.node(generators={"other": {}}, embedded=True)
    await node.flakes.start()
    assert world.db.stored == world.blank.stored
    await asyncio.gather(*(node.take(name="other") for _ in range(64)))
    assert [(status.name, status.issued) for status in node.flakes.status()] == [("other", 640)]
    with pytest.raises(UnknownTagError):
        await node.take(name="third")


@in_a_world
async def test_it_starts_without_a_host_name(world, monkeypatch):
    def fail(*_):
        raise OSError("no name")

    for lookup in ("gethostname", "getfqdn", "getaddrinfo", "gethostbyname", "if_nameindex"):
        monkeypatch.setattr(socket, lookup, fail)
    assert len(await (await world.start(worker="hash")).take()) == 10


@in_a_world
async def test_callers_wait_their_turn_when_ticks_are_small(world):
    node = await world.start(layout={"sequence_bits": 4})

    async def call():
        for _ in range(625):
            await node.take(1)

    await asyncio.gather(*(call() for _ in range(16)))
    assert len(world.ids) == 10_000
    batch = asyncio.create_task(node.take(100_000))
    await sleep(0.1)
    began = world.now()
    await node.take(1)
    assert world.now() - began < 0.005
    assert len(await batch) == 100_000
