"""The rewind guard of one master: it follows the term, and gathers the evidence for a verdict.

A running node is on the master's list, speaks in an inquiry, and may store any verdict. A command
is on no list. It stores only a verdict that changes no counter, or an operator's.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from segment_service.core.times import format_time
from segment_service.errors import StoreSetupError, UnavailableError
from segment_service.records.stored import encode, found_in, version_in
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import ONE_WRITER_HINT, STORE_KEY, Records, Store, not_migrated
from segment_service.stores.instance import UNREADABLE, Comeback, Instance
from segment_service.system.races import Races

from . import rules
from .marks import CONTACT_PREFIX, Contact, MarksFile
from .nodes import NODES_PREFIX, Listed, edit_list, listed_in
from .rules import Evidence, Heard, Loss, Majority, Term, Word
from .term_record import TERM_KEY, Inquiry, TermRecord
from .witness import SET_KEY, WitnessSet
from .witnesses import Witnesses

log = logging.getLogger(__name__)

HALT_CURES = (
    "Start a server that used it last, with its data directory, or run `segment-service recover`. "
    "So that a mere restart does not halt it: keep a data directory, add a witness, or set "
    "`trust_restarts`"
)
_LONGEST_BEAT = 90.0


class HaltedError(UnavailableError):
    """Waiting will not end this, so a caller need not wait."""


class Guard:
    def __init__(
        self,
        store: Store,
        file: MarksFile,
        settings: SegmentSettings,
        witnesses: Witnesses,
        is_below_marks: Callable[[], Awaitable[bool]],
    ) -> None:
        """`is_below_marks` compares the store's tags, leases and series with this node's marks."""
        self.store = store
        self.uuid = ""
        self.process = ""  # set in a running node
        self.term: Term | None = None  # None until there is a verdict
        self.instance = Instance("", 0)  # the one on which that term holds
        # It rises whenever either changes. What was reserved across a change is not used, since
        # this node may have said meanwhile that it misses nothing.
        self.changes = 0
        self.halted: str | None = None  # why, if it is
        self.known_at = 0.0  # on the loop's clock: from then on, every node knows of this process
        self._file = file
        self._marks = file.for_store()
        self._settings = settings
        self._witnesses = witnesses
        self._is_below_marks = is_below_marks
        beat = max(min(settings.rewind_window / 10, _LONGEST_BEAT), settings.watch_interval)
        self._beat_every_ms = round(1000 * beat)
        self._beat_ms = self._wrote_ms = self._contact_ms = (
            0  # this process's, by the store's clock
        )
        self._said: tuple[str, Word] | None = None  # in which inquiry, and what
        self._turn = asyncio.Lock()
        self._named: Instance | None = None  # the last that both the record and this node were on
        self._contested = False

    def covers(self, instance: Instance) -> bool:
        return self.term is not None and self.instance == instance

    def term_in(self, read: Records) -> Term | None:
        """The term, if a read that includes `TERM_KEY` shows the very one that this node knows."""
        record = found_in(read, TERM_KEY, TermRecord)
        agrees = (
            record and self.covers(read.instance) and record.term_on(read.instance) == self.term
        )
        return self.term if agrees else None

    def why_not(self) -> UnavailableError | None:
        """Why the store's counters may not be used."""
        address = self.store.address
        if self.halted:
            return HaltedError(f"{address} is halted: {self.halted}", hint=HALT_CURES)
        if self.term:
            return None
        if self._contested:
            text = f"{address} is being written through several database servers at once"
            return UnavailableError(text, hint=ONE_WRITER_HINT)
        text = f"{address} was restarted or replaced"
        if self._witnesses.last_look is Majority.UNDECIDED:
            return UnavailableError(
                f"{text}, and too few witnesses answer to say what it lost",
                hint="Bring them back. If they are gone for good, run `segment-service recover`",
            )
        return UnavailableError(
            f"{text}, and no server has checked its counters yet",
            hint="That takes a running server a few seconds. See also `segment-service recover`",
        )

    async def read(self, *prefixes: str) -> Records:
        """These records, with the guard's own. Another database may be behind the URL each time."""
        try:
            read = await self.store.records(STORE_KEY, TERM_KEY, SET_KEY, *prefixes)
            if not {STORE_KEY, TERM_KEY} <= read.items.keys():
                raise not_migrated(self.store.address)
        except StoreSetupError:  # such as a newer release's schema
            self._follow_term(None, self.instance)
            raise
        if (uuid := read.items[STORE_KEY].value["uuid"]) != self.uuid:
            self._follow_term(None, read.instance)
            self.uuid, self._wrote_ms, self._contact_ms = uuid, 0, 0
            self._marks.identify(CONTACT_PREFIX + uuid, forget=True)
        self._witnesses.learn(found_in(read, SET_KEY, WitnessSet) or WitnessSet())
        return read

    async def follow(self, read: Records, *, may_judge: bool = False) -> None:
        """Take in what `read` gave, and do what that calls for. A node always may judge."""
        record = _record_in(read)
        is_calm = self.term_in(read) and not self._has_news(record, self._marks.all.contact)
        if is_calm and not (record.inquiry or self._is_beat_due(read.now_ms)):
            self._note_contact(record, read.now_ms)
            return
        async with self._turn:
            races = Races(self.store.address)
            while True:
                races.count_try()
                if await self._step(may_judge or bool(self.process)):
                    return

    async def refresh(self, *, may_judge: bool = False) -> None:
        await self.follow(await self.read(), may_judge=may_judge)

    async def report_loss(self) -> None:
        """This node has found that the store lost something, with no sign of a comeback."""

        def reopen(record: TermRecord, read: Records) -> TermRecord:
            return replace(
                record, inquiry=record.new_inquiry(read.instance, read.now_ms, misses=True)
            )

        await self._edit(reopen)

    async def note_repaired(self, changes: int) -> None:
        """Everything has been repaired, in a pass that began when `self.changes` had this value."""

        def note(record: TermRecord, read: Records) -> TermRecord:
            if changes != self.changes or self.term_in(read) != record.term:
                return record
            return replace(record, term=replace(record.term, repaired=True))

        await self._edit(note)

    async def halt(self) -> None:
        """For `recover`: halt the store, so that it has a term while the operator works on it."""

        def halt(record: TermRecord, read: Records) -> TermRecord:
            return record.decided(self._inquiry(record, read), Loss.UNKNOWN, read.now_ms)

        await self._edit(halt)

    async def resume(self, skip: int) -> None:
        """The operator's verdict on a halted store."""

        def resume(record: TermRecord, read: Records) -> TermRecord:
            if record.inquiry is None:  # a node that remembers was quicker
                return record
            return record.decided(self._inquiry(record, read), Loss.STATED, read.now_ms, skip)

        await self._edit(resume)

    async def foresee(self) -> Loss | None:
        """The verdict if this machine's word were all. It changes nothing."""
        if self._contested:
            return None
        read = await self.read(NODES_PREFIX)
        record = _record_in(read)
        inquiry, entries = await self._speak(record, self._inquiry(record, read), read)
        seen = await self._evidence(record, inquiry, read, entries, await self._witnesses.look())
        return rules.verdict(replace(seen, looked=True, waited=True))

    async def leave(self) -> None:
        """Record a clean stop: in the store if it answers, and otherwise in the data directory."""
        async with self._turn:
            process, self.process = self.process, ""
            if not (process and self._wrote_ms):
                return
            left = False
            try:
                left = await self._leave_list(process)
            finally:
                self._marks.see_contact(
                    Contact(contact_ms=self._contact_ms, left_ms=self._wrote_ms)
                )
                if not left:
                    self._marks.see_stop(process, self._contact_ms)

    # Following the term

    async def _step(self, may_judge: bool) -> bool:
        """Do the next thing that the record calls for. True once there is nothing to do yet."""
        saved, uuid = self._marks.all.contact, self.uuid  # marks are taken before the read
        read = await self.read(NODES_PREFIX)
        record = _record_in(read)
        if uuid != self.uuid:
            return False
        if await self._is_contested(record, read):
            self._follow_term(None, read.instance)
            return True
        term = record.term_on(read.instance)
        if record.inquiry or term is None or self._has_news(record, saved):
            if not (term and term.loss is Loss.UNKNOWN):
                term = None
            self._follow_term(term, read.instance, record)
            self._beat_ms = 0
            return not may_judge or await self._judge(record, read)
        if (term.name, read.instance) != (self.term and self.term.name, self.instance):
            self._follow_term(None, read.instance)
            self._beat_ms = 0  # its entry may have been lost
        if self._is_beat_due(read.now_ms) and not await self._beat(read):
            return False
        self._follow_term(term, read.instance, record)
        self._note_contact(record, read.now_ms)
        return True

    async def _is_contested(self, record: TermRecord, read: Records) -> bool:
        """Nodes on two Galera writers would take the term from each other for ever."""
        was_contested, lasts_ms = self._contested, 3000 * self._settings.watch_interval
        self._contested = abs(read.now_ms - record.contested_ms) < lasts_ms
        if record.last_instance.matches(read.instance):
            self._named = read.instance
        elif self.process and (self._contested or self._named == read.instance):
            self._named = None
            if await self.store.keeps_its_writer():
                inquiry, self._contested = self._inquiry(record, read), True
                await self._put(read, replace(record, inquiry=inquiry, contested_ms=read.now_ms))
        if self._contested and self.process and not was_contested:
            self._follow_term(None, read.instance)
            log.error("%s", self.why_not())
        return self._contested

    def _has_news(self, record: TermRecord, saved: Contact) -> bool:
        """Whether this node knows of a loss that the stored term does not account for."""
        if record.term.needs_witnesses and self._witnesses.last_look is Majority.LACKING:
            return True
        return rules.is_behind(saved, record.term, record.written_ms)

    def _follow_term(
        self, term: Term | None, instance: Instance, record: TermRecord | None = None
    ) -> None:
        old = self.term
        if (old and (old.name, old.loss), self.instance) != (
            term and (term.name, term.loss),
            instance,
        ):
            self.changes += 1
        self.term, self.instance = term, instance
        was_halted, self.halted = self.halted, None
        if record and term and term.loss is Loss.UNKNOWN:
            self.halted = _why_halted(record)
            if self.process and not was_halted:
                log.error("%s", self.why_not())

    def _note_contact(self, record: TermRecord, now_ms: int) -> None:
        term = record.term
        # Until its repairs are made, only the witnesses know how far such a store had got.
        if self.process and not term.needs_witnesses:
            self._contact_ms = now_ms
            # Saving every contact would cost a write to the disk each round.
            is_due = now_ms >= self._marks.all.contact.contact_ms + self._beat_every_ms
            self._marks.see_contact(Contact(term.began_ms, record.written_ms, now_ms * is_due))

    async def _edit(self, edit: Callable[[TermRecord, Records], TermRecord]) -> None:
        races = Races(self.store.address)
        while True:
            races.count_try()
            read = await self.read()
            record = _record_in(read)
            if (new := edit(record, read)) == record or await self._put(read, new):
                return await self.refresh()

    async def _put(self, read: Records, record: TermRecord) -> bool:
        return bool(await self.store.put(TERM_KEY, encode(record), version_in(read, TERM_KEY)))

    # The list of nodes

    def _is_beat_due(self, now_ms: int) -> bool:
        is_listed = bool(self.process) and self.store.has_server
        return is_listed and abs(now_ms - self._beat_ms) >= self._beat_every_ms

    async def _beat(self, read: Records) -> bool:
        listed, now_ms = listed_in(read), read.now_ms
        gone = [process for process, each in listed.items() if each.is_gone(now_ms)]
        own = Listed(await self._file.node_id(self.process), now_ms, self._beat_every_ms)
        if self.process not in listed:
            self.known_at = float("inf")
        if not await edit_list(self.store, read, dict.fromkeys(gone) | {self.process: own}):
            return False
        if not (after := await self._count_write(read.instance)):
            return False
        if self.known_at == float("inf"):
            is_alone = listed_in(after).keys() <= {self.process}
            seconds = 0 if is_alone else 2 * self._settings.watch_interval
            self.known_at = asyncio.get_running_loop().time() + seconds
        self._beat_ms = now_ms
        return True

    async def _leave_list(self, process: str) -> bool:
        races = Races(self.store.address)
        renewed = False
        while True:
            races.count_try()
            read = await self.read(NODES_PREFIX)
            listed = listed_in(read)
            if _record_in(read).inquiry or not self.term_in(read):
                return False
            if not renewed and process in listed:
                # The entry goes only from a copy of the store that has this write, and so has all
                # of ours. A replica that takes over meanwhile must still wait for us.
                renewed = await edit_list(self.store, read, {process: listed[process]})
                continue
            gone = [other for other, each in listed.items() if each.is_gone(read.now_ms)]
            if await edit_list(self.store, read, dict.fromkeys([*gone, process])):
                return bool(await self._count_write(read.instance))

    async def _count_write(self, instance: Instance) -> Records | None:
        """Raise `written_ms`, which every node watches. So none can miss the loss of a write."""
        before_ms, races = None, Races(self.store.address)
        while True:
            races.count_try()
            read = await self.read(NODES_PREFIX)
            record = _record_in(read)
            if record.inquiry or read.instance != instance:
                return None
            ms = record.written_ms
            if before_ms is None or ms <= before_ms:  # else another node has raised it since
                before_ms, ms = ms, max(read.now_ms, ms + 1)
                if record.instance.identity == UNREADABLE:
                    record = replace(record, instance=instance)
                if not await self._put(read, replace(record, written_ms=ms)):
                    continue
            self._wrote_ms = ms
            self._marks.see_contact(Contact(written_ms=ms))
            return read

    # The inquiry

    def _inquiry(self, record: TermRecord, read: Records) -> Inquiry:
        """The one that is open for this instance, or else a new one."""
        inquiry = record.inquiry
        if inquiry is None or not inquiry.instance.matches(read.instance):
            # On the same instance, only a node that misses something asks.
            same = inquiry is None and record.instance.matches(read.instance)
            inquiry = record.new_inquiry(read.instance, read.now_ms, misses=same)
        saved = self._marks.all.contact
        return replace(inquiry, latest_ms=max(inquiry.latest_ms, saved.term_ms, saved.written_ms))

    async def _judge(self, record: TermRecord, read: Records) -> bool:
        """Add this node's word, and store the verdict if there is one. True if it must wait."""
        inquiry = self._inquiry(record, read)
        if (witnesses := await self._witnesses.look()) is Majority.WHOLE:
            # No node's word counts beside theirs, and comparing every tag takes long.
            await self._put(read, record.decided(inquiry, Loss.WITNESSED, read.now_ms))
            return False
        if self.process and (record.inquiry is None or record.inquiry.name != inquiry.name):
            await self._put(read, replace(record, inquiry=inquiry))
            return False
        inquiry, entries = await self._speak(record, inquiry, read)
        # The word goes before the entries, so that no node counts as heard without it.
        if self.process and inquiry != record.inquiry:
            await self._put(read, replace(record, inquiry=inquiry))
            return False
        if self.process and entries:
            await edit_list(self.store, read, dict(entries))
            return False
        seen = await self._evidence(record, inquiry, read, entries, witnesses)
        loss = rules.verdict(seen)
        if loss is None or (loss is Loss.UNKNOWN and inquiry.halted):
            return True
        if loss > Loss.WITNESSED and not self.process:
            return True
        stored = await self._put(read, record.decided(inquiry, loss, read.now_ms))
        if stored and loss is Loss.NONE_SEEN:
            text = "%s was replaced. No node misses anything, and its tags add the rewind gap"
            log.warning(text, self.store.address)
        return False

    async def _speak(
        self, record: TermRecord, inquiry: Inquiry, read: Records
    ) -> tuple[Inquiry, dict[str, Listed]]:
        """The inquiry with this node's word, and the entries of the list that it changes."""
        memory = self._marks.all
        if self._said is None or self._said[0] != inquiry.name:
            misses = rules.is_behind(memory.contact, record.term, record.written_ms)
            if not (misses or inquiry.word.misses):
                misses = await self._is_below_marks()
            back_ms = inquiry.since_ms
            same_server = record.instance.identity == inquiry.instance.identity
            if same_server and inquiry.instance.boot > memory.contact.contact_ms:
                back_ms = min(back_ms, inquiry.instance.boot)
            word = rules.word_of(
                memory.contact, self._contact_ms, misses, record.written_ms, back_ms, self._settings
            )
            self._said = (inquiry.name, word)
        word, entries = self._said[1], {}
        node = await self._file.node_id(self.process) if word.used_before else None
        for process, listed in listed_in(read).items():
            if process == self.process and word.ran_throughout:
                heard = Heard.RAN_THROUGHOUT
            elif process == self.process or listed.node == node:
                heard = Heard.STOPPED if process in memory.stopped else Heard.COMPARED
            else:
                continue
            if heard > listed.heard_in(inquiry.name):
                beat_ms = read.now_ms if process == self.process else listed.beat_ms
                entries[process] = listed._replace(
                    inquiry=inquiry.name, heard=heard, beat_ms=beat_ms
                )
        return replace(inquiry, word=inquiry.word | word), entries

    async def _evidence(
        self,
        record: TermRecord,
        inquiry: Inquiry,
        read: Records,
        entries: dict[str, Listed],
        witnesses: Majority,
    ) -> Evidence:
        settings, store, listed = self._settings, self.store, listed_in(read) | entries
        seconds = (read.now_ms - inquiry.since_ms) / 1000
        # One round of the watch, but so short that the first request can wait it out.
        look = min(1.2 * settings.watch_interval, 0.6 * settings.wait, settings.rewind_grace)
        comeback = Comeback.RESTART
        if not record.instance.matches(inquiry.instance):
            comeback = await store.how_it_came_back(record.instance, inquiry.instance)
        return Evidence(
            witnesses=witnesses,
            is_file=not store.has_server,
            # A node that died before it gave its word may still have shown that it saw more.
            used=record.written_ms > 0 or inquiry.latest_ms > record.term.began_ms,
            comeback=comeback,
            durable=await store.is_durable(),
            trust_restarts=settings.trust_restarts,
            word=inquiry.word,
            listed=frozenset(each.heard_in(inquiry.name) for each in listed.values()),
            # A command reserves nothing, and a node that knows better asks again when it looks.
            looked=seconds >= look or record.inquiry is None,
            waited=seconds >= settings.rewind_grace,
        )


def _record_in(read: Records) -> TermRecord:
    record = found_in(read, TERM_KEY, TermRecord)
    assert record
    return record


def _why_halted(record: TermRecord) -> str:
    last = f"its last sign of a server is from {format_time(record.written_ms)}"
    if not record.written_ms:
        last = "it shows no sign of a server"
    return f"it came back, {last}, and no node remembers what was issued after that"
