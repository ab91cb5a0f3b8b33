"""`doctor`."""

import sys
from dataclasses import asdict

import click

from segment_service.admin.doctor import Report, examine
from segment_service.node.service import Service, prepare_default_store
from segment_service.settings import Settings
from segment_service.system.tasks import run

from .common import json_option, print_json, with_settings


async def _report(settings: Settings) -> Report:
    from segment_service.admin.adoption import tinyid  # SQLAlchemy is slow to import

    service = Service(settings)
    try:
        if not settings.stores:
            await prepare_default_store(service.cluster)
        report = await examine(service.cluster)
        for master in service.cluster.roster.members:
            if master.up:
                report += [(master.address, each) for each in await tinyid.examine(master)]
        if service.cluster.roster.home:
            for kind, generator in service.generators.items():
                report += [(kind.removesuffix("s") + "s", each) for each in await generator.check()]
        return report
    finally:
        await service.close()


@click.command()
@json_option
@with_settings
def doctor(settings: Settings, as_json: bool) -> None:
    """Check stores, durability, stripes, clocks and headroom. Exits 1 if IDs are at risk."""
    report = run(_report(settings))
    if as_json:
        print_json([{"subject": subject, **asdict(finding)} for subject, finding in report])
    else:
        for subject, finding in report:
            click.echo(f"{finding.level:<4}  {subject}: {finding.text}")
            if finding.cure:
                click.echo(f"      {finding.cure}")
    if any(finding.level == "risk" for _, finding in report):
        sys.exit(1)
