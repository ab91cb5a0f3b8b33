"""`series export` and `series import`."""

import asyncio
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from segment_service.admin.series.cells import DATE_ORDERS
from segment_service.admin.series.csvfile import FileOptions, SeriesFile
from segment_service.admin.series.exporting import export_rows
from segment_service.admin.series.importing import import_lines
from segment_service.admin.series.staging import Staged
from segment_service.core.series.reading import (
    COLUMNS,
    COUNTER_COLUMNS,
    Query,
    csv_header,
    csv_rows,
)
from segment_service.errors import BadInputError, ConfigError, UnavailableError
from segment_service.generators.series.examine import read_status
from segment_service.settings import Settings
from segment_service.system.textfile import read_lines

from .common import json_option, print_json, warn, with_settings
from .series import opened, selecting_options

_ENCODING_HINT = "Save it as UTF-8, or name its encoding, as in --encoding cp1252"


@click.command()
@click.argument("name")
@selecting_options
@json_option
@with_settings
async def export(settings: Settings, name: str, as_json: bool, **given: str) -> None:
    """Print a series' ledger, or else its counters, as CSV."""
    query = Query.parse(given)
    async with opened(settings) as generator:
        series, cluster = await generator.named(name), generator.context.cluster
        await cluster.need_sound_counters(home_only=True)
        known = await series.keeper.load()
        if query.scope:
            known.rules.checked_scope(query.scope)
        # A month's export must not cost as much as the whole ledger.
        if (copies := series.keeper.copies()) and not (query.is_dated and known.state.filled):
            async for _ in copies.compare_all(is_fill=False, ripen=None):
                pass
        status, separator = await read_status(series), "\n"
        if status.why:
            raise UnavailableError(status.why, hint="An export of it could repeat numbers")
        columns = COLUMNS if known.rules.ledger else COUNTER_COLUMNS
        click.echo("[" if as_json else csv_header(columns), nl=False)
        async for rows in export_rows(series.reader, status.known or known, query):
            if not as_json:
                click.echo(csv_rows(rows, columns).encode(), nl=False)
            elif rows:
                click.echo(separator + ",\n".join(map(json.dumps, rows)), nl=False)
                separator = ",\n"
        if as_json:
            click.echo("\n]")


def _columns(context: click.Context, option: object, pairs: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for ours, equals, theirs in (pair.partition("=") for pair in pairs):
        if not equals or (ours := ours.strip().lower()) not in COLUMNS or ours in columns:
            raise click.BadParameter(f"write OURS=THEIRS, once for any of {', '.join(COLUMNS)}")
        columns[ours] = theirs
    return columns


@contextmanager
def _on_disk(file: str) -> Iterator[Path]:
    """A pipe can be read only once, so it is copied."""
    if file != "-" and Path(file).is_file():
        yield Path(file)
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            source = sys.stdin.buffer if file == "-" else Path(file).open("rb")  # noqa: SIM115
            with source, (path := Path(folder, "input")).open("wb") as copy:
                shutil.copyfileobj(source, copy)
        except OSError as error:
            raise ConfigError(f"cannot read {file}: {error.strerror}") from None
        yield path


@click.command("import")
@click.argument("name")
@click.argument("file")
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_columns,
    metavar="OURS=THEIRS",
    help='Such as number="Invoice #". With nothing after the =, that column is left out.',
)
@click.option("--scope", default="", help="The scope of every line.")
@click.option("--skip-unfit", is_flag=True, help="Pass over lines with no fitting number.")
@click.option("--date-order", type=click.Choice(list(DATE_ORDERS)), help="For 03/04/2026.")
@click.option("--encoding", metavar="NAME", help="For a file that is not Unicode, such as gbk.")
@click.option("--dry-run", is_flag=True, help="Check and count, and change nothing.")
@click.option(
    "--replace", is_flag=True, help="In a halted ledger, replace the entries that contradict FILE."
)
@json_option
@with_settings
async def import_file(
    settings: Settings,
    name: str,
    file: str,
    encoding: str | None,
    dry_run: bool,
    replace: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Raise counters and add ledger entries from a CSV file. `-` is standard input."""
    source = "input" if file == "-" else file
    with _on_disk(file) as path, Staged() as staged:
        async with opened(settings, changes=not dry_run) as generator:
            keeper = (await generator.named(name)).keeper
            known = await keeper.load()
            lines = partial(read_lines, path, source, encoding, _ENCODING_HINT)
            read = SeriesFile(lines, known.rules, FileOptions(**options))
            halted = generator.context.cluster.roster.need_home().guard.halted is not None
            try:
                # In a thread, so that this node keeps its place on the store's list meanwhile.
                today = known.rules.today(known.now_ms())
                await asyncio.to_thread(staged.load, read, known.rules, today)
                counts = await import_lines(
                    keeper, staged, halted, replace=replace, dry_run=dry_run
                )
            except BadInputError as error:
                raise BadInputError(f"{source}: {error}", hint="Nothing was imported") from None
            if (state := (await keeper.load()).state).halted and not dry_run:
                missing = state.missing * state.has_ledger
                lacks = f", and still lacks at least {missing:,} changes" * bool(missing)
                cure = "When nothing is missing, run `recover --exact`"
                warn(f"note: the series is halted{lacks}. {cure}")
    passed_over = {"lines_repeated": staged.repeated, "lines_unfit": read.unfit}
    counts |= {what: n for what, n in passed_over.items() if n}
    _report(read, counts, dry_run, as_json)


def _report(read: SeriesFile, counts: dict[str, int], dry_run: bool, as_json: bool) -> None:
    if read.unused:
        warn(f"note: these columns were not used: {', '.join(map(repr, read.unused))}")
    if read.unfit:
        more = " and more" * (read.unfit > len(read.first_unfit))
        warn(f"note: these lines have no fitting number: {str(read.first_unfit)[1:-1]}{more}")
    if as_json:
        print_json(counts)
    else:
        click.echo(", ".join(f"{n} {what.replace('_', ' ')}" for what, n in counts.items()))
    if dry_run:
        warn("note: this was a dry run, so nothing was changed")
