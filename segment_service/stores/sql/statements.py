"""The UPDATEs that move counters and claims. Each checks its conditions as it writes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from segment_service.stores.series import RecordVersion

from .schema import leaf_alloc, segment_claim, segment_record

_ROW = leaf_alloc.c
_RECORD = segment_record.c
_CLAIM = segment_claim.c
_RESERVATION: dict[str, Any] = {
    **dict.fromkeys(("tag", "known_term", "identity"), sa.Text),
    **dict.fromkeys(("known_delta", "known_remainder", "known_generation"), sa.BigInteger),
    **dict.fromkeys(("boot", "width", "mark"), sa.BigInteger),
    "known_witnessed": sa.Boolean,
}


class ServerFacts(NamedTuple):
    """What a statement can ask of the server that runs it."""

    identity: sa.ColumnElement[str]
    now_ms: sa.ColumnElement[int]
    boot: sa.ColumnElement[int]


def reservation(server: ServerFacts, counter: sa.ColumnElement[int] | None = None) -> sa.Update:
    """Add `width` to one tag's counter, or set it to a dialect's own form of that sum."""
    return _reserving(lambda name: sa.bindparam(name, type_=_RESERVATION[name]), server, counter)


def shared_reservation(server: ServerFacts) -> sa.Update:
    """Many reservations for PostgreSQL. It passes over locked rows, so it never deadlocks."""
    rows = sa.func.json_to_recordset(sa.cast(sa.bindparam("batch", type_=sa.Text), sa.JSON))
    columns = (sa.column(name, kind) for name, kind in _RESERVATION.items())
    batch = rows.table_valued(*columns).render_derived(with_types=True)
    free = leaf_alloc.alias("free")
    wanted = sa.select(batch).join(free, free.c.biz_tag == batch.c.tag)
    given = wanted.with_for_update(of=free, skip_locked=True).subquery("given")
    asked_once = server._replace(identity=sa.select(server.identity).scalar_subquery())
    return _reserving(given.c.__getitem__, asked_once)


def _reserving(
    given: Callable[[str], sa.ColumnElement[Any]],
    server: ServerFacts,
    counter: sa.ColumnElement[int] | None = None,
) -> sa.Update:
    width = given("width")
    return (
        sa.update(leaf_alloc)
        .where(
            _ROW.biz_tag == given("tag"),
            _ROW.state == sa.literal_column("'live'"),
            _ROW.witnessed == given("known_witnessed"),
            ~_ROW.disabled,
            _ROW.delta == given("known_delta"),
            _ROW.remainder == given("known_remainder"),
            _ROW.generation == given("known_generation"),
            _ROW.term == given("known_term"),
            server.identity == given("identity"),
            server.boot == given("boot"),
            _ROW.fence_ms <= server.now_ms,
            _ROW.max_id >= given("mark"),
            _ROW.max_id <= _ROW.ceiling - width,
        )
        .values(
            max_id=_ROW.max_id + width if counter is None else counter,
            widest=_raised(_ROW.widest, width),
            update_time=sa.func.now(),
        )
    )


def _number(name: str) -> sa.BindParameter[int]:
    return sa.bindparam(name, type_=sa.BigInteger)


def _raised(column: sa.ColumnElement[int], least: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    return sa.case((column < least, least), else_=column)


# It also sets each column that its parameters name.
UPDATE_ROW = (
    sa.update(leaf_alloc)
    .where(_ROW.biz_tag == sa.bindparam("tag"), _ROW.revision == _number("known"))
    .where(_ROW.max_id <= _number("most_counter"))
    .values(
        max_id=_raised(_ROW.max_id, _number("least_counter")),
        widest=_raised(_ROW.widest, _number("least_widest")),
        update_time=sa.func.now(),
    )
)

_OLD, _NEW = (sa.bindparam(name, type_=sa.Text) for name in ("old", "new"))
SWAP_CLAIM = (
    sa.update(segment_claim)
    .where(_CLAIM.name == sa.bindparam("entry_name"))
    .where(sa.func.substr(_CLAIM.value, 1, sa.func.length(_OLD)) == _OLD)
    .values(value=_NEW + sa.func.substr(_CLAIM.value, sa.func.length(_OLD) + 1, type_=sa.Text))
)
# The lock makes a change of that record wait for the swaps that rely on it.
SEALED = (
    sa.select(_RECORD.name)
    .where(
        _RECORD.name == sa.bindparam("seal_key"), _RECORD.version == sa.bindparam("seal_version")
    )
    .with_for_update(read=True)
)


def sealed_by(seal: RecordVersion) -> dict[str, str]:
    """The values for `SEALED`."""
    return {"seal_key": seal.key, "seal_version": seal.version}
