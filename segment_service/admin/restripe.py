"""Giving a tag new stripes while servers run.

New stripes that fit each other can still meet IDs issued under the old ones. So the tag is paused
in every master, all counters are raised to the highest, the stripes are written, and only then
does any master resume. Each step is safe to stop after, and a rerun starts from the top.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence

from segment_service.cluster import stripes
from segment_service.cluster.cluster import Cluster, unknown_tag
from segment_service.cluster.master import Master
from segment_service.cluster.membership import MembershipRecord
from segment_service.errors import BadInputError, ConfigError, UnavailableError
from segment_service.stores.base import Change, Row, State
from segment_service.stores.fields import check_number
from segment_service.system.tasks import on_each

from .differences import addresses
from .masters import forget
from .saving import Saving, amended
from .sharing import sharing_peer, still_shared
from .table import read_table
from .tags import striped


async def restripe(
    cluster: Cluster,
    name: str,
    *,
    delta: int | None = None,
    floor: int | None = None,
    remove: Collection[Master] = (),
    say: Callable[[str], None] = lambda text: None,
) -> None:
    """Spread the tag over the masters that answer, but for those in `remove`."""
    reached, leaving = await spread(cluster, name, delta, floor, remove, say)
    await forget_unused(cluster, reached, leaving, say)


async def reach(
    cluster: Cluster, floor: int | None, remove: Collection[Master]
) -> tuple[MembershipRecord, list[Master]]:
    """Every listed master must answer, but for one that is removed with a floor."""
    check_number("floor", floor or 0, 0)
    with Saving("The restripe"):
        record = await cluster.connect_any()
        await cluster.connect(may_judge=True)
        for master in cluster.listed:
            if master.error and (master not in remove or floor is None):
                raise master.error
    return record, [master for master in cluster.roster.members if master.up]


async def spread(
    cluster: Cluster,
    name: str,
    delta: int | None,
    floor: int | None,
    remove: Collection[Master],
    say: Callable[[str], None],
    remainder: int = 0,
) -> tuple[list[Master], list[str]]:
    """Returns the masters that were reached, and the UUIDs of those that left the tag."""
    record, reached = await reach(cluster, floor, remove)
    # A server that has not heard of the forgetting still uses such a row, so retire it too.
    forgotten = [each for each in cluster.listed if each.up and each.uuid in record.retired]
    forgotten = list((await read_table(forgotten, [name])).get(name, ()))
    reached, remove = reached + forgotten, [*remove, *forgotten]
    for master in reached:
        if peer := await sharing_peer(master.store):
            raise still_shared(master.store, peer)
    if not (rows := (await read_table(reached, [name])).get(name)):
        raise unknown_tag(name)
    absent = sorted((stripes.named(rows) | record.members.keys()) - {m.uuid for m in reached})
    if absent and floor is None and absent[0] in record.retired:
        raise ConfigError(
            f"the tag was served by the master {absent[0]}, which has been forgotten",
            hint="Give a --floor above its counter",
        )
    if absent and floor is None:
        raise ConfigError(
            f"the master {record.describe(absent[0])} is not listed",
            hint="List it with --store to "
            "keep it or --remove to take it out; if it is lost, give a --floor above its counter",
        )
    for master in reached:
        if master not in rows and master.uuid in stripes.named(rows) and floor is None:
            raise ConfigError(
                f"{master.address} has lost its row of tag {name!r}",
                hint="Give a --floor above every ID that it issued",
            )
    retired = [master for master, row in rows.items() if row.state == State.RETIRED]
    kept = [master for master in reached if master not in remove and master not in retired]
    if not kept:
        raise BadInputError("that would leave the tag with no master. List another store")
    model = next(iter((stripes.current(rows) or rows).values()))
    if (floor or 0) > model.ceiling:
        raise BadInputError(f"the floor is above the tag's ceiling, {model.ceiling}")
    plan = striped(model._replace(max_id=0), kept, delta, remainder)

    # A new row begins at the tag's counter, since a rewind may leave no other row.
    model = model._replace(max_id=max(floor or 0, model.max_id))
    with _Progress(name, reached) as progress:
        await _swap(progress, rows, model, plan, [*absent, *record.retired])
    for master in retired:
        if master not in remove:
            say(f"{master.address} was removed from this tag before, and stays retired")
    return reached, [master.uuid for master in reached if master not in kept] + absent


class _Progress:
    """The writes of one restripe. An error says how they left the tag in each master."""

    def __init__(self, name: str, masters: list[Master]) -> None:
        self.name, self.masters = name, masters
        self._states: dict[Master, str] = {}

    async def write(self, master: Master, old: Row | None, new: Row) -> None:
        self._states[master] = "not confirmed"
        await _change(master, old, new, self.name)
        self._states[master] = "restriped" if new.state == State.LIVE else new.state

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        if not isinstance(error, UnavailableError):
            return
        if not self._states:
            raise amended(error, "Nothing was saved") from None
        holders: dict[str, list[Master]] = {}
        for master in self.masters:
            holders.setdefault(self._states.get(master, "unchanged"), []).append(master)
        states = "; ".join(f"{state} in {addresses(at)}" for state, at in holders.items())
        outcome = f"The restripe of {self.name!r} was saved in part: {states}"
        raise amended(error, outcome, "Run the command again to complete it") from None


async def _swap(
    progress: _Progress,
    before: stripes.Placed,
    model: Row,
    plan: stripes.Placed,
    absent: Sequence[str],
) -> None:
    """`model` is the row for a master that has none. Its counter is at least the floor."""
    name, reached, kept = progress.name, progress.masters, list(plan)
    for master, row in (await _trusted_rows(reached, name)).items():
        await progress.write(master, row, _paused(row))
    for master in reached:
        if master not in before:
            new = model._replace(term=master.term_name, fence_ms=0, state=State.PAUSED)
            await progress.write(master, None, new)
    rows = await _trusted_rows(reached, name)
    if len(rows) < len(reached) or any(row != _paused(row) for row in rows.values()):
        raise _interrupted(name)
    known = stripes.named(rows)
    for master in reached:  # a rewind may have taken a newcomer's name out of the row
        await master.handshake()
        known |= master.membership.members.keys() if master.membership else set()
    if known - {master.uuid for master in reached} - set(absent):
        raise _interrupted(name)  # a master has joined meanwhile
    highest = max(model.max_id, *(row.max_id for row in rows.values()))
    generation = max(row.generation for row in rows.values()) + 1
    names = " ".join(sorted(master.uuid for master in kept))

    def restriped(master: Master, row: Row) -> Row:
        row = row._replace(max_id=max(row.max_id, highest), generation=generation, masters=names)
        if master not in plan:
            return row._replace(state=State.RETIRED)
        delta, remainder = plan[master].stripe
        return row._replace(delta=delta, remainder=remainder, state=State.PAUSED)

    for master, row in rows.items():
        await progress.write(master, row, restriped(master, row))
    stamps = {master: (rows[master].term, rows[master].fence_ms) for master in kept}
    rows = await _trusted_rows(kept, name)
    # A new term or fence shows a rewind, which may hide a later restripe and its IDs.
    rewound = stamps != {master: (row.term, row.fence_ms) for master, row in rows.items()}
    if rewound or any(row != restriped(master, row) for master, row in rows.items()):
        raise _interrupted(name)
    for master, row in rows.items():
        await progress.write(master, row, row._replace(state=State.LIVE))


def _paused(row: Row) -> Row:
    return row if row.state == State.RETIRED else row._replace(state=State.PAUSED)


async def _trusted_rows(cluster: Sequence[Master], name: str) -> dict[Master, Row]:
    """The rows once no counter is in doubt: a rewound one is repaired, and its fence waited out."""
    while True:
        found = await on_each(cluster, lambda master: master.table.reread([name]))
        for master, rows in zip(cluster, found, strict=True):
            master.need_trust()
            if rows and rows[name].state == State.HALTED:
                raise UnavailableError(
                    f"tag {name!r} is halted in {master.address}, so its counter is in doubt",
                    hint="Run `recover` first",
                )
        if (seconds := max(master.tags.fence_seconds(name) for master in cluster)) <= 0:
            return {m: rows[name] for m, rows in zip(cluster, found, strict=True) if rows}
        await asyncio.sleep(seconds + 0.01)


async def _change(master: Master, old: Row | None, new: Row, name: str) -> None:
    if not await master.store.write([Change(old, new)]):
        raise _interrupted(name)


def _interrupted(name: str) -> UnavailableError:
    return UnavailableError(f"tag {name!r} was changed during the restripe")


async def forget_unused(
    cluster: Cluster, reached: Sequence[Master], leaving: Sequence[str], say: Callable[[str], None]
) -> None:
    """A master that no tag uses any more is no longer waited for."""
    record = cluster.roster.membership
    if not record or not (leaving := [uuid for uuid in leaving if uuid in record.members]):
        return
    used: set[str] = set()
    for rows in (await read_table(reached)).values():
        used |= stripes.named(rows) | {master.uuid for master in stripes.current(rows)}
    unused = [uuid for uuid in leaving if uuid not in used]
    if record.home in unused:
        say(f"{record.describe(record.home)} is still the home: see `master move-home`")
        unused.remove(record.home)
    answering = {master.uuid for master in reached}
    if unused and record.members.keys() <= answering | set(unused):
        await forget(cluster, *unused)
        for uuid in unused:
            say(f"{record.describe(uuid)} serves no tag now. Take it out of the settings")
