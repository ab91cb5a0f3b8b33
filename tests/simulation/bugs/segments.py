"""Bugs in reserving, and in the work of several masters."""

import asyncio

from segment_service.admin import home as home_admin
from segment_service.admin import restripe
from segment_service.client.leasing import RangeSupply
from segment_service.cluster import reserving, stripes
from segment_service.cluster.master import RowChangedError
from segment_service.core.segment import Stripe
from segment_service.errors import UnavailableError
from segment_service.generators.segment import Allocator
from segment_service.generators.sequence import Sequences

from .planting import bug, plans

_QUIET_MOVE = plans("masters", "move_home", sequences=1, latency=0.002)


@bug(reserving, "reserve_from", "duplicate order", plans("buffer", "outage", sequences=False))
async def range_used_before_commit(real, master, witnesses, tag, generation, width_for, **options):
    try:
        return await real(master, witnesses, tag, generation, width_for, **options)
    except RowChangedError:
        raise
    except UnavailableError:
        row = master.table.rows[tag]
        return row.stripe.ids(row.max_id, row.max_id + width_for(row))


@bug(Stripe, "ids", "duplicate order", plans("buffer"))
def off_by_one_bound(real, stripe, old, new):
    return real(stripe, old, new + 1)


@bug(
    reserving,
    "reserve_from",
    "duplicate order bounds",
    plans("buffer", "step", step=40, sequences=False),
)
async def cached_step(real, master, witnesses, tag, generation, width_for, **options):
    """Harmless until the step is lowered."""
    cached = vars(master).setdefault("steps", {}).setdefault(tag, master.table.rows[tag].step)
    ids = await real(master, witnesses, tag, generation, width_for, **options)
    return range(ids.start - max(0, cached - master.table.rows[tag].step), ids.stop, ids.step)


@bug(Allocator, "_start_load", "order progress", plans("buffer", masters=1, latency=0.03))
def two_loads_in_flight(real, allocator, buffer):
    if buffer.waiters:
        real(allocator, buffer)
    real(allocator, buffer)


@bug(Allocator, "_failed", "progress", plans("buffer", "outage"))
def failed_load_is_not_retried(real, allocator, buffer, error):
    buffer.loading = asyncio.create_task(asyncio.Event().wait())


@bug(stripes, "overlap", "stripes", plans("masters", "insert"))
def no_stripe_check(real, rows):
    return None


@bug(restripe, "_change", "duplicate", plans("stripes", sequences=0.3))
def restripe_keeps_low_counters(real, master, old, new, name):
    if old and new.generation > old.generation:
        # The restripe's own check of the counters is fooled as well.
        real_reread = master.table.reread

        async def reread(tags):
            rows = await real_reread(tags)
            return {t: row._replace(max_id=max(row.max_id, new.max_id)) for t, row in rows.items()}

        master.table.reread = reread
    return real(master, old, new._replace(max_id=0) if old else new, name)


@bug(home_admin, "_raise_counters", "order", _QUIET_MOVE)
async def home_moves_without_counters(real, home, masters):
    pass


@bug(Sequences, "_reserve", "order", plans("buffer", sequences=0.3))
async def sequence_reserves_ahead(real, sequences, tag, counts):
    count = sum(counts)
    spare = vars(sequences).setdefault("spare", {})
    if len(spare.get(tag, ())) < count:
        spare[tag] = await real(sequences, tag, [count, count])
    ids, spare[tag] = spare[tag][:count], spare[tag][count:]
    return ids


@bug(RangeSupply, "_refused", "duplicate order", plans("buffer", "network", clients=2))
def client_reuses_its_lease(real, leases, error):
    real(leases, error)
    if leases._recent:
        leases._buffer.add(leases._recent[-1])
