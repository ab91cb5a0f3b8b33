"""`serve`."""

import ipaddress

import click

from segment_service.cli.common import open_masters, with_settings
from segment_service.errors import ConfigError
from segment_service.segments.membership import migrate
from segment_service.settings import Settings


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="0 picks a free one.  [default: 8080]")
@click.option("--workers", type=int, help="Processes on the port.  [default: 1]")
@click.option("--migrate", "migrate_first", is_flag=True, help="Run `migrate` first.")
@with_settings
async def serve(settings: Settings, migrate_first: bool) -> None:
    """Serve IDs over HTTP."""
    from segment_service.web import server  # aiohttp is slow to import

    if not settings.stores and not is_loopback(settings.host):
        raise ConfigError(
            f"serving on {settings.host} needs a named store: servers that each fell back to "
            "their own file would issue the same IDs.\nPass --store URL, or set SEGMENT_STORES"
        )
    if migrate_first:
        async with open_masters(settings, connect=False) as masters:
            await migrate(masters)
    await server.serve(settings)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


commands = [serve]
