"""`migrate`, and with it the adoption of Leaf's and TinyID's tables."""

from typing import TYPE_CHECKING

import click

from segment_service.admin import masters as master_admin
from segment_service.cluster.cluster import Cluster
from segment_service.errors import ConfigError
from segment_service.settings import Settings

from .common import open_cluster, show, warn, with_settings

if TYPE_CHECKING:
    from segment_service.admin.adoption.plan import Plan


@click.command()
@click.option(
    "--adopt",
    "peer",
    type=click.Choice(["leaf", "tinyid"]),
    help="Take over that system's tables. Its nodes can keep running.",
)
@click.option("--table", metavar="NAME", help="With --adopt: a fork's own name for its table.")
@click.option("--token-table", metavar="NAME", help="With --adopt tinyid: the same for its tokens.")
@click.option("--dry-run", is_flag=True, help="With --adopt: check and report, but change nothing.")
@click.option("--finish", is_flag=True, help="With --adopt: its nodes have stopped for good.")
@with_settings
async def migrate(
    settings: Settings,
    peer: str | None,
    table: str | None,
    token_table: str | None,
    dry_run: bool,
    finish: bool,
) -> None:
    """Bring each store's schema up to date, and make the stores one set of masters."""
    for flag, given in {"--finish": finish, "--dry-run": dry_run, "--table": table}.items():
        if given and not peer:
            raise click.UsageError(f"{flag} needs --adopt")
    if token_table and peer != "tinyid":
        raise click.UsageError("--token-table needs --adopt tinyid")
    if peer and not settings.stores:
        raise ConfigError(f"no store is named. Give {peer}'s database with --store")
    async with open_cluster(settings) as cluster:
        if not peer:
            await _upgrade(cluster)
        elif finish:
            await _finish(cluster, peer, dry_run)
        else:
            await _adopt(cluster, settings, peer, table, token_table, dry_run)
    if dry_run:
        click.echo("dry run: nothing was changed")


async def _upgrade(cluster: Cluster) -> None:
    from segment_service.admin.adoption import tinyid  # here, since it loads SQLAlchemy

    for master, upgraded in (await master_admin.migrate(cluster)).items():
        notes = ["migrated" if upgraded else "up to date"]
        if master not in cluster.roster.members:
            notes.append("retired")
        elif master is cluster.roster.home and len(cluster.listed) > 1:
            notes.append("the home")
        click.echo(f"{master.address}: {', '.join(notes)}")
        for finding in await tinyid.examine(master):
            if finding.cure:
                warn(f"{master.address}: {finding.text}. {finding.cure}")


async def _adopt(
    cluster: Cluster,
    settings: Settings,
    peer: str,
    table: str | None,
    token_table: str | None,
    dry_run: bool,
) -> None:
    from segment_service.admin.adoption import leaf, tinyid

    if peer == leaf.PEER:
        found, adopt = await leaf.plan(cluster, table), leaf.adopt
    else:
        found, adopt = await tinyid.plan(cluster, table, token_table), tinyid.adopt
    if dry_run:
        _list(found)
    found.need_sound()
    if not dry_run:
        await adopt(cluster, found)
    verb = "would adopt" if dry_run else "adopted"
    for master, rows in found.rows.items():
        click.echo(f"{master.address}: {verb} {_counted(len(rows), 'tag')}")
    if peer == tinyid.PEER:
        click.echo(f"{verb} {_counted(len(found.tokens), 'token')}")
        if settings.auth != "token":
            found.note('the servers check these tokens only with auth = "token"')
    if peer not in settings.compat:
        found.note(f'its clients need compat = ["{peer}"] in the servers\' settings')
    for note in found.notes:
        click.echo(f"note: {note}")


async def _finish(cluster: Cluster, peer: str, dry_run: bool) -> None:
    from segment_service.admin.sharing import to_finish, update_sharing

    shared = await to_finish(cluster, peer)
    for master in shared:
        if not dry_run:
            await update_sharing(master.store, peer=None)
        click.echo(f"{master.address}: {'would be' if dry_run else 'is'} no longer shared")
    if not shared:
        click.echo("the move was finished before")


def _list(found: "Plan") -> None:
    columns = ("max_id", "step", "delta", "remainder")
    listed = [
        {"tag": row.biz_tag, "store": master.address} | {key: getattr(row, key) for key in columns}
        for master, rows in found.rows.items()
        for row in rows
    ]
    show(sorted(listed, key=lambda line: line["tag"]), as_json=False)
    for problem in found.problems:
        click.echo(f"unusable: {problem}")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
