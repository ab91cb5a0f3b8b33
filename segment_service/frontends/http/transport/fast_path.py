"""Answers the plainest issuing requests without aiohttp, byte for byte as aiohttp would.

The fast path declines whatever is unusual or not allowed, and aiohttp answers that. It remembers
what request lines and blocks of headers mean, but never whether a tag exists.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from segment_service.core.kinds import SEGMENT, Id, Key
from segment_service.node.callers import Tally, as_expected
from segment_service.node.service import Service
from segment_service.system.tasks import Background

from .fast_headers import HeaderBlocks
from .fast_routes import Route, RouteTable
from .framing import BLANK_LINE
from .wire import ReplyTemplate, problem_bytes

_SPARE_LINES = 1 << 15  # kept besides two for each tag in use
_LONGEST_LINE = 400

# The SDK adds a nonce to defeat caches. A line is remembered without it.
_NONCE = re.compile(rb"(GET [^ ?]+\?count=1)&nonce=[0-9a-f]{1,32} HTTP/1\.1")
_KEY = re.compile(rb"\r\nIdempotency-Key: ([!-~]{1,255})(?=\r\n)", re.IGNORECASE)
_CLOSE = re.compile(rb"\n[Cc]onnection: [Cc]lose\r")


class PendingReply(NamedTuple):
    """IDs that a task or the store has yet to give."""

    ids: asyncio.Future[Sequence[Id]]
    template: ReplyTemplate
    tally: Tally | None  # None if `Service.issue` counts them
    as_last: Callable[[bytes], bytes] | None = None  # rewrites a reply that ends the connection

    def reply(self, count_error: Callable[[str], None]) -> bytes:
        try:
            ids = self.ids.result()
        except Exception as caught:
            error = as_expected(caught)
            count_error(error.code)
            reply = problem_bytes(error)
        else:
            reply = self.template.reply_all(ids)
            if self.tally:
                self.tally.ids += len(ids)
        return self.as_last(reply) if self.as_last else reply


class FastPath:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waits = Background()  # each ends by itself, at the latest when the service closes
        self._table = RouteTable(service, self._waits)
        self._tokens = service.tokens if service.needs_token else None
        self._anonymous = service.callers.anonymous
        self._allowed: dict[tuple[bytes, str | None], Tally] = {}
        self._allowed_as_of: float | None = None
        self._routes: dict[bytes, Route] = {}
        self._keyed_routes: dict[bytes, Route] = {}
        self._blocks = HeaderBlocks(
            self._table.text, self._table.json, is_local=service.settings.auth is None
        )
        self._callers = self._blocks.known
        self._try_segment = self._table.try_one[SEGMENT.name]

    def answer(self, data: bytes) -> bytes | PendingReply | None:
        """The reply, if `data` is exactly one plain request. None changes nothing."""
        line, _, block = data.partition(b"\r")
        if (route := self._routes.get(line)) is None:
            if keyed := self._read_keyed(data, line):
                route, data = keyed
                block = data[len(line) + 1 :]
            elif (route := self._read_line(line)) is None:
                return None
        caller = self._callers.get(block) or self._blocks.read(data, block)
        if caller is None:
            return None
        issue, name, scope, own_template, secret = route
        tally: Tally | None = self._anonymous
        if (tokens := self._tokens) is not None:
            if tokens.read_at != self._allowed_as_of:
                self._allowed_as_of = tokens.read_at
                self._allowed.clear()
            secret = secret or caller[0]
            tally = self._allowed.get((secret, scope)) or self._authorize(secret, scope)
        if tally is None:
            return None
        template = caller[1] if own_template is None else own_template
        issued = issue(name)
        if isinstance(issued, int):
            tally.ids += 1
            body = template.body % issued
            return template[len(body)] + body
        if isinstance(issued, str):
            tally.ids += 1
            return template.reply(issued)
        # Many tags may need their first load at once. Leaf and TinyID have their own errors.
        if issue is self._try_segment and own_template is None:
            ids = self._service.issue(Key(SEGMENT.name, name), token=caller[0].decode())
            return PendingReply(self._waits.spawn(ids), template, None)
        return None if issued is None else PendingReply(issued, template, tally)

    def answer_last(self, data: bytes) -> bytes | PendingReply | None:
        """As `answer`, for a request that says `Connection: close`, in HTTP/1.1 or 1.0."""
        data, found = _CLOSE.subn(b"\nConnection: keep-alive\r", data)
        if not found:
            return None
        line, _, block = data.partition(b"\r")
        as_last = _say_close
        if line.endswith(b" HTTP/1.0"):
            data, as_last = b"%s1\r%s" % (line[:-1], block), _say_version_1_0
        if isinstance(reply := self.answer(data), bytes):
            return as_last(reply)
        return reply and reply._replace(as_last=as_last)

    def refresh(self) -> None:
        """Call several times a second, for the date in the replies and for tokens that expire."""
        self._allowed.clear()
        self._blocks.refresh()
        for template in self._table.templates:
            template.clear()

    def _authorize(self, secret: bytes, scope: str | None) -> Tally | None:
        """Hashing costs as much as all the rest, so a yes stands until the next refresh or read."""
        if tally := self._service.authorize_at_once(secret, scope):
            self._allowed[secret, scope] = tally
        return tally

    def _read_keyed(self, data: bytes, line: bytes) -> tuple[Route, bytes] | None:
        """A draw from a ledger: its route, and the request without its key, which never repeats."""
        if not line.startswith(b"POST /series/") or data.find(BLANK_LINE) != len(data) - 4:
            return None
        if len(line) > _LONGEST_LINE or len(parts := _KEY.split(data)) != 3:
            return None
        if not (route := self._keyed_routes.get(line)):
            if not (route := self._table.find_keyed(line)):
                return None
            self._remember(self._keyed_routes, line, route)
        return (route[0], parts[1].decode(), *route[2:]), parts[0] + parts[2]

    def _read_line(self, line: bytes) -> Route | None:
        if len(line) > _LONGEST_LINE:
            return None
        if found := _NONCE.fullmatch(line):
            line = found[1] + b" HTTP/1.1"
            if route := self._routes.get(line):
                return route
        if route := self._table.find(line):
            self._remember(self._routes, line, route)
        return route

    def _remember(self, routes: dict[bytes, Route], line: bytes, route: Route) -> None:
        if len(routes) >= _SPARE_LINES + 2 * len(self._service.allocator.buffers):
            routes.clear()
        routes[line] = route


def _say_close(reply: bytes) -> bytes:
    return reply.replace(BLANK_LINE, b"\r\nConnection: close\r\n\r\n", 1)


def _say_version_1_0(reply: bytes) -> bytes:
    return b"HTTP/1.0" + reply[8:]
