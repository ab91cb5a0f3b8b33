"""Changing one record by compare-and-set."""

from collections.abc import Callable
from typing import Any, TypeVar

from segment_service.errors import UnavailableError
from segment_service.stores.base import RACES, RecordStore

Value = dict[str, Any]
Edited = TypeVar("Edited", bound=Value | None)


async def update_record(
    store: RecordStore, key: str, edit: Callable[[Value | None], Edited], *, always: bool = False
) -> Edited:
    """Store what `edit` makes of the present value, and return that. `edit` may be repeated.

    If it returns None, nothing is written. Nor is an unchanged value, unless `always`.
    """
    for _ in range(RACES):
        record = (await store.records(key)).items.get(key)
        old, version = (record.value, record.version) if record else (None, None)
        new = edit(old)
        if new is None or (new == old and not always) or await store.put(key, new, version):
            return new
    raise UnavailableError(f"other nodes keep changing the record {key[:18]!r}", hint="Try again")
