"""`series`."""

import json
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import click

from segment_service.admin.series import csvfile
from segment_service.admin.series.changing import (
    NO_LIMIT,
    advance_series,
    change_series,
    checked_settings,
    with_limits_lifted,
)
from segment_service.admin.series.describing import details, loaded_status, summary
from segment_service.admin.series.exporting import export_rows
from segment_service.admin.series.importing import import_lines
from segment_service.core.series.checks import CHECKS
from segment_service.errors import BadInputError, UnavailableError
from segment_service.generators.series.creating import create_series
from segment_service.generators.series.examine import Status, read_status
from segment_service.generators.series.generator import SeriesGenerator
from segment_service.generators.series.sections import check_section
from segment_service.generators.series.series import Series
from segment_service.node.service import Service, prepare_default_store
from segment_service.records.series import Definition
from segment_service.settings import Settings
from segment_service.system.textfile import decode_text, read_bytes

from .common import json_option, print_json, show, warn, with_settings

_ENCODING_HINT = "Save it as UTF-8, or name its encoding, as in --encoding cp1252"


@click.group("series")
def series_group() -> None:
    """Order and invoice numbers."""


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
        yield service.series
    finally:
        await service.close()


async def _status(series: Series) -> Status:
    if (status := await loaded_status(series)).why:
        warn(f"warning: {status.why}")
    return status


async def _show(series: Series, scope: str | None, as_json: bool) -> None:
    fields = await details(series, await _status(series), scope)
    if as_json:
        print_json(fields)
    else:
        show([{"field": key, "value": value} for key, value in fields.items()], False)


def _limit_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag, text in reversed(
        {
            "--max-length": "The most characters in a number.",
            "--last": "The highest count allowed.",
            "--keep-days": "Close the periods that ended more than this long ago.",
        }.items()
    ):
        command = click.option(flag, metavar="N", help=f"{text} Or {NO_LIMIT}.")(command)
    return command


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: each for name, each in options.items() if each is not None and each is not False}
    return with_limits_lifted(given)


@series_group.command()
@click.argument("name")
@click.option("--format", help="Such as 'INV-{YYYY}-{n:05}'. By default, [series.NAME] is read.")
@click.option("--reset", type=click.Choice(["never", "day", "week", "month", "year"]))
@click.option("--timezone", metavar="ZONE", help="Where the date changes; UTC by default.")
@click.option("--year-starts", type=int, metavar="MONTH", help="Of the fiscal year.")
@click.option("--start", type=int, metavar="N", help="Each counter's first count; 1 by default.")
@click.option("--check", type=click.Choice(list(CHECKS)), help="For {check} in the format.")
@click.option("--ledger", is_flag=True, help="Record each number with its key.")
@click.option("--per-scope", is_flag=True, help="Scopes count apart, though no number shows one.")
@_limit_options
@click.option("--allow-same-format", is_flag=True, help="Another series may give the same numbers.")
@click.option("--lost", is_flag=True, help="The store has lost it. It is halted until `recover`.")
@json_option
@with_settings
async def create(
    settings: Settings,
    name: str,
    allow_same_format: bool,
    lost: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Create a series. Running servers pick it up."""
    given = _given(options)
    if "format" not in given:
        if name not in settings.series:
            raise click.UsageError(f"give --format, or settings that have [series.{name[:64]}]")
        given = settings.series[name].model_dump() | given
    wanted = checked_settings(**given)
    if name in settings.series:
        check_section(name, settings.series[name], Definition(wanted.pin()))
    async with _opened(settings, changes=True) as generator:
        if await create_series(
            generator.context, name, wanted, allow_same_format=allow_same_format, lost=lost
        ):
            warn("note: the witnesses knew this series, so it was filled from them")
        await _show(await generator.named(name), None, as_json)


@series_group.command("set")
@click.argument("name")
@click.option("--format", help="The same format, with a wider padding.")
@click.option("--ledger", is_flag=True, help="Record each number with its key from now on.")
@_limit_options
@json_option
@with_settings
async def set_series(settings: Settings, name: str, as_json: bool, **options: Any) -> None:
    """Change a series in ways that cannot repeat a number. By default, [series.NAME] is read."""
    section = settings.series.get(name)
    if not (changes := _given(options)):
        if not section:
            raise click.UsageError(f"give a change, or settings that have [series.{name[:64]}]")
        changes = section.pin() | section.limits(only_given=True)
    async with _opened(settings, changes=True) as generator:
        series = await generator.named(name)
        await change_series(generator.context, name, changes)
        stored = (await series.keeper.load()).state.defined.settings()
        for limit, value in section.limits(only_given=True).items() if section else ():
            if value != getattr(stored, limit):
                warn(
                    f"warning: [series.{name}] sets {limit} = {value}, which wins where it is read"
                )
        await _show(series, None, as_json)


@series_group.command()
@click.argument("name")
@click.option("--to", type=int, required=True, metavar="N", help="The next count.")
@click.option("--scope", default="", help="The counter's scope.")
@click.option("--date", default="", metavar="DAY", help="A day in its period; today by default.")
@json_option
@with_settings
async def advance(
    settings: Settings, name: str, to: int, scope: str, date: str, as_json: bool
) -> None:
    """Move one counter up, never down."""
    async with _opened(settings, changes=True) as generator:
        done = await advance_series((await generator.named(name)).keeper, to, scope, date)
    if as_json:
        print_json(done)
    else:
        show([done], False)


@series_group.command("list")
@json_option
@with_settings
async def list_series(settings: Settings, as_json: bool) -> None:
    """List the series, with how full each one's highest current counter is."""
    async with _opened(settings) as generator:
        found = [await summary(series, await _status(series)) for series in await generator.all()]
    show(found, as_json)
    if not found and not as_json:
        warn("there is no series. `series create` makes one")


@series_group.command("show")
@click.argument("name")
@click.option("--scope", help="Show this scope's counter, not the highest.")
@json_option
@with_settings
async def show_series(settings: Settings, name: str, scope: str | None, as_json: bool) -> None:
    """Show a series' settings, its state, and a counter of the present period."""
    async with _opened(settings) as generator:
        await _show(await generator.named(name), scope, as_json)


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
        entry = await (await generator.named(name)).ledger.void(scope, number, reason)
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
        series, cluster = await generator.named(name), generator.context.cluster
        await cluster.need_sound_counters(home_only=True)
        rules = (await series.keeper.load()).rules
        scope = scope if scope is None else rules.checked_scope(scope)
        columns = csvfile.COLUMNS if rules.ledger else csvfile.COUNTER_COLUMNS
        if copies := series.keeper.copies():
            async for _ in copies.compare_all(is_fill=False, ripen=None):
                pass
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
        series = await generator.named(name)
        rules = (await series.keeper.load()).rules
        halted = generator.context.cluster.roster.need_home().guard.halted is not None
        try:
            lines, unused = csvfile.read_lines(text, rules)
            counts = await import_lines(series.keeper, lines, halted, replace)
        except BadInputError as error:
            raise BadInputError(f"{source}: {error}", hint="Nothing was imported") from None
        if (known := await series.keeper.peek()) and known.state.halted:
            missing = known.state.missing * rules.ledger
            lacks = f", and still lacks at least {missing:,} changes" * bool(missing)
            warn(
                f"note: the series is halted{lacks}. When nothing is missing, run `recover --exact`"
            )
    if unused:
        warn(f"note: these columns were not used: {', '.join(map(repr, unused))}")
    if as_json:
        print_json(counts)
    else:
        click.echo(", ".join(f"{n} {what.replace('_', ' ')}" for what, n in counts.items()))
