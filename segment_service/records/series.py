"""What a series' head holds besides its total."""

import json
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field

from segment_service.core.series.rules import Rules
from segment_service.core.series.template import with_padding
from segment_service.settings.series import SeriesSettings
from segment_service.stores.base import Records

from .copies import PINNED_MS, Slots
from .pins import PIN_PREFIX, pin_key
from .stored import decode, encode

SERIES_PINS = f"{PIN_PREFIX}series/"  # a pin holds a series' `created`, and is written first


@dataclass(frozen=True)
class Definition:
    """A series' settings. Only those that cannot repeat a number have changed since `created`."""

    created: dict[str, Any]
    digits: int = 0  # a wider padding
    ledger: bool = False  # one was added
    limits: dict[str, int | None] = field(default_factory=dict)
    limits_ms: int = 0  # when they were set

    # What a series of format 2 was used with, and so keeps:
    any_scope: bool = False  # scopes, though it does not ask for them
    quoted_keys: bool = False  # keys that were stored with the quotes of their header
    spellings: dict[str, str] = field(default_factory=dict)  # scopes that are not stored as NFC

    def settings(self) -> SeriesSettings:
        """As they are now."""
        now: dict[str, Any] = {**self.created, **self.limits}
        now["format"] = with_padding(now["format"], self.digits)
        now["ledger"] = now["ledger"] or self.ledger
        return SeriesSettings(**now)

    def rules(self, section: SeriesSettings | None = None) -> Rules:
        """A limit that the server's own settings give wins over the stored one."""
        own = section.limits(only_given=True) if section else {}
        return self.settings().rules(
            **own,
            first_format=self.created["format"],
            any_scope=self.any_scope,
            quoted_keys=self.quoted_keys,
            spellings=self.spellings,
        )


@dataclass(frozen=True)
class SeriesState:
    definition: Definition | None = None  # None only where format 2 had lost the pin
    term: str = ""  # the one whose loss was last noted here
    measured: bool = True  # whether the total has met a node's marks since
    measured_ms: Annotated[int, Field(alias="epoch")] = 0  # marks from before then are late
    base: int = 0  # the highest total from before then that has been accounted for
    witnessed: bool = False  # a node with no witnesses may not draw
    filled: bool = True  # False while it may lack something that the witnesses hold
    old_totals: bool = False  # it has yet to be compared with what witnesses kept in format 2
    frozen: bool = False  # the home is being moved, or this is a copy of any age

    # What was lost, and has not been made up for:
    missing: int = 0  # so much of the total
    unseen: bool = False  # and perhaps more, which nobody saw
    burst: int = 0  # the most that any node saw the series use in one watch interval
    stated: int = 0  # an operator's figure, from `recover --skip`
    fence_ms: int = 0  # until then, other nodes add what they remember

    halted: bool = False
    imported: bool = False  # of a halted series: whether `series import` has run since
    skips: tuple[tuple[int, int], ...] = ()  # (the last period that it covers, how far)
    closed_before: int = 0  # earlier periods are closed for good

    @classmethod
    def parse(cls, text: str) -> "SeriesState":
        return decode(cls, json.loads(text))

    def text(self) -> str:
        return json.dumps(encode(self))

    @property
    def defined(self) -> Definition:
        assert self.definition
        return self.definition

    @property
    def has_ledger(self) -> bool:
        return self.defined.ledger or self.defined.created["ledger"]

    @property
    def has_loss(self) -> bool:
        return bool(self.missing or self.unseen or self.stated)

    def first(self, period: int) -> int:
        """The count that a counter at 0 gives next."""
        start: int = self.defined.created["start"]
        return start + self.skipped(period)

    def skipped(self, period: int) -> int:
        """A number is `start`, plus this, plus its counter. So a skip reaches every scope."""
        if not self.skips:
            return 0
        return sum(amount for last, amount in self.skips if period <= last)

    def skipping(self, amount: int, last_period: int) -> "SeriesState":
        """With its loss made up for by a skip."""
        skips = {last: each for last, each in self.skips if last >= self.closed_before}
        if amount:
            skips[last_period] = skips.get(last_period, 0) + amount
        mended = replace(self, missing=0, unseen=False, burst=0, stated=0, fence_ms=0)
        return replace(mended, halted=False, imported=False, skips=tuple(sorted(skips.items())))

    def slots(self) -> Slots:
        """What the witnesses keep of it. Every change makes a slot higher."""
        if not (it := self.definition):
            return {}
        slots: Slots = {name: [getattr(it, name)] for name in _RISING}
        slots["created"] = [json.dumps(it.created, sort_keys=True)]
        slots["limits"] = [it.limits_ms, json.dumps(it.limits, sort_keys=True)]
        slots["closed_before"] = [self.closed_before]
        slots |= {f"skip/{last}": [amount] for last, amount in self.skips}
        return slots | {f"spelling/{given}": [stored] for given, stored in it.spellings.items()}

    def with_slots(self, slots: Slots) -> "SeriesState":
        def under(prefix: str) -> dict[str, Any]:
            found = (slot for slot in slots if slot.startswith(prefix))
            return {slot.removeprefix(prefix): slots[slot][0] for slot in found}

        definition = Definition(
            created=json.loads(slots["created"][0]),
            limits_ms=slots["limits"][0],
            limits=json.loads(slots["limits"][1]),
            spellings=under("spelling/"),
            **{name: slots[name][0] for name in _RISING},
        )
        [closed_before], own = slots["closed_before"], dict(self.skips)
        skips = sorted((int(last), amount) for last, amount in under("skip/").items())
        kept = tuple(skip for skip in skips if skip[0] >= closed_before or skip[0] in own)
        return replace(self, definition=definition, closed_before=closed_before, skips=kept)


_RISING = ("digits", "ledger", "any_scope", "quoted_keys")


def definition_in(read: Records, name: str) -> Definition | None:
    """The series as it was created, from a read that includes its pin."""
    if not (pin := read.items.get(pin_key("series", name))):
        return None
    given = {setting: value for setting, value in pin.value.items() if setting != PINNED_MS}
    return Definition(SeriesSettings(**given).pin())
