"""A bounded load that records every ID and every error.

with Load([a.url, b.url], "/segment/order?count=10") as load:
    load.wait_for_more(1000)
    database.kill()
assert load.duplicates() == []
"""

import contextlib
import http.client
import threading
import time
from array import array
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from tests.support.waiting import eventually


class Failure(NamedTuple):
    url: str
    status: int | None  # None: no answer came
    text: str
    began: float  # on time.monotonic()
    ended: float


@dataclass
class Caller:
    """One thread with one connection. Its IDs are in the order received."""

    url: str
    ids: array = field(default_factory=lambda: array("q"))
    slowest: float = 0.0  # seconds, among requests that succeeded


class Load:
    """`callers` threads for each server. It ends by itself at `max_ids` or `max_seconds`."""

    def __init__(
        self, urls, path, *, callers=2, pause=0.005, max_ids=20_000_000, max_seconds=280.0
    ):
        self.path, self.pause = path, pause
        self.callers = [Caller(url) for url in urls for _ in range(callers)]
        self.errors: list[Failure] = []
        self._max_ids, self._max_seconds = max_ids, max_seconds
        self._stopped = threading.Event()
        self._threads = [
            threading.Thread(target=self._call, args=[caller], daemon=True)
            for caller in self.callers
        ]

    def start(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def stop(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join()

    def ids(self, url=None) -> list[int]:
        return [number for caller in self._of(url) for number in caller.ids[:]]

    def count(self, url=None) -> int:
        return sum(len(caller.ids) for caller in self._of(url))

    def duplicates(self) -> list[int]:
        """One entry for each time that an ID was received again."""
        ids = sorted(self.ids())
        return [number for index, number in enumerate(ids) if index and ids[index - 1] == number]

    def wait_for_more(self, count: int, urls=None, timeout=60.0) -> None:
        """Wait until each of these servers (default: all) has issued `count` more IDs."""
        goals = {url: self.count(url) + count for url in urls or {c.url for c in self.callers}}

        def reached():
            behind = [url for url, goal in goals.items() if self.count(url) < goal]
            assert not behind, f"{behind} fell short; the last errors: {self.errors[-2:]}"
            return True

        eventually(reached, timeout, what=f"{count} more IDs")

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _of(self, url):
        return [caller for caller in self.callers if url in (None, caller.url)]

    def _call(self, caller):
        deadline = time.monotonic() + self._max_seconds
        connection = http.client.HTTPConnection(urlsplit(caller.url).netloc, timeout=30)
        with contextlib.closing(connection):
            while time.monotonic() < deadline and self.count() < self._max_ids:
                succeeded = self._ask(connection, caller)
                if self._stopped.wait(self.pause if succeeded else max(self.pause, 0.05)):
                    return

    def _ask(self, connection, caller) -> bool:
        began = time.monotonic()
        try:
            connection.request("GET", self.path)
            response = connection.getresponse()
            status, text = response.status, response.read().decode()
            if status == 200:
                caller.ids.extend([int(line) for line in text.split("\n")])
                caller.slowest = max(caller.slowest, time.monotonic() - began)
                return True
        except (OSError, ValueError, http.client.HTTPException) as error:
            connection.close()
            status, text = None, repr(error)
        self.errors.append(Failure(caller.url, status, text, began, time.monotonic()))
        return False
