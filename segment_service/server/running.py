"""Running the application in this process until a signal says stop."""

import asyncio
import gc
import resource
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from socket import socket
from typing import NamedTuple

from aiohttp import web

from segment_service.frontends.http.app import make_app
from segment_service.frontends.http.problems import problems
from segment_service.frontends.http.replies import OBSERVER
from segment_service.frontends.http.sites import site_guard
from segment_service.frontends.http.transport.connection import Connections
from segment_service.frontends.http.transport.fast_path import FastPath
from segment_service.frontends.resp.connections import RespConnections
from segment_service.node.service import Service
from segment_service.settings import Settings
from segment_service.system.tasks import Background

from .listening import HTTP, Listener
from .tls import load_certificate

_MOST_FILES = 1 << 20


class FrontEnds(NamedTuple):
    http: Connections
    resp: RespConnections

    def adopt(self, accepted: socket, protocol: bytes = HTTP) -> None:
        (self.http if protocol == HTTP else self.resp).adopt(accepted)

    async def close(self, seconds: float) -> None:
        await asyncio.gather(self.http.close(seconds), self.resp.close(seconds))


async def serve(settings: Settings, listener: Listener, stop: asyncio.Event) -> None:
    async with serving(settings) as front_ends:
        listener.start(front_ends.adopt)
        await stop.wait()
        listener.stop()


@asynccontextmanager
async def serving(
    settings: Settings, prepare: Callable[[web.Application], None] = lambda app: None
) -> AsyncIterator[FrontEnds]:
    """A started service that answers the connections it is given, and finishes them on exit."""
    tls = load_certificate(settings)
    async with AsyncExitStack() as stack:
        service = Service(settings)
        await service.start()
        stack.push_async_callback(service.close)
        prepare(app := make_app(service))
        runner = web.AppRunner(app, shutdown_timeout=0.5)
        stack.push_async_callback(runner.cleanup)
        await runner.setup()
        server = runner.server
        assert server
        # Outside the application, since aiohttp's middleware chain would add 6% to a request.
        server.request_handler = partial(problems, handler=site_guard(app, server.request_handler))
        fast_path = FastPath(service) if settings.http.fast_lane else None
        front_ends = FrontEnds(
            Connections(server, fast_path, service, tls), RespConnections(service, tls)
        )
        stack.push_async_callback(front_ends.close, drain_seconds(settings))
        if settings.resp_port is not None:
            app[OBSERVER].sources.append(front_ends.resp.samples)
        if tls:
            stack.push_async_callback((background := Background()).close)
            background.spawn(tls.follow())
        yield front_ends


def drain_seconds(settings: Settings) -> float:
    """How long a stop waits for requests in flight."""
    return settings.segment.wait + 3


def prepare_process() -> asyncio.Event:
    """Returns the event that SIGTERM and SIGINT set."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
    gc.freeze()  # or each full collection walks every imported module, while callers wait
    # Rows that are read and dropped a page at a time must not set off a full collection, which
    # takes over 100 ms with 100,000 tags. The second number keeps the young collections short.
    gc.set_threshold(10_000, 2)
    return stop
