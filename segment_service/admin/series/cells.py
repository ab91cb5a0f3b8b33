"""Dates, counts and voids as other systems and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

from segment_service.core.series.inputs import checked_text, parse_day
from segment_service.core.series.rules import Rules
from segment_service.core.spreadsheet import unguarded
from segment_service.core.times import unix_ms_of
from segment_service.errors import BadInputError

DATE_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}
FLAGGED = "Void in the imported file"

_TIME = re.compile(
    r"(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AP]M)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$", re.I
)
_ONE_MEANING = ("%Y %m %d", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y")
_YES = "y yes t true 1 x j ja oui si sí wahr vrai verdadero 是"
_NO = "n no f false 0 - -- n/a none nein nee non falsch faux falso 否"
_FLAGS = dict.fromkeys(_YES.split(), FLAGGED) | dict.fromkeys(_NO.split())


def read_days(text: str, rules: Rules, order: str | None) -> set[date]:
    """Every day that the text can mean."""
    time = _TIME.search(text)
    days = set(_days(text[: time.start()] if time else text, order))
    if time and time[1]:  # a moment may fall on another day in the series' zone
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
            days.add(rules.today(unix_ms_of(moment)))
    return days


@lru_cache(1024)
def _days(text: str, order: str | None) -> tuple[date, ...]:
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,\s年月日]+", " ", text).split()
    if re.fullmatch("20[0-9]{6}", text):
        words = [text[:4], text[4:6], text[6:]]
    if order:
        forms = [f"{DATE_ORDERS[order]} {year}" for year in ("%Y", "%y")] + ["%d %b %y"]
    elif "." in text:  # nobody puts the month first with dots
        forms = ["%d %m %Y"]
    else:
        forms = [f"{each} %Y" for each in DATE_ORDERS.values()]
    days = set()
    for form in (*_ONE_MEANING, *forms):
        with suppress(ValueError):
            days.add(datetime.strptime(" ".join(words), form).date())
    if not days:
        raise BadInputError(
            f"the date {text[:40]!r} is not a real day, or not clear. Write it as 2026-04-01. For a"
            " year of two digits, pass --date-order dmy or mdy"
        )
    return tuple(parse_day(str(day)) for day in days)


def whole(text: str) -> str:
    """Without the decimals that a spreadsheet gives a whole number. It keeps 15 digits."""
    found = re.fullmatch("([0-9]{1,15})[.,]00?", text)
    return found[1] if found else text


def read_count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", digits := whole(text)):
        raise BadInputError(f"n is {text[:40]!r}. Write a whole number in plain digits")
    return int(digits)


def read_void(cell: str, has_time: bool) -> str | None:
    """The reason, or None. With a void's time beside it, even `N` is a reason."""
    if not has_time and (flag := cell.strip().lower()) in _FLAGS:
        return _FLAGS[flag]
    return checked_text("reason", unguarded(cell).replace("\r\n", "\n"))
