"""A series for `memory://`. With no settings, a number is `NAME-SCOPE-COUNT`."""

import time
from collections.abc import Callable
from datetime import date
from itertools import groupby
from typing import Any

from ..core.series.inputs import bare_key, parse_day
from ..core.series.periods import day_of
from ..core.series.reading import Query, after_counter
from ..core.series.rules import Rules
from ..core.times import format_time
from ..errors import BadInputError, ConflictError, ExhaustedError, UnknownTagError, VoidError

Row = dict[str, Any]  # as a server's JSON
Count = Callable[[object, int, int], range]  # takes from a counter so many, from at least there


class MemorySeries:
    def __init__(self, name: str, rules: Rules | None, count: Count, start: int) -> None:
        self._name, self._rules, self._count = name, rules, count
        self._start = rules.start if rules else start
        self._drawn: list[Row] = []  # those with a key are the ledger
        self._by_key: dict[tuple[str, str], list[Row]] = {}

    def draw(self, count: int, scope: str, day: str, key: str | None) -> list[str]:
        scope = self._scope(scope)
        key = self._rules.checked_key(key) if self._rules else key
        if not (rows := self._by_key.get((scope, bare_key(key or "")))):
            rows = self._take(count, scope, day)
            self._drawn += rows
            for row in rows if key else ():
                row["key"] = bare_key(key or "")
                self._by_key[scope, row["key"]] = rows
        for row in (row for row in rows if row["void"]):
            raise VoidError(f"the key {key!r} already has {row['number']!r}, which is void")
        if len(rows) != count or day not in ("", rows[0]["date"]):
            raise ConflictError(f"the key {key!r} was used with another date or count")
        return [row["number"] for row in rows]

    def next(self, scope: str, day: str) -> str:
        return str(self._take(0, self._scope(scope), day)[0]["number"])

    def void(self, scope: str, number: str, reason: str) -> None:
        if not (rows := self.entries(Query(scope, number), None)):
            raise UnknownTagError(f"series {self._name!r} has not issued {number!r} to a key")
        if not rows[0]["void"]:
            rows[0].update(void=reason, void_time=format_time(_now_ms()))

    def entries(self, query: Query, after: tuple[str, str] | None) -> list[Row]:
        """`after` is a scope and a number."""
        rules = self._rules
        if rules and not rules.ledger:
            raise BadInputError(f"series {self._name!r} keeps no ledger, so it has no entries")
        if rules and query.number:
            rules.read(query.number, query.scope)
        elif query.key:
            self._scope(query.scope)
        rows = [
            row
            for row in self._within(query)
            if row["key"]
            and query.number in ("", row["number"])
            and bare_key(query.key) in ("", row["key"])
            and query.void in (None, bool(row["void"]))
        ]
        places = [(row["scope"], row["number"]) for row in rows]
        return rows[places.index(after) + 1 :] if after in places else rows

    def summary(self, query: Query, after: str) -> list[Row]:
        found = []
        for (scope, period), group in groupby(self._within(query), lambda row: _place(row)[:2]):
            rows = list(group)
            void = sum(bool(row["void"]) for row in rows)
            ends = {"first": rows[0]["number"], "last": rows[-1]["number"]}
            counts = {"issued": len(rows) - void, "void": void, "skipped": 0}
            found.append({"scope": scope, "period": period or None, **ends, **counts})
        places = list(map(after_counter, found))
        return found[places.index(after) + 1 :] if after else found

    def _scope(self, scope: str) -> str:
        return self._rules.checked_scope(scope) if self._rules else scope

    def _within(self, query: Query) -> list[Row]:
        scope, start, end = query.scope and self._scope(query.scope), query.start, query.end
        rows = (row for row in self._drawn if str(start) <= row["date"] <= str(end))
        return sorted((row for row in rows if scope in ("", row["scope"])), key=_place)

    def _take(self, count: int, scope: str, asked: str) -> list[Row]:
        """With a count of 0, the row that would come next."""
        rules = self._rules
        today = rules.today(_now_ms()) if rules else date.today()
        day = parse_day(asked) if asked else today
        if rules and (error := rules.why_not_on(day, today)):
            raise error
        period = rules.periods.of(day) if rules else 0
        counter = ("series", self._name, rules and rules.template.text, scope, period)
        coming = self._count(counter, 0, self._start).start
        if rules and coming + max(count, 1) - 1 > rules.highest(scope):
            raise ExhaustedError(f"series {self._name!r} would outgrow its padding or limits")
        return [
            dict.fromkeys(("key", "void", "void_time", "void_by"))
            | {"number": self._number(scope, day, n), "scope": scope, "n": n, "date": str(day)}
            | {"time": format_time(_now_ms()), "skipped": 0}
            | {"period": str(day_of(period)) if period else ""}
            for n in self._count(counter, count, self._start) or [coming]
        ]

    def _number(self, scope: str, day: date, n: int) -> str:
        if self._rules:
            return self._rules.template.render(scope, day, n)
        return f"{self._name}-{scope}-{n}" if scope else f"{self._name}-{n}"


def _place(row: Row) -> tuple[str, str, int]:
    return row["scope"], row["period"], row["n"]


def _now_ms() -> int:
    return int(time.time() * 1000)
