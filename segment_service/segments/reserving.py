"""Getting one range from whichever master is best placed to give it."""

import asyncio
import logging
from collections.abc import Callable

from segment_service.errors import ExhaustedError, SegmentServiceError, UnavailableError
from segment_service.segments.master import Master, RowChangedError, exhausted
from segment_service.segments.masters import Masters
from segment_service.stores.base import Change, Row

log = logging.getLogger(__name__)

_PATIENCE = 0.25  # seconds that a master has to itself before the next one is asked too
_AVOID_SECONDS = 5.0


class Reserver:
    def __init__(self, masters: Masters) -> None:
        self._masters = masters
        self._attempts: set[asyncio.Task[range]] = set()
        self._failing: set[Master] = set()

    async def reserve(self, tag: str, width_for: Callable[[Row], int], floor: int) -> range:
        """The first range to arrive. Any that comes later is dropped, and is only a gap."""
        now = asyncio.get_running_loop().time
        rows = self._masters.servable(tag)
        # Lowest counter first, which keeps the counters close.
        queue = sorted(rows, key=lambda master: (master.avoid_until > now(), rows[master].max_id))
        patience = min(_PATIENCE, self._masters.settings.wait / (2 * len(queue)))
        errors: list[SegmentServiceError] = []
        asked: dict[asyncio.Task[range], Master] = {}
        while queue or asked:
            if queue:
                master = queue.pop(0)
                if rows[master].max_id >= rows[master].ceiling:
                    errors.append(exhausted(rows[master]))
                    continue
                if master.error:
                    errors.append(UnavailableError(str(master.error)))
                    continue
                asked[self._ask(master, rows[master], width_for, floor)] = master
            await asyncio.wait(
                asked, timeout=patience if queue else None, return_when=asyncio.FIRST_COMPLETED
            )
            for attempt, master in list(asked.items()):
                if attempt.done():
                    del asked[attempt]
                    try:
                        return attempt.result()
                    except SegmentServiceError as error:
                        errors.append(error)
                elif queue:
                    master.avoid_until = now() + _AVOID_SECONDS
        raise min(errors, key=lambda error: isinstance(error, ExhaustedError))

    def _ask(
        self, master: Master, row: Row, width_for: Callable[[Row], int], floor: int
    ) -> asyncio.Task[range]:
        def ended(attempt: asyncio.Task[range]) -> None:
            self._attempts.discard(attempt)
            error = None if attempt.cancelled() else attempt.exception()
            if not error:
                self._failing.discard(master)
            elif not isinstance(error, RowChangedError | ExhaustedError):
                master.avoid_until = asyncio.get_running_loop().time() + _AVOID_SECONDS
                if master not in self._failing:
                    log.warning("a reservation failed: %s", str(error).replace("\n", " - "))
                self._failing.add(master)

        async def reserve() -> range:
            # An `advance` missed this master, or was rewound: every range would be dropped.
            if row.max_id < floor:
                for fresh in (await master.reread([row.biz_tag])).values():
                    if fresh.max_id < floor:
                        await master.store.write([Change(fresh, fresh._replace(max_id=floor))])
            return await master.reserve(row.biz_tag, row.generation, width_for)

        attempt = asyncio.create_task(reserve())
        self._attempts.add(attempt)
        attempt.add_done_callback(ended)
        return attempt

    async def close(self) -> None:
        for attempt in self._attempts:
            attempt.cancel()
        await asyncio.gather(*self._attempts, return_exceptions=True)
