"""Replies as bytes, just as aiohttp would write them."""

import time
from collections.abc import Mapping, Sequence
from email.utils import formatdate

from aiohttp import web

from segment_service.errors import SegmentServiceError
from segment_service.frontends.http.problems import problem
from segment_service.frontends.http.replies import as_text

SERVER = "segment-service"  # with no version


def head_of(reply: web.Response, length: int, *, close: bool = False) -> bytes:
    lines = [
        f"HTTP/1.1 {reply.status} {reply.reason}",
        *(f"{name}: {value}" for name, value in reply.headers.items()),
        f"Server: {SERVER}",
        f"Content-Length: {length}",
        f"Date: {formatdate(time.time(), usegmt=True)}",
        *(["Connection: close"] if close else []),
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def problem_bytes(error: SegmentServiceError, *, close: bool = False) -> bytes:
    reply = problem(error.status, error.code, str(error))
    assert isinstance(reply.body, bytes)
    return head_of(reply, len(reply.body), close=close) + reply.body


class ReplyTemplate(dict[int, bytes]):
    """One way to write IDs: `body % id`, after the head that is kept under its length.

    The heads hold the date, so clear them as time passes.
    """

    __slots__ = ("_reply", "_separator", "body")

    def __init__(
        self, headers: Mapping[str, str], body: bytes = b"%d", separator: str = "\n"
    ) -> None:
        self._separator = separator
        self._reply = web.Response(headers=headers)
        self.body = body

    def reply(self, issued: int | str) -> bytes:
        body = self.body.replace(b"%d", str(issued).encode())
        return self[len(body)] + body

    def reply_all(self, ids: Sequence[int | str]) -> bytes:
        return self.reply(ids[0] if len(ids) == 1 else as_text(self._separator, ids))

    def __missing__(self, length: int) -> bytes:
        head = self[length] = head_of(self._reply, length)
        return head
