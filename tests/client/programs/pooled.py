"""Hands a generator that holds IDs to a pool of processes: pooled.py METHOD URL..."""

import json
import multiprocessing
import sys

from segment_service import Client

if __name__ == "__main__":
    orders = Client(*sys.argv[2:], timeout=60).segment("order")
    ids = [orders.next()]
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        for batch in pool.map(orders.take, [50] * 4):
            ids += batch
    print(json.dumps(ids + orders.take(50)))
