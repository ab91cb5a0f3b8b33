"""`series`."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import click

from segment_service.admin.series import csvfile
from segment_service.admin.series.exporting import counter_row, export_rows
from segment_service.admin.series.importing import import_lines
from segment_service.core.kinds import SERIES
from segment_service.core.series.periods import day_of
from segment_service.errors import BadInputError, UnavailableError
from segment_service.generators.series.examine import fullest_now, read_status
from segment_service.generators.series.generator import SeriesGenerator
from segment_service.generators.series.series import Series
from segment_service.node.service import Service, prepare_default_store
from segment_service.settings import Settings
from segment_service.stores.series import Counter, CounterId
from segment_service.system.textfile import decode_text, read_bytes

from .common import json_option, print_json, show, warn, with_settings

_ENCODING_HINT = "Save it as UTF-8, or name its encoding, as in --encoding cp1252"


@click.group("series")
def series_group() -> None:
    """Order and invoice numbers. Each series is a [series.NAME] section of the settings."""


@asynccontextmanager
async def _opened(settings: Settings, *, changes: bool = False) -> AsyncIterator[SeriesGenerator]:
    """A command that `changes` a series runs as a node, so that the other nodes know of it."""
    service = Service(settings, embedded=True)
    try:
        if not settings.stores:
            await prepare_default_store(service.cluster)
        await service.cluster.witnesses.connect()
        await service.cluster.connect_any()
        if changes:
            await service.watch.start()
            await service.watch.wait_for_verdicts()
        generator = service.generators[SERIES.name]
        assert isinstance(generator, SeriesGenerator)
        yield generator
    finally:
        await service.close()


async def _summary(series: Series) -> dict[str, Any]:
    status = await read_status(series)
    fullest = status.known and await fullest_now(status.known)
    if status.why:
        warn(f"warning: {status.why}")
    return {
        "name": series.name,
        "format": series.settings.format,
        "reset": series.settings.reset,
        "ledger": series.settings.ledger,
        "state": status.word,
        "used_percent": round(100 * fullest[1], 2) if fullest else 0,
    }


@series_group.command("list")
@json_option
@with_settings
async def list_series(settings: Settings, as_json: bool) -> None:
    """List the series, with how full each one's highest current counter is."""
    async with _opened(settings) as generator:
        show([await _summary(series) for series in generator.series.values()], as_json)
    if not settings.series and not as_json:
        warn("there is no series: declare one in a [series.NAME] section, and pass --config")


@series_group.command("show")
@click.argument("name")
@click.option("--scope", help="Show this scope's counter, not the highest.")
@json_option
@with_settings
async def show_series(settings: Settings, name: str, scope: str | None, as_json: bool) -> None:
    """Show a series' settings, its state, and a counter of the present period."""
    async with _opened(settings) as generator:
        series = generator.named(name)
        fields = await _summary(series) | series.settings.model_dump()
        if known := (await read_status(series)).known:
            period = series.rules.periods.of(series.rules.today(known.now_ms()))
            if scope is None:
                counter = await known.store.fullest(name, period)
            else:
                id = CounterId(period, series.rules.checked_scope(scope))
                used = (await known.store.read(name, counters=[id])).used
                counter = Counter(*id, used[id]) if used else None
            last, closed = counter_row(known, counter) if counter else {}, known.state.closed_before
            fields |= {
                "total": known.condition.least_total,
                "period": str(day_of(period)) if period else None,
                "closed_before": str(day_of(closed)) if closed else None,
                "skipped": known.state.skipped(period),
                "scope": last.get("scope", scope),
                "last_n": last.get("n"),
                "last_number": last.get("number"),
            }
    if as_json:
        print_json(fields)
    else:
        show([{"field": key, "value": value} for key, value in fields.items()], False)


@series_group.command()
@click.argument("name")
@click.argument("number")
@click.option("--reason", required=True, help="Why the number has no document.")
@click.option("--scope", default="", help="Not needed if the number shows it.")
@json_option
@with_settings
async def void(
    settings: Settings, name: str, number: str, reason: str, scope: str, as_json: bool
) -> None:
    """Void a number in a ledger. It stays used."""
    async with _opened(settings, changes=True) as generator:
        entry = await generator.named(name).ledger.void(scope, number, reason)
    if as_json:
        print_json(entry)
    else:
        show([entry], False)


@series_group.command()
@click.argument("name")
@click.option("--scope", help="Only this scope.")
@json_option
@with_settings
async def export(settings: Settings, name: str, scope: str | None, as_json: bool) -> None:
    """Print a series' ledger, or else its counters, as CSV."""
    async with _opened(settings) as generator:
        series = generator.named(name)
        scope = scope if scope is None else series.rules.checked_scope(scope)
        columns = csvfile.COLUMNS if series.rules.ledger else csvfile.COUNTER_COLUMNS
        await generator.context.cluster.need_sound_counters(home_only=True)
        status, separator = await read_status(series), "\n"
        if status.why:
            raise UnavailableError(status.why, hint="An export of it could repeat numbers")
        click.echo("[" if as_json else ",".join(columns), nl=not as_json)
        if status.known:
            async for rows in export_rows(status.known, scope):
                if not as_json:
                    click.echo(csvfile.write_lines(rows, columns).encode(), nl=False)
                elif rows:
                    click.echo(separator + ",\n".join(map(json.dumps, rows)), nl=False)
                    separator = ",\n"
        if as_json:
            click.echo("\n]")


@series_group.command("import")
@click.argument("name")
@click.argument("file")
@click.option("--encoding", metavar="NAME", help="For a file that is not Unicode, such as gbk.")
@click.option(
    "--replace", is_flag=True, help="In a halted ledger, replace the entries that contradict FILE."
)
@json_option
@with_settings
async def import_file(
    settings: Settings, name: str, file: str, encoding: str | None, replace: bool, as_json: bool
) -> None:
    """Raise counters and add ledger entries from a CSV file. `-` is standard input."""
    source = "input" if file == "-" else file
    data = sys.stdin.buffer.read() if file == "-" else read_bytes(Path(file))
    text = decode_text(data, source, encoding, _ENCODING_HINT)
    async with _opened(settings, changes=True) as generator:
        series = generator.named(name)
        halted = generator.context.cluster.roster.need_home().guard.halted is not None
        try:
            lines, unused = csvfile.read_lines(text, series.rules)
            counts = await import_lines(series.keeper, lines, halted, replace)
        except BadInputError as error:
            raise BadInputError(f"{source}: {error}", hint="Nothing was imported") from None
        if (await read_status(series)).word == "halted":
            warn("note: the series is halted. When nothing is missing, run `recover --exact`")
    if unused:
        warn(f"note: these columns were not used: {', '.join(map(repr, unused))}")
    if as_json:
        print_json(counts)
    else:
        click.echo(", ".join(f"{n} {what.replace('_', ' ')}" for what, n in counts.items()))
