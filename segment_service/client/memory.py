"""`memory://`, for applications' tests. Its IDs are unique within a process and its forks.

Every tag exists. Clients with the same URL share their counters, so a client that a test makes
does not repeat the IDs of one that the application made.
"""

import re
import secrets
import threading
import time
import uuid
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

from ..core.alphabet import BASE32
from ..core.kinds import Key
from ..core.layout import Layout
from ..core.segment import MAX_ID
from ..core.shortcode import NO_KEY, Codec
from ..core.typeid import typeids
from ..errors import ConfigError, ExhaustedError, UnknownTagError
from ..system.forks import PerProcess
from .counters import SharedCounters
from .memory_series import MemorySeries
from .memory_settings import Declared, declared_in

T = TypeVar("T")

START = 1_000_001  # above the keys of an application's fixtures

_GREGORIAN_TO_UNIX = 122_192_928_000_000_000  # in steps of 100 ns
_PLAIN = Codec(key=NO_KEY)
_lock = PerProcess(threading.RLock)


class Memory:
    """A source that answers everything at once."""

    def __init__(self, start: int, counters: SharedCounters, declared: Declared | None) -> None:
        """With no settings, every series and code exists too."""
        self.start = start
        self._declared = declared
        self._series: dict[str, MemorySeries] = {}
        self._counters = counters

    def count(self, counter: Hashable, count: int, at_least: int) -> range:
        """The counter's next numbers."""
        return self._counters.take(repr(counter), count, at_least)

    def series(self, name: str) -> MemorySeries:
        if name not in self._series:
            rules = _section(self._declared.series, "series", name) if self._declared else None
            self._series[name] = MemorySeries(name, rules, self.count, self.start)
        return self._series[name]

    def code(self, name: str) -> tuple[str | None, Codec]:
        """Its tag, if that is known, and its codec."""
        return _section(self._declared.codes, "code", name) if self._declared else (None, _PLAIN)

    def run(self, call: Any) -> Any:
        with _lock.get():
            return call.in_memory(self)

    def at_once(self, key: Key, count: int) -> Sequence[Any]:
        match key:
            case ("segment" | "sequence", tag):
                return self._tag_ids(("tag", tag), count)
            case ("code", name):
                own_tag, codec = self.code(name)
                if self.start >= codec.size:  # too short for the numbers that tags give here
                    return codec.for_new(self.count(key, count, 1))
                return codec.for_new(self._tag_ids(("tag", own_tag) if own_tag else key, count))
            case ("snowflake", _):
                return self.count("snowflake", count, Layout().compose(_now_ms()))
            case ("ulid", ""):
                return [BASE32.encode(each, 26) for each in self._ordered("ulid", count, 80)]
            case ("uuid", "1" | "4" | "6" | "7" as version):
                return [str(each) for each in self._uuids(int(version), count)]
            case ("typeid", prefix):
                return typeids(prefix, [each.int for each in self._uuids(7, count)])
            case ("series", name):
                with _lock.get():
                    return self.series(name).draw(count, "", "", None)
        raise UnknownTagError(f"memory:// has no generator {'/'.join(key)[:64]!r}.")

    async def fetch(self, key: Key, count: int) -> Sequence[Any]:
        return self.at_once(key, count)

    async def call(self, call: Any) -> Any:
        return self.run(call)

    def last_error(self) -> str:
        return ""

    def close(self, wait: float) -> None:
        """The counters outlive the client."""

    def _tag_ids(self, counter: Hashable, count: int) -> range:
        ids = self.count(counter, count, self.start)
        if ids[-1] > MAX_ID:
            raise ExhaustedError("The counter is used up. Give memory:// a lower start.")
        return ids

    def _ordered(self, counter: str, count: int, random_bits: int) -> range:
        """Rising numbers: Unix milliseconds, and then random bits."""
        return self.count(counter, count, _now_ms() << random_bits | secrets.randbits(random_bits))

    def _uuids(self, version: int, count: int) -> list[uuid.UUID]:
        if version == 4:
            return [uuid.uuid4() for _ in range(count)]
        if version == 7:
            halves = [divmod(each, 1 << 62) for each in self._ordered("uuid7", count, 74)]
        else:
            steps = self.count("uuid1", count, time.time_ns() // 100 + _GREGORIAN_TO_UNIX)
            node = secrets.randbits(62) | 1 << 40  # the multicast bit marks a node as random
            halves = [(each if version == 6 else _low_first(each), node) for each in steps]
        return [
            uuid.UUID(int=high >> 12 << 80 | version << 76 | (high & 0xFFF) << 64 | 2 << 62 | low)
            for high, low in halves
        ]


_counters: dict[int, SharedCounters] = {}  # by the start
_memories: dict[tuple[int, str | None], Memory] = {}  # and by the text of the settings


def _section(declared: Mapping[str, T], kind: str, name: str) -> T:
    if name not in declared:
        raise UnknownTagError(f"The settings of memory:// have no [{kind}.{name[:64]}].")
    return declared[name]


def is_memory_url(url: object) -> bool:
    return isinstance(url, str) and url.strip().lower().startswith("memory:")


def start_in(url: str) -> int:
    found = re.fullmatch(r"(?i:memory)://(?:/?\?start=([0-9]{1,19}))?", url.strip())
    if not found or (start := int(found[1] or START)) > MAX_ID:
        raise ConfigError(
            f"Write memory:// or memory://?start=N, with N from 0 to {MAX_ID}, not {url[:64]!r}."
        )
    return start


def open_memory(start: int, settings: str | None) -> Memory:
    if (start, settings) not in _memories:
        counters = _counters.get(start) or _counters.setdefault(start, SharedCounters())
        declared = None if settings is None else declared_in(settings)
        _memories.setdefault((start, settings), Memory(start, counters, declared))
    return _memories[start, settings]


def _now_ms() -> int:
    return int(time.time() * 1000)


def _low_first(steps: int) -> int:
    """The 60 bits of a time, in the order of UUID version 1."""
    return (steps & 0xFFFFFFFF) << 28 | (steps >> 32 & 0xFFFF) << 12 | steps >> 48
