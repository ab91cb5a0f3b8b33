"""One client's connection. Its commands are answered in order, also when one has to wait."""

import asyncio
import socket
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from segment_service.core.kinds import Id, Key
from segment_service.errors import UnavailableError
from segment_service.node.budget import Share
from segment_service.node.connections import BaseConnection, BaseConnections
from segment_service.node.service import Service
from segment_service.system.tasks import Background

from .draws import ID_TYPES, Draw
from .parsing import ProtocolError
from .pipeline import COMMANDS_PER_TURN, Begun, Pipeline, Step
from .replies import array_in_pieces
from .session import Call, Session

_READ_AHEAD = 64 * 1024
_KERNEL_BUFFER = 64 * 1024


class Shared(NamedTuple):
    """What all connections use."""

    service: Service
    tasks: Background
    refusal: Callable[[Exception], bytes]


class RespConnection(BaseConnection):
    __slots__ = ("_allowed", "_drained", "_known", "_pipeline", "_shared", "session")

    def __init__(self, connections: BaseConnections, shared: Shared, session: Session) -> None:
        super().__init__(connections)
        self.session = session
        self._shared = shared
        self._known = session.draws.known
        self._allowed = session.allowed
        self._pipeline = Pipeline(session, shared.refusal)
        self._drained: asyncio.Future[None] | None = None

    def data_received(self, data: bytes) -> None:
        if self._free:
            self.since = None
            draw = self._known.get(data)
            if draw is None:
                if not (data := self._answer_repeats(data)):
                    return
            elif (tally := self._allowed.get(draw.scope)) is not None:
                issued = draw.try_one(draw.name)
                if isinstance(issued, ID_TYPES):
                    tally.ids += 1
                    self._write(draw.reply(issued))
                    return
                if issued is not None:
                    self._answer([Begun(draw, issued, tally)])
                    return
        if not self._closing:
            self._pipeline.feed(data)
            self._advance()

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._wake_sender()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._wake_sender()

    def stop(self) -> None:
        self._free = False  # so that the next command is the last

    def _answer_repeats(self, data: bytes) -> bytes:
        """A shortcut for a pipeline that repeats one command. Returns what is left to answer."""
        command = data[: data.find(b"*", 1)]
        draw = self._known.get(command)
        if draw is None or draw.try_range is None:
            return data
        if (tally := self._allowed.get(draw.scope)) is None:
            return data
        times = len(data) // len(command)
        if times > COMMANDS_PER_TURN or not data.startswith(command * times):
            return data
        ids = draw.try_range(draw.name, times)
        tally.ids += len(ids)
        self._write(draw.reply_to_each(ids))
        return data[len(ids) * len(command) :]

    def _advance(self) -> None:
        self._free = False
        if self._closing or self._transport.is_closing():
            return
        if not (self._busy or self._unread):
            self._answer(self._pipeline.run())
            self._known = self.session.draws.known  # CLIENT SETINFO may have changed it
        if self._closing or self._ended or self._transport.is_closing():
            return
        if self._pipeline.held > _READ_AHEAD:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _answer(self, steps: list[Step]) -> None:
        if steps:
            self.since = None
        replies = [step for step in steps if isinstance(step, bytes)]
        if len(replies) < len(steps):
            self._busy, self._free = True, False
            self._shared.tasks.spawn(self._answer_in_turn(steps))
            return
        self._write(b"".join(replies))
        pipeline = self._pipeline
        if pipeline.has_more:
            self._busy = True
            self._all.loop.call_soon(self._answered)
        elif self.session.has_quit or self._ended or (self._all.stopping and pipeline.is_clear):
            self._close()
        else:
            self._free = pipeline.is_clear and not (self._unread or self._all.stopping)

    def _answered(self) -> None:
        self._busy = False
        self._advance()

    async def _answer_in_turn(self, steps: list[Step]) -> None:
        replies: list[bytes] = []
        for step in steps:
            if not isinstance(step, (bytes, Begun)):  # it may take long, so send what is ready
                self._send(b"".join(replies))
                replies.clear()
            try:
                replies.append(step if isinstance(step, bytes) else await self._finish(step))
            except Exception as error:
                replies.append(self._shared.refusal(error))
        self._send(b"".join(replies))
        self.since = None
        self._answered()

    async def _finish(self, step: Begun | Draw | Call) -> bytes:
        """Returns as much of the reply as has not been sent."""
        if isinstance(step, Begun):
            [issued] = await self._ids(step.draw, step.ids)
            step.tally.ids += 1
            return step.draw.reply(issued)
        if not isinstance(step, Draw):
            return await step()
        if step.count == 1 or step.is_counter:
            return step.reply((await self._ids(step))[-1])
        key, token = Key(step.kind, step.name), self.session.token
        with await self._shared.service.reserve_reply(key, step.count, token) as share:
            if not self._closing:
                await self._send_pieces(await array_in_pieces(await self._ids(step)), share)
        return b""

    async def _ids(self, draw: Draw, begun: Awaitable[Sequence[Id]] | None = None) -> Sequence[Id]:
        try:
            return await (begun or self.session.draws.issue(draw, self.session.token))
        except UnavailableError as error:
            self._pipeline.note_failure(draw, error)
            raise

    async def _send_pieces(self, pieces: deque[bytes], share: Share) -> None:
        """As fast as the client reads them."""
        unsent = sum(map(len, pieces))
        if unsent > _KERNEL_BUFFER:
            # Linux would take megabytes for each stalled reader, and charge them to the container.
            with suppress(OSError, AttributeError):
                connection = self._transport.get_extra_info("socket")
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _KERNEL_BUFFER)
        while pieces and not self._closing:
            share.sending(unsent + self._transport.get_write_buffer_size(), self.abort)
            unsent -= len(pieces[0])
            self._send(pieces.popleft())
            if self._unread and not self._closing:
                self._drained = self._all.loop.create_future()
                await self._drained

    def _send(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._write(data)

    def _wake_sender(self) -> None:
        if self._drained and not self._drained.done():
            self._drained.set_result(None)

    def _reader_timeout(self) -> float:
        """A client that sends on and never reads would wait for us, as we wait for it."""
        settings = self._all.settings
        is_stuck = self._pipeline.held > _READ_AHEAD
        return settings.request_timeout if is_stuck else settings.idle_timeout

    def _time_out_sender(self, waited: float, idle_timeout: float) -> None:
        limit = self._all.settings.request_timeout
        if self._pipeline.is_partial:
            if waited > limit:
                error = ProtocolError(f"the command did not arrive within {limit:g} s", "timeout")
                self._send(self._shared.refusal(error))
                self._close()
        # Redis never closes an idle connection, and some clients treat that as a fault.
        elif waited > idle_timeout and (self._all.stopping or not self.session.is_known):
            self._close()
