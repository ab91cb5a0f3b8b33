"""A group of requests as one draw, and that draw's result as each request's numbers."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from segment_service.core.series.periods import day_number
from segment_service.errors import BadInputError
from segment_service.stores.series import Draw, Drawn, Line, Posting

from .head import CheckedHead

_QUARTER_HOUR_MS = 900_000  # every zone's date changes on a multiple of this


@dataclass(slots=True, eq=False)
class Request:
    scope: str
    asked_day: date | None
    count: int
    key: str  # "" without a ledger
    deadline: float
    reply: asyncio.Future[list[str]]
    sent_key: str  # the same, but with any quotes
    day: date = date.min  # these two follow from the store's clock
    counter: tuple[int, str] = (0, "")  # equal to a `CounterId`, and quicker to make


def set_dates(
    group: list[Request], known: CheckedHead, now_ms: int
) -> dict[Request, BadInputError]:
    """Give each request its day and its counter. Returns those whose day is not allowed."""
    rules, errors = known.rules, {}
    today = rules.today(now_ms)
    present, is_open = rules.periods.of(today), known.why_not_on(today, today) is None
    for request in group:
        request.day = day = request.asked_day or today
        request.counter = present if day is today else rules.periods.of(day), request.scope
        if not (day is today and is_open) and (error := known.why_not_on(day, today)):
            errors[request] = error
    return errors


def plan(group: list[Request], known: CheckedHead, now_ms: int) -> Draw:
    added: dict[tuple[int, str], int] = {}
    for request in group:
        added[request.counter] = added.get(request.counter, 0) + request.count
    lines = [
        Line(period, scope, count, known.room(period, scope))
        for (period, scope), count in added.items()
    ]
    postings = list(_postings(group, known, lines)) if known.rules.ledger else []
    # A ledger's total counts its entries. Otherwise a smaller total means a shorter skip.
    weight = len(postings) or max(added.values())
    start = now_ms - now_ms % _QUARTER_HOUR_MS
    return Draw(lines, postings, weight, range(start, start + _QUARTER_HOUR_MS), known.rules.digits)


def numbers(group: list[Request], known: CheckedHead, draw: Draw, drawn: Drawn) -> list[list[str]]:
    """For each request. Those that share a counter get its numbers in their own order."""
    render, texts = known.rules.template.render, []
    following = _first_counts(known, draw.lines, drawn.used)
    for request in group:
        scope, day, count = request.scope, request.day, request.count
        first = following[request.counter]
        following[request.counter] = first + count
        if count == 1:  # a comprehension would cost as much as the rendering
            texts.append([render(scope, day, first)])
        else:
            texts.append([render(scope, day, first + part) for part in range(count)])
    return texts


def _postings(group: list[Request], known: CheckedHead, lines: list[Line]) -> Iterator[Posting]:
    places = {line[:2]: at for at, line in enumerate(lines)}
    shifts = _first_counts(known, lines, [0] * len(lines))  # the store adds each counter
    for request in group:
        counter, day = request.counter, day_number(request.day)
        for part in range(request.count):
            yield Posting(places[counter], shifts[counter] + part, request.key, part, day)
        shifts[counter] += request.count


def _first_counts(
    known: CheckedHead, lines: Sequence[Line], used: list[int]
) -> dict[tuple[int, str], int]:
    """The first count that each line gives, if the draw leaves its counter at `used`."""
    firsts = {period: known.first(period) for period in {line.period for line in lines}}
    return {
        (period, scope): firsts[period] + end - added
        for (period, scope, added, _, _), end in zip(lines, used, strict=True)
    }
