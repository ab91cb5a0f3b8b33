"""An import's file, checked against itself and put in order, in a temporary database on disk."""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import pairwise
from typing import Any, Self

from segment_service.core.series.periods import day_of
from segment_service.core.series.rules import Rules
from segment_service.errors import BadInputError, ConfigError
from segment_service.stores.series import CounterId, Entry, EntryId

from .csvfile import FileLine

CHUNK = 500  # lines in one call of the store

_FIELDS = (*Entry._fields, "line", "number")
_TABLES = f"""
    CREATE TABLE entry ({", ".join(_FIELDS)}, PRIMARY KEY (scope, period, n)) WITHOUT ROWID;
    CREATE TABLE counter (period, scope, highest, PRIMARY KEY (period, scope)) WITHOUT ROWID;
"""
_INTO_ENTRY = f"INTO entry VALUES ({', '.join('?' * len(_FIELDS))})"
_RAISE = (
    "INSERT INTO counter VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET highest = max(highest, ?3)"
)


class Staged:
    def __init__(self) -> None:
        self.repeated = 0  # lines that give a number again, as a row for each item does
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_TABLES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._database.close()

    def load(self, lines: Iterable[FileLine], rules: Rules, today: date) -> None:
        latest = rules.latest_period(today)
        try:
            for each in lines:
                if (entry := each.entry).period > latest:
                    ahead = f"{day_of(entry.day)}, is more than one {rules.periods.reset} ahead"
                    raise BadInputError(f"line {each.line}: its date, {ahead}")
                self._database.execute(_RAISE, (*entry.counter, entry.n))
                if rules.ledger and (each.number or entry.key or entry.void):
                    self._add(each)
            self._check_keys()
        except sqlite3.OperationalError as error:
            text = f"the file cannot be sorted in a temporary file: {error}"
            raise ConfigError(text, hint="TMPDIR names the directory") from None

    def _add(self, new: FileLine) -> None:
        if self._database.execute(f"INSERT OR IGNORE {_INTO_ENTRY}", _row(new)).rowcount:
            return
        old = self.get(new.entry.id)
        assert old
        if cause := _difference(old, new):
            raise BadInputError(f"line {new.line}: line {old.line} {cause}")
        self.repeated += 1
        kept, other = (new, old) if new.entry.void and not old.entry.void else (old, new)
        if other.entry.dated:
            kept = kept._replace(entry=kept.entry._replace(day=other.entry.day, dated=True))
        self._database.execute(f"REPLACE {_INTO_ENTRY}", _row(kept))

    def _check_keys(self) -> None:
        """The numbers of one key must follow each other, as those of one draw do."""
        query = "SELECT scope, key, period, n, line FROM entry WHERE key > '' ORDER BY 1, 2, 3, 4"
        for one, other in pairwise(self._database.execute(query)):
            if one[:2] == other[:2] and (one[2], one[3] + 1) != other[2:4]:
                raise BadInputError(f"line {other[4]}: line {one[4]} gives its key another number")

    def get(self, id: EntryId) -> FileLine | None:
        query = "SELECT * FROM entry WHERE scope = ? AND period = ? AND n = ?"
        row = self._database.execute(query, id).fetchone()
        return _line(row) if row else None

    def entries(self) -> Iterator[list[FileLine]]:
        """In order. No chunk parts a key's entries, since the witnesses take those together."""
        chunk: list[FileLine] = []
        for row in self._database.execute("SELECT * FROM entry ORDER BY scope, period, n"):
            each, last = _line(row), chunk[-1].entry if chunk else None
            if last and last.key and (last.scope, last.key) == (each.entry.scope, each.entry.key):
                each = each._replace(entry=each.entry._replace(part=last.part + 1))
            elif len(chunk) >= CHUNK:
                yield chunk
                chunk = []
            chunk.append(each)
        if chunk:
            yield chunk

    def counters(self) -> Iterator[dict[CounterId, int]]:
        """Each one's highest count."""
        rows = self._database.execute("SELECT * FROM counter")
        while some := rows.fetchmany(CHUNK):
            yield {CounterId(period, scope): highest for period, scope, highest in some}

    def entries_from(self, counter: CounterId, n: int) -> int:
        query = "SELECT count(*) FROM entry WHERE period = ? AND scope = ? AND n >= ?"
        return int(self._database.execute(query, (*counter, n)).fetchone()[0])


def _difference(old: FileLine, new: FileLine) -> str | None:
    if old.number and new.number and old.number != new.number:
        return (
            f"has {old.number!r}, and this one {new.number!r}. They have the same count, and a"
            " counter gives each count once. Should the series have a reset?"
        )
    if old.entry.key != new.entry.key:
        return "gives its number another key"
    if old.entry.dated and new.entry.dated and old.entry.day != new.entry.day:
        return "gives its number another date"
    return None


def _row(each: FileLine) -> tuple[object, ...]:
    return (*each.entry, each.line, each.number)


def _line(row: tuple[Any, ...]) -> FileLine:
    entry = Entry._make(row[:-2])
    return FileLine(row[-2], entry._replace(dated=bool(entry.dated)), row[-1])
