"""One client's connection. It takes requests one at a time, so replies keep their order.

Each request goes to the fast path, and if that declines, to aiohttp. Neither sees a request
before it is whole and within the limits, nor while the client leaves its replies unread.
"""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from socket import socket
from typing import Any

from aiohttp import web

from segment_service.node.connections import BaseConnection, BaseConnections, Tls
from segment_service.node.service import Service

from .fast_path import FastPath, PendingReply
from .first_request import FirstRequests
from .framing import Framer, RefusedError, is_simple
from .handler import Handler
from .wire import problem_bytes

log = logging.getLogger(__name__)

_REQUESTS_PER_TURN = 64  # pipelined ones, before other callers get the loop again
_READ_AHEAD = 64 * 1024

_Answer = Callable[[bytes], bytes | PendingReply | None]


def _decline(data: bytes) -> None:
    return None


class Connections(BaseConnections):
    """All the HTTP connections of a process."""

    def __init__(
        self,
        server: web.Server,
        fast_path: FastPath | None,
        service: Service,
        tls: Tls | None = None,
    ) -> None:
        super().__init__(service.settings.http, tls)
        self._errors = service.callers.errors
        self.server = server
        self.answer: _Answer = fast_path.answer if fast_path else _decline
        self._fast_path = fast_path
        self._first = FirstRequests(fast_path, self._keep) if fast_path and not tls else None

    def adopt(self, accepted: socket) -> None:
        if self._first:
            self._first.adopt(accepted)
        else:
            self._keep(accepted, b"")

    def count_error(self, code: str) -> None:
        self._errors["http", code] += 1

    def refresh(self) -> None:
        if self._fast_path:
            self._fast_path.refresh()
        if self._first:
            self._first.pass_on_waiting()

    async def close(self, seconds: float) -> None:
        """aiohttp answers from now on, and says that it closes."""
        self.answer = _decline
        self.refresh()
        self._first = None
        await super().close(seconds)

    def _keep(self, accepted: socket, first: bytes | PendingReply) -> None:
        self.connect(accepted, lambda: Connection(self, first))


class Connection(BaseConnection):
    __slots__ = ("_first", "_framer", "_handler", "_simple")

    _all: Connections

    def __init__(self, connections: Connections, first: bytes | PendingReply) -> None:
        """`first` is what has been read from the socket already, or the reply that it is owed."""
        super().__init__(connections)
        self._first = first
        self._framer = Framer()
        self._handler: Handler | None = None
        self._simple = b""  # the last request that needed no framing; clients repeat themselves

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        first, self._first = self._first, b""
        if isinstance(first, PendingReply):
            self._hand_over(b"", first)
        elif first:
            self.data_received(first)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        if self._handler:
            self._handler.connection_lost(error)
            self._handler = None

    def data_received(self, data: bytes) -> None:
        if self._free:
            self.since = None
            reply = self._all.answer(data)
            if isinstance(reply, bytes):
                self._write(reply)
                return
            if reply or data == self._simple or is_simple(data):
                self._simple = data
                self._hand_over(data, reply)
                return
        if not self._closing:
            self._framer.pending += data
            self._advance()

    def pause_writing(self) -> None:
        super().pause_writing()
        if self._handler:
            self._handler.pause_writing()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._handler and self._handler.writing_paused:
            self._handler.resume_writing()

    def stop(self) -> None:
        if self._handler:
            self._handler.is_last = True

    def _time_out_sender(self, waited: float, idle_timeout: float) -> None:
        limit = self._all.settings.request_timeout
        if self._framer.empty:
            if waited > idle_timeout:
                self._close()
        elif waited > limit:
            self._refuse(RefusedError(f"the request did not arrive within {limit:g} s", 408))

    def _advance(self) -> None:
        """Answer the requests that are held, as far as that can be done now."""
        framer, self._free = self._framer, False
        for _ in range(_REQUESTS_PER_TURN):
            if self._closing or self._transport.is_closing():
                return
            if self._busy or self._unread:
                break
            try:
                request = framer.next_request()
            except RefusedError as error:
                self._refuse(error)
                return
            if request is None:
                self._read_on()
                return
            self.since = None
            reply = self._all.answer(request)
            if isinstance(reply, bytes):
                self._write(reply)
            else:
                self._hand_over(request, reply)
        else:
            if not self._busy:
                self._busy = True
                self._all.loop.call_soon(self._answered, True)
        if len(framer.pending) > _READ_AHEAD:
            self._transport.pause_reading()
        elif not self._ended:
            self._transport.resume_reading()

    def _read_on(self) -> None:
        if self._ended:
            self._close()
            return
        if self._framer.wants_continue:
            self._framer.wants_continue = False
            self._write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._free = self._framer.empty and not self._unread
        self._transport.resume_reading()

    def _hand_over(self, request: bytes, pending: PendingReply | None) -> None:
        self._busy, self._free = True, False
        if pending:
            pending.ids.add_done_callback(partial(self._write_pending, pending))
            return
        if self._handler is None:
            self._handler = Handler(self._all.server, self._answered, self._all.count_error)
            self._handler.is_last = self._all.stopping
            self._handler.connection_made(self._transport)
        self._handler.data_received(request)

    def _write_pending(self, pending: PendingReply, ids: asyncio.Future[Any]) -> None:
        if ids.cancelled():
            self.abort()
            return
        # Even for a caller that has left, or its error would be logged.
        reply = pending.reply(self._all.count_error)
        if not self._transport.is_closing():
            self._write(reply)
        self._answered(pending.as_last is None)

    def _answered(self, keep_alive: bool) -> None:
        self._busy, self.since = False, None
        if not keep_alive:
            self._close()
        elif self._framer.pending or self._ended:
            self._all.loop.call_soon(self._advance)
        else:
            self._free = not (self._unread or self._closing)

    def _refuse(self, error: RefusedError) -> None:
        log.debug("refused a request: %s", error)
        self._all.count_error(error.code)
        self._write(problem_bytes(error, close=True))
        self._close()

    def _close(self) -> None:
        self._framer = Framer()
        super()._close()
