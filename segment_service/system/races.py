"""Trying again after a lost compare-and-set, but not for ever."""

from ..errors import UnavailableError

_MOST_TRIES = 50  # each lost race is another node's progress, so this many are a fault


class Races:
    """Call `count_try` at the top of a loop that ends on success."""

    def __init__(self, contested: str, hint: str = "Try again") -> None:
        self._contested, self._hint = contested, hint
        self._tries = 0

    def count_try(self) -> None:
        self._tries += 1
        if self._tries > _MOST_TRIES:
            raise UnavailableError(f"others keep changing {self._contested}", hint=self._hint)
