"""`move`."""

import click

from segment_service.admin.move import move
from segment_service.errors import ConfigError
from segment_service.node.service import build_cluster, store_urls
from segment_service.settings import Settings

from .common import warn, with_settings


@click.command("move")
@click.option("--to", "url", required=True, metavar="URL", help="An empty database.")
@with_settings
async def move_command(settings: Settings, url: str) -> None:
    """Move everything from the one store in the settings to a new one."""
    if len(urls := store_urls(settings)) > 1:
        raise ConfigError(
            "`move` is for one store, and several are listed", hint="See docs/stores.md"
        )
    cluster = build_cluster(settings.model_copy(update={"stores": [*urls, url]}))
    try:
        await move(cluster, warn)
    finally:
        await cluster.close()
    old, new = cluster.listed
    click.echo(
        f"{old.address} has moved to {new.address}. Give that URL to every server and command"
    )
