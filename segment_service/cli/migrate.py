"""`migrate`."""

import click

from segment_service.cli.common import open_masters, with_settings
from segment_service.segments import membership
from segment_service.settings import Settings


@click.command()
@with_settings
async def migrate(settings: Settings) -> None:
    """Bring each store's schema up to date, and make the stores one set of masters."""
    async with open_masters(settings, connect=False) as masters:
        for master, upgraded in (await membership.migrate(masters)).items():
            notes = ["migrated" if upgraded else "up to date"]
            if master not in masters.roster.members:
                notes.append("retired")
            elif master is masters.roster.home and len(masters.listed) > 1:
                notes.append("the home")
            click.echo(f"{master.address}: {', '.join(notes)}")


commands = [migrate]
