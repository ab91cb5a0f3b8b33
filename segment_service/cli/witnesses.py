"""The `witness` commands."""

import click

from segment_service.admin import witnesses as admin
from segment_service.cluster.cluster import Cluster
from segment_service.safety.witness import Witness
from segment_service.settings import Settings
from segment_service.stores.urls import parse_url

from .common import json_option, open_cluster, show, warn, with_cluster, with_settings


@click.group()
def witness() -> None:
    """List, require or remove the witnesses. `migrate` adds them."""


@witness.command("list")
@json_option
@with_cluster
async def list_all(cluster: Cluster, as_json: bool) -> None:
    """Show the witnesses that the stores know of, and those in the settings."""
    witnesses = cluster.witnesses
    await witnesses.connect()
    await cluster.connect()
    if not witnesses.set.generation:
        await cluster.connect_any()
    listed = {each.address: each for each in witnesses.listed}
    answered = {each.uuid for each in witnesses.listed}
    unlisted = [at for uuid, at in witnesses.set.members.items() if uuid not in answered]
    rows = [
        {"witness": address, "state": _state(listed.get(address)), "required": witnesses.required}
        for address in dict.fromkeys([*listed, *unlisted])
    ]
    show(rows, as_json)
    if not rows and not as_json:
        warn("no witnesses yet; `migrate --witness URL` adds one")


def _state(witness: Witness | None) -> str:
    if witness is None:
        return "not listed"
    if witness.error:
        return "down"
    return ("refilling" if witness.came_back else "votes") if witness.votes else "no vote"


@witness.command()
@with_cluster
async def require(cluster: Cluster) -> None:
    """Refuse nodes without the witnesses. Run it once every server lists them."""
    await admin.require(cluster)
    click.echo("witnesses are required")


@witness.command()
@click.argument("url")
@with_settings
async def remove(settings: Settings, url: str) -> None:
    """Take a witness out of the set. It may be down."""
    address = parse_url(url).address
    others = [each for each in settings.witnesses if parse_url(each).address != address]
    async with open_cluster(settings.model_copy(update={"witnesses": (*others, url)})) as cluster:
        await admin.remove(cluster, address)
        click.echo(f"{address} is no longer a witness. Take it out of the settings")
        if cluster.witnesses.removed:
            warn("warning: no witness is left, so only the rewind guard protects the counters")
