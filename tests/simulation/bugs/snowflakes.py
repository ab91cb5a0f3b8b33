"""Bugs in worker leases and in stamping."""

from segment_service.generators.snowflake import lease
from segment_service.generators.snowflake.stamper import Stamper
from segment_service.records.leases import Claim

from .planting import bug, plans


def _has_standby(plan):
    """A node waits for an id, and the ticks are long."""
    lowest, highest = plan.snowflake["worker_range"]
    return highest - lowest + 1 < plan.nodes and plan.snowflake["layout"]["tick_ms"] == 250


@bug(Stamper, "extend", "duplicate", plans("leases", "network", where=_has_standby))
def stamps_past_the_lease(real, stamper, until_ms):
    real(stamper, until_ms + 3_600_000)


@bug(lease.Pool, "floor", "duplicate", plans("leases", "stop", where=_has_standby))
def successor_ignores_reserved_time(real, pool, node):
    return pool.now_ms


@bug(lease.Openings, "of", "duplicate", plans("registry", where=_has_standby, masters=1))
def no_fence_for_leases(real, *arguments):
    return lease.Openings(0, 0)


@bug(Stamper, "revoke", "duplicate", plans("leases", "stop", where=_has_standby))
def release_forgets_stamped_time(real, stamper):
    real(stamper)
    return 0


@bug(Stamper, "_advance", "duplicate order", plans("leases"))
def follows_the_clock_back(real, stamper):
    now_ms = stamper._clock.read()
    if now_ms is not None and now_ms < stamper._clock.highest_ms:
        stamper._tops = [-1] * len(stamper._tops)
    return real(stamper)


@bug(
    Claim,
    "of",
    "duplicate progress",
    plans("witnessed leases", "split", where=_has_standby, witnesses=1),
)
def witness_forgets_the_holder(real, entry):
    return Claim()
