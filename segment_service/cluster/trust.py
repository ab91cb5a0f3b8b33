"""Whether a master's counters may be used: this node's heartbeats, and its verdict on a comeback.

A store "comes back" when its boot or its identity changes. Nothing is reserved from it until the
nodes have reached a verdict (`core.rewind.verdict`), and one of them has carried that out.
"""

import asyncio
import logging
from dataclasses import replace

from segment_service.core import rewind
from segment_service.core.times import format_time
from segment_service.errors import UnavailableError
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import BUCKETS, Record, Records, Store

from .actions import carry_out
from .marks import Marks, MarksFile
from .membership import read_records
from .nodes import NODES_KEY, Doubt, Heartbeat, Life, NodesRecord
from .paging import in_pages
from .witnesses import Witnesses

log = logging.getLogger(__name__)

_RACES = 50
_LONGEST_BEAT_MS = 90_000
_NO_SIGN_OF_LOSS = ("", "go on", "halt", "witnessed")  # these verdicts also change no counter
_WRITTEN = "written"  # the mark of this node's last write to the record
_RECOVER = "Run `segment-service recover`, which says how to resume"


class Trust:
    def __init__(
        self,
        store: Store,
        marks: Marks,
        file: MarksFile,
        settings: SegmentSettings,
        witnesses: Witnesses,
    ) -> None:
        self.life: Life | None = None  # the one that is trusted
        self.era: int | None = None if store.has_server else 0  # None until there is a verdict
        self.halted: str | None = None  # why, if it is
        self.process = ""  # set in a running node. A command has no heartbeat and no memory
        self.written = file.for_store()
        self._store = store
        self._marks = marks
        self._file = file
        self._settings = settings
        self._witnesses = witnesses
        self._window_ms = settings.rewind_window * 1000
        # One round of the watch, but so short that the first request can wait it out.
        look = min(1.2 * settings.watch_interval, 0.6 * settings.wait, settings.rewind_grace)
        self._look_ms = look * 1000
        self._contact_ms = 0  # when this process last found the store trusted
        self._lost: dict[Life, bool] = {}
        self._turn = asyncio.Lock()

    def covers(self, life: Life) -> bool:
        return not self._store.has_server or (self.life is not None and self.life.matches(life))

    def why_not(self) -> UnavailableError | None:
        address = self._store.address
        if self.halted:
            return UnavailableError(f"{address} is halted: {self.halted}", hint=_RECOVER)
        if self.life or not self._store.has_server:
            return None
        return UnavailableError(
            f"{address} was restarted or replaced, and no server has checked its counters yet",
            hint="That takes a running server a few seconds. See also `segment-service recover`",
        )

    async def follow(self, read: Records) -> None:
        """Take in a reading of the store's records, and judge the store if it has come back."""
        if not self._store.has_server or self._is_calm(read):
            return
        async with self._turn:
            for _ in range(_RACES):
                read = await read_records(self._store, NODES_KEY)
                if self._is_calm(read) or not await self._step(read):
                    return
        raise UnavailableError(f"other nodes keep changing {self._store.address}")

    async def leave(self) -> None:
        """Record a clean stop."""
        process, self.process = self.process, ""
        for _ in range(_RACES if self.life and process else 0):
            read = await read_records(self._store, NODES_KEY)
            record = _record_in(read)
            if not record or not record.trusts(Life.of(read)) or process not in record.heartbeats:
                return
            others = {name: each for name, each in record.heartbeats.items() if name != process}
            if await self._write_beats(read, record, others):
                return

    async def decide(self, action: str, gap: int | None) -> None:
        """The operator's verdict, from `recover`."""
        for _ in range(_RACES):
            read = await read_records(self._store, NODES_KEY)
            record = _record_in(read)
            if not record or record.trusts(Life.of(read)):
                return
            doubt = Doubt(*Life.of(read), read.now_ms, was_halted=True, action=action, gap=gap)
            doubt = replace(doubt, action_ms=read.now_ms)
            if await self._put(read, _with_doubt(record, doubt)):
                await self.follow(await read_records(self._store, NODES_KEY))
                return
        raise UnavailableError(f"other nodes keep changing {self._store.address}")

    def _is_calm(self, read: Records) -> bool:
        record, life = _record_in(read), Life.of(read)
        if not record or not record.trusts(life) or record.identity == rewind.UNKNOWN != life[0]:
            return False
        if self.process:
            beat = record.heartbeats.get(self.process)
            if not beat or abs(read.now_ms - beat.ms) >= beat.every_ms:
                return False
            self._contact_ms = read.now_ms
        self.life, self.era, self.halted = life, record.era, None
        return True

    async def _step(self, read: Records) -> bool:
        """Do the next thing that the record calls for. False if there is nothing to do yet."""
        record, life = _record_in(read), Life.of(read)
        if record is None:  # a new store, or one that only the first release has used
            await self._put(read, NodesRecord(*life))
        elif record.trusts(life):
            await self._beat(read, replace(record, identity=_known(life.identity, record.identity)))
        else:
            self.life = self.era = None
            return await self._judge(read, record, life)
        return True

    async def _beat(self, read: Records, record: NodesRecord) -> None:
        beats = record.living(read.now_ms)
        if self.process:
            every_ms = int(min(self._window_ms / 10, _LONGEST_BEAT_MS))
            beats[self.process] = Heartbeat(await self._node(), read.now_ms, max(every_ms, 100))
        await self._write_beats(read, record, beats)

    async def _write_beats(
        self, read: Records, record: NodesRecord, beats: dict[str, Heartbeat]
    ) -> bool:
        ms = max(read.now_ms, record.written_ms + 1, self.written[_WRITTEN].counter + 1)
        if done := await self._put(read, replace(record, written_ms=ms, heartbeats=beats)):
            self.written.see(_WRITTEN, ms, 0)
        return bool(done)

    async def _judge(self, read: Records, record: NodesRecord, life: Life) -> bool:
        doubt = record.doubt
        if doubt is None or not life.matches(Life(doubt.identity, doubt.boot)):
            # It may have come back again before the last verdict was carried out.
            lost = doubt is not None and (doubt.lost or doubt.action not in _NO_SIGN_OF_LOSS)
            halts = doubt is not None and doubt.was_halted
            doubt = Doubt(
                *life, read.now_ms, lost=lost, was_halted=halts, action="halt" if halts else ""
            )
        if doubt.action in ("", "halt"):
            doubt = await self._weigh(read, record, doubt)
        if doubt != record.doubt and (self.process or doubt.action not in ("", "halt")):
            await self._put(read, _with_doubt(record, doubt))
            return True
        if doubt.action == "halt":
            if self.process and not self.halted:
                await carry_out(self._store, record, self._marks, self._settings)
                log.error("%s is halted: %s. %s", self._store.address, _why(record), _RECOVER)
            self.halted, self.era = _why(record), record.era
        elif doubt.action:
            await carry_out(self._store, record, self._marks, self._settings)
            await self._put(read, NodesRecord(*life, record.written_ms, record.era))
            return True
        return False

    async def _weigh(self, read: Records, record: NodesRecord, doubt: Doubt) -> Doubt:
        """Add what this node knows, and set the action if the evidence is now enough."""
        if self._witnesses.listed or self._witnesses.required:
            if not self.process:  # a command must work while the witnesses are down
                return doubt
            if await self._witnesses.is_exact():
                return replace(doubt, action="witnessed", action_ms=read.now_ms)
        restarted = not rewind.is_other_server(record.identity, doubt.identity)
        upkeep = not restarted and self._store.is_upkeep(record.identity, doubt.identity)
        # A replica or a server that took a dump may have booted long before it was put in place.
        back_ms = min(doubt.boot, doubt.since_ms) if restarted and doubt.boot else doubt.since_ms
        if self.process:
            doubt = await self._testify(record, doubt, back_ms, restarted or upkeep)
        beats = record.heartbeats.values()
        evidence = rewind.Evidence(
            restarted=restarted,
            upkeep=upkeep,
            durable=await self._store.is_durable(),
            lost=doubt.lost,
            running=bool(beats),
            fresh=any(beat.ms >= back_ms - self._window_ms for beat in beats),
            vouched=all(beat.node in doubt.vouched for beat in beats),
            remembered=doubt.remembered,
            seen_through=doubt.seen_through,
            waited=read.now_ms >= doubt.since_ms + self._settings.rewind_grace * 1000,
            looked=not self.process or read.now_ms >= doubt.since_ms + self._look_ms,
        )
        verdict = rewind.verdict(evidence)
        if doubt.was_halted and not evidence.someone_remembers:
            return doubt  # only memory ends a halt, whatever the clock or the settings say
        if verdict in ("wait", doubt.action) or (not self.process and verdict != "go on"):
            return doubt
        halts = doubt.was_halted or verdict == "halt"
        return replace(doubt, action=verdict, action_ms=read.now_ms, was_halted=halts)

    async def _testify(
        self, record: NodesRecord, doubt: Doubt, back_ms: int, may_be_whole: bool
    ) -> Doubt:
        written_ms, life = self.written[_WRITTEN].counter, Life(doubt.identity, doubt.boot)
        holds_ours = 0 < written_ms <= record.written_ms
        if life not in self._lost:
            lost = written_ms > record.written_ms or (may_be_whole and await self._is_below_marks())
            self._lost = {life: lost}
        earliest_ms = max(back_ms - self._window_ms, 1)
        was_last = not record.heartbeats and 0 < written_ms == record.written_ms
        slack_ms = 2 * self._settings.watch_interval * 1000
        saw_all = self._contact_ms >= max(earliest_ms, record.written_ms - slack_ms)
        return replace(
            doubt,
            vouched=sorted({*doubt.vouched, *[await self._node()] * holds_ours}),
            lost=doubt.lost or self._lost[life],
            remembered=doubt.remembered
            or was_last
            or max(self._contact_ms, written_ms) >= earliest_ms,
            seen_through=doubt.seen_through or saw_all,
        )

    async def _is_below_marks(self) -> bool:
        below = False

        async def page(buckets: list[int]) -> int:
            nonlocal below
            read = await self._store.rows(buckets=buckets)
            rows = read.rows
            below = below or any(row.max_id < self._marks[row.biz_tag].counter for row in rows)
            self._marks.see_sound(rows, read)
            return len(rows)

        await in_pages(range(BUCKETS), page)
        return below

    async def _node(self) -> str:
        return await self._file.node_id(self.process)

    async def _put(self, read: Records, record: NodesRecord) -> Record | None:
        stored = read.items.get(NODES_KEY)
        return await self._store.put(
            NODES_KEY, record.as_value(), stored.version if stored else None
        )


def _record_in(read: Records) -> NodesRecord | None:
    return NodesRecord.parse(read.items[NODES_KEY].value) if NODES_KEY in read.items else None


def _with_doubt(record: NodesRecord, doubt: Doubt) -> NodesRecord:
    goes_back = doubt.action not in ("", "go on") and not (record.doubt and record.doubt.action)
    return replace(record, doubt=doubt, era=doubt.action_ms if goes_back else record.era)


def _known(live: str, recorded: str) -> str:
    return recorded if live == rewind.UNKNOWN else live


def _why(record: NodesRecord) -> str:
    last = f"its last sign of a server is from {format_time(record.written_ms)}"
    if not record.written_ms:
        last = "it shows no sign of a server"
    return f"it came back, {last}, and no node remembers what was issued after that"
