"""`series`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import click

from segment_service.admin.series.changing import (
    NO_LIMIT,
    advance_series,
    change_series,
    checked_settings,
    with_limits_lifted,
)
from segment_service.admin.series.describing import details, loaded_status, summary
from segment_service.core.series.checks import CHECKS
from segment_service.core.series.reading import Query, after_counter
from segment_service.errors import UnknownTagError
from segment_service.generators.series.creating import create_series
from segment_service.generators.series.examine import Status
from segment_service.generators.series.generator import SeriesGenerator
from segment_service.generators.series.reader import Rows
from segment_service.generators.series.sections import check_section
from segment_service.generators.series.series import Series
from segment_service.node.service import Service, prepare_default_store
from segment_service.records.series import Definition
from segment_service.settings import Settings
from segment_service.stores.series import PAGE

from .common import json_option, print_json, show, warn, with_settings


@click.group("series")
def series_group() -> None:
    """Order and invoice numbers."""


@asynccontextmanager
async def opened(settings: Settings, *, changes: bool = False) -> AsyncIterator[SeriesGenerator]:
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


def selecting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--to", metavar="DAY", help="The last document's date.")(command)
    command = click.option("--from", metavar="DAY", help="The first document's date.")(command)
    return click.option("--scope", default="", help="Only this scope.")(command)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: each for name, each in options.items() if each is not None and each is not False}
    return with_limits_lifted(given)


@series_group.command()
@click.argument("name")
@click.option("--format", help="Such as 'INV-{YYYY}-{n:05}'. By default, [series.NAME] is read.")
@click.option("--reset", type=click.Choice(["never", "day", "week", "month", "year"], False))
@click.option("--timezone", metavar="ZONE", help="Where the date changes; UTC by default.")
@click.option("--year-starts", type=int, metavar="MONTH", help="Of the fiscal year.")
@click.option("--start", type=int, metavar="N", help="Each counter's first count; 1 by default.")
@click.option("--check", type=click.Choice(list(CHECKS), False), help="For {check} in the format.")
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
    async with opened(settings, changes=True) as generator:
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
    async with opened(settings, changes=True) as generator:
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
    async with opened(settings, changes=True) as generator:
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
    async with opened(settings) as generator:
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
    async with opened(settings) as generator:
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
    async with opened(settings, changes=True) as generator:
        entry = await (await generator.named(name)).void(scope, number, reason)
    if as_json:
        print_json(entry)
    else:
        show([entry], False)


@series_group.command("next")
@click.argument("name")
@click.option("--scope", default="", help="The counter's scope.")
@click.option("--date", default="", metavar="DAY", help="The document's; today by default.")
@json_option
@with_settings
async def next_number(settings: Settings, name: str, scope: str, date: str, as_json: bool) -> None:
    """Print what a draw would give now. This uses no number."""
    async with opened(settings) as generator:
        number = await (await generator.named(name)).reader.next(scope, date)
    if as_json:
        print_json({"number": number})
    else:
        click.echo(number)


@series_group.command()
@click.argument("name")
@click.argument("number", default="")
@click.option("--key", default="", help="In place of NUMBER.")
@click.option("--scope", default="", help="Not needed if the number shows it.")
@json_option
@with_settings
async def find(settings: Settings, name: str, as_json: bool, **given: str) -> None:
    """Look up a number or a key in a ledger."""
    if not (given["number"] or given["key"]):
        raise click.UsageError("give a NUMBER, or --key")
    async with opened(settings) as generator:
        rows, _ = await (await generator.named(name)).reader.page(Query.parse(given), PAGE)
    if not rows:
        raise UnknownTagError(
            f"series {name!r} has no entry for {given['number'] or given['key']!r}"
        )
    show(rows, as_json)


@series_group.command("summary")
@click.argument("name")
@selecting_options
@json_option
@with_settings
async def summarize(settings: Settings, name: str, as_json: bool, **given: str) -> None:
    """For each scope and period: the first and last number, and how many are void or skipped."""
    rows, query, more = Rows(), Query.parse(given), True
    async with opened(settings) as generator:
        reader = (await generator.named(name)).reader
        while more:
            page, more = await reader.summary(query, PAGE, after_counter(rows[-1]) if rows else "")
            rows += page
    show(rows, as_json)
    if not rows and not as_json:
        warn("there is no such number")
