"""Showing, creating and editing a tag in all the masters."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from segment_service.cluster import stripes
from segment_service.cluster.cluster import Cluster, unknown_tag
from segment_service.cluster.master import Master
from segment_service.errors import BadInputError, ExistsError, StoreSetupError, UnavailableError
from segment_service.stores.base import Change, Row, State
from segment_service.stores.fields import check_name, check_number, check_row
from segment_service.system.races import Races
from segment_service.system.tasks import on_each

from .differences import addresses, is_half_created
from .saving import Saving
from .table import describe, read_table

DEFAULT = "default"  # given for one of the `LIMITS`, it makes the tag follow the setting again
LIMITS = {"max_step": (1, 10**15), "rewind_gap": (0, 2**63 - 1)}  # each with its least and most

_REPEATED = ("step", "ceiling", "description", *LIMITS)  # what a repeated create must agree on


def check_tag(row: Row, old: Row | None = None) -> None:
    check_row(row, old)
    for name, (least, most) in LIMITS.items():
        if (value := getattr(row, name)) is not None:
            check_number(name, value, least, most)
    if row.max_step is not None and row.max_step < row.step:
        raise BadInputError(
            f"the step, {row.step}, would be above the tag's max_step, {row.max_step}. "
            "Choose a lower step or a higher max_step"
        )


def as_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Fields of a `Row`, from options in which None means "not given"."""
    return {
        name: None if name in LIMITS and value == DEFAULT else value
        for name, value in given.items()
        if value is not None
    }


def striped(
    row: Row, members: Sequence[Master], delta: int | None, remainder: int | None
) -> dict[Master, Row]:
    """One row for each master, with remainders that count up in the masters' order."""
    delta = len(members) if delta is None else delta
    check_row(row._replace(delta=delta, remainder=remainder or 0))
    if delta < len(members):
        raise BadInputError(
            f"with delta {delta}, the stripes of {len(members)} masters would overlap. "
            f"Choose a delta of {len(members)} or more"
        )
    return {
        master: row._replace(delta=delta, remainder=((remainder or 0) + place) % delta)
        for place, master in enumerate(members)
    }


def missing_rows(stored: stripes.Placed, plan: stripes.Placed) -> dict[Master, Row]:
    """The rows that complete a half-created tag. Empty if `stored` is no part of this plan."""
    used = {row.stripe for row in stored.values()}
    free = [row.stripe for row in plan.values() if row.stripe not in used]
    missing = [master for master in plan if master not in stored]
    if len(free) != len(missing) or not is_half_created(stored, list(plan)):
        return {}
    # The first attempt may have had a higher start, which must hold in every master.
    model = max(stored.values(), key=lambda row: row.max_id)
    return {
        master: plan[master]._replace(
            max_id=max(model.max_id, plan[master].max_id),
            delta=stripe.delta,
            remainder=stripe.remainder,
            **{name: getattr(model, name) for name in (*_REPEATED, "min_id", "disabled")},
        )
        for master, stripe in zip(missing, free, strict=True)
    }


def advanced(row: Row, to: int) -> Row:
    return row._replace(max_id=max(row.max_id, to), min_id=max(row.min_id, to))


def refuse_twin(name: str, folded: dict[str, str]) -> None:
    """`folded` maps each existing name, case-folded, to itself. The new name is added."""
    twin = folded.setdefault(name.casefold(), name)
    if twin != name:
        raise ExistsError(f"tag {name!r} differs only in case from {twin!r}. Choose another name")


async def answering(cluster: Cluster) -> list[Master]:
    """The masters that can be read now; at least one."""
    await cluster.connect_any()
    if masters := [master for master in cluster.roster.members if master.up]:
        return masters
    raise cluster.listed[0].error or UnavailableError("no listed store is a master")


class Tags:
    """Each call returns what `describe` does. A change needs every master to answer."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def show(self, name: str) -> dict[str, Any]:
        masters = await answering(self._cluster)
        if not (rows := (await read_table(masters, [name])).get(name)):
            raise unknown_tag(name)
        return describe(name, rows, masters)

    async def create(
        self, name: str, *, start: int = 1, step: int = 1000, **given: Any
    ) -> dict[str, Any]:
        """`given` are fields of a `Row`. It also completes a create that failed half-way."""
        check_name(name)
        fields = as_fields(given)
        delta, remainder = fields.pop("delta", None), fields.pop("remainder", None)
        row = Row(name, start, step, **fields)
        check_tag(row)
        with Saving(f"Tag {name!r}") as saving:
            members = await self._members(saving, name, partial(_is_as_created, row))
            plan = striped(row, members, delta, remainder)
            watched = all(master.table.scanned for master in members)
            table = await read_table(members, [name] if watched else None)
            if stored := table.get(name, {}):
                plan = _rest_of(stored, plan)
                if behind := [master for master, old in stored.items() if old.max_id < start]:
                    await _edit(saving, behind, name, {}, start)
                saving.saved |= dict.fromkeys(stored)
            else:
                known = (*table, *self._cluster.tags())
                refuse_twin(name, {each.casefold(): each for each in known})
            for master in sorted(plan, key=lambda each: each.uuid):  # a rival loses at the first
                await _insert(saving, master, plan[master])
        try:
            await self.put_in_service([name])
            return await self.show(name)
        except UnavailableError:  # the tag is saved everywhere, and servers check it themselves
            return describe(name, stored | plan)

    async def update(self, name: str, *, to: int | None = None, **given: Any) -> dict[str, Any]:
        """Set the given fields. `to` moves the counter up, and servers drop their IDs below it.

        The result also has `changed`, the arguments that made a difference, and `notes`.
        """
        edits = as_fields(given)
        check_number("to", to or 0, 0)
        with Saving(f"The change to tag {name!r}") as saving:
            members = await self._members(
                saving, name, lambda row: advanced(row._replace(**edits), to or 0) == row
            )
            changes = await _edit(saving, members, name, edits, to or 0)
            created = await _complete(saving, members, {m: new for m, (_, new) in changes.items()})
        try:
            # Inside a server, the change takes hold before the caller hears of it.
            if created:
                await self.put_in_service([name])
            serving = [master for master in members if master.table.scanned]
            await on_each(serving, lambda master: master.table.reread([name]))
            described = await self.show(name)
        except UnavailableError:  # the change is saved everywhere, and the watch will see it
            described = describe(name, {master: new for master, (_, new) in changes.items()})
        outcome = _outcome(list(changes.values()), edits, to)
        if created:
            outcome["notes"] = [f"The tag was missing from {addresses(created)}, and is now there."]
        return described | outcome

    async def _members(
        self, saving: Saving, name: str, holds: Callable[[Row], bool]
    ) -> Sequence[Master]:
        """Every master. If one is down, the error says which an earlier try has changed."""
        cluster = self._cluster
        try:
            return (await cluster.connect_all()).members
        except UnavailableError:
            rows = cluster.rows(name)
            with suppress(UnavailableError):
                up = [master for master in cluster.roster.members if master.up]
                rows |= (await read_table(up, [name])).get(name, {})
            saving.saved |= {master: None for master, row in rows.items() if holds(row)}
            raise

    async def put_in_service(self, names: Sequence[str]) -> None:
        """Check new rows at once, so that a server needs only one master to start on them."""
        await on_each(self._cluster.roster.members, lambda master: master.table.reread(names))
        await self._cluster.verify_stripes()


def _exists(name: str) -> ExistsError:
    return ExistsError(f"tag {name!r} exists already. Change that tag, or choose another name")


def _is_as_created(wanted: Row, row: Row) -> bool:
    alike = all(
        (getattr(row, name) or None) == (getattr(wanted, name) or None) for name in _REPEATED
    )
    return alike and row.max_id >= wanted.max_id


async def _complete(
    saving: Saving, members: Sequence[Master], rows: stripes.Placed
) -> list[Master]:
    """Finish a create that failed half-way. Returns the masters that lacked the tag."""
    if not is_half_created(rows, members):
        return []
    master, held = next(iter(rows.items()))
    remainder = (held.remainder - members.index(master)) % held.delta
    plan = striped(Row(held.biz_tag, held.max_id, held.step), members, held.delta, remainder)
    missing = missing_rows(rows, plan)
    for master in sorted(missing, key=lambda each: each.uuid):
        await _insert(saving, master, missing[master])
    return list(missing)


def _rest_of(stored: stripes.Placed, plan: stripes.Placed) -> dict[Master, Row]:
    """What a repeated create has left to insert."""
    wanted, held = next(iter(plan.values())), next(iter(stored.values()))
    if not is_half_created(stored, list(plan)):
        if (
            all(_is_as_created(wanted, row) for row in stored.values())
            and held.delta == wanted.delta
        ):
            raise ExistsError(f"tag {held.biz_tag!r} exists already, with the values asked for")
        raise _exists(held.biz_tag)
    rest = missing_rows(stored, plan)
    other = [
        f"{name} {getattr(held, name)!r}" if getattr(held, name) is not None else f"no {name}"
        for name in _REPEATED
        if getattr(held, name) != getattr(wanted, name)
        and (name != "description" or held.description or wanted.description)
    ]
    if other or not rest:
        raise ExistsError(
            f"tag {held.biz_tag!r} exists already, but only in {addresses(list(stored))}, "
            f"and with {', '.join(other) or held.stripe}",
            hint="Create it with those values to complete it",
        )
    return rest


async def _insert(saving: Saving, master: Master, row: Row) -> None:
    if await saving.write(master, [Change(None, row._replace(term=master.term_name))]):
        return
    if not await read_table([master], [row.biz_tag]):
        raise StoreSetupError(
            f"{master.address} refused the new row, though it has no tag of this name",
            hint="Look in its table for a required column or a unique key that is in the way",
        )
    if not saving.saved:
        raise _exists(row.biz_tag)
    saving.saved[master] = None  # a repeat of this create ran beside it


async def _edit(
    saving: Saving, masters: Sequence[Master], name: str, edits: dict[str, Any], to: int
) -> dict[Master, Change]:
    """Every row is checked before any is written, and again whenever a write loses a race."""
    made: dict[Master, Change] = {}
    races = Races(f"tag {name!r}")
    while True:
        races.count_try()
        if not (rows := (await read_table(masters, [name])).get(name)):
            raise unknown_tag(name)
        changes = {m: Change(row, advanced(row._replace(**edits), to)) for m, row in rows.items()}
        for old, new in changes.values():
            if new.state != State.RETIRED:
                check_tag(new, old)
        made |= changes
        masters = [m for m, change in changes.items() if not await saving.write(m, [change])]
        if not masters:
            return made


def _outcome(changes: Sequence[Change], edits: dict[str, Any], to: int | None) -> dict[str, Any]:
    before = [old for old, _ in changes if old and old.state != State.RETIRED]
    changed = [name for name in edits if any(getattr(old, name) != edits[name] for old in before)]
    notes = []
    if to is not None and any(old.max_id < to for old in before):
        changed.append("to")
    elif to is not None and before:
        lowest = min(old.max_id for old in before)
        notes.append(f"The counter did not move: it is at {lowest} already, and never goes down.")
        if any(old.min_id < to for old in before):
            notes.append(f"Servers drop any IDs below {to} that they still hold.")
    if edits and not changed:
        notes.append("The tag had these values already.")
    return {"changed": changed, "notes": notes}
