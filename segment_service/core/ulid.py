"""ULIDs that increase. Time and entropy are arguments."""

from segment_service.core.alphabet import BASE32

_LOW = 32**4


def next_ulids(last: int, unix_ms: int, entropy: int, count: int) -> range:
    """`count` ULIDs above `last`, as numbers. `entropy` is 80 random bits.

    Within a millisecond, and while the clock is behind, they count on from `last`.
    """
    first = unix_ms << 80 | entropy if unix_ms > last >> 80 else last + 1
    return range(first, first + count)


def ulid_texts(numbers: range) -> list[str]:
    texts: list[str] = []
    start = numbers.start
    # Neighbours differ only in their last characters.
    while start < numbers.stop:
        high, low = divmod(start, _LOW)
        run = min(numbers.stop - start, _LOW - low)
        prefix = BASE32.encode(high, 22)
        texts += [prefix + BASE32.encode(tail, 4) for tail in range(low, low + run)]
        start += run
    return texts
