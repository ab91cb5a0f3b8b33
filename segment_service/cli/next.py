"""`next`: IDs for scripts."""

from collections.abc import Sequence

import click

from segment_service.client.address import parse_address
from segment_service.client.clients import Client
from segment_service.core.kinds import Id, Key
from segment_service.core.segment import MAX_BATCH
from segment_service.node.service import Service
from segment_service.settings import Settings
from segment_service.system.tasks import run

from .common import json_option, print_json, with_settings


@click.command("next")
@click.argument("key")
@click.option("--count", type=click.IntRange(1, MAX_BATCH), default=1, help="How many IDs.")
@click.option("--url", "urls", multiple=True, metavar="URL", help="A server. Repeat for failover.")
@click.option("--token", envvar="SEGMENT_TOKEN", show_envvar=True, help="For the servers.")
@json_option
@with_settings
def next_command(
    settings: Settings, key: str, count: int, urls: Sequence[str], token: str | None, as_json: bool
) -> None:
    """Print new IDs, one a line, from the stores or from a server.

    KEY is a tag's name, or kind/name as in the HTTP path, such as snowflake/default or uuid/7.
    """

    def show(ids: Sequence[Id]) -> None:
        if as_json:
            print_json({"ids": list(map(str, ids))})
        else:
            click.echo("\n".join(map(str, ids)))

    async def from_stores() -> None:
        service = Service(settings, embedded=True)
        await service.start()
        try:
            show(await service.issue(Key.parse(key), count))
        finally:
            await service.close()

    if not urls:
        run(from_stores())
    elif click.get_current_context().params["stores"]:
        raise click.UsageError("Give --url or --store, not both.")
    else:
        servers = [parse_address(url.strip()).url for url in urls]  # never a store or memory://
        with Client(*servers, token=token) as client:
            show(client.generator(key).take(count))
