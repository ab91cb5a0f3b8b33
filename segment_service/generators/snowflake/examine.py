"""What `doctor` and `workers` report. Nothing here takes a lease or writes a pin."""

from typing import Any

from segment_service.core.layout import check_issuable, id_space
from segment_service.core.times import format_time, span_text
from segment_service.errors import ConfigError, SegmentServiceError
from segment_service.generators.contract import Context
from segment_service.records.leases import (
    FENCE_KEY,
    LEASE_PREFIX,
    LOST_KEY,
    STORE,
    Fence,
    WorkerLease,
    leases_by_key,
    leases_in,
    pool_prefix,
)
from segment_service.records.pins import check_pin, pin_key
from segment_service.records.stored import found_in
from segment_service.safety.leases import Registry
from segment_service.settings.generators import SnowflakeSettings
from segment_service.settings.model import Settings
from segment_service.stores.base import Finding, Records

from .clock import skew, skew_error
from .lease import SHORT_LEASE, Openings, is_short, nodes_of
from .named import pinned_form
from .registry import Registries


async def examine_generator(name: str, context: Context, registries: Registries) -> list[Finding]:
    config, wall = context.settings.snowflake[name], context.wall
    layout = config.id_layout
    findings = []
    try:
        if warning := check_issuable(layout, int(wall() * 1000)):
            findings.append(Finding("note", warning, "plan a generator with a new layout"))
        else:
            findings.append(Finding("ok", f"the layout lasts until {format_time(layout.end_ms)}"))
    except ConfigError as error:
        findings.append(Finding("risk", str(error)))
    try:
        pins = await registries.pins.records(pin_key("snowflake", name))
        if check_pin(pins, "snowflake", name, pinned_form(layout)):
            findings.append(Finding("ok", "the layout is the pinned one"))
        asked = wall()
        registry = registries.at(config.registry or STORE)
        records = await registry.records(FENCE_KEY, LOST_KEY, pool_prefix(id_space(layout)))
        now = wall()
        skew_ms = skew(now * 1000, records.now_ms, (now - asked) * 1000)
        findings += [_judge_skew(skew_ms, config), *_judge_pool(records, config)]
        findings += _judge_fence(records, config)
    except SegmentServiceError as error:
        findings.append(Finding("risk", str(error)))
    return [Finding(f.level, f"{name}: {f.text}", f.cure) for f in findings]


def _judge_skew(skew_ms: float, config: SnowflakeSettings) -> Finding:
    if abs(skew_ms) > config.max_skew * 1000:
        return Finding("risk", str(skew_error(skew_ms, config.max_skew * 1000, "the registry's")))
    return Finding("ok", f"this machine's clock is {abs(skew_ms):.0f} ms from the registry's")


def _judge_pool(records: Records, config: SnowflakeSettings) -> list[Finding]:
    leases = leases_in(records, id_space(config.id_layout)).values()
    held = sum(
        lease.is_live(records.now_ms)
        for lease in leases
        if lease.datacenter == config.datacenter and lease.worker in config.workers
    )
    text = f"{held} of {len(config.workers)} worker ids are held"
    if held >= 0.9 * len(config.workers) and not isinstance(config.worker, int):
        findings = [Finding("note", text, "widen worker_range, or shorten lease")]
    else:
        findings = [Finding("ok", text)]
    nodes, wants_more = nodes_of(config), config.cached or config.lease_seconds > SHORT_LEASE
    if len(nodes) == 1 and is_short(nodes[0]) and wants_more:
        text = f"worker id {config.workers[0]} is leased for {SHORT_LEASE:g} s, with no borrowing"
        findings.append(Finding("note", text, "use an id that is not 7, 15, 23 and so on"))
    return findings


def _judge_fence(records: Records, config: SnowflakeSettings) -> list[Finding]:
    if not (fence := found_in(records, FENCE_KEY, Fence)):
        return []
    openings, now_ms = Openings.of(records, fence, config), records.now_ms
    if (first_ms := openings.first(nodes_of(config))) > now_ms:
        text = f"new nodes get no worker id for {span_text(first_ms - now_ms)} more"
    elif openings.ordinary_ms > now_ms:
        left = span_text(openings.ordinary_ms - now_ms)
        text = f"new nodes get only short worker ids for {left} more"
    else:
        return []
    return [Finding("note", f"after a rewind, {text}", "keep the running nodes up")]


async def list_workers(
    settings: Settings, home: Registry, *, free_too: bool
) -> list[dict[str, Any]]:
    """Every lease in the home store, and those of the generators that use ZooKeeper."""
    registries = Registries(home, home, settings.segment.store_timeout)
    places = {(STORE, LEASE_PREFIX)} | {
        (config.registry, pool_prefix(id_space(config.id_layout)))
        for config in settings.snowflake.values()
        if config.registry
    }
    rows = []
    try:
        for address, prefix in sorted(places):
            records = await registries.at(address).records(prefix)
            for _, lease in sorted(leases_by_key(records).items()):
                if free_too or lease.is_live(records.now_ms):
                    rows.append(_row(lease, records.now_ms, address))
    finally:
        await registries.close()
    return rows


def _row(lease: WorkerLease, now_ms: int, registry: str) -> dict[str, Any]:
    return {
        "generator": lease.generator,
        "datacenter": lease.datacenter,
        "worker": lease.worker,
        "state": "held" if lease.is_live(now_ms) else "expired" if lease.owner else "free",
        "holder": lease.holder,
        "renewed": format_time(lease.renewed_ms),
        "reserved_until": format_time(lease.reserved_until_ms),
        "registry": registry,
    }
