"""Counters that a process shares with every process that is forked from it."""

import atexit
import hashlib
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..system.forks import PerProcess

_NAME_BYTES = 16
_VALUE_BYTES = 24  # a ULID has 16

_threads = PerProcess(threading.Lock)


class SharedCounters:
    """They live in a file with no name, in slots of a name's digest and then its next number."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._places: dict[bytes, int] = {}  # of the values in the slots seen so far
        atexit.register(self._file.close)

    def take(self, name: str, count: int, at_least: int) -> range:
        """The counter's next numbers."""
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:_NAME_BYTES]
        with _threads.get(), self._locked():
            place = self._places.get(digest) or self._find(digest)
            self._file.seek(place)
            first = max(int.from_bytes(self._file.read(_VALUE_BYTES), "big"), at_least)
            self._file.seek(place)
            self._file.write((first + count).to_bytes(_VALUE_BYTES, "big"))
        return range(first, first + count)

    def _find(self, digest: bytes) -> int:
        """Read the slots that other processes have added, and add this one if it is new."""
        self._file.seek(len(self._places) * (_NAME_BYTES + _VALUE_BYTES))
        while slot := self._file.read(_NAME_BYTES + _VALUE_BYTES):
            self._places[slot[:_NAME_BYTES]] = self._file.tell() - _VALUE_BYTES
        if digest not in self._places:
            self._file.write(digest + bytes(_VALUE_BYTES))
            self._places[digest] = self._file.tell() - _VALUE_BYTES
        return self._places[digest]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The system frees this lock if its holder is killed. Windows has no forks to keep out."""
        if sys.platform == "win32":
            yield
            return
        import fcntl

        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)
