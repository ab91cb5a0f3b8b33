"""ZooKeeper as the worker registry, in the manner of Leaf.

Under the registry's path, `lease/...` are persistent nodes with the reserved time, `alive/...` are
ephemeral nodes that each holder rewrites at every heartbeat, and `clock` is written to read the
server's time.
"""

import asyncio
import json
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from statistics import median
from typing import Any, TypeVar

from kazoo.client import KazooClient
from kazoo.exceptions import BadVersionError, KazooException, NodeExistsError, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError

from segment_service.errors import UnavailableError
from segment_service.safety.leases import SeparateRegistry
from segment_service.settings.generators import split_registry
from segment_service.stores.base import Record, Records, RecordStore
from segment_service.stores.instance import Instance

from .clock import skew_error

T = TypeVar("T")
_Job = tuple[Callable[[Any], Any], Future[Any]]

# Kazoo warns at every attempt to connect. Each outage is reported once, by the generator.
_kazoo_log = logging.getLogger(f"{__name__}.kazoo")
_kazoo_log.setLevel(logging.ERROR)


class ZooKeeperRecords(RecordStore):
    def __init__(self, url: str, timeout: float) -> None:
        self._url = url
        self._hosts, self._root = split_registry(url)
        self._timeout = timeout
        self._client: Any = None
        self._closed = False
        self._jobs: SimpleQueue[_Job | None] | None = None
        self._stopped: Future[None] = Future()

    async def records(self, *prefixes: str) -> Records:
        """Each prefix is a whole key, or a folder with its final slash."""

        def read(client: Any) -> Records:
            # A write goes through the leader, so the reads after it are not stale.
            clock = self._overwrite(client, "clock", b"")
            keys = [prefix for prefix in prefixes if not prefix.endswith("/")]
            for folder in set(prefixes) - set(keys):
                keys += [folder + child for child in self._children(client, folder)]
            items = {
                key: Record(**json.loads(data)) for key, data in self._get(client, keys).items()
            }
            return Records(items, Instance(f"{clock.czxid}-{clock.ctime}", 0), clock.mtime)

        return await self._call(read)

    async def put(self, key: str, value: dict[str, Any], version: str | None) -> Record | None:
        record = Record(value, secrets.token_hex(12))
        data = json.dumps({"value": value, "version": record.version}).encode()
        path = self._path(key)

        def write(client: Any) -> Record | None:
            with suppress(NodeExistsError, NoNodeError, BadVersionError):
                if version is None:
                    self._wait(client.create_async(path, data, makepath=True))
                    return record
                # ZooKeeper's own versions count up, so they come round again after a restore.
                old, stat = self._wait(client.get_async(path))
                if json.loads(old)["version"] == version:
                    self._wait(client.set_async(path, data, stat.version))
                    return record
            return None

        return await self._call(write)

    async def heartbeat(self, owner: str, lead_ms: int, max_skew_ms: int) -> None:
        """Show that this node is alive. Raises `ClockError` if its clock is far from its peers'."""

        def beat(client: Any) -> None:
            peers = [f"alive/{name}" for name in self._children(client, "alive/") if name != owner]
            leads = [json.loads(data)["lead_ms"] for data in self._get(client, peers).values()]
            if leads and abs(skew_ms := lead_ms - median(leads)) > max_skew_ms:
                raise skew_error(skew_ms, max_skew_ms, f"the median of {len(leads)} live peers")
            data = json.dumps({"lead_ms": lead_ms}).encode()
            self._overwrite(client, f"alive/{owner}", data, ephemeral=True)

        await self._call(beat)

    async def close(self) -> None:
        if self._jobs is not None and not self._closed:
            self._jobs.put(None)
            self._closed = True
            await asyncio.wait([asyncio.wrap_future(self._stopped)], timeout=self._timeout)
        self._closed = True

    async def _call(self, work: Callable[[Any], T]) -> T:
        if self._closed:
            raise UnavailableError("the service has stopped")
        if self._jobs is None:
            # A thread of its own, since executors refuse work at exit, when leases are released.
            self._jobs = SimpleQueue()
            threading.Thread(target=self._serve, args=[self._jobs], daemon=True).start()
        answer: Future[T] = Future()
        self._jobs.put((work, answer))
        return await asyncio.wrap_future(answer)

    def _serve(self, jobs: SimpleQueue[_Job | None]) -> None:
        while job := jobs.get():
            work, answer = job
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(self._run(work))
                except Exception as error:
                    answer.set_exception(error)
        self._disconnect()
        self._stopped.set_result(None)

    def _run(self, work: Callable[[Any], T]) -> T:
        try:
            if self._client is None:
                self._client = KazooClient(",".join(self._hosts), self._timeout, logger=_kazoo_log)
                self._client.start(self._timeout)
            return work(self._client)
        except (KazooException, KazooTimeoutError, OSError) as error:
            # A restored server turns away a client that has seen later writes, so start anew.
            self._disconnect()
            raise UnavailableError(
                f"the registry {self._url} does not answer"
                f" ({str(error) or type(error).__name__}); check that ZooKeeper is up"
            ) from None

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(KazooException):
                client.stop()
                client.close()

    def _overwrite(self, client: Any, key: str, data: bytes, *, ephemeral: bool = False) -> Any:
        path = self._path(key)
        try:
            return self._wait(client.set_async(path, data))
        except NoNodeError:
            with suppress(NodeExistsError):
                self._wait(client.create_async(path, data, ephemeral=ephemeral, makepath=True))
            return self._wait(client.set_async(path, data))

    def _children(self, client: Any, folder: str) -> list[str]:
        try:
            return list(self._wait(client.get_children_async(self._path(folder))))
        except NoNodeError:
            return []

    def _get(self, client: Any, keys: list[str]) -> dict[str, bytes]:
        pending = {key: client.get_async(self._path(key)) for key in keys}
        found = {}
        for key, answer in pending.items():
            with suppress(NoNodeError):
                found[key] = self._wait(answer)[0]
        return found

    def _wait(self, answer: Any) -> Any:
        return answer.get(timeout=self._timeout)

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}".rstrip("/")


class ZooKeeperRegistry(SeparateRegistry):
    def __init__(self, url: str, timeout: float) -> None:
        super().__init__(records := ZooKeeperRecords(url, timeout))
        self.heartbeat, self.close = records.heartbeat, records.close
