"""How many IDs to load next, so that a segment lasts the runway at the measured rate."""

GROWTH = 8


class Pace:
    __slots__ = ("_issued", "_runway", "_since", "_size", "rate")

    def __init__(self, runway: float) -> None:
        self._runway = runway
        self._since: float | None = None
        self._issued = 0
        self._size = 0
        self.rate = 0.0  # IDs a second between the last two loads

    def next_size(self, now: float, issued: int, least: int, most: int) -> int:
        """Call once for each segment, with the count of all IDs issued so far.

        The size grows at most GROWTH times and shrinks at most by half, so that one burst or one
        pause does not decide it. `least` beats `most`.
        """
        wanted = 0
        if self._since is not None:
            self.rate = (issued - self._issued) / max(now - self._since, 1e-6)
            if self._runway:
                wanted = max(int(self.rate * self._runway), self._size // 2)
        self._since, self._issued = now, issued
        self._size = max(least, min(wanted, self._size * GROWTH, most))
        return self._size
