"""The keys that the settings take, for messages that suggest the right one."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from .model import Settings

URL_LISTS = ("stores", "witnesses")


def keys_at(path: Sequence[str | int]) -> list[str]:
    """The keys that the section at `path` takes."""
    kind: Any = Settings
    for part in path:
        if get_origin(kind) is dict:
            kind = get_args(kind)[1]
        elif field := getattr(kind, "model_fields", {}).get(part):
            kind = field.annotation
        if get_origin(kind) is not dict:
            kind = next(filter(_is_section, get_args(kind)), kind)
    return list(kind.model_fields) if _is_section(kind) else []


def _is_section(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def nearest(word: str, known: Iterable[str], cutoff: float) -> str | None:
    return next(iter(get_close_matches(word, list(known), 1, cutoff)), None)
