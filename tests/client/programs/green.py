"""Draws from 50 greenlets, before and after a fork: green.py URL..."""

from gevent import monkey

monkey.patch_all()

import asyncio  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import sys  # noqa: E402

import gevent  # noqa: E402

from segment_service import Client  # noqa: E402

client = Client(*sys.argv[1:], timeout=60)
turns = 0


def tick():
    global turns
    while True:
        turns += 1
        gevent.sleep(0.001)


def draw():
    orders = client.segment("order")
    ids = [orders.next() for _ in range(100)]
    assert asyncio._get_running_loop() is None, "Django would refuse to run a query"
    return [*ids, client.sequence("order").next(), client.snowflake().next()]


def draw_together():
    before = turns
    greenlets = gevent.joinall([gevent.spawn(draw) for _ in range(50)], raise_error=True)
    print(json.dumps([each for greenlet in greenlets for each in greenlet.value]), flush=True)
    assert turns > before, "the other greenlets stood still"


gevent.spawn(tick)
draw_together()
if pid := os.fork():
    assert os.waitpid(pid, 0)[1] == 0
draw_together()
