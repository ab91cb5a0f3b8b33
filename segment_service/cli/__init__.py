"""The `segment-service` command."""

import re
import sys

import click

from segment_service import __version__
from segment_service.cli import doctor, generators, masters, migrate, serve, tags, tokens
from segment_service.errors import BadInputError, ConfigError, SegmentServiceError

_MODULES = (serve, migrate, tags, tokens, masters, generators, doctor)
_USAGE_ERRORS = (BadInputError, ConfigError)


@click.group(
    commands=[command for module in _MODULES for command in module.commands],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, message="segment-service %(version)s")
def cli() -> None:
    """A distributed ID service that never issues an ID twice."""


def main() -> None:
    try:
        cli(prog_name="segment-service", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "segment-service"
        _fail(f"{_without_passwords(error.format_message())}\nSee `{command} --help`", 2)
    except click.Abort:
        _fail("interrupted", 1)
    except SegmentServiceError as error:
        _fail(_without_passwords(str(error)), 2 if isinstance(error, _USAGE_ERRORS) else 1)


def _without_passwords(text: str) -> str:
    """A URL given in the wrong place comes back in the complaint about it."""
    return re.sub(
        r"(://(?!USER:)[^:/@\s]*:)\S*@", r"\1***@", re.sub(r"(password=)[^&\s]+", r"\1***", text)
    )


def _fail(message: str, status: int) -> None:
    click.echo(f"error: {message}", err=True)
    sys.exit(status)
