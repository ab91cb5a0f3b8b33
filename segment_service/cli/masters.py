"""The `master` commands."""

import click

from segment_service.admin import home as home_admin
from segment_service.admin import masters as master_admin
from segment_service.cluster.cluster import Cluster
from segment_service.settings import Settings

from .common import json_option, open_cluster, show, warn, with_cluster, with_settings


@click.group()
def master() -> None:
    """List the masters, forget a lost one, or move the home."""


@master.command("list")
@json_option
@with_cluster
async def list_all(cluster: Cluster, as_json: bool) -> None:
    """Show the masters that the stores know of."""
    membership = await cluster.connect_any()
    listed = {each.uuid: each.address for each in cluster.roster.members}
    rows = [
        {"uuid": uuid, "store": listed.get(uuid, address)}
        | {"home": uuid == membership.home, "answers": uuid in listed}
        for uuid, address in membership.members.items()
    ]
    show(rows, as_json)


@master.command()
@click.argument("uuid")
@with_cluster
async def forget(cluster: Cluster, uuid: str) -> None:
    """Stop waiting for a master that is gone for good."""
    await master_admin.forget(cluster, uuid)
    click.echo(f"{uuid} is retired")


@master.command("move-home")
@click.argument("uuid")
@click.option("--lost", is_flag=True, help="The old home is gone, with its worker leases.")
@with_settings
async def move_home(settings: Settings, uuid: str, lost: bool) -> None:
    """Make this master hold the worker leases and serve /sequence."""
    longest_lease = max(
        each.lease_seconds + each.max_borrow + 2 * each.max_skew
        for each in settings.snowflake.values()
    )
    async with open_cluster(settings) as cluster:
        await home_admin.move_home(cluster, uuid, longest_lease if lost else None, warn)
        click.echo(f"{uuid} is the home")
