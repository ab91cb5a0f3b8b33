"""How the `tag` commands print tags."""

from collections.abc import Sequence
from typing import Any

import click

from segment_service.admin.above import Takeover
from segment_service.admin.listing import share_used
from segment_service.admin.tags import DEFAULT, LIMITS
from segment_service.cluster.cluster import Cluster
from segment_service.core.segment import MAX_ID

from .common import print_json, show, warn

_COLUMNS = ("store", "max_id", "step", "delta", "remainder", "ceiling", "headroom", "state")


def print_tag(tag: dict[str, Any], as_json: bool, takeover: Takeover | None = None) -> None:
    if as_json:
        print_json(tag | {"above": takeover.as_json()} if takeover else tag)
        return
    print_table([tag])
    for note in tag.get("notes", ()):
        warn(f"note: {note}")
    if takeover:
        click.echo("\n".join(["", *takeover.notes, *takeover.sql]))


def print_table(tags: Sequence[dict[str, Any]], with_used: bool = False) -> None:
    """One line for each master. A limit gets a column only if some tag has its own."""
    rows = [(tag["name"], row) for tag in tags for row in tag["stores"]]
    limits = [limit for limit in LIMITS if any(row[limit] for _, row in rows)]
    lines = []
    for name, row in rows:
        line = {"tag": name} | {column: row[column] for column in _COLUMNS}
        if row["ceiling"] == str(MAX_ID):
            line["ceiling"] = "2^63-1"
        if row["disabled"] and row["state"] == "live":
            line["state"] = "disabled"
        if with_used:
            line["used"] = f"{share_used(int(row['max_id']), int(row['ceiling'])):.2%}"
        line |= {limit: row[limit] or DEFAULT for limit in limits}
        lines.append(line | {"description": row["description"]})
    show(lines, as_json=False)
    for tag in tags:
        for difference in tag["differences"]:
            warn(f"warning: the masters differ on {tag['name']!r}: {difference}")


def name_silent_masters(cluster: Cluster) -> None:
    for master in cluster.listed:
        if master.error:
            warn(f"warning: left out: {master.error}")
        elif doubt := master.guard.why_not():
            warn(f"warning: its counters may be too low: {doubt}")
