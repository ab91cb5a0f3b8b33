"""Reading a text file as editors and spreadsheets save it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ConfigError

LONGEST_LINE = 1_000_000


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def decode_text(
    data: bytes, name: str, encoding: str | None = None, hint: str = "Save it as UTF-8"
) -> str:
    """UTF-8, UTF-16 or UTF-32, unless `encoding` names another: code pages cannot be told apart."""
    with _explained(name, encoding, hint, lambda: 0):
        return data.decode(encoding or json.detect_encoding(data)).lstrip("\ufeff").rstrip("\x1a")


def read_lines(path: Path, name: str, encoding: str | None, hint: str) -> Iterator[str]:
    """As `decode_text`, a line at a time. A line keeps its ending."""
    done = 0
    with _explained(name, encoding, hint, lambda: done):
        with path.open("rb") as start:
            detected = json.detect_encoding(start.read(4))
        with path.open(encoding=encoding or detected, newline="") as file:
            while line := file.readline(LONGEST_LINE + 1):
                if len(line) > LONGEST_LINE:
                    raise ConfigError(f"{name}, line {done + 1}: over {LONGEST_LINE:,} characters")
                yield line.lstrip("\ufeff").rstrip("\x1a")
                done += 1


@contextmanager
def _explained(
    name: str, encoding: str | None, hint: str, lines_done: Callable[[], int]
) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        line = lines_done() + error.object.count(b"\n", 0, error.start) + 1
        text = f"{name}, line {line}: not {(encoding or error.encoding).upper()} text"
        raise ConfigError(text, hint=hint) from None
    except ConfigError:
        raise
    except (LookupError, ValueError):
        raise ConfigError(f"there is no text encoding {encoding!r}", hint=hint) from None
