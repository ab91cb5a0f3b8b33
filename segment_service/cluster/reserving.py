"""Getting one range: from a given master, or from whichever is best placed to give it."""

import asyncio
import logging
from collections.abc import Callable, Collection

from segment_service.errors import ExhaustedError, SegmentServiceError, UnavailableError
from segment_service.safety import claims
from segment_service.safety.witnesses import Witnesses
from segment_service.stores.base import Change, Row, State
from segment_service.system.races import Races
from segment_service.system.tasks import Background

from .cluster import Cluster
from .master import Master, RowChangedError
from .watch import Watch

log = logging.getLogger(__name__)

_ATTEMPT_TIMEOUT = 0.25  # seconds that a master has to itself before the next one is asked too
_AVOID_SECONDS = 5.0


async def reserve_from(
    master: Master,
    witnesses: Witnesses,
    tag: str,
    generation: int,
    width_for: Callable[[Row], int],
    ordered: bool = False,
) -> range:
    """A durable range, or an error. It is narrower than asked only at the ceiling."""
    table, races = master.table, Races(f"tag {tag!r} in {master.address}")
    while True:
        races.count_try()
        master.need_trust()
        row = table.rows.get(tag)
        if master.tags.fence_seconds(tag) > 0:
            raise RowChangedError(f"tag {tag!r} pauses briefly: {master.address} was rewound")
        if not row or row.state != State.LIVE or row.disabled or row.generation != generation:
            raise RowChangedError(f"tag {tag!r} is being changed in {master.address}")
        # The statement never clamps, or `counter - width` would reach into the last range.
        width = min(width_for(row), row.ceiling - row.max_id)
        if width <= 0:
            raise exhausted(row)
        must_claim = row.witnessed or witnesses.active
        if must_claim and (error := witnesses.why_no_majority()):
            raise RowChangedError(error.text, hint=error.hint)
        if witnesses.active and (ordered or not table.has_reserved(tag)):
            # A witness takes claims in any order, so this is what keeps /sequence's. For a
            # segment it only spares the range that would be wasted on finding a rewind.
            await master.tags.learn_ends([row], ordered)
        if (counter := await master.tags.reserve(row, width)) is None:
            await table.reread([tag])
            continue
        table.note_reservation(row, counter, width)
        span = range(counter - width, counter)
        if not (must_claim or witnesses.active) or await claim(
            master, witnesses, row, span, ordered
        ):
            return row.stripe.ids(span.start, span.stop)


async def claim(master: Master, witnesses: Witnesses, row: Row, span: range, ordered: bool) -> bool:
    name = claims.tag_name(row.biz_tag)
    ours = claims.Span(claims.slot_of(row.stripe), span.start, span.stop, ordered)
    try:
        refused, ends = await witnesses.claim({name: ours})
    except UnavailableError as error:
        raise RowChangedError(error.text, hint=error.hint) from None
    if refused:  # the counter went back, or a fill was quicker. The next try tells which
        master.tags.note_end(row, claims.end_in(ends[name], row.stripe, ordered))
    return not refused


def exhausted(row: Row) -> ExhaustedError:
    return ExhaustedError(
        f"tag {row.biz_tag!r} has too few IDs left below its ceiling, {row.ceiling}. "
        "Raise it with `tag set --ceiling`, or use another tag"
    )


class Reserver:
    def __init__(self, cluster: Cluster, watch: Watch) -> None:
        self._cluster = cluster
        self._watch = watch
        self._tasks = Background()
        self._probes: dict[Master, asyncio.Task[None]] = {}
        self._failing: set[Master] = set()
        self._avoid_until: dict[Master, float] = {}

    async def reserve(self, tag: str, width_for: Callable[[Row], int], floor: int) -> range:
        """The first range to arrive. Any that comes later is dropped, and is only a gap."""
        now = asyncio.get_running_loop().time
        errors: list[SegmentServiceError] = []
        asked: dict[asyncio.Task[range], Master] = {}
        queue = self._in_order(tag, asked.values())
        listed = len(self._cluster.listed)  # also those that this process has never reached
        attempt_timeout = min(_ATTEMPT_TIMEOUT, self._cluster.settings.wait / (2 * listed))
        while queue or asked:
            if queue:
                master, row = queue.pop(0)
                if row.max_id >= row.ceiling:
                    errors.append(exhausted(row))
                    continue
                if master.error:
                    errors.append(UnavailableError(str(master.error)))
                    self._probe(master)
                    continue
                if listed == 1:  # there is no other to turn to, so the attempt needs no task
                    return await self._ask(master, row, width_for, floor)
                attempt = self._tasks.spawn(self._ask(master, row, width_for, floor))
                attempt.add_done_callback(lambda late: late.cancelled() or late.exception())
                asked[attempt] = master
            done, _ = await asyncio.wait(
                asked,
                timeout=attempt_timeout,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for attempt, master in list(asked.items()):
                if attempt.done():
                    del asked[attempt]
                    try:
                        return attempt.result()
                    except SegmentServiceError as error:
                        errors.append(error)
                elif not done:
                    self._avoid_until[master] = now() + _AVOID_SECONDS
            if not done and not queue:  # while these hang, one that was down may have come back
                self._watch.hurry()
                queue = self._in_order(tag, asked.values())
        raise min(errors, key=lambda error: isinstance(error, ExhaustedError))

    def _in_order(self, tag: str, asked: Collection[Master]) -> list[tuple[Master, Row]]:
        """Lowest counter first, which keeps the counters close."""
        now = asyncio.get_running_loop().time()
        rows = [each for each in self._cluster.servable(tag).items() if each[0] not in asked]
        return sorted(
            rows, key=lambda each: (self._avoid_until.get(each[0], now) > now, each[1].max_id)
        )

    def _probe(self, master: Master) -> None:
        """The watch's own try may hang on a dead connection for longer than callers wait."""

        async def handshake() -> None:
            try:
                async with asyncio.timeout(self._cluster.settings.wait / 4):
                    await self._cluster.handshake(master)
            except Exception:  # the watch reports it
                await asyncio.sleep(_ATTEMPT_TIMEOUT)

        if master not in self._probes or self._probes[master].done():
            self._probes[master] = self._tasks.spawn(handshake())

    async def _ask(
        self, master: Master, row: Row, width_for: Callable[[Row], int], floor: int
    ) -> range:
        try:
            # An `advance` missed this master, or was rewound: every range would be dropped.
            if row.max_id < floor:
                for fresh in (await master.table.reread([row.biz_tag])).values():
                    if fresh.max_id < floor:
                        await master.store.write([Change(fresh, fresh._replace(max_id=floor))])
            witnesses = self._cluster.witnesses
            ids = await reserve_from(master, witnesses, row.biz_tag, row.generation, width_for)
        except (RowChangedError, ExhaustedError):
            raise
        except Exception as error:
            self._avoid_until[master] = asyncio.get_running_loop().time() + _AVOID_SECONDS
            if master not in self._failing:
                log.warning("a reservation failed: %s", error)
            self._failing.add(master)
            raise
        self._failing.discard(master)
        return ids

    async def close(self) -> None:
        await self._tasks.close()
