"""The `tag` commands."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segment_service.admin import tagfile
from segment_service.admin.above import plan_takeover
from segment_service.admin.importing import BadLineError, import_tags
from segment_service.admin.listing import SORTS, find_tags, percentage
from segment_service.admin.recover import need_sound_tags
from segment_service.admin.restripe import restripe
from segment_service.admin.restripe_all import restripe_all
from segment_service.admin.table import read_table
from segment_service.admin.tags import DEFAULT, Tags
from segment_service.cluster.cluster import Cluster
from segment_service.core.segment import MAX_ID
from segment_service.errors import BadInputError
from segment_service.settings import Settings
from segment_service.stores.urls import parse_url
from segment_service.system.textfile import decode_text, read_bytes

from .common import json_option, open_cluster, print_json, warn, with_cluster, with_settings
from .tag_output import name_silent_masters, print_table, print_tag

if TYPE_CHECKING:
    from segment_service.admin.columns import KeyColumn

Body = Callable[..., Any]

_ENCODING_HINT = "Save it as UTF-8, or name its encoding, as in --encoding gbk or --encoding cp1252"


@click.group()
def tag() -> None:
    """Create, inspect and change tags. There is no delete: a forgotten counter repeats IDs."""


def _on_one_tag(name: str) -> Callable[[Body], click.Command]:
    return lambda body: tag.command(name)(click.argument("name")(json_option(with_cluster(body))))


def _limit(text: str) -> int | str:
    try:
        return DEFAULT if text.lower() == DEFAULT else int(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a whole number nor `{DEFAULT}`.") from None


def _limit_options(body: Body) -> Body:
    for flag, text in (
        ("--rewind-gap", "How far the counter skips after a failover or a restore."),
        ("--max-step", "The greatest width of a segment."),
    ):
        text += f" `{DEFAULT}` follows the setting."
        body = click.option(flag, type=_limit, metavar="N", help=text)(body)
    return body


def _above_options(body: Body) -> Body:
    margin = "Keys left free for old code.  [default: a million or more, where the type has room]"
    body = click.option("--margin", type=click.IntRange(0, MAX_ID), metavar="N", help=margin)(body)
    body = click.option("--column", metavar="TABLE.COLUMN", help="The key, for --above.")(body)
    above = "Go above the keys of a table in this database, which is only read."
    return click.option("--above", metavar="URL", help=above)(body)


async def _key_column(
    cluster: Cluster, above: str | None, column: str | None, margin: int | None
) -> "KeyColumn | None":
    if above is not None and column is not None:
        from segment_service.admin.columns import read_column  # SQLAlchemy is slow to import

        return await read_column(above, column, cluster.settings.store_timeout)
    if (above, column, margin) != (None, None, None):
        raise click.UsageError("give both --above URL and --column TABLE.COLUMN")
    return None


@_on_one_tag("create")
@click.option("--start", type=int, default=1, help="No ID is below it.")
@click.option("--step", type=int, default=1000, help="The least width of a segment.")
@click.option("--delta", type=int, help="The stripes' period.  [default: the number of masters]")
@click.option("--remainder", type=int, help="The first master's; the next ones count up from it.")
@click.option("--ceiling", type=int, default=MAX_ID, help="Every ID is below it.")
@click.option("--description")
@_limit_options
@_above_options
async def create(cluster: Cluster, name: str, as_json: bool, **fields: Any) -> None:
    """Create a tag in every master, or complete one that reached only some."""
    above, column, margin = map(fields.pop, ("above", "column", "margin"))
    takeover = None
    if key := await _key_column(cluster, above, column, margin):
        ceiling = None if fields["ceiling"] == MAX_ID else fields["ceiling"]
        takeover = plan_takeover(key, margin, fields["start"], ceiling)
        fields |= {"start": takeover.start, "ceiling": takeover.ceiling}
    print_tag(await Tags(cluster).create(name, **fields), as_json, takeover)


@tag.command("list")
@click.option("--match", default="", metavar="TEXT", help="Part of a name or a description.")
@click.option("--used-above", type=percentage, metavar="PERCENT", help="Of the tag's ceiling.")
@click.option("--sort", type=click.Choice(SORTS), default="name", help="`used`: the fullest first.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="At most this many tags.")
@json_option
@with_cluster
async def list_tags(cluster: Cluster, as_json: bool, **wanted: Any) -> None:
    """Show each tag's counter, step, stripe and headroom in each master."""
    listing = await find_tags(cluster, **wanted)
    tags = [each async for some in listing.described() for each in some]
    by_share = wanted["used_above"] is not None
    if as_json:
        print_json(tags)
    elif tags:
        print_table(tags, with_used=by_share or wanted["sort"] == "used")
    elif by_share or wanted["match"]:
        warn("no tag matches")
    else:
        warn("no tags yet; `tag create NAME` makes one")
    name_silent_masters(cluster)


@_on_one_tag("show")
async def show_one(cluster: Cluster, name: str, as_json: bool) -> None:
    """Show one tag's counter, step, stripe and headroom in each master."""
    print_tag(await Tags(cluster).show(name), as_json)
    name_silent_masters(cluster)


@_on_one_tag("set")
@click.option("--step", type=int)
@click.option("--ceiling", type=int)
@click.option("--description")
@_limit_options
async def set_fields(cluster: Cluster, name: str, as_json: bool, **edits: Any) -> None:
    """Change a tag. Running servers follow."""
    if all(value is None for value in edits.values()):
        raise click.UsageError(
            "nothing to set: give --step, --ceiling, --description, --max-step or --rewind-gap"
        )
    print_tag(await Tags(cluster).update(name, **edits), as_json)


@_on_one_tag("advance")
@click.option("--to", type=int, help="No later ID is below it.")
@_above_options
async def advance(cluster: Cluster, name: str, as_json: bool, to: int | None, **above: Any) -> None:
    """Move the counter up, never down. Running servers drop buffered IDs below it."""
    tags = Tags(cluster)
    if key := await _key_column(cluster, **above):
        # A lower ceiling stays: the tag may fill a narrower column too.
        ceilings = [int(row["ceiling"]) for row in (await tags.show(name))["stores"]]
        takeover = plan_takeover(key, above["margin"], to or 0, min(key.most + 1, *ceilings))
        described = await tags.update(name, to=takeover.start, ceiling=takeover.ceiling)
        print_tag(described, as_json, takeover)
    elif to is None:
        raise click.UsageError("give --to N, or --above URL and --column TABLE.COLUMN")
    else:
        print_tag(await tags.update(name, to=to), as_json)


@_on_one_tag("disable")
async def disable(cluster: Cluster, name: str, as_json: bool) -> None:
    """Stop issuing from a tag, and keep its counter."""
    print_tag(await Tags(cluster).update(name, disabled=True), as_json)


@_on_one_tag("enable")
async def enable(cluster: Cluster, name: str, as_json: bool) -> None:
    """Issue from a disabled tag again."""
    print_tag(await Tags(cluster).update(name, disabled=False), as_json)


@tag.command("restripe")
@click.argument("name", required=False)
@click.option("--all", "every", is_flag=True, help="Every tag that needs it, in place of NAME.")
@click.option("--delta", type=int, help="The stripes' period.  [default: the number of masters]")
@click.option("--remove", multiple=True, metavar="URL", help="A master to take out of the tag.")
@click.option("--floor", type=int, help="Above the counter of each master that is left out.")
@json_option
@with_settings
async def restripe_tag(
    settings: Settings,
    name: str | None,
    every: bool,
    as_json: bool,
    remove: tuple[str, ...],
    **plan: Any,
) -> None:
    """Spread a tag over the listed masters, while servers run. It can be rerun."""
    if every == (name is not None):
        raise click.UsageError("give either a tag's NAME or --all")
    leaving = [parse_url(url) for url in remove]
    staying = [url for url in settings.stores if parse_url(url) not in leaving]
    if remove:
        settings = settings.model_copy(update={"stores": (*staying, *remove)})
    async with open_cluster(settings) as cluster:
        plan |= {"remove": cluster.listed[len(staying) :] if remove else [], "say": warn}
        if name is None:
            _print_counts("tags", await restripe_all(cluster, **plan), as_json)
        else:
            await restripe(cluster, name, **plan)
            print_tag(await Tags(cluster).show(name), as_json)


@tag.command()
@json_option
@with_cluster
async def export(cluster: Cluster, as_json: bool) -> None:
    """Print every tag as CSV, one line for each master."""
    members = (await cluster.connect_all()).members
    await need_sound_tags(cluster)
    if as_json:
        print_json([each async for some in (await find_tags(cluster)).described() for each in some])
    else:
        click.echo(tagfile.write_csv(await read_table(members)).encode(), nl=False)


@tag.command("import")
@click.argument("file")
@click.option("--encoding", metavar="NAME", help="For a file that is not Unicode, such as gbk.")
@json_option
@with_settings
async def import_file(settings: Settings, file: str, encoding: str | None, as_json: bool) -> None:
    """Create tags and raise counters from a CSV file or a table's dump. `-` is standard input."""
    data, source = (
        (sys.stdin.buffer.read(), "input") if file == "-" else (read_bytes(Path(file)), file)
    )
    text = decode_text(data, source, encoding, _ENCODING_HINT)
    notes: list[str] = []
    try:
        entries = tagfile.read_csv(text, notes.append)
    except BadInputError as error:
        raise BadInputError(f"{source}: {error}", hint="Nothing was imported") from None
    try:
        async with open_cluster(settings) as cluster:
            counts = await import_tags(cluster, entries)
    except BadLineError as error:
        raise BadInputError(f"{source}: {error.text}", hint=error.hint) from None
    for note in notes:
        warn(f"note: {note}")
    _print_counts("rows", counts, as_json)


def _print_counts(subject: str, counts: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json(counts)
    else:
        click.echo(f"{subject}: " + ", ".join(f"{count} {what}" for what, count in counts.items()))
