"""The `token` commands."""

import asyncio
import re
from typing import Any

import click

from segment_service.admin.table import read_table
from segment_service.cluster.cluster import Cluster
from segment_service.cluster.shared import SharedRecords
from segment_service.core.times import DAY_MS, format_time, parse_time
from segment_service.errors import BadInputError
from segment_service.records.tokens import PREFIX, Token, create_token, list_tokens, revoke_token
from segment_service.settings import Settings
from segment_service.stores.fields import check_name

from .common import json_option, open_cluster, print_json, show, warn, with_cluster, with_settings

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": DAY_MS, "w": 7 * DAY_MS, "y": 365 * DAY_MS}


@click.group()
def token() -> None:
    """Create, list and revoke access tokens."""


@token.command()
@click.option("--tag", "tags", multiple=True, metavar="NAME", help="Only these.  [default: all]")
@click.option(
    "--tag-prefix", "prefixes", multiple=True, metavar="TEXT", help="Only tags that start so."
)
@click.option("--series", "series_names", multiple=True, metavar="NAME", help="Only these series.")
@click.option("--admin", is_flag=True, help="May also create and change tags.")
@click.option("--read-only", is_flag=True, help="May read, but never draw, void or edit.")
@click.option("--expires", metavar="WHEN", help="Like 90d, 12h or 2031-01-31.  [default: never]")
@click.option("--name", default="", help="Who or what it is for.")
@json_option
@with_settings
async def create(
    settings: Settings,
    tags: tuple[str, ...],
    prefixes: tuple[str, ...],
    series_names: tuple[str, ...],
    admin: bool,
    read_only: bool,
    expires: str | None,
    name: str,
    as_json: bool,
) -> None:
    """Print a new token's secret. Only its hash is stored, so it is never shown again."""
    _check_scope(tags, prefixes, series_names)
    async with open_cluster(settings) as cluster:
        store = await _connected(cluster)
        lifetime_ms = None if expires is None else _lifetime_ms(expires, await _now_ms(store))
        known = await read_table([each for each in cluster.roster.members if each.up][:1], tags)
        secret, made = await create_token(
            store,
            tags=tags,
            tag_prefixes=prefixes,
            series=series_names,
            admin=admin,
            read_only=read_only,
            name=name,
            lifetime_ms=lifetime_ms,
        )
    if as_json:
        print_json({**_described(made, made.created_ms), "secret": secret})
    else:
        click.echo(secret)
        until = f", good until {format_time(made.expires_ms)}" if made.expires_ms else ""
        warn(f"created token {made.id}{until}; its secret is not shown again")
    for tag in sorted(set(tags) - known.keys()):
        warn(f"warning: there is no tag {tag!r} yet")
    _warn_of_missed(store)


@token.command("list")
@json_option
@with_cluster
async def list_all(cluster: Cluster, as_json: bool) -> None:
    """Show every token's ID, name and scope."""
    store = await _connected(cluster)
    tokens, now_ms = await list_tokens(store), await _now_ms(store)
    if as_json:
        print_json([_described(each, now_ms) for each in tokens])
        return
    show([_line(each, now_ms) for each in tokens], as_json=False)
    if not tokens:
        warn("no tokens yet; `token create` makes one")


@token.command()
@click.argument("id")
@with_cluster
async def revoke(cluster: Cluster, id: str) -> None:
    """Revoke a token for ever, given its ID or its secret. Servers follow within seconds."""
    store = await _connected(cluster)
    revoked = await revoke_token(store, id)
    click.echo(f"token {revoked.id} is revoked")
    _warn_of_missed(store)


async def _connected(cluster: Cluster) -> SharedRecords:
    await asyncio.gather(cluster.connect(), cluster.witnesses.connect())
    return SharedRecords(cluster)


async def _now_ms(store: SharedRecords) -> int:
    return (await store.records(PREFIX)).now_ms


def _warn_of_missed(store: SharedRecords) -> None:
    for address in store.missed:
        warn(f"warning: {address} did not get this change. Servers copy it there once it answers")


def _check_scope(tags: tuple[str, ...], prefixes: tuple[str, ...], series: tuple[str, ...]) -> None:
    for tag in tags:
        check_name(tag)
    for prefix in filter(None, prefixes):
        if prefix.endswith("*"):
            raise BadInputError("a tag prefix is plain text, not a pattern: leave out the *")
        check_name(prefix + "x" if prefix.endswith((" ", ".")) else prefix)
    for name in series:
        if not re.fullmatch(r"\w[\w.\-]{0,47}", name):
            raise BadInputError(
                f"{name[:64]!r} cannot name a series: give the NAME of its [series.NAME] section"
            )


def _lifetime_ms(text: str, now_ms: int) -> int:
    if span := re.fullmatch(r"([0-9]{1,9}) ?([smhdwy])", text.strip()):
        return int(span[1]) * _UNIT_MS[span[2]]
    if re.match(r"\s*[0-9]{4}-", text):
        return parse_time(text) - now_ms
    raise BadInputError(
        f"--expires cannot be {text[:64]!r}: give a whole number and a unit, like 90d"
        " (s, m for minutes, h, d, w or y), or a date like 2031-01-31"
    )


def _described(token: Token, now_ms: int) -> dict[str, Any]:
    return {
        "id": token.id,
        "created": format_time(token.created_ms),
        "name": token.name,
        "tags": None if token.tags is None else sorted(token.tags),
        "tag_prefixes": list(token.tag_prefixes),
        "series": sorted(token.series),
        "admin": token.admin,
        "read_only": token.read_only,
        "revoked": token.revoked,
        "expires": None if token.expires_ms is None else format_time(token.expires_ms),
        "expired": token.has_expired(now_ms),
    }


def _line(token: Token, now_ms: int) -> dict[str, Any]:
    state = "revoked" if token.revoked else "expired" if token.has_expired(now_ms) else "valid"
    return {
        "id": token.id,
        "name": token.name,
        "scope": _scope(token) + " (read-only)" * token.read_only,
        "created": format_time(token.created_ms),
        "expires": "never" if token.expires_ms is None else format_time(token.expires_ms),
        "state": state,
    }


def _scope(token: Token) -> str:
    if token.tags is None:
        return "admin" if token.admin else "all tags"
    parts = {
        "tags": [*sorted(token.tags), *(f"{prefix}*" for prefix in token.tag_prefixes)],
        "series": sorted(token.series),
    }
    return "; ".join(f"{kind}: {', '.join(names)}" for kind, names in parts.items() if names)
