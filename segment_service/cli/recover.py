"""`recover`."""

from typing import Any

import click

from segment_service.admin import recover as recovery
from segment_service.admin.table import read_table
from segment_service.errors import UnavailableError
from segment_service.node.service import Service, prepare_default_store
from segment_service.settings import Settings

from .common import json_option, print_json, warn, with_settings

_CHOICES = """Nothing was changed. To resume, run one of:
  recover --skip N   if no tag can have issued N or more IDs since then
  recover --exact    if the counters are right, as after a planned move or `tag import`"""


@click.command()
@click.option(
    "--skip", type=int, metavar="N", help="Raise every counter in doubt by N, and resume."
)
@click.option("--exact", is_flag=True, help="The counters are right as they stand. Resume.")
@click.option(
    "--accept-loss",
    type=click.IntRange(1),
    metavar="N",
    help="With --exact: also resume a ledger that is known to lack exactly N changes.",
)
@json_option
@with_settings
async def recover(
    settings: Settings, skip: int | None, exact: bool, accept_loss: int | None, as_json: bool
) -> None:
    """Say what is halted and why. With --skip or --exact, resume it."""
    if exact and skip is not None:
        raise click.UsageError("give --skip or --exact, not both")
    if accept_loss and not exact:
        raise click.UsageError("--accept-loss needs --exact")
    service, resumes = Service(settings), exact or skip is not None
    try:
        if not settings.stores:
            await prepare_default_store(service.cluster)
        lines = await (_resume(service, skip, accept_loss or 0) if resumes else _report(service))
        left = [text for each in service.generators.values() for text in await each.halts()]
        for master in service.cluster.listed:
            if master.error:
                warn(f"warning: left out: {master.error}")
    finally:
        await service.close()
    _print(lines, resumes, as_json)
    if resumes and left:
        raise UnavailableError(f"still halted: {'; '.join(left)}")


def _print(lines: list[dict[str, Any]], resumes: bool, as_json: bool) -> None:
    if as_json:
        print_json(lines)
        return
    for line in lines:
        click.echo(f"{line['subject']}: {line['text']}")
    if not lines:
        click.echo("nothing is halted or in doubt")
    elif not resumes:
        click.echo(_CHOICES)


async def _report(service: Service) -> list[dict[str, Any]]:
    lines: list[dict[str, Any]] = []
    for master, why in (await recovery.in_doubt(service.cluster)).items():
        tags = list(await read_table([master]))
        lines.append(
            {"subject": master.address, "text": f"{why} ({len(tags)} tag(s))", "tags": tags}
        )
    for kind, generator in service.generators.items():
        lines += [{"subject": kind, "text": text} for text in await generator.halts()]
    return lines


async def _resume(service: Service, skip: int | None, accepted_loss: int) -> list[dict[str, Any]]:
    masters = await recovery.hold(service.cluster, skip)
    lines = []
    for kind, generator in service.generators.items():
        resumed = await generator.recover(skip, accepted_loss)
        lines += [{"subject": kind, "text": text} for text in resumed]
    await recovery.resume(masters, skip)
    done = "kept as they are" if skip is None else f"raised by {skip:,}"
    for master in masters:
        text = f"resumed, with the counters of {len(master.table.rows)} tag(s) {done}"
        lines.append({"subject": master.address, "text": text})
    return lines
