"""Replies as bytes."""

from collections import deque
from collections.abc import Sequence

from segment_service.core.kinds import Id
from segment_service.errors import (
    AuthError,
    BadInputError,
    ForbiddenError,
    SegmentServiceError,
    UnavailableError,
)
from segment_service.system.tasks import in_turns

OK = b"+OK\r\n"


class RedisError(BadInputError):
    """An error that begins with Redis's own words, because clients act on them."""

    def __init__(self, words: str, detail: str, code: str = "bad_request") -> None:
        super().__init__(detail)
        self.words, self.code = words, code


def error_reply(error: SegmentServiceError) -> bytes:
    if isinstance(error, RedisError):
        words = error.words
    elif isinstance(error, AuthError):
        words = "NOPERM" if isinstance(error, ForbiddenError) else "NOAUTH"
    elif isinstance(error, UnavailableError):
        words = f"TRYAGAIN {error.code}"  # go-redis and Redisson retry this by themselves
    else:
        words = f"ERR {error.code}"
    # A line break in the text would end the reply early, and what follows would pass for the next.
    return b"-%s\r\n" % " ".join(f"{words} {error}".split()).encode(errors="replace")


def quoted(word: bytes) -> str:
    """A client's word, made safe to show in a message."""
    return repr(word[:64].decode(errors="replace"))


def bulk(data: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(data), data)


def id_as_text(issued: Id) -> bytes:
    text = str(issued).encode()
    return b"$%d\r\n%s\r\n" % (len(text), text)


def id_in_array(issued: Id) -> bytes:
    return b"*1\r\n" + id_as_text(issued)


async def array_in_pieces(ids: Sequence[Id]) -> deque[bytes]:
    """Other callers get the loop between the pieces."""
    pieces = deque([b"".join(map(id_as_text, some)) async for some in in_turns(ids, 2000)])
    pieces[0] = b"*%d\r\n" % len(ids) + pieces[0]
    return pieces


def mapping(pairs: dict[bytes, bytes], version: int) -> bytes:
    """The values are replies already. RESP2 has no maps, so there it is a flat array."""
    head = b"%%%d\r\n" % len(pairs) if version == 3 else b"*%d\r\n" % (2 * len(pairs))
    return head + b"".join(bulk(key) + value for key, value in pairs.items())
