"""Spans and `traceparent`. A tracer provider is for a whole process, so this runs in its own."""

import json

from tests.client.running import python
from tests.support.proxy import FaultProxy

PROGRAM = """
import asyncio, json, sys
from segment_service import AsyncClient, Client, UnknownTagError
Client(sys.argv[1]).ulid().next()
assert "opentelemetry" not in sys.modules

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(spans := InMemorySpanExporter()))

async def from_asyncio():
    client = AsyncClient(sys.argv[1], timeout=60)
    for _ in range(2):
        await client.uuid().next()

with trace.get_tracer("shop").start_as_current_span("checkout") as own:
    client = Client(sys.argv[1], timeout=60)
    client.snowflake().next(), client.snowflake().next(), client.segment("demo").next()
    asyncio.run(from_asyncio())
    try:
        client.series("missing").peek()
    except UnknownTagError:
        pass
print(json.dumps([
    [span.name, span.parent.span_id == own.context.span_id, span.status.is_ok,
     f"traceparent: 00-{span.context.trace_id:032x}-{span.context.span_id:016x}-"]
    for span in spans.get_finished_spans() if span.parent
]))
"""


def test_each_request_is_a_span_of_the_callers_trace_and_carries_it(serve, running):
    proxy, sent = running(FaultProxy(serve().url)), bytearray()
    proxy.drop_request(lambda data: sent.extend(data))  # it only listens, since it never matches
    spans = json.loads(python("-c", PROGRAM, proxy.url))
    assert {(name, is_ok) for name, _, is_ok, _ in spans} == {
        *(("GET /snowflake", True), ("POST /segment", True), ("GET /uuid", True)),
        ("GET /series", False),
    }
    assert len(spans) >= 6
    assert all(is_child and header.encode() in sent for _, is_child, _, header in spans)
