"""What a block of headers means to the fast path. Each block is parsed once, and remembered.

Some headers, such as a trace's ID, differ in each request and mean nothing here. Their names are
learned from the traffic, and a block is remembered without their values.
"""

import re
from types import SimpleNamespace

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from segment_service.frontends.http.replies import wants_json
from segment_service.frontends.http.sites import BROWSER_HEADERS, names_loopback

from .framing import BLANK_LINE, MAX_HEADERS, MAX_LINE
from .wire import ReplyTemplate

_BLOCKS_KEPT = 256
_CHANGING_KEPT = 32
_LONGEST_NAME = 64

# These change the framing or the connection, or aiohttp acts on them.
_UNUSUAL = frozenset(
    b"transfer-encoding content-encoding expect upgrade proxy-connection sec-websocket-key1"
    b" idempotency-key".split()
) | {name.lower().encode() for name in BROWSER_HEADERS}
_MEANINGFUL = (b"connection", b"authorization", b"accept", b"content-length", b"host")

Caller = tuple[bytes, ReplyTemplate]  # its token, and the template that it accepts
_Names = tuple[bytes, ...]  # how a block spells each of _MEANINGFUL; empty for one that it lacks


class HeaderBlocks:
    def __init__(self, text: ReplyTemplate, json: ReplyTemplate, *, is_local: bool) -> None:
        """With `is_local`, the host must be a loopback name."""
        self._is_local = is_local
        self.known: dict[bytes, Caller] = {}
        self._text, self._json = text, json
        self._names: dict[tuple[bytes, ...], _Names] = {}
        self._last_values: dict[bytes, int] = {}  # by name, as hashes
        self._changing: list[bytes] = []
        self._split = _splitter(self._changing).split
        self._may_learn = True
        self._fields: dict[bytes, bytes] = {}
        self._parser = self._new_parser()

    def read(self, data: bytes, block: bytes) -> Caller | None:
        """For a block that is not `known`. `data` is the whole request."""
        if len(data) > MAX_LINE:
            return None
        block = b"".join(self._split(block))
        return self.known.get(block) or self._parse(data, block)

    def refresh(self) -> None:
        """Learning compiles a pattern, so it happens at most once between two of these calls."""
        self._may_learn = True

    def _parse(self, data: bytes, block: bytes) -> Caller | None:
        if data.find(BLANK_LINE) != len(data) - 4:
            return None
        fields = self._fields
        fields.clear()
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            fields.clear()
        spelled = tuple(fields)
        names = self._names.get(spelled) or self._read_names(spelled)
        if (
            names is None
            or len(spelled) + 2 != block.count(b"\n")  # a header is repeated or folded
            or (names[0] and fields[names[0]].lower() != b"keep-alive")
            or (names[3] and fields[names[3]] != b"0")
            or (self._is_local and not names_loopback(fields[names[4]].decode("latin-1")))
        ):
            self._parser = self._new_parser()
            return None
        if self._may_learn:
            self._learn(names)
        as_json = names[2] and wants_json(fields[names[2]].decode(errors="replace"))
        if len(self.known) >= _BLOCKS_KEPT:
            self.known.clear()
        scheme, _, secret = fields.get(names[1], b"").partition(b" ")
        secret = secret.strip(b" \t") if scheme.lower() == b"bearer" and secret.isascii() else b""
        caller = self.known[block] = secret, self._json if as_json else self._text
        return caller

    def _learn(self, meaningful: _Names) -> None:
        values = {
            name: hash(value)
            for name, value in self._fields.items()
            if name not in meaningful and name not in self._changing and len(name) <= _LONGEST_NAME
        }
        last = self._last_values
        if changed := [name for name, value in values.items() if last.get(name, value) != value]:
            self._changing = [*self._changing, *changed][-_CHANGING_KEPT:]
            self._split = _splitter(self._changing).split
            self._may_learn = False
        if len(last) >= _BLOCKS_KEPT:
            last.clear()
        last |= values

    def _read_names(self, spelled: tuple[bytes, ...]) -> _Names | None:
        lower = {name.lower(): name for name in spelled}
        if not len(spelled) == len(lower) <= MAX_HEADERS:
            return None
        if b"host" not in lower or not _UNUSUAL.isdisjoint(lower):
            return None
        if len(self._names) >= _BLOCKS_KEPT:
            self._names.clear()
        names = self._names[spelled] = tuple(lower.get(name, b"") for name in _MEANINGFUL)
        return names

    def _new_parser(self) -> HttpRequestParser:
        # A built-in method as the only callback keeps the parse in C.
        return HttpRequestParser(SimpleNamespace(on_header=self._fields.__setitem__))


def _splitter(names: list[bytes]) -> re.Pattern[bytes]:
    """Splitting by this pattern keeps these headers' names, and drops their printable values."""
    return re.compile(rb"(\n(?:%s):)[ -~]*+(?=\r)" % (b"|".join(map(re.escape, names)) or b"(?!)"))
