"""Which of a tag's rows may be served, judged from all the masters' rows together."""

from collections.abc import Mapping
from itertools import combinations

from segment_service.segments.master import Master
from segment_service.stores.base import Row, State

Placed = Mapping[Master, Row]


def current(rows: Placed) -> dict[Master, Row]:
    """The rows that count: not retired, and not from before the latest restripe."""
    latest = max((row.generation for row in rows.values()), default=0)
    return {
        master: row
        for master, row in rows.items()
        if row.state != State.RETIRED and (row.generation == latest or not row.masters)
    }


def overlap(rows: Placed) -> str | None:
    for (one, first), (other, second) in combinations(rows.items(), 2):
        if first.stripe.meets(second.stripe):
            return (
                f"the stripes of tag {first.biz_tag!r} overlap: {first.stripe} in {one.address}, "
                f"{second.stripe} in {other.address}.\nRun `tag restripe` with all the masters"
            )
    return None


def outdated(rows: Placed) -> dict[Master, Row]:
    """Rows that a restripe passed by, or a restore brought back. Every node must stop on them."""
    counted = current(rows)
    return {
        master: row._replace(state=State.PAUSED)
        for master, row in rows.items()
        if master not in counted and row.state in (State.LIVE, State.UNCHECKED)
    }


def approved(rows: Placed, masters: str) -> dict[Master, Row]:
    """The unchecked rows as live ones, if the stripes fit. `rows` must come from every master."""
    counted = current(rows)
    if overlap(counted):
        return {}
    generation = max((row.generation for row in rows.values()), default=0)
    highest = max((row.max_id for row in rows.values()), default=0)
    return {
        master: row._replace(
            state=State.LIVE,
            masters=masters,
            generation=generation,
            # Below the highest counter, any master may have issued under another stripe.
            max_id=highest if generation or row.masters else row.max_id,
        )
        for master, row in counted.items()
        if row.state == State.UNCHECKED
    }
