"""`decode`, `bounds` and `workers`."""

from typing import Any

import click

from segment_service.core.decode import bounds, decode, decoding_layout
from segment_service.core.times import parse_time
from segment_service.generators.snowflake.examine import list_workers
from segment_service.settings.generators import known_layouts
from segment_service.settings.model import Settings

from .common import json_option, open_cluster, print_json, show, with_settings

layout_option = click.option(
    "--layout",
    default="default",
    metavar="NAME",
    help="A preset or a configured generator. If left out, the default generator's layout.",
)


@click.command("decode")
@click.argument("id")
@layout_option
@json_option
@with_settings
def decode_command(settings: Settings, id: str, layout: str, as_json: bool) -> None:
    """Take apart a Snowflake, a UUID, a ULID or a TypeID. Needs no store."""
    decoded = decode(id, decoding_layout(layout, known_layouts(settings.snowflake)))
    _show_fields(decoded.as_dict(), as_json)


@click.command("bounds")
@click.option("--from", "start", required=True, metavar="TIME", help="RFC 3339 or Unix ms.")
@click.option("--to", "end", required=True, metavar="TIME", help="Belongs to the span too.")
@layout_option
@json_option
@with_settings
def bounds_command(settings: Settings, start: str, end: str, layout: str, as_json: bool) -> None:
    """The least and greatest ID of a time span. Needs no store.

    --layout may also be uuid7 or ulid.
    """
    layouts = known_layouts(settings.snowflake)
    _show_fields(bounds(layout, layouts, parse_time(start), parse_time(end)), as_json)


@click.command()
@click.option("--all", "free_too", is_flag=True, help="Also list freed and expired ids.")
@json_option
@with_settings
async def workers(settings: Settings, free_too: bool, as_json: bool) -> None:
    """List the holders of Snowflake worker ids."""
    async with open_cluster(settings) as cluster:
        await cluster.connect()
        show(await list_workers(settings, cluster.home, free_too=free_too), as_json)


def _show_fields(fields: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(fields)
    else:
        width = max(map(len, fields))
        for name, value in fields.items():
            click.echo(f"{name:<{width}}  {value}")
