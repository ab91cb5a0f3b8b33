import asyncio

import pytest

from segment_service.core.kinds import Key
from segment_service.core.segment import MAX_ID
from segment_service.errors import BadInputError, ExhaustedError, UnavailableError, UnknownTagError
from tests.cluster.conftest import error_of, take
from tests.support.proxy import FaultProxy
from tests.support.sql import sql
from tests.support.urls import database_of
from tests.support.waiting import eventually_async


def spy_on_reservations(service, delay=lambda number: 0):
    """Returns the widths asked for. `delay` holds back the reply to each, by its number."""
    store, widths, running = service.cluster.listed[0].store, [], set()
    reserve = store.reserve

    async def spied(row, width, mark, boot):
        assert row.biz_tag not in running, "a second load is in flight"
        running.add(row.biz_tag)
        widths.append(width)
        try:
            counter = await reserve(row, width, mark, boot)
            await asyncio.sleep(delay(len(widths)))
            return counter
        finally:
            running.remove(row.biz_tag)

    store.reserve = spied
    return widths


def held(service):
    return service.allocator.buffers["order"].ids.held


async def test_a_burst_on_a_slow_store_with_a_tiny_step_gets_no_error(postgres_url, set_up, node):
    await set_up(postgres_url, step=10)
    service = await node(postgres_url, wait=2)
    widths = spy_on_reservations(service, lambda _: 0.05)
    ids = await asyncio.gather(*(take(service) for _ in range(1000)))
    assert ids == [[number] for number in range(1, 1001)]
    assert len(widths) <= 3


async def test_a_burst_over_many_cold_tags_outlasts_the_wait(postgres_url, set_up, node):
    await set_up(postgres_url, tag=None)
    sql(
        postgres_url,
        "INSERT INTO leaf_alloc (biz_tag, max_id, step) "
        "SELECT 't' || n, 1, 100 FROM generate_series(0, 59) n",
    )
    service = await node(postgres_url, wait=1)
    await eventually_async(lambda: not service.cluster.has_unverified)
    store, turn = service.cluster.listed[0].store, asyncio.Lock()
    reserve = store.reserve

    async def one_at_a_time(*arguments):
        async with turn:
            await asyncio.sleep(0.03)
            return await reserve(*arguments)

    store.reserve = one_at_a_time
    assert await asyncio.gather(*(take(service, tag=f"t{n}") for n in range(60))) == [[1]] * 60


async def test_the_next_segment_is_loaded_at_the_threshold(sqlite_url, set_up, node):
    await set_up(sqlite_url, step=100)
    service = await node(sqlite_url)
    widths = spy_on_reservations(service)
    await take(service, 9)
    assert (widths, service.allocator.buffers["order"].loading) == ([100], None)
    assert service.allocator.try_one("order") == 10
    await eventually_async(lambda: held(service) == 190)
    assert widths == [100, 100]


async def test_ids_increase_when_the_second_reply_is_slow(sqlite_url, set_up, node):
    await set_up(sqlite_url, step=10)
    service = await node(sqlite_url)
    spy_on_reservations(service, lambda number: 0.3 * (number == 2))
    assert [(await take(service))[0] for _ in range(50)] == list(range(1, 51))


async def test_the_width_follows_the_rate_up_to_max_step(sqlite_url, set_up, node):
    await set_up(sqlite_url, step=10)
    service = await node(sqlite_url, runway=90_000, max_step=1000)
    widths = spy_on_reservations(service)
    for _ in range(1800):
        await take(service)
    assert widths[:5] == [10, 80, 640, 1000, 1000]


async def test_a_batch_is_covered_by_one_wider_reservation(store_url, set_up, node):
    await set_up(store_url, step=7, delta=3, remainder=2)
    service = await node(store_url, max_step=100)
    widths = spy_on_reservations(service)
    assert await take(service, 1000) == list(range(2, 3000, 3))
    assert widths[0] == 3000


async def test_a_step_below_delta_still_gives_ids(sqlite_url, set_up, node):
    await set_up(sqlite_url, step=1, delta=50, remainder=7)
    service = await node(sqlite_url)
    assert [await take(service) for _ in range(3)] == [[7], [57], [107]]


@pytest.mark.parametrize(
    ("kind", "level"),
    [("postgres", level) for level in ("read committed", "repeatable read", "serializable")]
    + [("mariadb", "default")],
)
async def test_clients_lease_disjoint_ranges_at_any_isolation(kind, level, new_store, set_up, node):
    url = new_store(kind)
    if kind == "postgres":
        sql(url, f"ALTER DATABASE {database_of(url)} SET default_transaction_isolation = '{level}'")
    await set_up(url, step=7)
    services = [await node(url, max_step=7) for _ in range(4)]

    async def client(service):
        return [each for _ in range(3) for each in await service.allocator.lease("order", 7)]

    leases = await asyncio.gather(*(client(services[n % 4]) for n in range(100)))
    ids = [each for lease in leases for each in lease]
    assert len(set(ids)) == len(ids) >= 300
    assert [service.allocator.buffers["order"].failed_loads for service in services] == [0] * 4


async def test_mixed_calls_get_as_many_distinct_ids_as_they_ask(store_url, set_up, node):
    await set_up(store_url, step=7)
    services = [await node(store_url) for _ in range(2)]
    counts = [1 if n % 3 else n + 2 for n in range(64)]

    async def caller(number, count):
        return [each for _ in range(5) for each in await take(services[number % 2], count)]

    batches = await asyncio.gather(*map(caller, range(64), counts))
    assert len({each for batch in batches for each in batch}) == 5 * sum(counts)


@pytest.mark.parametrize("ceiling", [1000, MAX_ID])
async def test_the_last_ids_are_issued_and_then_none(store_url, set_up, node, ceiling):
    await set_up(store_url, start=ceiling - 10, ceiling=ceiling, step=100)
    service = await node(store_url)
    with pytest.raises(ExhaustedError):
        await take(service, 11)
    assert await take(service, 10) == list(range(ceiling - 10, ceiling))
    with pytest.raises(ExhaustedError, match=str(ceiling)):
        await take(service)


async def test_a_running_node_follows_each_change_of_a_row(store_url, set_up, node):
    tags = await set_up(store_url, step=10, ceiling=11)
    service = await node(store_url)
    widths = spy_on_reservations(service)

    async def error_starts(name):
        return (await error_of(take(service))).partition(":")[0] == name

    await eventually_async(lambda: error_starts("ExhaustedError"))
    await tags.update("order", ceiling=10**9, step=5000)
    await eventually_async(lambda: error_starts(""))
    assert widths[-1] == 5000
    await tags.update("order", to=300)
    await eventually_async(lambda: service.allocator.buffers["order"].ids.current[0] == 300)
    assert await take(service) == [300]
    await tags.update("order", disabled=True)
    await eventually_async(lambda: error_starts("DisabledError"))
    assert service.allocator.try_one("order") is None
    await tags.update("order", disabled=False)
    await eventually_async(lambda: error_starts(""))
    assert await take(service) > [5000]


async def test_a_new_tag_is_found_without_waiting_for_the_watch(store_url, set_up, node):
    tags = await set_up(store_url, tag=None)
    service = await node(store_url, watch_interval=600)
    await tags.create("order")

    async def issues():
        return not await error_of(take(service))

    await eventually_async(issues)


async def test_unknown_tags_cost_neither_queries_nor_memory(sqlite_url, set_up, node):
    await set_up(sqlite_url)
    service = await node(sqlite_url, watch_interval=600)
    store, calls = service.cluster.listed[0].store, []
    run = store.run
    store.run = lambda *arguments: calls.append(1) or run(*arguments)
    for number in range(2000):
        with pytest.raises(UnknownTagError):
            await take(service, tag=f"no-{number}")
    assert len(calls) < 50
    assert service.allocator.buffers == {}


async def test_a_waiting_batch_does_not_hold_back_the_buffer(postgres_url, set_up, node, running):
    await set_up(postgres_url, step=100)
    proxy = running(FaultProxy(postgres_url))
    service = await node(proxy.url, wait=2)
    await take(service)
    proxy.cut()
    batch = asyncio.create_task(take(service, 500))
    await asyncio.sleep(0)
    assert await take(service, 99) == list(range(2, 101))
    with pytest.raises(UnavailableError, match="no IDs are at hand"):
        await batch
    assert not service.allocator.ready
    proxy.heal()
    await eventually_async(lambda: held(service))  # with no traffic
    assert service.allocator.ready


async def test_a_cancelled_caller_or_load_harms_no_one(sqlite_url, set_up, node):
    await set_up(sqlite_url, step=10)
    service = await node(sqlite_url)
    widths = spy_on_reservations(service, lambda number: 0.2 * (number == 1))
    first, second = (asyncio.create_task(take(service, 3)) for _ in range(2))
    await eventually_async(lambda: widths, interval=0.001)
    first.cancel()
    assert await second == [1, 2, 3]
    service.allocator.buffers["order"].loading.cancel()
    assert len(set(await take(service, 30)) - {1, 2, 3}) == 30


async def test_sequence_callers_share_statements_and_leave_no_gap(store_url, set_up, node):
    await set_up(store_url, delta=5, remainder=2, ceiling=1000)
    service = await node(store_url)
    widths = spy_on_reservations(service)
    parts = await asyncio.gather(*(service.sequences.take("order", 3) for _ in range(64)))
    assert [each for part in parts for each in part] == list(range(2, 960, 5))
    assert widths == [64 * 3 * 5]
    with pytest.raises(ExhaustedError):
        await service.sequences.take("order", 9)
    assert list(await service.sequences.take("order", 8)) == list(range(962, 1000, 5))


@pytest.mark.parametrize("count", [0, -1, "1.5"])
async def test_a_count_below_one_is_refused_and_uses_no_id(sqlite_url, set_up, node, count):
    await set_up(sqlite_url)
    service = await node(sqlite_url)
    for kind in service.generators:
        with pytest.raises(BadInputError, match="count must be"):
            await service.issue(Key(kind, "order"), count)
    assert await take(service) == [1]


async def test_a_tags_own_limits_override_the_settings(sqlite_url, set_up, node):
    await set_up(sqlite_url, step=10, max_step=50, rewind_gap=777)
    service = await node(sqlite_url, threshold=1)
    assert await service.allocator.lease("order", 5000) == range(1, 51)
    await service.close()
    [(counter,)] = sql(sqlite_url, "UPDATE leaf_alloc SET term = 'other' RETURNING max_id")
    assert await take(await node(sqlite_url)) == [counter + 777]


async def test_consecutive_ids_come_in_one_range_or_not_at_all(sqlite_url, set_up, node):
    tags = await set_up(sqlite_url, step=10)
    await tags.create("striped", delta=2)
    service, options = await node(sqlite_url), {"consecutive": "true"}
    for kind in ("segment", "sequence"):
        asked = [service.issue(Key(kind, "order"), n, options=options) for n in (7, 7, 25, 2)]
        ranges = await asyncio.gather(*asked)
        assert [(len(ids), ids.step) for ids in ranges] == [(7, 1), (7, 1), (25, 1), (2, 1)]
        assert len({number for ids in ranges for number in ids}) == 41
        with pytest.raises(BadInputError, match="striped"):
            await service.issue(Key(kind, "striped"), 2, options=options)
