"""ULIDs as text, increasing within a process. They are safe in any thread, and after any fork."""

import secrets
import threading
import time
from collections.abc import Callable

from segment_service.core.alphabet import BASE32
from segment_service.core.kinds import ULID
from segment_service.system.forks import PerProcess

from .contract import StatelessGenerator

_LOW = 32**4
_TAIL = 8  # characters that are random in each ULID, so that none gives its neighbours away
_HEAD_RANDOM_BITS = 80 - 5 * _TAIL
_AS_DIGITS = bytes.maketrans(bytes(range(256)), BASE32.digits.encode() * 8)


def next_heads(last: int, unix_ms: int, entropy: int, count: int) -> range:
    """`count` ULIDs above `last`, as numbers and without their tails.

    Within a millisecond, and while the clock is behind, they count on from `last`.
    """
    is_later = unix_ms > last >> _HEAD_RANDOM_BITS
    first = unix_ms << _HEAD_RANDOM_BITS | entropy if is_later else last + 1
    return range(first, first + count)


def ulid_texts(heads: range) -> list[str]:
    tails = secrets.token_bytes(_TAIL * len(heads)).translate(_AS_DIGITS).decode()
    texts: list[str] = []
    start = heads.start
    # Neighbouring heads differ only in their last characters.
    while start < heads.stop:
        high, low = divmod(start, _LOW)
        run = min(heads.stop - start, _LOW - low)
        prefix = BASE32.encode(high, 22 - _TAIL)
        texts += [prefix + BASE32.encode(end, 4) for end in range(low, low + run)]
        start += run
    return [head + tails[n * _TAIL : (n + 1) * _TAIL] for n, head in enumerate(texts)]


class _Process:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.last_head = 0


_process = PerProcess(_Process)


def make_ulids(count: int, wall: Callable[[], float] = time.time) -> list[str]:
    process = _process.get()
    entropy = secrets.randbits(_HEAD_RANDOM_BITS)
    with process.lock:
        heads = next_heads(process.last_head, int(wall() * 1000), entropy, count)
        process.last_head = heads.stop - 1
    return ulid_texts(heads)


class Ulids(StatelessGenerator):
    kind = ULID

    @staticmethod
    def take_in_thread(name: str, count: int) -> list[str]:
        return make_ulids(count)
