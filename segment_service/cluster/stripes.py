"""Which of a tag's rows may be served, judged from all the masters' rows together."""

from collections.abc import Iterable, Mapping
from itertools import combinations

from segment_service.errors import BadInputError, UnavailableError
from segment_service.stores.base import Row, State

from .master import Master

Placed = Mapping[Master, Row]


def current(rows: Placed) -> dict[Master, Row]:
    """The rows that count: not retired, and not from before the latest restripe."""
    latest = max((row.generation for row in rows.values()), default=0)
    return {
        master: row
        for master, row in rows.items()
        if row.state != State.RETIRED and (row.generation == latest or not row.masters)
    }


def overlap(rows: Placed) -> UnavailableError | None:
    for (one, first), (other, second) in combinations(rows.items(), 2):
        if first.stripe.meets(second.stripe):
            return UnavailableError(
                f"the stripes of tag {first.biz_tag!r} overlap: {first.stripe} in {one.address}, "
                f"{second.stripe} in {other.address}",
                hint="Run `tag restripe` with all the masters",
            )
    return None


def live(rows: Placed) -> dict[Master, Row]:
    return {master: row for master, row in current(rows).items() if row.state == State.LIVE}


def unpaused(rows: Placed) -> dict[Master, Row]:
    """Halfway through a restripe, paused rows may overlap, and that is no fault."""
    return {master: row for master, row in current(rows).items() if row.state != State.PAUSED}


def obstacle(rows: Placed) -> UnavailableError | State | None:
    """What in a tag's own rows keeps it from serving: an overlap, or a state with none live."""
    if serving := live(rows):
        return overlap(serving)
    return overlap(unpaused(rows)) or State(next(iter((current(rows) or rows).values())).state)


def outdated(rows: Placed) -> dict[Master, Row]:
    """Rows that a restripe passed by, or a restore brought back. Every node must stop on them."""
    counted = current(rows)
    return {
        master: row._replace(state=State.PAUSED)
        for master, row in rows.items()
        if master not in counted and row.state in (State.LIVE, State.UNCHECKED)
    }


def named(rows: Placed) -> set[str]:
    """The UUIDs of the masters that have served the tag since its latest restripe."""
    return {uuid for row in current(rows).values() for uuid in row.masters.split()}


def approved(rows: Placed) -> dict[Master, Row]:
    """The rows that change if the unchecked ones fit. `rows` must come from every master."""
    counted = current(rows)
    if all(row.state != State.UNCHECKED for row in counted.values()) or overlap(counted):
        return {}
    before = named(rows)
    masters = " ".join(sorted(before | {master.uuid for master in counted}))
    generation = max(row.generation for row in rows.values())
    highest = max(row.max_id for row in rows.values())
    changed = {}
    for master, row in counted.items():
        if row.state == State.UNCHECKED:
            # Below the highest counter, this stripe may have been issued already.
            reused = generation or row.masters or master.uuid in before
            counter = highest if reused else row.max_id
            changed[master] = row._replace(
                state=State.LIVE, masters=masters, generation=generation, max_id=counter
            )
        elif row.state == State.LIVE and row.masters != masters:
            changed[master] = row._replace(masters=masters)
    return changed


def need_no_stripes(tag: str, rows: Iterable[Row], ids: range = range(0)) -> None:
    """Refuse a request for consecutive IDs, unless the tag counts in ones."""
    if ids.step > 1 or any(row.delta > 1 and row.state != State.RETIRED for row in rows):
        raise BadInputError(
            f"tag {tag!r} is striped, so its IDs are not consecutive", hint="Ask for a list of IDs"
        )
