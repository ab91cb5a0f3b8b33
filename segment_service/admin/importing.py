"""Applying a file of tags: all of it is checked first, and then each store changes atomically."""

from collections.abc import Sequence
from contextlib import suppress

from segment_service.cluster import stripes
from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.errors import BadInputError, ExistsError, UnavailableError
from segment_service.stores.base import Change, Row, State
from segment_service.stores.fields import check_name, check_number

from .saving import Saving
from .table import Table, read_table
from .tagfile import Entry
from .tags import Tags, advanced, check_tag, missing_rows, refuse_twin, striped

_ATTEMPTS = 3  # each reads every tag again


class BadLineError(BadInputError):
    """A line of the file does not fit the stored tags."""


async def import_tags(cluster: Cluster, entries: Sequence[Entry]) -> dict[str, int]:
    """Returns how many rows were created, updated and left unchanged."""
    with Saving("The import") as saving:
        members = (await cluster.connect_all()).members
        try:
            every = await _apply(saving, members, entries)
        except BadLineError as error:
            error.hint = (
                "Mend the line, and import again" if saving.saved else "Nothing was imported"
            )
            raise
    new_tags = {new.biz_tag: None for _, new in every if new.state == State.UNCHECKED}
    with suppress(UnavailableError):  # all is saved, and servers check new rows themselves
        await Tags(cluster).put_in_service(list(new_tags))
    created = sum(old is None for old, _ in every)
    unchanged = sum(old == new for old, new in every)
    return {"created": created, "updated": len(every) - created - unchanged, "unchanged": unchanged}


async def _apply(
    saving: Saving, members: Sequence[Master], entries: Sequence[Entry]
) -> list[Change]:
    """A write that loses a race changes nothing, and the file is then checked again."""
    made: dict[Master, list[Change]] = {}
    for _ in range(_ATTEMPTS):
        stored = await read_table(members)
        wanted = _plan(members, stored, entries)
        for master in [each for each in members if each not in made]:
            changes = [
                Change(stored.get(tag, {}).get(master), rows[master])
                for tag, rows in wanted.items()
                if master in rows
            ]
            real = [change for change in changes if change.old != change.new]
            if real and not await saving.write(master, real):
                break
            made[master] = changes
        else:
            return [change for changes in made.values() for change in changes]
    raise UnavailableError(
        f"{master.address} keeps refusing the rows: others are changing these tags, "
        "or its table has a rule that they break"
    )


def _plan(members: Sequence[Master], stored: Table, entries: Sequence[Entry]) -> Table:
    wanted: Table = {}
    folded = {name.casefold(): name for name in stored}
    one_source = len({entry.store for entry in entries}) == 1
    for entry in entries:
        try:
            old = stored.get(entry.tag, {})
            if not old:
                check_name(entry.tag)
                refuse_twin(entry.tag, folded)
            rows = wanted.setdefault(entry.tag, {})
            for master, row in _rows(entry, _targets(entry, members, one_source), old).items():
                if master in rows:
                    raise BadInputError(f"tag {entry.tag!r} is listed twice for {master.address}")
                rows[master] = row
            if overlap := stripes.overlap(stripes.current(old | rows)):
                raise BadInputError(overlap.text)
        except (BadInputError, ExistsError) as error:
            raise BadLineError(f"line {entry.line}: {error}") from None
    return wanted


def _targets(entry: Entry, members: Sequence[Master], one_source: bool) -> Sequence[Master]:
    # One store's export may go into one other store: that is how a table moves.
    if not entry.store or (one_source and len(members) == 1):
        return members
    named = [master for master in members if entry.store in (master.address, master.uuid)]
    if not named:
        known = ", ".join(master.address for master in members)
        raise BadInputError(f"its store is none of the masters. Write one of: {known}")
    return named


def _rows(entry: Entry, targets: Sequence[Master], old: dict[Master, Row]) -> dict[Master, Row]:
    fields = dict(entry.fields)
    counter = fields.pop("max_id")
    check_number("max_id", counter, 0)
    stripe = {name: fields.pop(name) for name in ("delta", "remainder") if name in fields}
    if len(targets) > 1 and stripe:
        raise BadInputError("with several masters, a row that gives a stripe must name its store")
    existing = {master: old[master] for master in targets if master in old}
    rows: dict[Master, Row] = {}
    if len(existing) < len(targets):
        blank = Row(entry.tag, counter, 1000)
        rows = striped(blank, targets, stripe.get("delta"), stripe.get("remainder"))
        if existing:  # an earlier import may have reached only some masters
            rows = missing_rows(existing, rows)
        rows = {m: row._replace(term=m.term_name, **fields) for m, row in rows.items()}
        for row in rows.values():
            check_tag(row)
    for master, row in existing.items():
        if row._replace(**stripe) != row:
            raise BadInputError(
                f"tag {entry.tag!r} has {row.stripe} in {master.address}, and an import changes "
                "no stripe. Use `tag restripe`"
            )
        new = row._replace(**fields)
        rows[master] = advanced(new, counter) if counter > row.max_id else new
        if row.state != State.RETIRED:
            check_tag(rows[master], row)
    return rows
