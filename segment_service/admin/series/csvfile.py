"""Reading a series from CSV. Each line is a ledger's entry, or a counter's last number."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from typing import NamedTuple

from segment_service.admin.delimited import NULLS, Lines, likeliest_header, read_records
from segment_service.core.series.inputs import bare_key, checked_text
from segment_service.core.series.periods import FIRST_DAY, day_number
from segment_service.core.series.reading import COLUMNS, COUNTER_COLUMNS
from segment_service.core.series.rules import Rules
from segment_service.core.series.template import Parsed
from segment_service.core.spreadsheet import unguarded
from segment_service.core.times import parse_time
from segment_service.errors import BadInputError
from segment_service.stores.series import Entry

from .cells import read_count, read_days, read_void, whole

_UNFIT_SHOWN = 10


class FileLine(NamedTuple):
    line: int
    entry: Entry  # its time is 0 if the file has none
    number: str | None  # as the file gives it


@dataclass(frozen=True)
class FileOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # ours -> the file's, or "" for none
    scope: str = ""
    skip_unfit: bool = False
    date_order: str | None = None


class _UnfitError(BadInputError):
    """The line has no number of this series."""


class SeriesFile:
    def __init__(self, lines: Lines, rules: Rules, options: FileOptions) -> None:
        self.unused: list[str] = []  # these three are known once the file has been read
        self.unfit = 0
        self.first_unfit: list[int] = []
        self._lines, self._rules, self._options = lines, rules, options
        self._wanted = {ours: _name(options.columns.get(ours, ours)) for ours in COLUMNS}
        named = {_name(each) for each in options.columns.values()}
        for ours in named & set(COLUMNS) - set(options.columns):  # it now means something else
            self._wanted[ours] = ""

    def __iter__(self) -> Iterator[FileLine]:
        records = read_records(self._lines, self._is_header)
        line, header = next(records, (0, []))
        if not header:
            raise self._no_header()
        names, fitting = list(map(_name, header)), 0
        try:
            places = self._places(header, names)
        except BadInputError as error:
            raise BadInputError(f"line {line}: {error}") from None
        for line, cells in records:
            if _name(cells[0]) == names[0] and list(map(_name, cells)) == names:
                continue  # two exports may follow each other
            try:
                yield self._read_line(line, _cells(names, places, cells))
                fitting += 1
            except _UnfitError as error:
                if not self._options.skip_unfit:
                    advice = "--skip-unfit passes over such lines"
                    raise BadInputError(f"line {line}: {error}. {advice}") from None
                self.unfit += 1
                self.first_unfit += [line] * (self.unfit <= _UNFIT_SHOWN)
            except BadInputError as error:
                raise BadInputError(f"line {line}: {error}") from None
        if self.unfit and not fitting:
            raise BadInputError(f"no line has a number of the format {self._rules.template.text!r}")

    # The header

    def _is_header(self, cells: list[str]) -> bool:
        return bool({self._wanted["number"], self._wanted["n"]} - {""} & set(map(_name, cells)))

    def _no_header(self) -> BadInputError:
        line, cells = likeliest_header(self._lines)
        asked = self._options.columns.get("number")
        text = f"no header line has the column {asked!r}" if asked else "no header line was found"
        if not cells:
            return BadInputError(f"{text}. It needs the column number, or n")
        guess = next((each for each in cells if "number" in each.lower() or "#" in each), "NAME")
        return BadInputError(
            f"{text}. It needs the column number, or n. Line {line} has {_listed(cells)}: say"
            f' which holds the numbers, as in --column number="{guess[:40]}"'
        )

    def _places(self, header: list[str], names: list[str]) -> dict[str, int]:
        """Where each of our columns is."""
        options, places = self._options, {}
        for ours, name in self._wanted.items():
            if name and names.count(name) > 1:
                raise BadInputError(f"column {name!r} is repeated")
            if name and name in names:
                places[ours] = names.index(name)
            elif name and ours in options.columns:
                raise BadInputError(f"there is no column {name!r}. It has {_listed(header)}")
        others = [at for at, name in enumerate(names) if name and at not in places.values()]
        self.unused = [names[at] for at in others]
        absent = [ours for ours in COLUMNS[:7] if ours not in (*places, *options.columns)]
        for name in self.unused:  # a mistyped `scope` must not pass for another system's column
            for meant in get_close_matches(name, absent, 1, 0.8):
                raise BadInputError(
                    f"column {name!r} is unknown, and close to {meant!r}. Pass --column"
                    f' {meant}="{name}" to use it, or --column {meant}= to leave it out'
                )
        shows_scope = self._rules.template.has_scope and "number" in places
        if self._rules.needs_scope and not (shows_scope or options.scope or "scope" in places):
            raise BadInputError(
                f"a scope is needed, and it has only {_listed(header)}. Name its column with"
                " --column scope=NAME, or pass --scope for the whole file"
            )
        return places

    # A line

    def _read_line(self, line: int, cells: dict[str, str]) -> FileLine:
        rules, given = self._rules, self._options.scope
        void = cells.pop("void", "")
        cells = {name: unguarded(cell.strip()) for name, cell in cells.items()}
        number, parsed = self._number_in(cells)
        scope = cells.get("scope", given)
        if given and rules.checked_scope(scope) != rules.checked_scope(given):
            raise BadInputError(f"its scope is {scope[:70]!r}, and --scope is {given!r}")
        if number and parsed:
            scope, n, digits = rules.scope_of(number, parsed, scope), parsed.n, parsed.digits
        else:
            scope, n, digits = rules.checked_scope(scope), read_count(cells["n"]), rules.digits
        day = self._day_in(cells, scope, number, parsed)
        if n > rules.highest(scope):
            raise BadInputError(f"the count {n} does not fit the padding or the limits")

        key = checked_text("key", cells["key"]) if "key" in cells else None
        key = key if key is None or rules.quoted_keys else bare_key(key)
        reason = read_void(void, "void_time" in cells) if void else None
        if (key or reason) and not rules.ledger:
            raise BadInputError("it has a key or a void, but the series keeps no ledger")
        time_ms, void_ms = (_time_in(cells, name) for name in ("time", "void_time"))
        written = day or (parsed.day if parsed else FIRST_DAY)
        place = scope, rules.periods.of(written), n
        entry = Entry(*place, key, 0, day_number(written), bool(day), time_ms, reason, digits)
        if reason:
            by = checked_text("reason", cells["void_by"]) if "void_by" in cells else None
            entry = entry._replace(void_ms=void_ms, void_by=by)
        return FileLine(line, entry, number)

    def _number_in(self, cells: dict[str, str]) -> tuple[str | None, Parsed | None]:
        if (number := cells.get("number")) is None:
            if "n" not in cells:
                raise _UnfitError("it has neither a number nor n")
            return None, None
        if not set(".,") & set(self._rules.template.text):
            number = whole(number)
        try:
            return number, self._rules.parse(number)
        except BadInputError as error:
            raise _UnfitError(str(error)) from None

    def _day_in(
        self, cells: dict[str, str], scope: str, number: str | None, parsed: Parsed | None
    ) -> date | None:
        rules, text = self._rules, cells.get("date")
        days = read_days(text, rules, self._options.date_order) if text else set()
        if parsed:
            n, shown = read_count(cells["n"]) if "n" in cells else parsed.n, parsed.scope or scope
            days = {day for day in days if rules.render(shown, day, n, parsed.digits) == number}
            if n != parsed.n or (text and not days):
                raise BadInputError(f"{number!r} does not agree with the date or the n beside it")
        elif not days and rules.periods.reset != "never":
            raise BadInputError(f"n needs a date, to tell its {rules.periods.reset}")
        if len(days) > 1:
            raise BadInputError(
                f"the date {text!r} can be {' or '.join(map(str, sorted(days)))}. Pass"
                " --date-order dmy or mdy, or write the day alone as 2026-04-01"
            )
        return next(iter(days), None)


def _name(cell: str) -> str:
    return " ".join(cell.replace("\ufeff", "").lower().split())


def _listed(header: list[str]) -> str:
    return "the columns " + ", ".join(repr(each.strip()[:40]) for each in header[:60] if each)


def _cells(names: list[str], places: dict[str, int], cells: list[str]) -> dict[str, str]:
    """Those of our columns that are filled in."""
    if any(cell.strip() for at, cell in enumerate(cells) if at >= len(names) or not names[at]):
        raise BadInputError("a cell has no column. Quote text that holds the separator")
    if any(at >= len(cells) for name, at in places.items() if name in (*COUNTER_COLUMNS, "key")):
        # A total under the table is no number, but a line that was cut off may hold half of one.
        error = _UnfitError if len(cells) == 1 and " " in cells[0] else BadInputError
        raise error(f"it has {len(cells)} cells, and the header has {len(names)}")
    found = {name: cells[at] for name, at in places.items() if at < len(cells)}
    return {name: cell for name, cell in found.items() if cell.strip() not in ("", *NULLS)}


def _time_in(cells: dict[str, str], name: str) -> int:
    try:
        return parse_time(cells[name]) if name in cells else 0
    except BadInputError as error:
        raise BadInputError(f"{error}. Or leave it out, with --column {name}=") from None
