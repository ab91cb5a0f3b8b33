"""A series as CSV. Each line is a ledger's entry, or a counter's last number."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from segment_service.admin.delimited import NULLS, Record, read_records
from segment_service.admin.tagfile import guarded, unguarded
from segment_service.core.series.inputs import bare_key, checked_text, parse_day
from segment_service.core.series.periods import FIRST_DAY, day_number
from segment_service.core.series.rules import Rules
from segment_service.core.times import parse_time
from segment_service.errors import BadInputError
from segment_service.stores.series import Entry

COUNTER_COLUMNS = ("scope", "number", "n", "date")
COLUMNS = (*COUNTER_COLUMNS, "key", "time", "void")
_USERS_TEXT = ("scope", "number", "key", "void")


class FileLine(NamedTuple):
    line: int
    entry: Entry  # its time is 0 if the file has none
    is_entry: bool  # otherwise it only raises its counter


def write_lines(rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> str:
    out = io.StringIO()
    plain = csv.writer(out, lineterminator="\n")
    quoting = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [guarded(row[c] or "") if c in _USERS_TEXT else row[c] for c in columns]
        # Where ; or tab separates, an unquoted one would start a cell, perhaps a formula.
        (quoting if re.search("[;\t\r]", "".join(map(str, cells))) else plain).writerow(cells)
    return out.getvalue()


def read_lines(text: str, rules: Rules) -> tuple[list[FileLine], list[str]]:
    """The lines, and the names of the columns that were not used."""
    records = read_records(text, _is_header) or _one_column(text)
    if not records:
        raise BadInputError("no header line was found. It needs the column number, or n")
    line, names = records[0][0], _names(records[0][1])
    lines = []
    try:
        unused = _unused_columns(names)
        for line, cells in records[1:]:
            if _names(cells) != names:  # two exports may follow each other
                lines.append(_read_line(line, _cells(names, cells), rules))
    except BadInputError as error:
        raise BadInputError(f"line {line}: {error}") from None
    return lines, unused


def _names(cells: list[str]) -> list[str]:
    return [cell.replace("\ufeff", "").strip().lower() for cell in cells]


def _is_header(cells: list[str]) -> bool:
    return bool({"number", "n"} & set(_names(cells)))


def _one_column(text: str) -> list[Record]:
    lines = enumerate(text.splitlines(), 1)
    records = [(number, [line.strip().strip('"')]) for number, line in lines if line.strip()]
    return records if records and _is_header(records[0][1]) else []


def _unused_columns(names: list[str]) -> list[str]:
    """A mistyped `scope` or `key` must not pass for some other system's column."""
    absent = [name for name in COLUMNS if name not in names]
    unused = [name for name in names if name and name not in COLUMNS]
    for name in names:
        if name in COLUMNS and names.count(name) > 1:
            raise BadInputError(f"column {name!r} is repeated")
        if name in unused and (meant := get_close_matches(name, absent, 1, 0.75)):
            raise BadInputError(
                f"column {name!r} is unknown, and close to {meant[0]!r}. Rename it or take it out"
            )
    return unused


def _cells(names: list[str], cells: list[str]) -> dict[str, str]:
    if any(cell.strip() for at, cell in enumerate(cells) if at >= len(names) or not names[at]):
        raise BadInputError("a cell has no column. Quote text that holds the separator")
    if any(name in (*COUNTER_COLUMNS, "key") for name in names[len(cells) :]):
        raise BadInputError(f"it has {len(cells)} cells, and the header has {len(names)}")
    return {
        name: unguarded(cell if name == "void" else cell.strip()).replace("\r\n", "\n")
        for name, cell in zip(names, cells, strict=False)
        if name in COLUMNS and cell.strip() not in ("", *NULLS)
    }


def _read_line(line: int, cells: dict[str, str], rules: Rules) -> FileLine:
    scope, number = cells.get("scope", ""), cells.get("number")
    day = parse_day(cells["date"]) if "date" in cells else None
    if "n" in cells and not re.fullmatch("[0-9]{1,18}", cells["n"]):
        raise BadInputError(f"n is {cells['n'][:40]!r}. Write a whole number in plain digits")
    if number is not None:
        scope, (written_scope, first_day, n, digits) = rules.read(number, scope)
        given = int(cells.get("n", n))
        if rules.render(written_scope or scope, day or first_day, given, digits) != number:
            raise BadInputError(f"{number!r} does not agree with the date or the n beside it")
    elif "n" not in cells:
        raise BadInputError("it has neither a number nor n")
    elif day is None and rules.periods.reset != "never":
        raise BadInputError(f"n needs a date, to tell its {rules.periods.reset}")
    else:
        scope, first_day, n = rules.checked_scope(scope), FIRST_DAY, int(cells["n"])
        digits = rules.digits
    if n > rules.highest(scope):
        raise BadInputError(f"the count {n} does not fit the padding or the limits")
    key = checked_text("key", cells["key"]) if "key" in cells else None
    key = key if key is None or rules.quoted_keys else bare_key(key)
    void = checked_text("reason", cells["void"]) if "void" in cells else None
    if void and void.lower() in ("false", "f", "no", "0"):
        raise BadInputError(f"void is {void!r}. Write the reason, or leave it empty if not void")
    if (key or void) and not rules.ledger:
        raise BadInputError("it has a key or a void, but the series keeps no ledger")
    time_ms = parse_time(cells["time"]) if "time" in cells else 0
    period, written = rules.periods.of(day or first_day), day_number(day or first_day)
    entry = Entry(scope, period, n, key, 0, written, day is not None, time_ms, void, digits)
    return FileLine(line, entry, rules.ledger and bool(number or key or void))
