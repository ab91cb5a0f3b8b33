"""Lease sizes, prefetching, sharing and cancellation, against a peer that shows each request."""

import asyncio
import copy
import itertools
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segment_service import AsyncClient, Client, ExhaustedError, SegmentServiceError
from tests.client.peer import Peer, problem
from tests.support.waiting import eventually, eventually_async


@pytest.fixture
def peer():
    with Peer() as peer:
        yield peer


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name == "segment-service"]


def test_one_id_costs_one_small_lease_and_leaves_no_thread(peer):
    orders = Client(peer.url).segment("order")
    assert orders.next() == 1
    eventually(lambda: not own_threads())
    assert [request.count for request in peer.seen] == [100]


def test_the_prefetch_starts_at_the_threshold_and_holds_no_caller_up(peer):
    orders = Client(peer.url, timeout=60).segment("order")
    assert [orders.next() for _ in range(10)] == list(range(1, 11))
    eventually(lambda: not own_threads())
    assert len(peer.seen) == 1
    peer.open.clear()
    assert orders.next() == 11
    eventually(lambda: len(peer.seen) == 2)
    assert [orders.next() for _ in range(89)] == list(range(12, 101))
    assert len(peer.seen) == 2
    peer.open.set()
    assert orders.next() == 101


def test_a_failed_prefetch_is_tried_again_before_the_ids_run_out(peer):
    orders = Client(peer.url).segment("order")
    orders.next()
    peer.script = problem(503, "unavailable")
    orders.take(10)
    eventually(lambda: len(peer.seen) == 2 and not own_threads())
    peer.script = None
    assert eventually(lambda: (last := orders.next()) and peer.counter > 101 and last) < 100


def test_leases_grow_with_the_rate(peer):
    orders = Client(peer.url).segment("order")
    assert list(itertools.islice(orders, 300_000)) == list(range(1, 300_001))
    assert len(peer.seen) < 12


@settings(max_examples=25)
@given(st.lists(st.none() | st.integers(0, 400), max_size=40), st.sampled_from([3, 70, 10**7]))
def test_one_caller_gets_every_leased_id_in_order_however_short_the_leases(calls, most):
    with Peer(most=most) as peer, Client(peer.url, timeout=60) as client:
        orders, ids = client.segment("order"), []
        for count in calls:
            ids += [orders.next()] if count is None else orders.take(count % (most * 5))
    total = sum(1 if count is None else count % (most * 5) for count in calls)
    assert ids == list(range(1, total + 1))


@pytest.mark.parametrize("gil", [True, False])
def test_threads_that_switch_all_the_time_get_distinct_rising_ids(peer, monkeypatch, gil):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: gil, raising=False)
    peer.most = 500
    orders = Client(peer.url, timeout=60).segment("order")

    def draw(size):
        return [each for _ in range(300) for each in (orders.next(), *orders.take(size))]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            drawn = list(pool.map(draw, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert len(set().union(*drawn)) == 300 * sum(range(1, 9))
    assert all(ids == sorted(ids) for ids in drawn)


def test_an_interrupt_at_any_line_of_the_buffer_costs_a_gap_at_most(peer):
    def draw_interrupted_at(line):
        lines = itertools.count()

        def interrupt(frame, event, _):
            if not frame.f_code.co_filename.endswith(("buffer.py", "leasing.py")):
                return None
            if event == "line" and next(lines) == line:
                raise KeyboardInterrupt
            return interrupt

        orders = Client(peer.url, timeout=60).segment("order")
        ids = orders.take(50) + orders.take(49)
        sys.settrace(interrupt)
        try:
            with suppress(KeyboardInterrupt):
                ids.append(orders.next())  # the last of its lease
        finally:
            sys.settrace(tracer)
        ids += orders.take(3)
        assert len(set(ids)) == len(ids)
        return next(lines) > line

    tracer = sys.gettrace()
    assert len(list(itertools.takewhile(draw_interrupted_at, itertools.count()))) > 20


def test_a_copy_or_pickle_never_clones_the_range(peer):
    client = Client(peer.url)
    orders = client.segment("order")
    orders.next()
    assert client.segment("order") is orders
    clones = [orders]
    for clone in (copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))):
        clones += [clone(orders), clone(client).segment("order")]
    draws = [each.next for each in clones] + [pickle.loads(pickle.dumps(orders.next))]
    assert len({draw() for draw in draws for _ in range(5)}) == 5 * len(draws)


def test_close_wakes_a_caller_that_waits(peer):
    peer.open.clear()
    with ThreadPoolExecutor() as pool, Client(peer.url, timeout=600) as client:
        waiting = pool.submit(client.segment("order").next)
        eventually(lambda: peer.seen)
    with pytest.raises(SegmentServiceError, match="closed"):
        waiting.result()


async def test_the_sync_client_works_inside_a_running_loop(peer):
    with Client(peer.url) as client:
        assert client.segment("order").take(3) == [1, 2, 3]


def test_one_async_client_serves_one_loop_after_another(peer):
    orders = AsyncClient(peer.url).segment("order")

    async def draw():
        ids = []
        async for each in orders:
            ids.append(each)
            if len(ids) == 60:
                return ids
        return None

    assert [each for _ in range(5) for each in asyncio.run(draw())] == list(range(1, 301))


@pytest.mark.parametrize("kind", ["segment", "sequence"])
async def test_a_cancelled_await_harms_no_other_caller(peer, kind):
    peer.open.clear()
    async with AsyncClient(peer.url, timeout=60) as client:
        calls = [asyncio.create_task(getattr(client, kind)("order").take(30)) for _ in range(10)]
        await eventually_async(lambda: peer.seen)
        for call in calls[::2]:
            call.cancel()
        await asyncio.wait(calls[::2])
        peer.open.set()
        assert len(set().union(*await asyncio.gather(*calls[1::2]))) == 150


async def test_callers_that_arrive_during_a_fetch_share_the_next_and_never_the_same(peer):
    peer.open.clear()
    async with AsyncClient(peer.url, timeout=60) as client:
        first = asyncio.create_task(client.sequence("order").next())
        await eventually_async(lambda: peer.seen)
        others = asyncio.gather(*(client.sequence("order").next() for _ in range(500)))
        await asyncio.sleep(0)
        peer.open.set()
        assert [await first, *await others] == list(range(1, 502))
    assert [request.count for request in peer.seen] == [1, 500]


def test_a_batch_above_the_servers_limit_is_split(peer):
    assert Client(peer.url, timeout=60).snowflake().take(100_001) == list(range(1, 100_002))
    assert max(request.count for request in peer.seen) <= 100_000


async def test_callers_that_share_a_fetch_still_get_the_last_ids(peer):
    def up_to_five(request):
        fits = peer.counter + request.count <= 6
        return peer.count_up(request) if fits else problem(409, "exhausted")

    peer.script = up_to_five
    peer.open.clear()  # or the first fetch may end early, and a later caller ask on its own
    async with AsyncClient(peer.url, timeout=60) as client:
        calls = (client.sequence("order").next() for _ in range(9))
        together = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.sleep(0)
        peer.open.set()
        results = await together
    assert max(request.count for request in peer.seen) > 1
    assert results[:5] == [1, 2, 3, 4, 5]
    assert all(isinstance(result, ExhaustedError) for result in results[5:])
