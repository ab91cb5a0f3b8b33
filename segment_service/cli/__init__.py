"""The `segment-service` command."""

import atexit
import gc
import io
import re
import sys

import click

from segment_service import __version__
from segment_service.errors import BadInputError, ConfigError, SegmentServiceError

from . import (
    doctor,
    generators,
    masters,
    migrate,
    move,
    next,
    recover,
    series,
    series_files,
    serve,
    tags,
    tokens,
    witnesses,
)

_USAGE_ERRORS = (BadInputError, ConfigError)
series.series_group.add_command(series_files.export)
series.series_group.add_command(series_files.import_file)
_COMMANDS = [
    doctor.doctor,
    generators.bounds_command,
    generators.decode_command,
    generators.workers,
    masters.master,
    migrate.migrate,
    move.move_command,
    next.next_command,
    recover.recover,
    series.series_group,
    serve.serve,
    tags.tag,
    tokens.token,
    witnesses.witness,
]


@click.group(
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, message="segment-service %(version)s")
def cli() -> None:
    """A distributed ID service that never issues an ID twice."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a legacy code page cannot show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # or the exit spends a tenth of a second collecting the modules
    try:
        cli(prog_name="segment-service", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "segment-service"
        _fail(error.format_message(), f"See `{command} --help`", 2)
    except click.Abort:
        _fail("interrupted", "", 1)
    except SegmentServiceError as error:
        _fail(error.text, error.hint, 2 if isinstance(error, _USAGE_ERRORS) else 1)


def _without_passwords(text: str) -> str:
    """A URL given in the wrong place comes back in the complaint about it."""
    return re.sub(
        r"(://(?!USER:)[^:/@\s]*:)\S*@", r"\1***@", re.sub(r"(password=)[^&\s]+", r"\1***", text)
    )


def _fail(text: str, hint: str, status: int) -> None:
    click.echo(_without_passwords(f"error: {text}\n{hint}".rstrip()), err=True)
    sys.exit(status)
