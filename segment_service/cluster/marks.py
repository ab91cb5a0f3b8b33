"""Marks: the highest counter that this node has seen for each store and tag.

They outlive the process in `marks.jsonl`, which any number of processes may share. Each line is
`{"stores": [UUID, address], "marks": {tag: [counter, widest]}}`, and the highest value wins, so a
damaged line costs only itself. Marks only add safety: trouble with the file never stops a node.
"""

import asyncio
import json
import logging
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from segment_service.core.segment import MAX_ID
from segment_service.stores.base import Row, Rows
from segment_service.system.datadir import DataDir
from segment_service.system.tasks import chunks

log = logging.getLogger(__name__)

FILE_NAME = "marks.jsonl"
NODE_FILE = "node-id"
_TAGS_PER_LINE = 1000
_NODE_ID = re.compile(rb"node (\w+)\.")
_LEAST_BYTES_TO_COMPACT = 1 << 18
_SECONDS_BETWEEN_SAVES = 0.25


class HighWaterMark(NamedTuple):
    counter: int = 0
    widest: int = 0

    def raised(self, counter: int, widest: int) -> "HighWaterMark":
        return HighWaterMark(max(self.counter, counter), max(self.widest, widest))


NO_MARK = HighWaterMark()
Batch = tuple[list[str], dict[str, HighWaterMark]]  # the names of one store, and some of its marks


class Marks:
    """One store's marks."""

    def __init__(self, file: "MarksFile") -> None:
        self._file = file
        self.by_tag: dict[str, HighWaterMark] = {}
        self.names: list[str] = []
        self.unsaved: dict[str, HighWaterMark] = {}

    def __getitem__(self, tag: str) -> HighWaterMark:
        return self.by_tag.get(tag, NO_MARK)

    def identify(self, *names: str, forget: bool = False) -> None:
        """Take over the marks saved under any of these names: skipping ahead is always safe."""
        self.names = list(names)
        if forget:  # these marks mean nothing for another store
            self.by_tag, self.unsaved = {}, {}
        for name in names:
            for tag, mark in self._file.loaded.pop(name, {}).items():
                self.by_tag[tag] = self[tag].raised(*mark)

    def see(self, tag: str, counter: int, widest: int) -> None:
        mark = self.by_tag.get(tag, NO_MARK)
        if counter > mark.counter or widest > mark.widest:
            self.by_tag[tag] = self.unsaved[tag] = mark.raised(counter, widest)
            self._file.changed.set()

    def see_sound(self, rows: Iterable[Row], read: Rows) -> None:
        """Note rows as soon as they are read, since the next call may find them rewound."""
        for row in rows:
            if row.identity == read.identity and not read.is_fenced(row):
                self.see(row.biz_tag, row.max_id, row.widest)


class MarksFile:
    """With no directory, the marks live in memory only."""

    def __init__(self, folder: DataDir | None) -> None:
        self.loaded: dict[str, dict[str, HighWaterMark]] = {}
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
        """A name for this directory, so that a later process can vouch for an earlier one."""

        def read(folder: DataDir) -> None:
            if not _NODE_ID.search(folder.read(NODE_FILE)):
                folder.append(NODE_FILE, [f"node {proposal}."])
            if first := _NODE_ID.search(folder.read(NODE_FILE)):
                self._node_id = self._node_id or first[1].decode()

        if not self._node_id and self._folder:
            with suppress(OSError, RuntimeError):  # then only this process can vouch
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
        taken = [(marks, dict(marks.unsaved)) for marks in self._stores if marks.unsaved]
        if not self._folder or not taken:
            return
        batches = [(marks.names, saving) for marks, saving in taken]
        try:
            await self._folder.off_loop(partial(self._append, self._folder, batches))
        except OSError as error:
            self._complain(f"cannot write {self.path}: {error.strerror or 'it is locked'}")
            return
        except RuntimeError:  # the interpreter is exiting, and starts no more threads
            return
        self.last_error = None
        for marks, saved in taken:
            marks.unsaved = {t: m for t, m in marks.unsaved.items() if saved.get(t) is not m}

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

    def _read(self, folder: DataDir) -> dict[str, dict[str, HighWaterMark]]:
        found: dict[str, dict[str, HighWaterMark]] = {}
        for line in filter(None, folder.read(FILE_NAME).split(b"\n")):
            try:
                entry = json.loads(line)
                for tag, numbers in entry["marks"].items():
                    if not all(type(each) is int and 0 <= each <= MAX_ID for each in numbers):
                        raise ValueError
                    mark = HighWaterMark(*numbers)
                    for name in entry["stores"]:
                        marks = found.setdefault(name, {})
                        marks[tag] = marks[tag].raised(*mark) if tag in marks else mark
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                self._complain(f"{self.path} has a damaged line, which is passed over")
        self._compact_size = sum(len(tag) + 24 for marks in found.values() for tag in marks)
        return found

    def _append(self, folder: DataDir, batches: list[Batch]) -> None:
        with folder.lock(FILE_NAME):
            size = folder.append(FILE_NAME, _lines(batches))
            if size > max(_LEAST_BYTES_TO_COMPACT, 4 * self._compact_size):
                merged = [([name], marks) for name, marks in self._read(folder).items()]
                folder.replace(FILE_NAME, _lines(merged))


def _lines(batches: list[Batch]) -> list[str]:
    return [
        json.dumps({"stores": names, "marks": dict(some)})
        for names, marks in batches
        for some in chunks(list(marks.items()), _TAGS_PER_LINE)
    ]
