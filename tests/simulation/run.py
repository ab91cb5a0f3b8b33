"""One seed from start to verdict: set up, traffic under faults, recovery."""

import asyncio
import logging
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from unittest import mock

import pytest

from segment_service.admin import home
from segment_service.cluster import cluster, reserving
from segment_service.generators import sequence
from segment_service.generators.snowflake import lease
from segment_service.node import service
from segment_service.safety import marks, rules
from tests.simulation import commands, witnessed
from tests.simulation.access import GUESTS, NEVER_MADE
from tests.simulation.comeback import Comeback
from tests.simulation.faults import Faults
from tests.simulation.loop import ViolationError
from tests.simulation.node import CODE
from tests.simulation.recovery import recover
from tests.simulation.world import World

_SECONDS_BETWEEN_REQUESTS = 0.17
_SECONDS_BETWEEN_FAULTS = 0.35


@dataclass(frozen=True)
class Outcome:
    violation: ViolationError | None
    ids: int
    seconds: float  # virtual
    fingerprint: str  # equal for two runs only if they took the same course
    events: Counter  # the faults and outcomes, by kind


def run_seed(seed, trace=None):
    world = World(seed, trace)
    world.show(world.plan)
    scheduler = world.scheduler
    with _logs_to(world), _scaled_down(world.plan):
        scheduler.run(world.outside.create_task(_story(world)))
    fingerprint = f"{world.ledger.digest:08x}-{scheduler.steps}"
    return Outcome(scheduler.violation, world.ledger.count, scheduler.now, fingerprint, world.tally)


@contextmanager
def _scaled_down(plan):
    """Make the product's fixed sizes and times as small as the run's settings."""
    watched = partial(_reserve_in_a_server, reserving.reserve_from)
    constants = [
        (marks, "_LEAST_BYTES_TO_COMPACT", 300),
        (lease, "SHORT_LEASE", 1.0),
        (home, "HOME_TRUST_SECONDS", 1.2),
        (sequence, "HOME_TRUST_SECONDS", 1.2),
        (cluster, "HOME_TRUST_SECONDS", 1.2),
        (rules, "LEAST_MARGIN", plan.margin),
        (rules, "BLIND_MARGIN", 3 * plan.margin),
        (rules, "BURSTS_IN_MARGIN", int(plan.margin > 1)),
        (service, "GENERATORS", []),  # so it makes only the kinds that run here
        (reserving, "reserve_from", watched),
        (sequence, "reserve_from", watched),
        (uuid, "uuid4", map("uuid{}".format, count()).__next__),
    ]
    with pytest.MonkeyPatch.context() as patch:
        for constant in constants:
            patch.setattr(*constant)
        yield


def _reserve_in_a_server(reserve_from, *arguments, **options):
    return asyncio.get_running_loop().reserve(reserve_from, *arguments, **options)


async def _story(world):
    await commands.insist(world, commands.set_up)
    world.setting_up = False
    for node in world.nodes:
        node.start()
    traffic = asyncio.create_task(_traffic(world))
    # A server draws from a series only once the others know of it.
    await asyncio.sleep(0.5 + 2 * (world.plan.series and not world.witnessed))
    if world.plan.theme == "comeback":
        await Comeback(world).play()
    else:
        await _inject_faults(world)
    world.later(0.5, traffic.cancel)
    await recover(world)


async def _inject_faults(world):
    plan, random, scheduler, faults = world.plan, world.random, world.scheduler, Faults(world)
    world.healthy = set(plan.faults) <= {"lose_witness"}
    world.faults_end = end = scheduler.now + plan.seconds + plan.enlisting
    if plan.enlisting:
        world.chores.append(asyncio.create_task(witnessed.enlist(world)))
    if "move_home" in plan.faults:
        faults.inject("move_home")  # at once, since it takes most of a run
    while scheduler.now < end:
        if plan.faults:
            faults.inject(random.choice(plan.faults))
        pause = random.expovariate(1 / _SECONDS_BETWEEN_FAULTS) * random.choice((0.1, 1, 2))
        await asyncio.sleep(min(pause, end - scheduler.now))


async def _traffic(world):
    plan, random = world.plan, world.random
    calls = [("snowflake", "default")] if plan.snowflake else []
    calls += [("segment", tag) for tag in plan.tags] * 2
    if "insert" in plan.faults and plan.tags:
        calls += [("segment", commands.HAND_TAG)] * 2
    if plan.records:
        calls += [("code", CODE)] + [("token", each) for each in (*GUESTS, NEVER_MADE)]
    calls += [("series", None)] * (3 * plan.series)
    counts = (1, 1, 1, 3, 9) if plan.snowflake else (1, 1, 2, 7, 30)
    while True:
        kind, name = random.choice(calls)
        if kind == "segment" and name in plan.tags and random.random() < plan.sequences:
            kind = "sequence"
        sizes = (1, 1, 2) if kind in ("code", "token") else counts
        servers = [node.server for node in world.nodes if node.server.alive and node.server.serving]
        takers = servers + world.clients * (kind not in ("code", "token"))
        if kind == "series":
            if servers and not world.idle:  # one is busy, so that the others' marks lag behind
                server = random.choice(servers + servers[:1] * 3)
                server.deliver(0, server.request, kind, *world.books.any_request())
        elif kind == "snowflake":  # all at once, since only IDs of one tick can meet
            for process in takers:
                process.deliver(0, _arrive, process, kind, name, random.choice(sizes))
        elif takers and not world.idle:
            process = random.choice(takers)
            for _ in range(random.choice((1, 1, 1, 3))):
                delay = random.random() * plan.latency * 2
                process.deliver(delay, _arrive, process, kind, name, random.choice(sizes))
        await asyncio.sleep(
            random.expovariate(len({kind for kind, _ in calls}) ** 0.5 / _SECONDS_BETWEEN_REQUESTS)
        )


def _arrive(process, kind, name, count):
    if getattr(process, "serving", True):
        process.request(kind, name, count)


class _Listener(logging.Handler):
    """The product survives its own exceptions by logging them. Here each is a failure."""

    def __init__(self, world):
        super().__init__()
        self._world = world

    def emit(self, record):
        if not asyncio._get_running_loop():
            return  # the run has ended
        text = record.getMessage()
        self._world.show(f"{asyncio.get_running_loop().name} logs: {text}")
        if record.exc_info or "unreadable data" in text:
            self._world.scheduler.fail("crash", f"{text}: {record.exc_info}")


@contextmanager
def _logs_to(world):
    logger = logging.getLogger("segment_service")
    level = logger.level
    logger.setLevel(logging.INFO if world.tracing else logging.WARNING)
    try:
        with mock.patch.multiple(logger, handlers=[_Listener(world)], propagate=False):
            yield
    finally:
        logger.setLevel(level)
