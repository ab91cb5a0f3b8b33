"""The `master` commands."""

import click

from segment_service.cli.common import json_option, open_masters, show, warn, with_settings
from segment_service.segments import membership
from segment_service.settings import Settings


@click.group()
def master() -> None:
    """List the masters, forget a lost one, or move the home."""


@master.command("list")
@json_option
@with_settings
async def list_all(settings: Settings, as_json: bool) -> None:
    """Show the masters that the stores know of."""
    async with open_masters(settings, connect=False) as masters:
        cluster = await masters.connect_any()
        listed = {each.uuid: each.address for each in masters.roster.members}
        rows = [
            {
                "uuid": uuid,
                "store": listed.get(uuid, address),
                "home": uuid == cluster.home,
                "answers": uuid in listed,
            }
            for uuid, address in cluster.members.items()
        ]
        show(rows, as_json)


@master.command()
@click.argument("uuid")
@with_settings
async def forget(settings: Settings, uuid: str) -> None:
    """Stop waiting for a master that is gone for good."""
    async with open_masters(settings, connect=False) as masters:
        await membership.forget(masters, uuid)
        click.echo(f"{uuid} is retired")


@master.command("move-home")
@click.argument("uuid")
@click.option("--lost", is_flag=True, help="The old home is gone, with its tokens and pins.")
@with_settings
async def move_home(settings: Settings, uuid: str, lost: bool) -> None:
    """Make this master hold the worker leases, pins and tokens, and serve /sequence."""
    longest_lease = max(
        each.lease_seconds + each.max_borrow + 2 * each.max_skew
        for each in settings.snowflake.values()
    )
    async with open_masters(settings, connect=False) as masters:
        await membership.move_home(masters, uuid, longest_lease if lost else None, warn)
        click.echo(f"{uuid} is the home")


commands = [master]
