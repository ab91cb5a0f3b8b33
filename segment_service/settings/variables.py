"""The `SEGMENT_*` variables. One that was meant for us is used or refused, and never dropped.

The prefix is not ours alone: Kubernetes makes variables from a Service's name, and other programs
have such as `SEGMENT_WRITE_KEY`. So an unknown one is refused only if it looks like a setting.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from segment_service.core.schemes import is_store_url
from segment_service.errors import ConfigError

from .keys import URL_LISTS, keys_at, nearest
from .model import Settings

PREFIX = "SEGMENT_"
CONFIG = PREFIX + "CONFIG"

_NEARLY_PREFIXED = re.compile(r"segments?[-_.]*service[-_.]+(.+)|segments?[-_.]+(.+)", re.I)
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_.+)?)")
# Without any of these, a server is as safe as with it.
_MAY_BE_EMPTY = ("host", "port", "resp_port", "workers", "log_format", "log_level")
# A word that shows which setting was meant, wherever it stands in the name.
_MEANT_BY_WORD = {
    **dict.fromkeys(("auth", "authentication", "authorization"), "auth"),
    **dict.fromkeys(("store", "stores", "master", "masters", "database", "db"), "stores"),
    **dict.fromkeys(("witness", "witnesses"), "witnesses"),
    **dict.fromkeys(("tls", "ssl", "cert"), "tls_cert"),
    **dict.fromkeys(("config", "settings"), "config"),
    **dict.fromkeys(("dir", "directory", "datadir"), "data_dir"),
}
_NAMED_SECTIONS = ("code", "series", "snowflake")


def apply_variables(
    values: dict[str, Any], environment: Mapping[str, str], overridden: Collection[str]
) -> None:
    """Put the variables into `values`, which holds the file's settings."""
    for name, text in environment.items():
        if _is_service_link(name, text) or name == CONFIG:
            continue
        path = name.removeprefix(PREFIX).lower().split("__")
        if not name.startswith(PREFIX) or path[0] not in Settings.model_fields:
            _refuse_if_misspelt(name, text)
        elif text.strip():
            _set(values, name, path, text)
        elif path[0] not in (*_MAY_BE_EMPTY, *overridden):
            raise empty_variable(name)


def empty_variable(name: str) -> ConfigError:
    return ConfigError(f"the variable {name} is empty", hint="Give it a value, or unset it")


def _is_service_link(name: str, text: str) -> bool:
    is_address = name.endswith("_PORT") and text.startswith(("tcp://", "udp://", "sctp://"))
    return is_address or bool(_SERVICE_LINK.fullmatch(name))


def _set(values: dict[str, Any], name: str, path: list[str], text: str) -> None:
    for part in path[:-1]:
        values = values.setdefault(part, {})
        if not isinstance(values, dict):
            raise ConfigError(f"{name}: {part} is not a section")
    value: Any = text.strip()
    if path[0] in URL_LISTS:
        value = text.split()
    elif path[-1] in ("compat", "worker_range"):
        value = re.findall(r"[\w-]+", text)
    values[path[-1]] = value


def _refuse_if_misspelt(name: str, text: str) -> None:
    if not (found := _NEARLY_PREFIXED.fullmatch(name)):
        return
    key = (found[1] or found[2]).lower()
    if meant := _setting_meant(key, text):
        raise ConfigError(
            f"unknown variable {name}. Did you mean {PREFIX}{meant.upper()}?",
            hint="Correct it, or unset it",
        )
    if "__" in key:
        raise ConfigError(f"unknown variable {name}", hint="Correct its section, or unset it")


def _setting_meant(key: str, text: str) -> str | None:
    known, words = _variable_keys(), re.split(r"[-_.]+", key)
    if misplaced := next((each for each in known if each.endswith(f"__{key}")), None):
        return misplaced
    if near := nearest(key, known, cutoff=0.8):
        return near
    if len(words) > 1 and (section := nearest(words[0], _NAMED_SECTIONS, cutoff=0.85)):
        return f"{section}__name__key"
    for word in words:
        if near := nearest(word, _MEANT_BY_WORD, cutoff=0.87):
            return _MEANT_BY_WORD[near]
    if sorted(key) == sorted("auth"):  # two swapped letters are half of so short a word
        return "auth"
    return "stores" if is_store_url(text) else None


def _variable_keys() -> list[str]:
    keys = ["config"]
    for name in Settings.model_fields:
        keys += [f"{name}__{key}" for key in keys_at([name])] or [name]
    return keys
