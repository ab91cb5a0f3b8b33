"""Retry delays."""

from random import Random


def backoff(failures: int, cap: float, random: Random, first: float = 0.05) -> float:
    """Seconds to wait after `failures` failures in a row: doubling, capped and jittered."""
    return min(cap, first * 2.0 ** min(failures - 1, 30)) * random.uniform(0.5, 1.0)
