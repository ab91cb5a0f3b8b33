"""Stripes, and the IDs that a reserved span of a counter holds."""

from math import gcd
from typing import NamedTuple

MAX_ID = 2**63 - 1
MAX_BATCH = 100_000
MAX_LEASE = 10_000_000


class Stripe(NamedTuple):
    """One master's share of the numbers: those with `id % delta == remainder`."""

    delta: int
    remainder: int

    def ids(self, old: int, new: int) -> range:
        """The IDs of a reservation that moved the counter from `old` to `new`."""
        return range(old + (self.remainder - old) % self.delta, new, self.delta)

    def meets(self, other: "Stripe") -> bool:
        return (self.remainder - other.remainder) % gcd(self.delta, other.delta) == 0

    def __str__(self) -> str:
        return f"delta {self.delta}, remainder {self.remainder}"
