"""A span for each request, in an application that uses OpenTelemetry."""

import sys
from collections.abc import Awaitable, Callable
from importlib import import_module

from .address import Address
from .protocol import Reply, Request


async def traced(
    request: Request, address: Address, send: Callable[[Request], Awaitable[Reply]]
) -> Reply:
    # An application that records spans has imported it, so no other pays for the import.
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return await send(request)
    path = request.target.partition("?")[0]
    attributes = {
        "http.request.method": request.method,
        "server.address": address.host,
        "server.port": address.port,
        "url.path": address.prefix + path,
    }
    name, headers = f"{request.method} /{path.split('/')[1]}", dict(request.headers)
    tracer = trace.get_tracer("segment_service")
    with tracer.start_as_current_span(
        name, kind=trace.SpanKind.CLIENT, attributes=attributes
    ) as span:
        w3c = import_module("opentelemetry.trace.propagation.tracecontext")
        w3c.TraceContextTextMapPropagator().inject(headers)
        reply = await send(request._replace(headers=tuple(headers.items())))
        span.set_attribute("http.response.status_code", reply.status)
        if reply.status >= 400:
            span.set_status(trace.StatusCode.ERROR)
        return reply
