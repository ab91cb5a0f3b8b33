"""Reading an ID that somebody pasted, and the IDs that a span of time can hold."""

import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import BadInputError
from .alphabet import BASE32
from .layout import PRESETS, Decoded, Layout, find_layout
from .pasted import unwrapped
from .times import DAY_MS
from .typeid import split_typeid

if TYPE_CHECKING:
    from uuid import UUID

UUID_VERSIONS = (1, 4, 6, 7)
TYPEID = "typeid"

_GREGORIAN_TO_UNIX = 122_192_928_000_000_000  # in steps of 100 ns, from 1582-10-15
_FIRST_SNOWFLAKES_MS = 946_684_800_000  # the year 2000; no layout was in use before
_FLAGS = re.ASCII | re.IGNORECASE
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}"


def decode(id: "int | str | UUID", layout: Layout | str = "standard") -> Decoded:
    """Take apart a Snowflake, a UUID, a ULID or a TypeID, recognised by its form.

    `layout` is a `Layout` or a preset's name, for a Snowflake; or "typeid", for a TypeID with
    no prefix. The URL of a post names its own layout.

    Raises a `SegmentServiceError` that is also a `ValueError` if no such ID could be issued.
    """
    if layout == TYPEID:
        if typeid := split_typeid(unwrapped(str(id))[0]):
            return _decode_typeid(*typeid)
        raise BadInputError(f"{str(id)[:64]!r} is not a TypeID")
    if not isinstance(layout, Layout):
        layout = Layout.preset(str(layout))
    if isinstance(id, int) and not isinstance(id, bool):
        return _decode_snowflake(id, layout)
    text, site = unwrapped(str(id))
    if re.fullmatch(r"-?[0-9]{1,25}", text):
        return _decode_snowflake(int(text), PRESETS[site] if site else layout)
    if match := re.fullmatch(rf"(?:urn:uuid:)?({_UUID})|\{{({_UUID})\}}", text, _FLAGS):
        return _decode_uuid(int((match[1] or match[2]).replace("-", ""), 16))
    # With no prefix, a TypeID cannot be told from a ULID in lower case. Their times agree.
    if re.fullmatch(rf"[0-7][{BASE32.digits}]{{25}}", text, _FLAGS):
        return Decoded(kind="ulid", unix_ms=BASE32.decode(text[:10].upper()))
    if typeid := split_typeid(text):
        return _decode_typeid(*typeid)
    if re.fullmatch(r"[0-9][.,][0-9]+e\+?[0-9]+", text, _FLAGS):
        raise BadInputError(f"{text[:64]} was rounded, perhaps by a spreadsheet: copy it as text")
    raise BadInputError(
        f"{text[:64]!r} is not an ID: give a Snowflake in decimal digits, a UUID, ULID or TypeID"
    )


def decoding_layout(name: str, layouts: dict[str, Layout]) -> Layout | str:
    return name if name == TYPEID and name not in layouts else find_layout(name, layouts)


def _decode_snowflake(id: int, layout: Layout) -> Decoded:
    """Any number decodes to some time, so say when that time is hard to believe."""
    decoded, latest_ms = layout.decode(id), time.time() * 1000 + DAY_MS

    def is_plausible(within: Layout) -> bool:
        unix_ms = within.epoch_ms + (id >> within.bits - within.time_bits) * within.tick_ms
        return max(within.epoch_ms + DAY_MS, _FIRST_SNOWFLAKES_MS) < unix_ms < latest_ms

    if is_plausible(layout):
        return decoded
    if (decoded.unix_ms or 0) < latest_ms:
        why = "it lies at the very start of the layout, so this may be a counter and no Snowflake"
    else:
        fitting = [name for name, preset in PRESETS.items() if is_plausible(preset)]
        why = "it is in the future, so the ID may have another layout"
        why += f", such as {' or '.join(fitting)}" * bool(fitting)
    return replace(decoded, note=f"the time is implausible: {why}")


def _decode_typeid(prefix: str, number: int) -> Decoded:
    """A reader takes any 128 bits, also those that are no UUID of a known version."""
    digits = f"{number:032x}"
    uuid = "-".join(digits[a:b] for a, b in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
    try:
        return replace(_decode_uuid(number), kind="typeid", prefix=prefix, uuid=uuid)
    except BadInputError:
        return Decoded(kind="typeid", prefix=prefix, uuid=uuid)


def _decode_uuid(number: int) -> Decoded:
    version = number >> 76 & 0xF
    if number >> 62 & 0b11 != 0b10 or version not in UUID_VERSIONS:
        raise BadInputError("this is not an RFC 9562 UUID of version 1, 4, 6 or 7")
    if version == 4:
        return Decoded(kind="uuid", version=version)
    if version == 7:
        return Decoded(kind="uuid", version=version, unix_ms=number >> 80)
    first, second, third = number >> 96, number >> 80 & 0xFFFF, number >> 64 & 0xFFF
    if version == 1:
        steps = third << 48 | second << 32 | first
    else:
        steps = first << 28 | second << 12 | third
    return Decoded(kind="uuid", version=version, unix_ms=(steps - _GREGORIAN_TO_UNIX) // 10_000)


def bounds(name: str, layouts: dict[str, Layout], from_ms: int, to_ms: int) -> dict[str, str]:
    """`min` and `max` for a span of time, in one of `layouts`, or for `uuid7` or `ulid`."""
    if name in layouts or name not in ("uuid7", "ulid"):
        low, high = find_layout(name, layouts).bounds(from_ms, to_ms)
        return {"min": str(low), "max": str(high)}
    # Both begin with 48 bits of Unix milliseconds.
    times = Layout(name=name, time_bits=48, worker_bits=0, sequence_bits=0, epoch_ms=0)
    low, high = times.bounds(from_ms, to_ms)
    if name == "ulid":
        return {"min": BASE32.encode(low, 10) + "0" * 16, "max": BASE32.encode(high, 10) + "Z" * 16}
    return {
        "min": f"{low >> 16:08x}-{low & 0xFFFF:04x}-7000-8000-000000000000",
        "max": f"{high >> 16:08x}-{high & 0xFFFF:04x}-7fff-bfff-ffffffffffff",
    }
