"""Threads, forks, gevent and exits, for a client of servers and an embedded one."""

import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from segment_service import Client, decode
from tests.client.peer import Peer
from tests.client.running import PROGRAMS, python
from tests.support.waiting import eventually


def workers_of(snowflakes):
    return {decode(each).worker for each in (snowflakes[0], snowflakes[-1])}


@pytest.mark.parametrize(
    ("target", "how"),
    [("servers", "python"), ("servers", "c"), ("postgres", "python"), ("sqlite", "python")],
    indirect=["target"],
)
def test_forked_children_share_no_id_and_leave_the_parent_whole(target, how, tmp_path):
    python(PROGRAMS / "forking.py", tmp_path, how, *target, may_log=True)  # a slow store is logged
    drawn = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    assert len(drawn) == (10 if how == "python" else 4)
    everything = [each for kinds in drawn.values() for ids in kinds.values() for each in ids]
    assert len(set(everything)) == 7 * (1 + 10_000 * (len(drawn) - 1))
    assert workers_of(drawn["after"]["snowflake"]) == workers_of(drawn["before"]["snowflake"])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_generator_can_be_sent_to_a_pool(urls, method):
    assert len(set(json.loads(python(PROGRAMS / "pooled.py", method, *urls)))) == 251


def test_greenlets_draw_without_blocking_each_other(target):
    rounds = [json.loads(line) for line in python(PROGRAMS / "green.py", *target).splitlines()]
    assert len(set().union(*rounds)) == 3 * 50 * 102


def test_a_script_that_forgets_close_exits_quietly(target):
    script = """if True:
        import sys, segment_service
        client = segment_service.Client(*sys.argv[1:], timeout=60)
        print(len({client.snowflake().next(), *client.segment("order").take(50)}))
        client.segment("order").take(50)  # starts a prefetch
    """
    assert python("-X", "dev", "-c", script, *target) == "51\n"


def test_a_fetch_that_hangs_does_not_hold_up_the_exit():
    script = """if True:
        import asyncio, sys, segment_service
        async def main():
            orders = segment_service.AsyncClient(sys.argv[1], timeout=3600).segment("order")
            await asyncio.wait([asyncio.create_task(orders.next())], timeout=0.2)
        asyncio.run(main())
        print("done")
    """
    with Peer(lambda _: []) as peer:
        assert python("-c", script, peer.url) == "done\n"


def test_64_threads_make_their_first_call_together(target):
    together = threading.Barrier(64)
    with Client(*target, timeout=60) as client, ThreadPoolExecutor(64) as pool:

        def first_calls(_):
            together.wait()
            kinds = (client.snowflake(), client.segment("order"), client.code("links"))
            return [ids.next() for ids in kinds]

        drawn = list(pool.map(first_calls, range(64)))
    assert len(set().union(*drawn)) == 3 * 64
    assert len({decode(snowflake).worker for snowflake, *_ in drawn}) == 1


def in_use():
    gc.collect()
    return psutil.Process().num_threads(), psutil.Process().num_fds()


def draw_with_new_clients(count, *urls, **options):
    """Half of them are closed and half are dropped. No thread or socket may stay behind."""
    ids, (threads, files) = set(), in_use()
    for number in range(count):
        client = Client(*urls, timeout=60, **options)
        ids |= {client.segment("order").next(), client.snowflake().next()}
        if number % 2:
            client.close()
    del client
    assert len(ids) == 2 * count
    eventually(lambda: (now := in_use())[0] <= threads and now[1] <= files)


def test_a_new_client_for_each_call_leaks_nothing(urls):
    draw_with_new_clients(1000, *urls)


def test_a_new_embedded_client_for_each_call_gives_its_worker_id_back(site, tmp_path):
    config = tmp_path / "few.toml"
    config.write_text("[snowflake.default]\nworker_range = [900, 907]")
    draw_with_new_clients(20, site.store, config=config)


def test_scripts_and_pool_workers_give_their_worker_id_back_as_they_exit(site, tmp_path):
    config = tmp_path / "one.toml"
    config.write_text("[snowflake.default]\nworker_range = [910, 910]")
    script = """if True:
        import multiprocessing, sys, segment_service
        ids = segment_service.Client(sys.argv[1], config=sys.argv[2], timeout=60).snowflake()
        worker = multiprocessing.get_context("fork").Process(target=lambda: print(ids.next()))
        worker.start()
        worker.join()
        print(ids.next())
    """
    ids = [int(each) for each in python("-c", script, site.store, config).split()]
    with Client(site.store, config=config, timeout=60) as client:
        ids.append(client.snowflake().next())
    assert ids == sorted(set(ids))
    assert [decode(each).worker for each in ids] == [910] * 3
