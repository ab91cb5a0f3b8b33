"""The commands that issue IDs: INCR, INCRBY and LPOP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from segment_service.core.kinds import SEGMENT, SEQUENCE, Id, Key
from segment_service.core.segment import MAX_BATCH
from segment_service.errors import BadInputError, UnknownTagError
from segment_service.generators.contract import TryOne
from segment_service.node.service import Service

from .parsing import encode
from .replies import id_as_text, id_in_array, quoted

ID_TYPES = (int, str)
LONGEST_KNOWN = 300  # bytes of a command that is remembered

Reply = Callable[[Any], bytes]

_AS_INTEGER = b":%d\r\n"
_as_integer = _AS_INTEGER.__mod__
# A parser may add a digit's character code before it takes that of "0" away.
_EXACT_IN_JAVASCRIPT = 2**53 - ord("9")
_COUNTERS = (SEGMENT.name, SEQUENCE.name)
_CONSECUTIVE = {"consecutive": "true"}
_SPARE_COMMANDS = 1 << 15  # kept besides two for each tag in use


def _never(name: str) -> None:
    return None


def for_javascript(refusal: Callable[[Exception], bytes]) -> Reply:
    """Writes an integer only if it is safe from rounding, which would make two IDs into one."""

    def as_integer(issued: int) -> bytes:
        if issued <= _EXACT_IN_JAVASCRIPT:
            return _as_integer(issued)
        text = "this key's IDs have reached 2^53, where a JavaScript client rounds integers"
        return refusal(BadInputError(text, hint="Use LPOP, which gives them as exact text"))

    return as_integer


@dataclass(slots=True)
class Draw:
    """What one issuing command asks for."""

    try_one: TryOne  # always gives None if the command asks for several
    kind: str
    name: str
    scope: str | None
    count: int
    is_counter: bool  # INCR or INCRBY
    reply: Reply  # to a command for one ID; of INCRBY, given its last ID
    try_range: Callable[[str, int], range] | None  # serves many of it at once, if it is INCR TAG

    def reply_to_each(self, ids: range) -> bytes:
        if self.reply is _as_integer:
            return _AS_INTEGER * len(ids) % tuple(ids)
        return b"".join(map(self.reply, ids))


class Draws:
    """Reads issuing commands, and remembers them by their bytes, since clients repeat them."""

    def __init__(self, service: Service, as_integer: Reply = _as_integer) -> None:
        self._as_integer = as_integer
        self.known: dict[bytes, Draw] = {}
        self._service = service
        self._try_range = service.allocator.try_range
        self._try_one = {kind: each.try_one for kind, each in service.generators.items()}

    def read(self, words: list[bytes]) -> Draw:
        """`words` has the right length for its command."""
        draw = self._read(words[0].upper(), *words[1:])
        if len(command := encode(words)) <= LONGEST_KNOWN:
            if len(self.known) >= _SPARE_COMMANDS + 2 * len(self._service.allocator.buffers):
                self.known.clear()
            self.known[command] = draw
        return draw

    async def issue(self, draw: Draw, token: str | None) -> Sequence[Id]:
        options = _CONSECUTIVE if draw.is_counter and draw.count > 1 else None
        key = Key(draw.kind, draw.name)
        return await self._service.issue(key, draw.count, token=token, options=options)

    async def need_tag(self, key: bytes, token: str | None) -> None:
        """Raise unless this caller could `INCR` the key. Nothing is drawn."""
        draw = self._read(b"INCR", key)
        await self._service.authorize(Key(draw.kind, draw.name), token)
        await self._service.watch.admit(draw.name)

    def _read(self, command: bytes, key: bytes, number: bytes | None = None) -> Draw:
        try:
            kind, name = Key.parse(key.decode())
        except UnicodeDecodeError:
            raise BadInputError("a key must be UTF-8 text") from None
        generator = self._service.generators.get(kind)
        if generator is None:
            kinds = ", ".join(sorted(self._service.generators))
            raise UnknownTagError(f"there is no kind of ID {kind[:64]!r}: use one of {kinds}")
        if name and not generator.kind.parameter:
            raise UnknownTagError(f"{kind} IDs have no names: the key is {kind}/")
        count = 1 if number is None else _count(number, min(generator.kind.most, MAX_BATCH))
        reply: Reply = id_as_text if number is None else id_in_array
        if is_counter := command != b"LPOP":
            if kind not in _COUNTERS:
                raise BadInputError(
                    f"{command.decode()} is for tags and sequence/ keys. Use LPOP for {kind} IDs, "
                    "which gives them as exact text"
                )
            reply = self._as_integer
        try_one = self._try_one[kind] if count == 1 else _never
        is_incr_tag = kind == SEGMENT.name and count == 1 and is_counter
        try_range = self._try_range if is_incr_tag else None
        return Draw(try_one, kind, name, generator.scope(name), count, is_counter, reply, try_range)


def _count(number: bytes, most: int) -> int:
    if not (len(number) < 20 and number.isdigit() and 1 <= int(number) <= most):
        raise BadInputError(f"the count must be from 1 to {most}, not {quoted(number)}")
    return int(number)
