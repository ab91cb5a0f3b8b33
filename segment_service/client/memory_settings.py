"""The series and codes that a file of settings declares, for `memory://`.

The light client has no pydantic, so this reads the two kinds of section by itself.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from ..core.series.rules import Rules
from ..core.shortcode import NO_KEY, Codec
from ..errors import ConfigError


class Declared(NamedTuple):
    series: dict[str, Rules]
    codes: dict[str, tuple[str, Codec]]  # each with its tag


def declared_in(text: str) -> Declared:
    try:
        toml = import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    except ImportError:
        raise ConfigError("On Python 3.10, config= needs the package tomli.") from None
    with _explained("the settings"):
        settings = toml.loads(text)
    declared = Declared({}, {})
    for name, section in settings.get("series", {}).items():
        with _explained(f"[series.{name}]"):
            words = {key: section[key].lower() for key in ("reset", "check") if key in section}
            if "timezone" in section:
                words["zone"] = ZoneInfo(section.pop("timezone"))
            declared.series[name] = Rules(**section | words)
    for name, section in settings.get("code", {}).items():
        with _explained(f"[code.{name}]"):
            form: dict[str, Any] = {"key": NO_KEY, **section}  # a key is often kept out of the file
            declared.codes[name] = form.pop("tag"), Codec(**form)
    return declared


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"{error} is missing or unknown" if type(error) is KeyError else error
        raise ConfigError(f"memory:// cannot use {place}: {cause}") from None
