"""Noticing that the registry has gone back in time, and recording that as a new era."""

import logging
from contextlib import suppress
from random import Random

from segment_service.errors import UnavailableError
from segment_service.records.update import update_record
from segment_service.stores.base import Records, RecordStore

from .lease_record import ERA_KEY, LOST_KEY, Era, LostLeases, has_moved
from .refusals import RacedError

log = logging.getLogger(__name__)


def new_name(random: Random) -> str:
    return f"{random.getrandbits(96):024x}"


async def begin_era(home: RecordStore) -> None:
    """Record a new store's identity, so that a backup from before its first lease shows too."""
    with suppress(UnavailableError):  # then the first lease records it
        records = await home.records(ERA_KEY)
        if ERA_KEY not in records.items:
            await home.put(ERA_KEY, Era("first", records.identity, 0).as_value(), None)


async def present_era(
    registry: RecordStore, records: Records, random: Random, *, rewound: bool, witnessed: bool
) -> Era:
    """The present era, which we begin if the registry is new or has been rewound."""
    record = records.items.get(ERA_KEY)
    if record is not None:
        era = Era.of(record)
        if not rewound and era.belongs_to(records.identity):
            return era
    # A move brings the era along. A home that lacks one after a move has lost it.
    rewound = rewound or record is not None or has_moved(records.identity)
    era = Era(new_name(random), records.identity, records.now_ms if rewound else 0)
    if not await registry.put(ERA_KEY, era.as_value(), record.version if record else None):
        raise RacedError
    if rewound and witnessed:  # with witnesses, a mere restart of the store begins an era too
        log.info("the worker registry came back, and the witnesses vouch for its leases")
    elif rewound:
        log.error(
            "the worker registry was rewound, restored or moved: running nodes keep their"
            " worker ids, and new ones get only ids that no forgotten lease can cover"
        )
    return era


async def fence_lost_leases(home: RecordStore, seconds: float) -> None:
    """Close a new home's worker ids for as long as a lease in the lost one may last."""
    lost = LostLeases((await home.records(LOST_KEY)).now_ms, round(seconds * 1000))
    await update_record(home, LOST_KEY, lambda old: lost.as_value())
