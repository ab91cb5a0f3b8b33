"""Calls in both directions between the parent and one worker."""

import asyncio
import itertools
import logging
import pickle
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)

_LENGTH_BYTES = 8


class Channel:
    """`end` is of a private socket pair, so a message may be anything that pickles."""

    def __init__(self, end: socket.socket, serve: Callable[[Any], Awaitable[Any]]) -> None:
        self._serve = serve
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self._streams = asyncio.ensure_future(asyncio.open_connection(sock=end))
        self.ended = asyncio.create_task(self._listen())

    async def call(self, message: Any) -> Any:
        """The other side's result, or None if it has ended."""
        if self.ended.done():
            return None
        number = next(self._numbers)
        result = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            await self._send(True, number, message)
            return await result
        finally:
            del self._calls[number]

    async def _send(self, *frame: Any) -> None:
        _, writer = await self._streams
        if not writer.is_closing():
            data = pickle.dumps(frame)
            writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)

    async def _listen(self) -> None:
        reader, writer = await self._streams
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
                    self._receive(*pickle.loads(await reader.readexactly(length)))
        finally:
            writer.close()
            for number in self._calls:
                self._receive(False, number, None)

    def _receive(self, is_call: bool, number: int, message: Any) -> None:
        if is_call:
            task = asyncio.create_task(self._reply(number, message))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)
        elif (result := self._calls.get(number)) and not result.done():
            result.set_result(message)

    async def _reply(self, number: int, message: Any) -> None:
        result = None
        try:
            result = await self._serve(message)
        except Exception:
            log.exception("a call between processes broke")
        await self._send(False, number, result)
