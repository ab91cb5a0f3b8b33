"""`serve`."""

import platform
from contextlib import closing

import click

from segment_service.admin.masters import migrate
from segment_service.core.hosts import is_loopback
from segment_service.errors import ConfigError
from segment_service.server.listening import Listener
from segment_service.server.tls import load_certificate
from segment_service.settings import Settings

from .common import open_cluster, with_settings


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="0 picks a free one.  [default: 8080]")
@click.option("--resp-port", type=int, help="Also speak the Redis protocol, on this port.")
@click.option("--workers", type=int, help="Processes on the port.  [default: 1]")
@click.option(
    "--auth",
    type=click.Choice(["token", "open"], case_sensitive=False),
    help="Whether callers need a token.  [default: open, to this machine alone]",
)
@click.option("--migrate", "migrate_first", is_flag=True, help="Run `migrate` first.")
@with_settings
async def serve(settings: Settings, migrate_first: bool) -> None:
    """Serve IDs over HTTP, and over the Redis protocol."""
    if platform.system() == "Windows":
        raise ConfigError(
            "`serve` does not run on Windows: it needs Unix signals and sockets",
            hint="Run it under WSL, or in a container",
        )
    from segment_service.server import running, supervisor  # aiohttp is slow to import

    if not settings.stores and not is_loopback(settings.host):
        raise ConfigError(
            f"serving on {settings.host} needs a named store: servers that each fell back to "
            "their own file would issue the same IDs",
            hint="Pass --store URL, or set SEGMENT_STORES",
        )
    if settings.auth is None and not is_loopback(settings.host):
        raise ConfigError(
            f"serving on {settings.host} needs `auth` to be chosen: without tokens, whoever "
            "reaches the port can use up IDs and void invoices",
            hint="Pass --auth token, or set SEGMENT_AUTH=token. Where every machine on the network "
            "is trusted, choose open",
        )
    load_certificate(settings)  # a bad file stops the start before it changes anything
    with closing(Listener(settings)) as listener:
        if migrate_first:
            async with open_cluster(settings) as cluster:
                await migrate(cluster)
        stop = running.prepare_process()
        if settings.workers == 1:
            await running.serve(settings, listener, stop)
        else:
            await supervisor.Supervisor(settings).serve(listener, stop)
