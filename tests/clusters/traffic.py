"""Two servers under default settings, from which every kind of ID is drawn all the time."""

import contextlib
import threading
import time
from collections import defaultdict
from itertools import count, pairwise

from tests.support.product import Server, create_series, run_cli
from tests.support.waiting import eventually

CONFIG = """
[series.parcel]
format = "{n}"
[series.invoice]
format = "I{n}"
ledger = true
[code.link]
tag = "link"
key = "none"
"""
PATHS = {
    "segment": "/segment/order",
    "sequence": "/sequence/ticket",
    "snowflake": "/snowflake",
    "code": "/code/link",
    "parcel": "/series/parcel",
    "invoice": "/series/invoice",
}
BUFFERED = ("segment", "snowflake", "code")


def set_up(url, config=CONFIG):
    create_series(url, config=config)
    for tag in ("order", "ticket", "link"):
        run_cli("tag", "create", tag, stores=[url], config=config)


class Traffic(contextlib.ExitStack):
    def __init__(self, url, witness=None):
        super().__init__()
        self.url, self.config = url, f"witnesses = ['{witness}']\n" * bool(witness) + CONFIG
        self.issued, self.errors = defaultdict(list), defaultdict(list)
        self.times = defaultdict(list)  # of each caller's successes
        self._keys, self._ended = count(), threading.Event()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            set_up(self.url, self.config)
            self.servers = [stack.enter_context(Server(self.url, config=self.config)) for _ in "ab"]
            self.callers = [(server, kind) for server in self.servers for kind in PATHS]
            for caller in self.callers:
                (thread := threading.Thread(target=self._call, args=caller)).start()
                stack.callback(thread.join)
            stack.callback(self._ended.set)
            self.flows()
            self.errors.clear()
            self.push(stack.pop_all())
        return self

    def _call(self, server, kind):
        key = None
        while not self._ended.wait(0.05):
            if kind == "invoice":  # as an application does, it keeps a key until it has its number
                key = key or {"Idempotency-Key": str(next(self._keys))}
            reply = server.request("POST" if key else "GET", PATHS[kind], headers=key or {})
            if reply.status == 200:
                self.issued[kind].append(reply.text)
                self.times[server, kind].append(time.monotonic())
                key = None
            else:
                self.errors[kind].append(reply.text)

    def flows(self, kinds=PATHS):
        """Wait until each caller of these kinds has got some more."""
        goals = {each: len(self.times[each]) + 10 for each in self.callers if each[1] in kinds}
        try:
            eventually(lambda: all(len(self.times[each]) >= n for each, n in goals.items()), 60)
        except AssertionError:
            errors = {kind: texts[-1:] for kind, texts in self.errors.items()}
            raise AssertionError(errors, *(each.log[-3000:] for each in self.servers)) from None

    def back_at(self, kind):
        """When the last of the longest pauses of its callers ended."""
        pauses = (pairwise(self.times[server, kind]) for server in self.servers)
        return max(max(each, key=lambda pair: pair[1] - pair[0])[1] for each in pauses)

    def repeats(self):
        return {
            kind: len(ids) - len(set(ids))
            for kind, ids in self.issued.items()
            if len(ids) > len(set(ids))
        }

    def gaps(self, kind):
        """How many of a series' numbers nobody got, among those that have settled."""
        self.flows([kind])
        settled = max(int(each.lstrip("I")) for each in self.issued[kind][:])
        self.flows([kind])
        got = {int(each.lstrip("I")) for each in self.issued[kind][:]}
        return settled - sum(n <= settled for n in got)

    def assert_unharmed(self):
        """What holds after a change of the writer that lost nothing."""
        self.flows()
        assert self.repeats() == {}
        assert self.gaps("invoice") == 0
        # A plain series loses the number of a draw whose reply was cut off: one for each server.
        assert self.gaps("parcel") <= len(self.servers)
        assert {kind: self.errors[kind][-1] for kind in BUFFERED if self.errors[kind]} == {}

    def doctor(self):
        return run_cli("doctor", stores=[self.url], config=self.config, check=False)
