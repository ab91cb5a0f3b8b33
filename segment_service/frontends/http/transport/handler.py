"""aiohttp's side of a connection: it is given one whole request at a time."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from aiohttp import hdrs, web

from segment_service.frontends.http.problems import ERROR_CODE, problem

from .framing import MALFORMED, MAX_BODY, MAX_HEAD
from .wire import SERVER

log = logging.getLogger(__name__)

_NEVER = 1e9  # the connection keeps the time limits


class Handler(web.RequestHandler):
    """`answered` is told of each reply, and whether the connection stays open after it.

    `count_error` is told the code of each error.
    """

    __slots__ = ("_answered", "_count_error", "is_last")

    def __init__(
        self,
        server: web.Server,
        answered: Callable[[bool], None],
        count_error: Callable[[str], None],
    ) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=_NEVER,
            max_field_size=MAX_HEAD,
            read_bufsize=MAX_BODY,
            auto_decompress=False,
        )
        self._answered = answered
        self._count_error = count_error
        self.is_last = False  # the next reply ends the connection

    def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> Coroutine[Any, Any, tuple[web.StreamResponse, bool]]:
        resp.headers[hdrs.SERVER] = SERVER
        if len(resp) and (code := resp.get(ERROR_CODE)):  # a missing key is slow to look up
            self._count_error(code)
        if self.is_last:
            resp.force_close()
        return super().finish_response(request, resp, start_time)

    def log_access(
        self, request: web.BaseRequest, response: web.StreamResponse, time: float | None
    ) -> None:
        """aiohttp calls this once a reply is written."""
        if response.keep_alive:
            self._answered(True)
        else:
            self.transport = None  # the connection closes it, once the client has the reply
            self._answered(False)

    def handle_error(
        self, request: Any, status: int = 500, exc: Any = None, message: Any = None
    ) -> web.Response:
        """aiohttp's own would log a traceback that quotes the request, tokens and all."""
        log.debug("a request ended with %s", type(exc).__name__)
        if status == 400:
            reply = problem(400, "bad_request", MALFORMED)
        else:
            reply = problem(500, "internal", "an internal error")
        reply.force_close()
        return reply
