"""A TCP proxy that injects faults between the product and a store (or a client and a server).

with FaultProxy(postgres_url) as proxy:
    serve(proxy.url)
    proxy.delay = 0.05
    dropped = proxy.drop_reply()  # of the next request
    dropped.wait(10)
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from tests.support.ports import free_port
from tests.support.urls import with_port

Match = bytes | Callable[[bytes], bool]


@dataclass
class _Trap:
    match: Match
    forward: bool  # whether the request reaches the server
    hold: float | None = None  # deliver the reply this late, instead of hanging up
    sprung: threading.Event = field(default_factory=threading.Event)

    def catches(self, data: bytes) -> bool:
        return self.match(data) if callable(self.match) else self.match in data


class FaultProxy:
    """Runs in a thread of its own, from construction to `close`. `url` reaches the target."""

    def __init__(self, target: str):
        self.delay = 0.0  # seconds added to each request
        self.accepted = 0
        self.port = free_port()
        self.url = with_port(target, self.port)
        self._traps: list[_Trap] = []
        self._links: set[asyncio.Task] = set()
        self._listener = None
        self._flowing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.point_at(target)
        self.heal()

    def point_at(self, target: str) -> None:
        """Send new connections to another server, as a moved DNS name or virtual IP does."""
        parts = urlsplit(target)
        self._target = (parts.hostname, parts.port)

    def cut(self) -> None:
        """Close every connection, and refuse new ones."""
        self._run(self._cut())

    def close_connections(self) -> None:
        """Close every connection, as an idle time-out does; new ones work."""
        self._run(self._close_links())

    def black_hole(self) -> None:
        """Pass nothing and say nothing. What was sent meanwhile arrives after `heal`."""
        self._loop.call_soon_threadsafe(self._flowing.clear)
        self._run(asyncio.sleep(0))

    def heal(self) -> None:
        """End a cut or a black hole."""
        self._run(self._heal())

    def drop_request(self, match: Match = b"") -> threading.Event:
        """Hang up instead of passing on the next request that matches. The event tells when."""
        return self._set(_Trap(match, forward=False))

    def drop_reply(self, match: Match = b"") -> threading.Event:
        """Pass on the next request that matches, and hang up when its reply comes."""
        return self._set(_Trap(match, forward=True))

    def hold_reply(self, seconds: float, match: Match = b"") -> threading.Event:
        """Deliver the reply to the next matching request late."""
        return self._set(_Trap(match, forward=True, hold=seconds))

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_):
        self.close()

    def _set(self, trap):
        self._traps.append(trap)
        return trap.sprung

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _heal(self):
        self._flowing.set()
        if self._listener is None:
            self._listener = await asyncio.start_server(self._accept, "127.0.0.1", self.port)

    async def _cut(self):
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        await asyncio.sleep(0.01)  # lets connections that were just accepted join the links
        await self._close_links()

    async def _close_links(self):
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def _accept(self, reader, writer):
        self.accepted += 1
        link = self._loop.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)
        link.add_done_callback(lambda _: writer.close())

    async def _link(self, from_client, to_client):
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            from_server, to_server = await asyncio.open_connection(*self._target)
            cleanup.callback(to_server.close)
            armed: list[_Trap] = []
            pumps = [
                asyncio.create_task(self._pass_requests(from_client, to_server, armed)),
                asyncio.create_task(self._pass_replies(from_server, to_client, armed)),
            ]
            try:
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for pump in pumps:
                    pump.cancel()
                await asyncio.gather(*pumps, return_exceptions=True)

    async def _pass_requests(self, reader, writer, armed):
        while data := await reader.read(65536):
            if trap := next((trap for trap in self._traps if trap.catches(data)), None):
                self._traps.remove(trap)
                if not trap.forward:
                    trap.sprung.set()
                    return
                armed.append(trap)
            if self.delay:
                await asyncio.sleep(self.delay)
            await self._pass(data, writer)

    async def _pass_replies(self, reader, writer, armed):
        while data := await reader.read(65536):
            if armed:
                trap = armed.pop()
                trap.sprung.set()
                if trap.hold is None:
                    return
                await asyncio.sleep(trap.hold)
            await self._pass(data, writer)

    async def _pass(self, data, writer):
        await self._flowing.wait()
        writer.write(data)
        await writer.drain()
