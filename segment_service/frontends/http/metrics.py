"""`/metrics`, in Prometheus's text format. An idle tag appears only near its ceiling."""

from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import accumulate
from types import SimpleNamespace
from typing import cast

from aiohttp import web
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from segment_service import __version__
from segment_service.cluster import stripes
from segment_service.cluster.cluster import Cluster
from segment_service.generators.segment import LOAD_BOUNDS
from segment_service.node.merging import merge
from segment_service.node.stats import PROTECTIONS, Snapshot, TagStats, room
from segment_service.system.tasks import in_turns

from .auth import reads_every_tag
from .operations import AS_TEXT, Operation
from .replies import NO_STORE, SERVICE, SNAPSHOTS, SURVEYOR
from .survey import Survey, is_disabled

routes = web.RouteTableDef()

OPERATIONS = {"get /metrics": Operation("metrics", "Metrics for Prometheus", AS_TEXT)}

_HEADERS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8", **NO_STORE}
_PER_TAG = {
    "segment_ids_issued_total": "IDs issued or leased from the tag's buffers.",
    "segment_sequence_ids_issued_total": "IDs issued by /sequence.",
    "segment_buffered_ids": "IDs in memory.",
    "segment_buffered_seconds": "How long the buffers would last without the stores.",
    "segment_waits_total": "Requests that had to wait for a load.",
    "segment_load_failures_total": "Loads that failed.",
    "segment_headroom_ids": "IDs that the stores can still give before the ceiling.",
    "segment_ceiling_used_ratio": "The counter as a share of the ceiling.",
}


@routes.get("/metrics")
@reads_every_tag
async def metrics(request: web.Request) -> web.Response:
    service, survey = request.app[SERVICE], await request.app[SURVEYOR].latest()
    state = await merge(await request.app[SNAPSHOTS](None))
    parts = [_text(*_families(state, survey, service.settings.workers))]
    parts += await _per_tag(state, survey, service.cluster)
    return web.Response(body=_in_pieces(parts), headers=_HEADERS)


async def _in_pieces(parts: list[bytes]) -> AsyncIterator[bytes]:
    async for some in in_turns(parts, 50):
        yield b"".join(some)


def _text(*families: Metric) -> bytes:
    return generate_latest(cast(Collector, SimpleNamespace(collect=lambda: families)))


def _family(
    name: str, text: str, label: str = "", values: dict[str, float] | None = None
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(name, text, labels=[label] if label else [])
    for key, value in (values or {}).items():
        family.add_metric([key], value)
    return family


def _single(name: str, text: str, value: float | None) -> Metric:
    return _family(name, text, values=None if value is None else {"": value})


def _families(state: Snapshot, survey: Survey, workers: int) -> Iterator[Metric]:
    yield _family("segment_build_info", "The release.", "version", {__version__: 1})
    yield _single("segment_ready", "1 while /readyz answers 200.", state["ready"])
    yield _single("segment_workers", "Processes that these figures cover.", state["workers"])
    yield _single("segment_workers_configured", "Processes that should run.", workers)
    kinds: dict[str, float] = {kind: not why for kind, why in state["problems"].items()}
    yield _family("segment_can_issue", "1 while the kind of ID can be issued.", "kind", kinds)
    levels: dict[str, float] = {level: level == state["protection"] for level in PROTECTIONS}
    yield _family("segment_protection", "1 for the level that is in force.", "level", levels)
    yield _single("segment_tags_blocked", "Tags that no store can load.", len(survey.blocked))
    yield _single("segment_tags_differing", "Tags on which masters differ.", len(survey.differing))
    yield _single("segment_tokens_age_seconds", "Since the tokens were read.", state["tokens_age"])
    yield HistogramMetricFamily(
        "segment_load_duration_seconds",
        "How long the loads that succeeded took.",
        list(zip([*map(str, LOAD_BOUNDS), "+Inf"], accumulate(state["loads"]), strict=True)),
        state["load_seconds"],
    )
    for name, text, read in (
        ("up", "1 while the store answers.", lambda store: not store["problem"]),
        ("halted", "1 while it waits for `recover`.", lambda store: bool(store["halted"])),
        ("rewinds_total", "Rows found to have gone back.", lambda store: store["rewinds"]),
        (
            "last_rewind_timestamp_seconds",
            "When it last went back, or 0.",
            lambda store: store["last_rewind_ms"] / 1000,
        ),
    ):
        values = {store["store"]: read(store) for store in state["stores"]}
        yield _family(f"segment_store_{name}", text, "store", values)
    for name, text, read in (
        ("up", "1 while the witness answers.", lambda witness: not witness["problem"]),
        ("voting", "1 while it answers and has a vote.", lambda witness: witness["votes"]),
    ):
        values = {witness["witness"]: read(witness) for witness in state["witnesses"]}
        yield _family(f"segment_witness_{name}", text, "witness", values)
    lost = state["majority_lost"]
    yield _single("segment_witness_majority_lost", "1 while too few witnesses can vote.", lost)
    yield from _of_generators(state)
    for name, value in state["process"].items():
        yield _single(name, "Over all workers.", value)


def _of_generators(state: Snapshot) -> Iterable[Metric]:
    families: dict[str, Metric] = {}
    for name, text, labels, value, _ in state["samples"]:
        families.setdefault(name, _family(name, text)).add_sample(name, labels, value)
    return families.values()


async def _per_tag(state: Snapshot, survey: Survey, cluster: Cluster) -> list[bytes]:
    """The samples are written here, a few tags at a time: the library would hold the loop."""
    columns = [[_text(_family(name, text))] for name, text in _PER_TAG.items()]
    used = state["tags"]
    async for some in in_turns([*used, *(tag for tag in survey.fullest if tag not in used)], 200):
        labels = [tag.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"") for tag in some]
        rows = [_values(used.get(tag), cluster.rows(tag)) for tag in some]
        for name, column, values in zip(_PER_TAG, columns, zip(*rows, strict=True), strict=True):
            lines = [
                f'{name}{{tag="{label}"}} {value}\n'
                for label, value in zip(labels, values, strict=True)
                if value is not None
            ]
            column.append("".join(lines).encode(errors="replace"))
    return [part for column in columns for part in column]


def _values(tag: TagStats | None, rows: stripes.Placed) -> tuple[float | str | None, ...]:
    """In the order of `_PER_TAG`. None leaves a sample out."""
    ceiling = room(rows) if rows and not is_disabled(rows) else (None, None)
    if tag is None:
        return *[None] * (len(_PER_TAG) - 2), *ceiling
    seconds = "+Inf" if tag.seconds is None else round(tag.seconds, 3)
    buffers = (tag.left + tag.queued, seconds) if tag.buffered else (None, None)
    counts = (tag.waits, tag.failed_loads)
    return tag.issued, tag.sequenced or None, *buffers, *counts, *ceiling
