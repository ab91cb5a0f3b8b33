"""What all stored JSON shares: one codec, and changing a record by compare-and-set.

A field that a later release adds is ignored, and one that an earlier release lacked has its
default. A field keeps its stored name for ever, as an alias if the code has a better one.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from segment_service.stores.base import Records, RecordStore
from segment_service.system.races import Races

T = TypeVar("T")
Value = dict[str, Any]
Edited = TypeVar("Edited", bound=Value | None)


_codec: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def decode(kind: type[T], value: object) -> T:
    """A dataclass from its JSON value. Raises `ValueError` if that does not fit."""
    decoded: T = _codec(kind).validate_python(value)
    return decoded


def encode(instance: object) -> Value:
    value: Value = _codec(type(instance)).dump_python(instance, mode="json", by_alias=True)
    return value


def found_in(read: Records, key: str, kind: type[T]) -> T | None:
    return decode(kind, read.items[key].value) if key in read.items else None


def version_in(read: Records, key: str) -> str | None:
    return read.items[key].version if key in read.items else None


async def update_record(
    store: RecordStore, key: str, edit: Callable[[Value | None], Edited], *, always: bool = False
) -> Edited:
    """Store what `edit` makes of the present value, and return that. `edit` may be repeated.

    If it returns None, nothing is written. Nor is an unchanged value, unless `always`.
    """
    races = Races(f"the record {key[:18]!r}")
    while True:
        races.count_try()
        record = (await store.records(key)).items.get(key)
        old, version = (record.value, record.version) if record else (None, None)
        new = edit(old)
        if new is None or (new == old and not always) or await store.put(key, new, version):
            return new
