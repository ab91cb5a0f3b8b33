"""Runs the commands that a connection has sent, in order, as far as that needs no wait."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from segment_service.core.kinds import Id
from segment_service.errors import SegmentServiceError, UnavailableError
from segment_service.node.callers import Tally

from .draws import ID_TYPES, LONGEST_KNOWN, Draw
from .parsing import Parser, ProtocolError
from .session import Call, Session

COMMANDS_PER_TURN = 256  # before other callers get the loop again


class Begun(NamedTuple):
    """An ID that the store has yet to give. It has its place in line, so others may follow it."""

    draw: Draw
    ids: asyncio.Future[Sequence[Id]]
    tally: Tally


# A reply, or what stands for one. Nothing runs after a `Draw` or a call until that has ended.
Step = bytes | Begun | Draw | Call


class Pipeline:
    __slots__ = ("_failed", "_parser", "_refusal", "has_more", "session")

    def __init__(self, session: Session, refusal: Callable[[Exception], bytes]) -> None:
        self.session = session
        self.has_more = False  # the last run may have left whole commands
        self._refusal = refusal
        self._parser = Parser()
        self._failed: dict[tuple[str, str, int], UnavailableError] = {}

    @property
    def held(self) -> int:
        """Bytes that have not been run."""
        return self._parser.held

    @property
    def is_partial(self) -> bool:
        return not self._parser.empty

    @property
    def is_clear(self) -> bool:
        """Whether the next bytes begin a command, which may run at once."""
        return self._parser.empty and self.session.queued is None and not self.session.due

    def feed(self, data: bytes) -> None:
        self._failed.clear()
        self._parser.feed(data)

    def note_failure(self, draw: Draw, error: UnavailableError) -> None:
        """The same draws among the commands held fail at once, or each would wait as long again."""
        self._failed[draw.kind, draw.name, draw.count] = error

    def run(self) -> list[Step]:
        steps: list[Step] = []
        self.has_more = False
        for _ in range(COMMANDS_PER_TURN):
            try:
                if self.session.has_quit or (step := self._next()) is None:
                    return steps
            except SegmentServiceError as error:
                step = self._refusal(error)
                self.session.has_quit = isinstance(error, ProtocolError)
            if isinstance(step, Draw):
                step = self._try(step)
            steps.append(step)
            if not isinstance(step, (bytes, Begun)):
                break
        self.has_more = True
        return steps

    def _next(self) -> Step | None:
        parser, session = self._parser, self.session
        if session.due:
            due = session.due.popleft()
            return due if isinstance(due, Draw) else session.run(due)
        if parser.between_commands and session.is_known:
            # A known command needs no parsing. It most likely ends where the next star is.
            start = parser.start
            end = parser.data.find(b"*", start + 1, start + LONGEST_KNOWN)
            command = parser.data[start : end if end > 0 else start + LONGEST_KNOWN]
            if draw := session.draws.known.get(command):
                parser.start += len(command)
                return draw if session.queued is None else session.queue(draw, len(command))
        words = parser.next_command()
        return None if words is None else session.run(words)

    def _try(self, draw: Draw) -> Step:
        if (tally := self.session.tally_for(draw.scope)) is None:
            return draw
        if self._failed and (error := self._failed.get((draw.kind, draw.name, draw.count))):
            return self._refusal(error)
        issued = draw.try_one(draw.name)
        if isinstance(issued, ID_TYPES):
            tally.ids += 1
            return draw.reply(issued)
        return draw if issued is None else Begun(draw, issued, tally)
