"""A series' `format`: writing a number, and reading one back.

A format is accepted only if its text can be read back in one way. So two numbers that differ in
period, in count or (with `{scope}`) in scope are never written alike.
"""

import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import lru_cache
from string import Formatter
from typing import NamedTuple

from ...errors import BadInputError
from .checks import CHECKS
from .periods import FIRST_DAY, LAST_DAY, Periods, fiscal_year

MAX_DIGITS = 15  # Redis counts in floats, which are exact this far


def _fiscal(day: date, year_starts: int) -> str:
    year = fiscal_year(day, year_starts)
    return f"{year % 100:02}-{(year + 1) % 100:02}"


# Each date field's pattern, and its text for a day and the month in which the year starts.
_DATE_FIELDS: dict[str, tuple[str, Callable[[date, int], str]]] = {
    "YYYY": ("[0-9]{4}", lambda day, _: str(day.year)),
    "YY": ("[0-9]{2}", lambda day, _: f"{day.year % 100:02}"),
    "MM": ("[0-9]{2}", lambda day, _: f"{day.month:02}"),
    "DD": ("[0-9]{2}", lambda day, _: f"{day.day:02}"),
    "GGGG": ("[0-9]{4}", lambda day, _: str(day.isocalendar().year)),
    "WW": ("[0-9]{2}", lambda day, _: f"{day.isocalendar().week:02}"),
    "FY": ("[0-9]{2}-[0-9]{2}", _fiscal),
    "FYSTART": ("[0-9]{4}", lambda day, starts: str(fiscal_year(day, starts))),
    "FYEND": ("[0-9]{4}", lambda day, starts: str(fiscal_year(day, starts) + 1)),
    "FYSTART:2": ("[0-9]{2}", lambda day, starts: _fiscal(day, starts)[:2]),
    "FYEND:2": ("[0-9]{2}", lambda day, starts: _fiscal(day, starts)[3:]),
}
_FISCAL = {field for field in _DATE_FIELDS if field.startswith("FY")}
_FIELDS = ("n", "scope", "check", *_DATE_FIELDS)


class Parsed(NamedTuple):
    scope: str | None  # None if the format has no {scope}
    day: date  # the first day that is written like this
    n: int
    digits: int  # its padding; 0 for none


class Template:
    def __init__(self, text: str, periods: Periods, check: str | None = None) -> None:
        self.text = text
        self._year_starts = periods.year_starts
        self._check = CHECKS[check] if check else None
        self._pieces, self.digits = _split(text)
        fields = [field for _, field in self._pieces if field]
        _refuse_ambiguity(self._pieces, fields, self.digits)
        _refuse_vague_dates(set(fields), periods)
        if ("check" in fields) != bool(check):
            raise BadInputError(
                "{check} in the format and the setting check go together. It is one of "
                + ", ".join(CHECKS)
            )
        if check == "rf" and not re.fullmatch(
            "RF{check}[A-Z0-9]*", re.sub("{(?!check).*?}", "", text)
        ):
            raise BadInputError(
                "an RF reference begins with RF{check}, and then has only digits and capitals"
            )
        self.has_scope = "scope" in fields
        self._date_fields = [field for field in fields if field in _DATE_FIELDS]
        self._pattern = re.compile("".join(map(self._piece_pattern, self._pieces)))
        self._for_day = lru_cache(64)(self._fill_in_day)
        self._first_day = lru_cache(4096)(self._find_first_day)
        self._other_characters = len(self.render("", FIRST_DAY, 1)) - max(self.digits, 1)

    def render(self, scope: str, day: date, n: int) -> str:
        form = self._for_day(day)
        text = form.format(scope, n, "")
        return form.format(scope, n, self._check.compute(text)) if self._check else text

    def highest(self, scope: str, max_length: int | None) -> int:
        """The highest count that fits the padding and `max_length`; -1 if none does."""
        digits = self.digits or MAX_DIGITS
        if max_length is not None:
            room = max_length - self._other_characters - len(scope) * self.has_scope
            if room < max(self.digits, 1):
                return -1
            digits = min(digits, room)
        return int(10**digits) - 1

    def parse(self, number: str) -> Parsed:
        found = self._pattern.fullmatch(number)
        groups = found.groups() if found else ()
        names = [field for _, field in self._pieces if field]
        values = dict(zip(names, groups, strict=False))
        day = found and self._first_day(tuple(values[field] for field in self._date_fields))
        if not day:
            raise BadInputError(f"{number[:80]!r} does not fit the format {self.text!r}")
        parsed = Parsed(values.get("scope"), day, int(values["n"]), self.digits)
        if (right := self.render(parsed.scope or "", day, parsed.n)) != number:
            cause = "has a wrong check digit" if self._check else f"should be written {right!r}"
            raise BadInputError(f"{number[:80]!r} {cause}")
        return parsed

    def _piece_pattern(self, piece: tuple[str, str]) -> str:
        literal, field = piece
        if field in _DATE_FIELDS:
            pattern = _DATE_FIELDS[field][0]
        elif field == "n":
            pattern = f"[0-9]{{{self.digits or f'1,{MAX_DIGITS}'}}}"
        elif field == "check" and self._check:
            pattern = f"[0-9]{{{self._check.width}}}"
        else:
            pattern = ".+"
        return re.escape(literal) + f"({pattern})" * bool(field)

    def _fill_in_day(self, day: date) -> str:
        """A string for `str.format`, which still takes the scope, the count and the check."""
        places = {"": "", "scope": "{0}", "n": f"{{1:0{self.digits or 1}}}", "check": "{2}"}
        places |= dict(zip(self._date_fields, self._date_texts(day), strict=True))
        return "".join(
            literal.replace("{", "{{").replace("}", "}}") + places[field]
            for literal, field in self._pieces
        )

    def _date_texts(self, day: date) -> tuple[str, ...]:
        return tuple(_DATE_FIELDS[field][1](day, self._year_starts) for field in self._date_fields)

    def _find_first_day(self, texts: tuple[str, ...]) -> date | None:
        written = dict(zip(self._date_fields, texts, strict=True))
        year = 2000
        for field, text in written.items():
            if field not in ("MM", "DD", "WW"):
                year = int(text[:2] if field == "FY" else text) - field.startswith("FYEND")
                year = year if len(text) == 4 else 1999 + (year + 1) % 100
        if not FIRST_DAY.year - 1 <= year <= LAST_DAY.year + 1:
            return None
        # An ISO year can begin in the December before, and a fiscal year ends in the next year.
        days = (date(year - 1, 12, 29) + timedelta(offset) for offset in range(740))
        fitting = (day for day in days if FIRST_DAY <= day <= LAST_DAY)
        return next((day for day in fitting if self._date_texts(day) == texts), None)


def with_padding(text: str, digits: int) -> str:
    """The format, with its count padded to so many digits. With 0 it stays as it is."""
    if not digits:
        return text
    fields = {"": "", "n": f"{{n:0{digits}}}"}
    return "".join(
        literal.replace("{", "{{").replace("}", "}}") + fields.get(field, f"{{{field}}}")
        for literal, field in _split(text)[0]
    )


def refuse_new_padding(old: str, new: str) -> None:
    """Raise unless the new format only widens the old one's padding, and so repeats no number."""
    (pieces, before), (new_pieces, after) = _split(old), _split(new)
    if pieces != new_pieces:
        raise BadInputError(
            f"only the padding of {old!r} can change, and {new!r} differs in more",
            hint="For other text or fields, create a series whose numbers look different",
        )
    if not 0 < before <= after:
        raise BadInputError(f"a padding can only widen, and {new!r} does not widen {old!r}")
    if any(field == "scope" for _, field in pieces) and not _is_separated(pieces):
        raise BadInputError(
            f"{old!r} has only digits between {{scope}} and {{n}}, so with a wider padding one"
            " scope could give another's old number",
            hint="Create a series whose numbers look different",
        )


def looks_alike(one: str, other: str) -> bool:
    """Whether two formats differ in no more than their padding."""
    return _split(one)[0] == _split(other)[0]


def _is_separated(pieces: list[tuple[str, str]]) -> bool:
    first, last = (at for at, (_, field) in enumerate(pieces) if field in ("n", "scope"))
    between = pieces[first + 1 : last + 1]
    return any(field == "FY" or re.search("[^0-9]", text) for text, field in between)


def _split(text: str) -> tuple[list[tuple[str, str]], int]:
    """Pairs of literal text and the field after it ("" for none); and the padding, or 0."""
    if not text.isprintable() or text != text.strip():
        raise BadInputError("the format has a control character, or a space at one end")
    try:
        parsed = list(Formatter().parse(text))
    except ValueError:
        raise BadInputError(
            "the format has an unmatched brace: write {{ or }} to print one"
        ) from None
    width, pieces = 0, []
    for literal, field, spec, conversion in parsed:
        written = (field or "") + f"!{conversion}" * bool(conversion) + f":{spec}" * bool(spec)
        is_padding = field == "n" and spec and not conversion
        if field is not None and written not in _FIELDS and not is_padding:
            known = ", ".join(f"{{{each}}}" for each in _FIELDS)
            raise BadInputError(f"the format has no field {{{written}}}: use {known}")
        pieces.append((literal, "n" if is_padding else written))
        if spec and is_padding:
            width = int(spec) if re.fullmatch("0[0-9]{1,2}", spec) else 0
            if not 1 <= width <= MAX_DIGITS:
                raise BadInputError(
                    f"{{n:{spec}}} is no padding: use {{n:01}} to {{n:0{MAX_DIGITS}}}"
                )
    return pieces, width


def _refuse_ambiguity(pieces: list[tuple[str, str]], fields: list[str], width: int) -> None:
    if "n" not in fields:
        raise BadInputError("the format needs the count: add {n}, or {n:06} for six digits")
    for field in ("n", "scope", "check"):
        if fields.count(field) > 1:
            raise BadInputError(f"the format has {{{field}}} twice")
    if "scope" in fields and not width and not _is_separated(pieces):
        raise BadInputError(
            "two scopes could give the same number, as scope 1 with count 11 and scope 11 with"
            " count 1 do: put a separator between {scope} and {n}, or pad it, as in {n:06}"
        )


def _refuse_vague_dates(fields: set[str], periods: Periods) -> None:
    calendar_year, fiscal = bool(fields & {"YYYY", "YY"}), periods.year_starts != 1
    if "WW" in fields and (calendar_year or "GGGG" not in fields):
        raise BadInputError(
            "the ISO week {WW} goes with its own year {GGGG}, not with {YYYY} or {YY}:"
            " 30 December 2024 is in week 01 of 2025"
        )
    if "GGGG" in fields and "WW" not in fields:
        raise BadInputError("{GGGG} is the ISO week's year: add {WW}, or use {YYYY}")
    if (fiscal_years := fields & _FISCAL) and not fiscal:
        raise BadInputError(
            f"{{{min(fiscal_years)}}} needs year_starts, the month from 2 to 12 in which it begins"
        )
    month = (calendar_year or bool(fiscal_years)) and "MM" in fields
    day = month and "DD" in fields
    year = (calendar_year, "{YYYY} or {YY}")
    if fiscal:
        year = month or bool(fiscal_years), "{FY}, {FYSTART} or {FYEND}"
    shown, needed = {
        "never": (True, ""),
        "day": (day, "a year, {MM} and {DD}"),
        "week": (day or "WW" in fields, "{GGGG} and {WW}"),
        "month": (month, "a year and {MM}"),
        "year": year,
    }[periods.reset]
    if not shown:
        raise BadInputError(
            f"the count starts again each {periods.reset}, but the format does not say which"
            f" {periods.reset} it is, so numbers would repeat: it needs {needed}"
        )
