"""Marks: the furthest that this node has seen each store go.

They outlive the process in `marks.jsonl`, which any number of processes may share. Each line is a
`Memory`, with the names of its store under `stores`. The highest value wins, so a damaged line
costs only itself. Marks only add safety: trouble with the file never stops a node.
"""

import asyncio
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, NamedTuple, TypeVar

from pydantic import Field

from segment_service.core.segment import MAX_ID
from segment_service.records.stored import decode, encode
from segment_service.system.datadir import DataDir
from segment_service.system.tasks import chunks

log = logging.getLogger(__name__)

FILE_NAME = "marks.jsonl"
NODE_FILE = "node-id"
CONTACT_PREFIX = "heartbeats/"  # with a store's UUID, the name of its contacts
HOME_PREFIX = "home/"  # with a cluster's ID or its home's address, the name of the series' marks
_TAGS_PER_LINE = 1000
_STOPS_KEPT = 10_000
_NODE_ID = re.compile(rb"node (\w+)\.")
_LEAST_BYTES_TO_COMPACT = 1 << 18
_SECONDS_BETWEEN_SAVES = 0.25

Number = Annotated[int, Field(strict=True, ge=0, le=MAX_ID)]


class TagMark(NamedTuple):
    counter: Number = 0
    widest: Number = 0


class SeriesMark(NamedTuple):
    total: Number = 0
    measured_ms: Number = 0
    burst: Number = 0  # the most that the total grew in one watch interval


class Contact(NamedTuple):
    """Times on the store's clock."""

    term_ms: Number = 0  # when the latest term began
    written_ms: Number = 0  # the latest write to the list of nodes
    contact_ms: Number = 0
    left_ms: Number = 0  # the last write to that list by a process that then stopped cleanly


M = TypeVar("M", TagMark, SeriesMark, Contact)
NO_MARK = TagMark()


def higher(one: M, other: M) -> M:
    return type(one)(*map(max, one, other))


@dataclass(slots=True)
class Memory:
    tags: Annotated[dict[str, TagMark], Field(alias="marks")] = field(default_factory=dict)
    series: dict[str, SeriesMark] = field(default_factory=dict)
    contact: Contact = field(default_factory=Contact)
    # The processes that stopped cleanly and could not tell the store, each with its last contact.
    stopped: dict[str, Number] = field(default_factory=dict)

    def add(self, other: "Memory") -> None:
        for tag, mark in other.tags.items():
            self.tags[tag] = higher(self.tags[tag], mark) if tag in self.tags else mark
        for name, total in other.series.items():
            self.series[name] = higher(self.series.get(name, total), total)
        self.contact = higher(self.contact, other.contact)
        self.stopped |= other.stopped


class Marks:
    """One store's marks."""

    def __init__(self, file: "MarksFile") -> None:
        self._file = file
        self.names: list[str] = []
        self.all = Memory()
        self.unsaved = Memory()

    def identify(self, *names: str, forget: bool = False) -> None:
        """Take over the marks saved under any of these names: skipping ahead is always safe."""
        self.names = list(names)
        if forget:  # these marks mean nothing for another store
            self.all, self.unsaved = Memory(), Memory()
        for name in names:
            self.all.add(self._file.loaded.pop(name, Memory()))

    def tag(self, tag: str) -> TagMark:
        return self.all.tags.get(tag, NO_MARK)

    def series(self, name: str) -> SeriesMark:
        return self.all.series.get(name) or SeriesMark()

    def see_tag(self, tag: str, counter: int, widest: int) -> None:
        old = self.all.tags.get(tag, NO_MARK)
        if counter > old.counter or widest > old.widest:
            new = TagMark(max(counter, old.counter), max(widest, old.widest))
            self.all.tags[tag] = self.unsaved.tags[tag] = new
            self._file.changed.set()

    def see_series(self, name: str, total: int, measured_ms: int, burst: int) -> None:
        old = self.series(name)
        if total > old.total or measured_ms > old.measured_ms or burst > old.burst:
            new = SeriesMark(
                max(total, old.total), max(measured_ms, old.measured_ms), max(burst, old.burst)
            )
            self.all.series[name] = self.unsaved.series[name] = new
            self._file.changed.set()

    def see_contact(self, contact: Contact) -> None:
        if (new := higher(self.all.contact, contact)) != self.all.contact:
            self.all.contact = self.unsaved.contact = new
            self._file.changed.set()

    def see_stop(self, process: str, contact_ms: int) -> None:
        self.all.stopped[process] = self.unsaved.stopped[process] = contact_ms


Batch = tuple[list[str], Memory]  # the names of one store, and some of its marks


class MarksFile:
    """With no directory, the marks live in memory only."""

    def __init__(self, folder: DataDir | None) -> None:
        self.loaded: dict[str, Memory] = {}
        self.changed = asyncio.Event()
        self.last_error: str | None = None
        self.path = folder and folder.path / FILE_NAME
        self._folder = folder
        self._stores: list[Marks] = []
        self._compact_size = 0
        self._node_id = ""
        try:
            self.loaded = self._read(folder) if folder else {}
        except OSError as error:
            self._complain(f"cannot read {self.path}: {error.strerror}")

    def for_store(self) -> Marks:
        self._stores.append(Marks(self))
        return self._stores[-1]

    async def node_id(self, proposal: str) -> str:
        """A name for this directory, so that a later process can speak for an earlier one."""

        def read(folder: DataDir) -> None:
            if proposal and not _NODE_ID.search(folder.read(NODE_FILE)):
                folder.append(NODE_FILE, [f"node {proposal}."])
            if first := _NODE_ID.search(folder.read(NODE_FILE)):
                self._node_id = self._node_id or first[1].decode()

        if not self._node_id and self._folder:
            with suppress(OSError, RuntimeError):  # then no other process can
                await self._folder.off_loop(partial(read, self._folder))
        self._node_id = self._node_id or proposal
        return self._node_id

    async def keep_saved(self) -> None:
        while True:
            await self.changed.wait()
            await self.save()
            await asyncio.sleep(_SECONDS_BETWEEN_SAVES)

    async def save(self) -> None:
        self.changed.clear()
        taken = [(marks, marks.unsaved) for marks in self._stores if marks.unsaved != Memory()]
        if not self._folder or not taken:
            return
        # A clean stop says that all the marks are here, so its note goes last.
        taken.sort(key=lambda each: bool(each[1].stopped or each[1].contact.left_ms))
        batches = [(marks.names, memory) for marks, memory in taken]
        for marks, _ in taken:
            marks.unsaved = Memory()
        try:
            await self._folder.off_loop(partial(self._append, self._folder, batches))
            taken, self.last_error = [], None
        except OSError as error:
            self._complain(f"cannot write {self.path}: {error.strerror or 'it is locked'}")
        except RuntimeError:  # the interpreter is exiting, and starts no more threads
            pass
        finally:
            for (marks, memory), (names, _) in zip(taken, batches, strict=False):
                if marks.names == names:
                    marks.unsaved.add(memory)

    def why_unwritable(self) -> str | None:
        if not self.path:
            return None
        nearest = next(each for each in (self.path, *self.path.parents) if os.path.exists(each))
        usable = os.access(nearest, os.W_OK) and nearest.is_dir() != (nearest == self.path)
        return None if usable else f"cannot write {self.path}"

    def _complain(self, last_error: str) -> None:
        if last_error != self.last_error:
            log.warning("%s. Without saved marks the rewind guard is weaker", last_error)
        self.last_error = last_error

    def _read(self, folder: DataDir) -> dict[str, Memory]:
        found: dict[str, Memory] = {}
        for line in filter(None, folder.read(FILE_NAME).split(b"\n")):
            try:
                entry = json.loads(line)
                memory = decode(Memory, entry)
                for stored_name in entry["stores"]:
                    name, its_memory = _from_format_2(stored_name, memory)
                    found.setdefault(name, Memory()).add(its_memory)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                self._complain(f"{self.path} has a damaged line, which is passed over")
        self._compact_size = sum(
            len(name) + 24 for each in found.values() for name in (*each.tags, *each.stopped)
        )
        return found

    def _append(self, folder: DataDir, batches: list[Batch]) -> None:
        with folder.lock(FILE_NAME):
            size = folder.append(FILE_NAME, list(_lines(batches)))
            if size > max(_LEAST_BYTES_TO_COMPACT, 4 * self._compact_size):
                merged = [([name], memory) for name, memory in self._read(folder).items()]
                folder.replace(FILE_NAME, list(_lines(merged)))


def _lines(batches: list[Batch]) -> Iterator[str]:
    for names, memory in batches:
        for some in chunks(list(memory.tags.items()), _TAGS_PER_LINE):
            yield json.dumps({"stores": names, "marks": dict(some)})
        stopped = dict(sorted(memory.stopped.items(), key=lambda each: each[1])[-_STOPS_KEPT:])
        if (rest := replace(memory, tags={}, stopped=stopped)) != Memory():
            yield json.dumps({"stores": names} | encode(rest))


def _from_format_2(name: str, memory: Memory) -> tuple[str, Memory]:
    """That format kept heartbeats and series as if they were tags."""
    if name.startswith(CONTACT_PREFIX) and memory.tags:
        ms = memory.tags["written"].counter
        return name, Memory(contact=Contact(written_ms=ms, contact_ms=ms))
    if name.startswith("series/"):
        _, series, place = name.split("/", 2)
        total, measured_ms = memory.tags[f"series/{series}"]
        return HOME_PREFIX + place, Memory(
            series={series: SeriesMark(total, measured_ms, min(total, 1))}
        )
    return name, memory
