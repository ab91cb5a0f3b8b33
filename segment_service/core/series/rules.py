"""One series' settings, as the rules that follow from them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo
from unicodedata import normalize

from ...errors import BadInputError
from .inputs import checked_text
from .periods import Periods, day_of
from .template import Parsed, Template, with_padding

_RF_LENGTH = 25  # by ISO 11649


class Rules:
    def __init__(
        self,
        format: str,
        *,
        reset: str = "never",
        zone: tzinfo = timezone.utc,
        year_starts: int = 1,
        start: int = 1,
        max_length: int | None = None,
        check: str | None = None,
        ledger: bool = False,
        keep_days: int | None = None,
        per_scope: bool = False,
        last: int | None = None,
        first_format: str | None = None,
        any_scope: bool = False,
        quoted_keys: bool = False,
        spellings: Mapping[str, str] | None = None,
    ) -> None:
        """The last four are from the stored `Definition`, which says what they mean."""
        self.periods = Periods(reset, year_starts)
        self.template = Template(format, self.periods, check)
        first = Template(first_format, self.periods, check) if first_format else self.template
        # By an entry's `digits`, the newest first. A number keeps the text that it was given.
        wider = range(self.template.digits, first.digits, -1)
        self._templates = {n: Template(with_padding(format, n), self.periods, check) for n in wider}
        self._templates[0] = first
        self.digits = next(iter(self._templates))
        self.needs_scope = self.template.has_scope or (per_scope and not any_scope)
        self.quoted_keys = quoted_keys
        self._any_scope, self._spellings, self._last = any_scope, spellings or {}, last
        self.start = start
        self.ledger = ledger
        self._zone = zone
        self._is_rf = check == "rf"
        self._max_length = min(max_length or _RF_LENGTH, _RF_LENGTH) if self._is_rf else max_length
        self._keep_days = keep_days
        self._highest: dict[int, int] = {}  # by the scope's length
        if keep_days is not None and reset == "never":
            raise BadInputError("keep_days drops old periods, so it needs a reset")
        if self.highest("x") < start:
            max_length = self._max_length
            limit = "the padding" if max_length is None else f"the padding and {max_length = }"
            limit = f"{last = }" if last is not None and last < start else limit
            raise BadInputError(f"not even the first number, {start}, fits {limit}")

    def highest(self, scope: str) -> int:
        if len(scope) not in self._highest:
            fitting = self.template.highest(scope, self._max_length)
            self._highest[len(scope)] = fitting if self._last is None else min(fitting, self._last)
        return self._highest[len(scope)]

    def render(self, scope: str, day: date, n: int, digits: int) -> str:
        """An entry's number. Its padding is unknown here only if a rewind took a `series set`."""
        return self._templates.get(digits, self.template).render(scope, day, n)

    def today(self, now_ms: int) -> date:
        return datetime.fromtimestamp(now_ms // 1000, self._zone).date()

    def latest_period(self, today: date) -> int:
        """The last period that a date may lie in. This bounds what a rewind has to skip."""
        return self.periods.after(self.periods.of(today))

    def oldest_period(self, today: date) -> int:
        """The first period that `keep_days` keeps."""
        return 0 if self._keep_days is None else self.periods.of(today - timedelta(self._keep_days))

    def why_not_on(self, day: date, today: date, closed_before: int = 0) -> BadInputError | None:
        """Why no number can have this date."""
        period = self.periods.of(day)
        if day > today and period > self.latest_period(today):
            return BadInputError(
                f"the date {day} is more than one {self.periods.reset} ahead:"
                f" today is {today} in the series' time zone"
            )
        if period < (oldest := max(closed_before, self.oldest_period(today))):
            return BadInputError(
                f"the date {day} is in a closed period: keep_days has closed all before"
                f" {day_of(oldest)}"
            )
        return None

    def checked_scope(self, scope: str) -> str:
        """As it is stored. No scope is the scope ""."""
        if not scope:
            if not self.needs_scope:
                return ""
            shown = f"the format is {self.template.text!r}"
            cause = shown if self.template.has_scope else "per_scope is set"
            raise BadInputError(f"a scope is needed, since {cause}")
        if not (self.needs_scope or self._any_scope):
            raise BadInputError(
                f"this series takes no scope: {self.template.text!r} does not show one, so two"
                " scopes would give the same numbers",
                hint="Leave it out, or create a series with {scope} or with per_scope",
            )
        if self._is_rf and self.template.has_scope and not re.fullmatch("[A-Z0-9]+", scope):
            raise BadInputError(f"an RF reference has only digits and capitals, not {scope[:70]!r}")
        if checked_text("scope", scope).isascii():
            return scope
        # An accent can be typed in two ways that look alike, and must not make two counters.
        composed = checked_text("scope", normalize("NFC", scope))
        return self._spellings.get(scope) or self._spellings.get(composed, composed)

    def read(self, number: str, scope: str) -> tuple[str, Parsed]:
        """The scope of a number, which its own text may give, and its parts."""
        parsed = self.parse(number)
        return self.scope_of(number, parsed, scope), parsed

    def scope_of(self, number: str, parsed: Parsed, scope: str) -> str:
        own = self.checked_scope(parsed.scope or scope)
        if scope and self.checked_scope(scope) != own:
            raise BadInputError(f"{number!r} is of the scope {parsed.scope!r}, not {scope[:70]!r}")
        return own

    def parse(self, number: str) -> Parsed:
        checked_text("number", number)
        for digits, template in self._templates.items():
            with suppress(BadInputError):
                return template.parse(number)._replace(digits=digits)
        return self.template.parse(number)

    def checked_key(self, key: str | None) -> str | None:
        if self.ledger == (key is None):
            raise self.key_error()
        return None if key is None else checked_text("key", key)

    def key_error(self) -> BadInputError:
        if self.ledger:
            return BadInputError(
                "this series has a ledger, so each draw needs a key",
                hint="POST with an Idempotency-Key header, or pass key= in the SDK",
            )
        return BadInputError(
            "this series has no ledger, so a key would not make a retry safe",
            hint="Leave the key out, or add a ledger with `series set --ledger`",
        )
