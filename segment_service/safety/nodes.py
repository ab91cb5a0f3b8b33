"""Each master's list of the processes that use it.

The list is spread over several records, so that it has room for more than 10,000 processes, and
their heartbeats seldom meet. `guard.py` counts each write to it in the term's record.
"""

from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from segment_service.records.stored import decode, encode, found_in, version_in
from segment_service.stores.base import Records, Store

from .rules import Heard

NODES_PREFIX = "local/nodes/"
_PARTS = 64
_SILENT_BEATS = 3


class Listed(NamedTuple):
    node: str  # the same for all the processes of one data directory
    beat_ms: int  # on the store's clock
    every_ms: int
    inquiry: str = ""  # the last one in which a node spoke for this process
    heard: Heard = Heard.NOT

    def heard_in(self, inquiry: str) -> Heard:
        return self.heard if self.inquiry == inquiry else Heard.NOT

    def is_gone(self, now_ms: int) -> bool:
        silent = now_ms > self.beat_ms + _SILENT_BEATS * self.every_ms
        return silent or self.heard is Heard.STOPPED


@dataclass(frozen=True)
class _Part:
    processes: dict[str, Listed]


def listed_in(read: Records) -> dict[str, Listed]:
    """By process. `read` must include `NODES_PREFIX`."""
    return {
        process: listed
        for key, record in read.items.items()
        if key.startswith(NODES_PREFIX)
        for process, listed in decode(_Part, record.value).processes.items()
    }


async def edit_list(store: Store, read: Records, changes: dict[str, Listed | None]) -> bool:
    """Set these entries; None removes one. False if another node changed one of the records."""
    parts: dict[str, dict[str, Listed | None]] = {}
    for process, listed in changes.items():
        key = f"{NODES_PREFIX}{crc32(process.encode()) % _PARTS:02}"
        parts.setdefault(key, {})[process] = listed
    for key, edits in parts.items():
        old = found_in(read, key, _Part) or _Part({})
        new = {name: each for name, each in (old.processes | edits).items() if each}
        if not await store.put(key, encode(_Part(new)), version_in(read, key)):
            return False
    return True
