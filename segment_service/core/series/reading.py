"""What a reader asks of a series, and the CSV that it can get."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from ...errors import BadInputError
from ..spreadsheet import csv_text, guarded
from .inputs import checked_text, parse_day
from .periods import FIRST_DAY, LAST_DAY, day_number
from .rules import Rules

COUNTER_COLUMNS = ("scope", "number", "n", "date")
COLUMNS = (*COUNTER_COLUMNS, "key", "time", "void", "void_time", "void_by")
_USERS_TEXT = ("scope", "number", "key", "void", "void_by")
_VOID = {"": None, "true": True, "false": False}


class Query(NamedTuple):
    """Which entries or counters. An empty field asks for any."""

    scope: str = ""
    number: str = ""
    key: str = ""
    start: date = FIRST_DAY  # documents' dates, both included
    end: date = LAST_DAY
    void: bool | None = None

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> "Query":
        """From the names and texts of an HTTP query."""
        start = parse_day(given["from"]) if given.get("from") else FIRST_DAY
        end = parse_day(given["to"]) if given.get("to") else LAST_DAY
        if end < start:
            raise BadInputError(f"the dates end on {end}, before they start on {start}")
        if (void := given.get("void", "").lower()) not in _VOID:
            raise BadInputError(f"void must be true or false, not {void[:40]!r}")
        scope, number, key = (
            given.get(name, "") and checked_text(name, given[name]) for name in cls._fields[:3]
        )
        return cls(scope, number, key, start, end, _VOID[void])

    @property
    def is_dated(self) -> bool:
        return (self.start, self.end) != (FIRST_DAY, LAST_DAY)

    @property
    def days(self) -> range:
        return range(day_number(self.start), day_number(self.end) + 1)

    def periods(self, rules: Rules) -> range:
        return range(rules.periods.of(self.start), rules.periods.of(self.end) + 1)


def after_counter(row: Mapping[str, Any]) -> str:
    """Where a summary goes on after this row."""
    return f"{row['period'] or ''}/{row['scope']}"


def csv_header(columns: Sequence[str] = COLUMNS) -> str:
    return csv_text([columns])


def csv_rows(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = COLUMNS) -> str:
    return csv_text(
        [guarded(row[name] or "") if name in _USERS_TEXT else row[name] for name in columns]
        for row in rows
    )
