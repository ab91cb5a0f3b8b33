"""Merging the TOML file, the environment and the flags, and explaining what is wrong with them."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from segment_service.errors import ConfigError
from segment_service.system.textfile import read_text

from .keys import URL_LISTS, keys_at, nearest
from .model import Settings
from .variables import CONFIG, apply_variables, empty_variable

_PATHS = ("data_dir", "tls_cert", "tls_key")


def load_settings(config: Path | str | None = None, **overrides: Any) -> Settings:
    """An override that is None or empty counts as not given."""
    overrides = {key: value for key, value in overrides.items() if value not in (None, (), [])}
    config = config or os.environ.get(CONFIG)
    if config == "":
        raise empty_variable(CONFIG)
    values = _from_file(Path(config).expanduser()) if config else {}
    apply_variables(values, os.environ, overrides)
    try:
        return Settings.model_validate(values | overrides)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise ConfigError(_explain(problems[0])) from None


def _from_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(re.sub("\r+\n?", "\n", read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    for key in (*_PATHS, *URL_LISTS):
        if isinstance(values.get(key), str) and not values[key].strip():
            raise ConfigError(f"{path}: {key} is empty", hint="Give it a value, or take it out")
    for key in _PATHS:  # relative to the file, not to wherever the command is run
        if isinstance(values.get(key), str):
            values[key] = path.parent / Path(values[key]).expanduser()
    for key in URL_LISTS:
        if isinstance(values.get(key), str):
            values[key] = values[key].split()
    return values


def _explain(problem: Mapping[str, Any]) -> str:
    path = problem["loc"]
    name = ".".join(str(part) for part in path)
    if problem["type"] != "extra_forbidden":
        message: str = problem["msg"].removeprefix("Value error, ").replace("tuple", "list")
        message = message[0].lower() + message[1:]
        return f"setting {name}: {message}" if name else message
    key, siblings = str(path[-1]).lower(), keys_at(path[:-1])
    for section in ("", "segment", "http"):
        if key not in siblings and key in keys_at([section] if section else []):
            place = f"under [{section}]" if section else "at the top, before any [section]"
            return f"unknown setting {name}. Put {key} {place}"
    if near := nearest(key, siblings, cutoff=0.5):
        return f"unknown setting {name}. Did you mean {near}?"
    return f"unknown setting {name}. The known ones there are: {', '.join(siblings)}"
