"""Draws one ID of each kind, forks, and draws more everywhere: forking.py FOLDER HOW URL..."""

import ctypes
import json
import os
import sys
import threading
import warnings
from pathlib import Path

from segment_service import Client

folder, how, *urls = sys.argv[1:]
client = Client(*urls, timeout=60)
generators = {
    "segment": client.segment("order"),
    "sequence": client.sequence("order"),
    "snowflake": client.snowflake(),
    "cached": client.snowflake("cached"),
    "code": client.code("links"),
    "uuid": client.uuid(),
    "ulid": client.ulid(),
}


def draw(name, singles, batch):
    drawn = {
        kind: [ids.next() for _ in range(singles)] + ids.take(batch)
        for kind, ids in generators.items()
    }
    Path(folder, f"{name}.json").write_text(json.dumps(drawn))


def keep_refilling():
    while not forked.is_set():
        client.segment("invoice").take(20_000)
        client.sequence("invoice").next()
        refilling.set()


warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
draw("before", 1, 0)
forked, refilling = threading.Event(), threading.Event()
children = []
for number in range(8 if how == "python" else 2):
    if number == 4:
        threading.Thread(target=keep_refilling, daemon=True).start()
        refilling.wait()
    pid = os.fork() if how == "python" else ctypes.PyDLL(None).fork()
    if pid == 0:
        draw(f"child{number}", 5, 9995)
        client.segment("invoice").take(200)
        if number % 2:
            client.close()
        sys.exit()  # with every exit hook and finalizer
    children.append(pid)
forked.set()
assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * len(children)
draw("after", 5, 9995)
