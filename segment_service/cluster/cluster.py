"""All the listed stores together: the roster, the home, and the check of each tag's stripes."""

import asyncio
import logging
import math
import re
from collections.abc import Sequence
from copy import copy
from itertools import islice
from pathlib import PurePath
from random import Random
from typing import Any, Protocol
from urllib.parse import urlsplit

from segment_service.errors import (
    DisabledError,
    SegmentServiceError,
    UnavailableError,
    UnknownTagError,
)
from segment_service.records.stored import found_in
from segment_service.safety.guard import Guard
from segment_service.safety.leases import Registry
from segment_service.safety.marks import MarksFile
from segment_service.safety.series import SeriesGuard
from segment_service.safety.witness import Witness
from segment_service.safety.witnesses import Witnesses
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import Change, Record, Records, Row, State, Store
from segment_service.stores.instance import UNREADABLE
from segment_service.system.tasks import on_each

from . import stripes
from .master import Master, RowChangedError
from .membership import HOME_TRUST_SECONDS, MEMBERSHIP_KEY, MembershipRecord
from .roster import Roster, build_roster
from .table import RowListener

log = logging.getLogger(__name__)

_TAGS_PER_CALL = 200


class Listener(RowListener, Protocol):
    def stores_recovered(self) -> None:
        """A master or the witnesses can give ranges again."""


class Cluster:
    def __init__(
        self,
        stores: Sequence[Store],
        marks: MarksFile,
        settings: SegmentSettings,
        witnesses: Sequence[Store] = (),
        random: Random | None = None,
    ) -> None:
        self.settings = settings
        self.marks = marks
        self.witnesses = Witnesses(witnesses, random or Random())
        self.series = SeriesGuard(
            self._home_guard,
            HOME_TRUST_SECONDS,
            marks,
            self.witnesses,
            settings,
        )
        self.listed = [
            Master(each, marks, settings, self.witnesses, self.series, self) for each in stores
        ]
        self.roster = build_roster(self.listed)
        self.home: Registry = _HomeRecords(self)
        self.listeners: list[Listener] = []
        self._unverified: dict[str, None] = {}
        self._wanted: dict[str, None] = {}  # unverified tags that a load waits for: these go first
        self._shown: dict[Master, object] = {}  # what the roster was built from
        self._overlaps: dict[str, str] = {}

    @property
    def protection(self) -> str:
        """What a rewind would meet: exact recovery, claims and the guard, or the guard alone."""
        witnesses = self.witnesses
        apart = [each for each in witnesses.whole_ones() if not self.master_beside(each)]
        if witnesses.required and len(apart) >= witnesses.set.majority:
            return "witnessed"
        return "claiming" if witnesses.active else "guard"

    def master_beside(self, witness: Witness) -> Master | None:
        """A master on the witness's own server, so that one restore takes both back."""
        return next((each for each in self.listed if _is_one_server(each, witness)), None)

    async def handshake(self, master: Master, *, may_judge: bool = False) -> None:
        try:
            await master.handshake(may_judge=may_judge)
            master.error = None
        finally:  # it may have said who it is before it failed
            self._follow_membership(master)

    def _follow_membership(self, master: Master) -> None:
        if self._shown.get(master) != (shown := (master.uuid, master.membership)):
            self._shown[master] = shown
            members = self.roster.members
            self.roster = build_roster(self.listed)
            if self.roster.home and self.roster.membership:
                self.series.identify(self.roster.membership.id, self.roster.home.address)
            if members != self.roster.members:
                for tag in self.tags(self.listed):
                    self.row_changed(tag)

    async def connect(self, *, may_judge: bool = False) -> None:
        """Shake hands with every master. One that fails is left with its `error`.

        A command that only looks leaves a store that came back as it is.
        """

        async def attempt(master: Master) -> None:
            try:
                await self.handshake(master, may_judge=may_judge)
            except UnavailableError as error:
                master.error = error

        await on_each(self.listed, attempt)

    async def connect_any(self) -> MembershipRecord:
        await self.connect()
        if self.roster.config_error:
            raise self.roster.config_error
        if not self.roster.membership:
            raise self.listed[0].error or UnavailableError("no store answers")
        return self.roster.membership

    async def connect_all(self) -> Roster:
        """For a change that every master must get, or none."""
        await self.connect(may_judge=True)
        if error := self.roster.why_incomplete(self.listed):
            raise error
        return self.roster

    async def need_sound_counters(self, *, home_only: bool = False) -> None:
        """For a command that copies counters: raise unless each master that answers is repaired."""
        await self.witnesses.connect()
        await self.connect(may_judge=True)
        for master in [self.roster.need_home()] if home_only else self.roster.members:
            if master.up:
                await master.repair_all()
                master.need_trust()
                if master.guard.term and not master.guard.term.repaired:
                    raise UnavailableError(
                        f"{master.address} came back once more", hint="Try again"
                    )

    async def _home_guard(self, within: float) -> Guard:
        home = self.roster.need_home()
        if within < math.inf and asyncio.get_running_loop().time() >= home.handshake_at + within:
            await self.handshake(home)
        return self.roster.need_home().guard

    async def close(self) -> None:
        await self.series.close()
        await self.witnesses.close()
        await on_each(self.listed, lambda master: master.store.close())

    def tags(self, among: Sequence[Master] | None = None) -> list[str]:
        return list({tag: None for each in among or self.roster.members for tag in each.table.rows})

    def rows(self, tag: str) -> dict[Master, Row]:
        """The tag's rows as last seen, in masters that are down too."""
        return {each: row for each in self.roster.members if (row := each.table.rows.get(tag))}

    def refusal(self, tag: str) -> SegmentServiceError | None:
        """Why not even buffered IDs of this tag may be issued."""
        rows = self.rows(tag)
        if _is_plain(rows):
            return None
        if not rows:
            if any(master.table.scanned for master in self.roster.members):
                return unknown_tag(tag)
            error = self.roster.why_incomplete(self.listed)
            return UnavailableError(str(error or "no master's tags have been read yet"))
        counted = stripes.current(rows)
        fresh = [row for master, row in counted.items() if master.up] or counted.values()
        if any(row.disabled for row in fresh):
            return DisabledError(f"tag {tag!r} is disabled. `tag enable` switches it on again")
        return None

    def servable(self, tag: str) -> dict[Master, Row]:
        """The rows that new ranges may come from; at least one, or an error that says why."""
        if _is_plain(rows := self.rows(tag)):
            return rows
        if refusal := self.refusal(tag):
            raise refusal
        counted, live = stripes.current(rows), stripes.live(rows)
        obstacle = stripes.obstacle(rows)
        # With every live row out of reach, the rows that wait are what the operator must hear of.
        waits = any(m.up and row.state == State.UNCHECKED for m, row in counted.items())
        if waits and not any(m.up for m in live):
            obstacle = stripes.overlap(stripes.unpaused(rows)) or State.UNCHECKED
        if obstacle is None:
            return live
        if isinstance(obstacle, UnavailableError):
            raise RowChangedError(obstacle.text, hint=obstacle.hint)
        for master in counted:
            master.need_trust()
        if any(row.state in (State.UNCHECKED, State.HALTED) for row in counted.values()):
            self._wanted[tag] = None
            why = self.why_unverifiable()
            raise RowChangedError(
                f"tag {tag!r} waits for a check against every master: {why or 'it is under way'}",
                hint="Bring that master back, or retire it with `master forget`" if why else "",
            )
        raise RowChangedError(
            f"tag {tag!r} is paused or retired in the listed masters. "
            "If no restripe is under way, run `tag restripe` with all the masters"
        )

    def why_no_ranges(self, masters: Sequence[Master]) -> str | None:
        """Why none of these masters can give a range. The words name no address."""
        answering = [master for master in masters if master.up and master.table.scanned]
        if not answering:
            return "no store answers"
        if all(master.guard.halted for master in answering):
            return "the store is halted until `segment-service recover`"
        if all(master.guard.why_not() for master in answering):
            return "the store came back, and its counters are being checked"
        witnesses = self.witnesses
        if witnesses.active and witnesses.why_no_majority():
            return "too few witnesses answer"
        if self.why_unverifiable() and any(master.table.rows for master in answering):
            rows = (row for master in answering for row in master.table.rows.values())
            if not any(row.state == State.LIVE for row in rows):
                return "every tag waits for a check against a master that is down"
        return None

    def why_unverifiable(self) -> SegmentServiceError | None:
        """A check of the stripes needs every master, with counters that can be trusted."""
        doubts = (master.guard.why_not() for master in self.roster.members)
        return self.roster.why_incomplete(self.listed) or next(filter(None, doubts), None)

    def ranges_doubted(self, tag: str) -> None:
        for listener in self.listeners:
            listener.ranges_doubted(tag)

    def row_changed(self, tag: str) -> None:
        rows = self.rows(tag)
        overlap = stripes.overlap(stripes.unpaused(rows))
        if overlap and overlap.text != self._overlaps.get(tag):
            log.error("%s", overlap)
            self._overlaps[tag] = overlap.text
        elif not overlap:
            self._overlaps.pop(tag, None)
        if stripes.outdated(rows) or stripes.approved(rows):
            self._unverified[tag] = None
        else:
            self._unverified.pop(tag, None)
        for listener in self.listeners:
            listener.row_changed(tag)

    @property
    def has_unverified(self) -> bool:
        return bool(self._unverified)

    async def verify_stripes(self) -> None:
        """Pause the outdated rows that were seen, and approve the unchecked ones that fit."""
        pending = dict(self._unverified)
        while pending:
            wanted = [tag for tag in self._wanted if tag in pending]
            tags = list(islice(wanted or pending, _TAGS_PER_CALL))
            for tag in tags:
                del pending[tag]
                self._wanted.pop(tag, None)
            await self._pause_outdated(tags)
            unchecked = [tag for tag in tags if stripes.approved(self.rows(tag))]
            if unchecked and not self.why_unverifiable():
                await self._approve(unchecked)

    async def _pause_outdated(self, tags: Sequence[str]) -> None:
        for tag in tags:
            for master in stripes.outdated(self.rows(tag)):
                if not master.up:
                    continue
                await master.table.reread([tag])
                paused = stripes.outdated(self.rows(tag)).get(master)
                if paused and await master.store.write([Change(master.table.rows[tag], paused)]):
                    log.error(
                        "tag %r has an outdated stripe in %s, and is paused there. "
                        "Run `tag restripe` with all the masters",
                        *(tag, master.address),
                    )
                    await master.table.reread([tag])

    async def _approve(self, tags: Sequence[str]) -> None:
        # Only rows that were known before the others are read again: of two rows inserted at
        # once, at least one check then sees both.
        known = {tag: self.rows(tag) for tag in tags}
        await on_each(self.roster.members, self.handshake)
        members = self.roster.members
        fresh = await on_each(members, lambda master: master.table.reread(tags))
        if self.why_unverifiable() or members != self.roster.members:
            return
        changes: dict[Master, list[Change]] = {}
        for tag in tags:
            rows = {m: found[tag] for m, found in zip(members, fresh, strict=True) if tag in found}
            if rows.keys() <= known[tag].keys():
                for master, row in stripes.approved(rows).items():
                    changes.setdefault(master, []).append(Change(rows[master], row))

        async def write(master: Master) -> None:
            await master.store.write(changes[master])
            await master.table.reread(tags)

        await on_each(changes, write)


class _HomeRecords(Registry):
    """The records of whichever store is the home now."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def _master(self) -> Master:
        cluster = self._cluster
        if not cluster.roster.membership and (error := cluster.listed[0].error):
            raise copy(error)
        return cluster.roster.need_home()

    async def records(self, *prefixes: str) -> Records:
        master = self._master()
        read = _from_home(master, await master.store.records(MEMBERSHIP_KEY, *prefixes))
        return read._replace(items={k: v for k, v in read.items.items() if k.startswith(prefixes)})

    async def leases(self, *prefixes: str) -> Records:
        master = self._master()
        return _from_home(master, await master.leases.read(MEMBERSHIP_KEY, *prefixes))

    async def put(self, key: str, value: dict[str, Any], version: str | None) -> Record | None:
        master = self._master()
        if record := await master.store.put(key, value, version):
            master.leases.mark(key, value)
        return record

    async def report_loss(self) -> None:
        await self._master().guard.report_loss()


def _from_home(master: Master, read: Records) -> Records:
    """The list of masters is read with the records, so none is trusted once the home moves."""
    membership = found_in(read, MEMBERSHIP_KEY, MembershipRecord)
    if not membership or not membership.has_home_at(master.uuid):
        raise UnavailableError(f"{master.address} is not the home store at the moment")
    return read


def server_of(address: str) -> object:
    """The host and port; for a file or a socket, where it lies."""
    url = urlsplit(address)
    return url.netloc or PurePath(url.path).parent


def _is_one_server(master: Master, witness: Witness) -> bool:
    """By what the servers say of themselves, since one can have two names, and two one proxy."""
    instances = (master.guard.instance, witness.instance)
    ours, theirs = ((each.identity.partition("/")[0], each.boot) for each in instances)
    if not master.store.has_server or {ours[0], theirs[0]} & {"", UNREADABLE}:
        return server_of(master.address) == server_of(witness.address)
    return ours == theirs


def _is_plain(rows: stripes.Placed) -> bool:
    """The usual case, which needs no comparing: one row, live and enabled."""
    if len(rows) != 1:
        return False
    [row] = rows.values()
    return row.state == State.LIVE and not row.disabled


def unknown_tag(tag: str) -> UnknownTagError:
    cure = "`tag create` makes one"
    if re.search(r"\D20\d\d(-?[01]\d(-?[0-3]\d)?)?$", tag):
        cure = "For numbers that start again each day or year, `series create` makes a series"
    return UnknownTagError(f"there is no tag {tag[:130]!r}. {cure}")
