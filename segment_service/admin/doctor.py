"""Checks of the stores and the tags, each with its cure. They change nothing."""

from collections.abc import Iterator
from dataclasses import replace

from segment_service.cluster import stripes
from segment_service.cluster.cluster import Cluster, server_of
from segment_service.cluster.master import Master
from segment_service.errors import SegmentServiceError, UnavailableError
from segment_service.safety.rules import Loss
from segment_service.stores.base import Finding, Rows, State

from .differences import differences
from .table import Table, headroom

Report = list[tuple[str, Finding]]  # what each finding is about

_NAMES_SHOWN = 5


async def examine(cluster: Cluster) -> Report:
    await cluster.witnesses.connect()
    await cluster.connect()
    report: Report = []
    table: Table = {}
    read_from: list[Master] = []
    for master in cluster.listed:
        try:
            if master.error:
                raise master.error
            findings = [Finding("ok", "answers, and its schema is current")]
            findings += await master.store.examine()
            read = await master.store.rows()
        except UnavailableError as error:
            report.append((master.address, as_finding(error, master.address)))
            continue
        if master in cluster.roster.members:
            findings += await _standing(master, read, cluster.witnesses.whole)
            read_from.append(master)
            for row in read.rows:
                table.setdefault(row.biz_tag, {})[master] = row
        elif not cluster.roster.config_error:
            findings.append(Finding("note", "is retired", "Take it out of the settings"))
        report += [(master.address, finding) for finding in findings]
    report += [("masters", finding) for finding in _roster(cluster)]
    report += await _witnesses(cluster)
    if last_error := cluster.marks.last_error or cluster.marks.why_unwritable():
        report.append(("marks", Finding("note", last_error, "Give the node a writable data_dir")))
    about_tags = [finding for tag, rows in table.items() for finding in _tag(tag, rows, read_from)]
    if table and not about_tags:
        about_tags = [Finding("ok", f"all {len(table)} have fitting stripes and headroom")]
    return report + [("tags", finding) for finding in about_tags]


def as_finding(error: SegmentServiceError, subject: str = "") -> Finding:
    text = error.text.removeprefix(subject).lstrip(": ").rstrip(".")
    return Finding("risk", text, error.hint or "Start the store, or correct its URL")


async def _witnesses(cluster: Cluster) -> Report:
    witnesses, report = cluster.witnesses, []
    servers: dict[object, str] = {}  # of the witnesses so far
    for witness in witnesses.listed:
        try:
            if witness.error or (witnesses.active and not witness.votes):
                raise witness.error or witness.no_vote()
            findings = [Finding("ok", "answers as a witness"), *await witness.store.examine()]
        except UnavailableError as error:
            findings = [as_finding(error, witness.address)]
        master = cluster.master_beside(witness)
        if other := master.address if master else servers.get(server_of(witness.address)):
            text = f"is on the same server as {other}, so one restore would take both back"
            findings.append(Finding("risk", text, "Move the witness to an independent server"))
        servers.setdefault(server_of(witness.address), witness.address)
        report += [(witness.address, finding) for finding in findings]
    if witnesses.removed and witnesses.listed:
        level = Finding("note", "every witness was removed", "Take them out of the settings")
    elif witnesses.active and (lack := witnesses.why_no_majority()):
        level = as_finding(lack)
    elif cluster.protection == "witnessed":
        level = Finding("ok", "witnessed: a master that goes back in time is put right exactly")
    elif witnesses.whole:
        text = "only the rewind guard covers a restore of a server that holds a witness too"
        level = Finding("note", text, "Add a witness elsewhere, and remove that one")
    elif witnesses.required:
        text = "a witness was restarted or replaced, so the rewind guard stands in for now"
        level = Finding("note", text, "A running server fills it again within seconds")
    elif witnesses.active:
        text = "witnesses are listed but not required, so the rewind guard still decides"
        level = Finding("note", text, "Once every server lists them, run `witness require`")
    else:
        text = "rewind guard: a master that goes back in time makes IDs skip ahead, or halts"
        level = Finding("ok", text)
    return [*report, ("protection", level)]


def _roster(cluster: Cluster) -> Iterator[Finding]:
    roster = cluster.roster
    if not roster.membership:
        return
    if roster.config_error or all(master.up for master in cluster.listed):
        if error := roster.why_incomplete(cluster.listed):
            yield as_finding(error)
        elif roster.home:
            yield Finding("ok", f"all {len(roster.members)} listed; home is {roster.home.address}")
    if roster.membership.moving:
        yield Finding("risk", "a move of the home is unfinished", "Run `master move-home` again")


async def _standing(master: Master, read: Rows, whole: bool) -> list[Finding]:
    if not (doubt := master.guard.why_not()):
        return list(_counters(master, read, whole))
    finding = as_finding(doubt, master.address)
    if not master.guard.halted and await master.guard.foresee() in (Loss.NONE, Loss.WITNESSED):
        return [replace(finding, level="note")]
    return [finding]


def _counters(master: Master, read: Rows, exact: bool) -> Iterator[Finding]:
    rewound = master.tags.behind(read)  # the marks were loaded before the rows were read
    present = {row.biz_tag for row in read.rows}
    if missing := [tag for tag in master.tags.marks.all.tags if tag not in present]:
        text = f"has lost tags that this node knew: {_some(missing)}"
        yield Finding("note", text, "Create each again with a --start above every ID it issued")
    if rewound and exact:
        text = f"went back in time for {_some(rewound)}; a server will put that right exactly"
        yield Finding("note", text, "Start a server")
    elif rewound:
        yield Finding(
            "risk",
            f"went back in time, or to another server, for {_some(rewound)}",
            "Run `tag advance` past every ID in use, then start the servers, which skip ahead",
        )
    elif present:
        yield Finding("ok", "no counter is below this node's marks")


def _tag(tag: str, rows: stripes.Placed, members: list[Master]) -> Iterator[Finding]:
    for each in differences(rows, members):
        if each.field not in ("state", "delta"):  # these have findings of their own below
            text = f"the masters differ on {tag!r}. {each.text}"
            yield Finding("risk" if each.risky else "note", text, each.hint)
    counted = stripes.current(rows)
    restripe = "Run `tag restripe` with all the masters"
    if overlap := stripes.overlap(counted):
        yield as_finding(overlap)
    for master, row in rows.items():
        if row.state == State.PAUSED or master in stripes.outdated(rows):
            yield Finding("risk", f"{tag!r} is paused or outdated in {master.address}", restripe)
        elif row.state == State.UNCHECKED and not overlap:
            text = f"{tag!r} in {master.address} has not been checked against the other masters"
            yield Finding("note", text, "Start a server while every master is up")
    if not counted:
        yield Finding("risk", f"{tag!r} has no master left", restripe)
    elif not any(row.disabled for row in counted.values()):
        left = sum(map(headroom, counted.values()))
        if all(row.max_id >= 0.9 * row.ceiling for row in counted.values()):
            cure = "Raise the ceiling with `tag set --ceiling`"
            yield Finding("note" if left else "risk", f"{tag!r} has {left:,} IDs left", cure)


def _some(tags: list[str]) -> str:
    more = f" and {len(tags) - _NAMES_SHOWN} more" if len(tags) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, tags[:_NAMES_SHOWN])) + more
