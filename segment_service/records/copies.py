"""Tokens and pins have copies in every master, and pins and revocations in the witnesses too.

Copies merge in any order: a revocation wins, and so does the oldest pin.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from segment_service.errors import UnavailableError

from .pins import is_pin_key
from .stored import Value
from .tokens import PREFIX, digest_in, merge_tokens

Slots = dict[str, list[Any]]

_REVOKED = [f"revoked/{digit}" for digit in "0123456789abcdef"]  # by a digest's first digit
_PIN_SLOT = "pin"
PINNED_MS = "pinned_ms"  # when a pin was first copied; readers of a pin never see it


def is_shared(key: str) -> bool:
    return key.startswith(PREFIX) or is_pin_key(key)


def merge(key: str, one: Value | None, other: Value) -> Value:
    """Of two pins that were never copied, `one` wins."""
    if one is None:
        return other
    if is_pin_key(key):
        return min(one, other, key=lambda pin: pin.get(PINNED_MS, math.inf))
    return merge_tokens(one, other)


class Witnesses(Protocol):
    async def read(self, names: Sequence[str], /) -> dict[str, Slots]: ...

    async def update(self, name: str, edit: Callable[[Slots], Slots | None], /) -> bool: ...


class WitnessedRecords:
    """What the witnesses were seen to hold. Nothing is ever taken out of it."""

    def __init__(self, witnesses: Witnesses) -> None:
        self.pins: dict[str, Value] = {}
        self._witnesses = witnesses
        self._entries: dict[str, Slots] = {}  # as last read
        self._revoked: set[str] = set()

    async def read(self, pins: Iterable[str], *, revocations: bool) -> None:
        names = [*pins, *(_REVOKED if revocations else ())]
        entries = await self._witnesses.read(names) if names else {}
        for name in names:
            entry = self._entries[name] = entries.get(name) or {}
            if not is_pin_key(name):
                self._revoked.update(entry)
            elif _PIN_SLOT in entry:
                self.pins[name] = json.loads(entry[_PIN_SLOT][1])

    def applied(self, key: str, value: Value) -> Value:
        """A master's record, corrected by what the witnesses know."""
        if is_pin_key(key):
            return merge(key, self.pins.get(key), value)
        return value | {"revoked": True} if _slot_of(key) in self._revoked else value

    async def write(self, values: dict[str, Value]) -> None:
        """Add the pins and revocations among these that the last read did not show."""
        wanted: dict[str, Slots] = defaultdict(dict)
        for key, value in values.items():
            if is_pin_key(key):
                # The highest list wins in a witness, so the oldest pin gets the highest number.
                wanted[key][_PIN_SLOT] = [-value[PINNED_MS], json.dumps(value, sort_keys=True)]
            elif value.get("revoked"):
                wanted[f"revoked/{_slot_of(key)[:1]}"][_slot_of(key)] = [1]
        for name, slots in wanted.items():
            known = self._entries.get(name, {})
            if _with(slots, known) != known and not await self._witnesses.update(
                name, partial(_with, slots)
            ):
                raise UnavailableError("the witnesses did not confirm a pin or a revocation")


def _slot_of(key: str) -> str:
    return digest_in(key)[:32]


def _with(slots: Slots, entry: Slots | None) -> Slots:
    entry = entry or {}
    return entry | {slot: max(value, entry.get(slot, value)) for slot, value in slots.items()}
