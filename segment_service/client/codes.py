"""What `client.code(name)` returns: new codes, and the way between a code and its ID."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..core.segment import MAX_ID
from ..core.shortcode import MOST_CODES, Codec
from ..errors import BadInputError
from ..system.tasks import chunks
from .calls import Call
from .generators import AsyncIds, Ids
from .memory import Memory
from .protocol import Request, request_to


@dataclass(frozen=True)
class _Convert(Call[list[Any]]):
    name: str
    way: str  # "encode" or "decode"
    given: list[Any]

    def request(self) -> Request:
        body = {"ids" if self.way == "encode" else "codes": self.given}
        return request_to("POST", "code", self.name, self.way, body=body)

    def read(self, document: dict[str, Any]) -> list[Any]:
        field, kind = ("codes", str) if self.way == "encode" else ("ids", int)
        return [kind(each) for each, _ in zip(document[field], self.given, strict=True)]

    async def embedded(self, service: Any) -> list[Any]:
        return self._by(await service.codes.codec(self.name))

    def in_memory(self, memory: Memory) -> list[Any]:
        return self._by(memory.code(self.name)[1])

    def _by(self, codec: Codec) -> list[Any]:
        return (codec.encode_many if self.way == "encode" else codec.decode_many)(self.given)


def _encoding(name: str, ids: Iterable[int]) -> Iterator[_Convert]:
    for id in (ids := list(ids)):
        if type(id) is not int or not 0 <= id <= MAX_ID:
            raise BadInputError(f"An ID is a whole number from 0 to 2^63 - 1, not {id!r:.40}.")
    return _in_requests(name, "encode", ids)


def _decoding(name: str, codes: Iterable[str]) -> Iterator[_Convert]:
    if isinstance(codes, str):
        raise BadInputError("decode_many takes a list of codes. For one, use decode.")
    for code in (codes := list(codes)):
        if not (isinstance(code, str) and 0 < len(code.strip()) <= 100):
            raise BadInputError(f"{code!r:.64} is not a code.")
    return _in_requests(name, "decode", [code.strip() for code in codes])


def _in_requests(name: str, way: str, given: list[Any]) -> Iterator[_Convert]:
    return (_Convert(name, way, list(some)) for some in chunks(given, MOST_CODES))


class Codes(Ids[str]):
    """An endless iterator of new codes."""

    __slots__ = ()

    def encode(self, id: int) -> str:
        """The code of an ID that exists already. This issues nothing."""
        return self.encode_many([id])[0]

    def decode(self, code: str) -> int:
        """The ID behind a code, whether it was issued or not."""
        return self.decode_many([code])[0]

    def encode_many(self, ids: Iterable[int]) -> list[str]:
        """In their order, with one request for each thousand."""
        calls = _encoding(self._key.name, ids)
        return [code for call in calls for code in self._session.call(call)]

    def decode_many(self, codes: Iterable[str]) -> list[int]:
        """In their order. One that is not a code raises, and is named."""
        calls = _decoding(self._key.name, codes)
        return [id for call in calls for id in self._session.call(call)]


class AsyncCodes(AsyncIds[str]):
    """`Codes` for asyncio."""

    __slots__ = ()

    async def encode(self, id: int) -> str:
        return (await self.encode_many([id]))[0]

    async def decode(self, code: str) -> int:
        return (await self.decode_many([code]))[0]

    async def encode_many(self, ids: Iterable[int]) -> list[str]:
        calls = _encoding(self._key.name, ids)
        return [code for call in calls for code in await self._session.acall(call)]

    async def decode_many(self, codes: Iterable[str]) -> list[int]:
        calls = _decoding(self._key.name, codes)
        return [id for call in calls for id in await self._session.acall(call)]
