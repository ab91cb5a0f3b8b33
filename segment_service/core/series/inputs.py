"""What callers give with a draw or a void, and its limits."""

import re
from contextlib import suppress
from datetime import date

from ...errors import BadInputError
from .periods import FIRST_DAY, LAST_DAY

LENGTHS = {"scope": 64, "key": 255, "reason": 500, "number": 255}
_QUOTED = re.compile(r'"(?! )((?:[^"\\]|\\["\\])+)(?<! )"')


def checked_text(what: str, text: str) -> str:
    """`what` is one of `LENGTHS`. Nothing is trimmed or folded: that would merge two scopes."""
    if not isinstance(text, str):
        raise BadInputError(f"the {what} must be a string, not {type(text).__name__}")
    if not 1 <= len(text) <= LENGTHS[what]:
        raise BadInputError(
            f"the {what} must have 1 to {LENGTHS[what]} characters, not {len(text)}"
        )
    if "\ufffd" in text or not (text.isprintable() or _is_prose(what, text)):
        raise BadInputError(
            f"the {what} {text[:70]!r} has a control or invisible character, or is not UTF-8"
        )
    if what != "reason" and text != text.strip():
        raise BadInputError(f"the {what} {text[:70]!r} begins or ends with a space")
    if text.isspace():
        raise BadInputError(f"the {what} is blank")
    return text


def _is_prose(what: str, text: str) -> bool:
    """A reason names nothing, so it may have line breaks, and any script's spaces and joiners."""
    return what == "reason" and not re.search("[\0-\b\v\f\x0e-\x1f\x7f-\x9f\ud800-\udfff]", text)


def parse_day(text: str) -> date:
    day = None
    if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        with suppress(ValueError):
            day = date.fromisoformat(text)
    if day is None:
        raise BadInputError(
            f"the date must be a real day, written as 2026-04-01, not {text[:40]!r}"
        )
    if not FIRST_DAY <= day <= LAST_DAY:
        raise BadInputError(f"the date must be from {FIRST_DAY} to {LAST_DAY}, not {day}")
    return day


def bare_key(key: str) -> str:
    """The IETF's draft puts an `Idempotency-Key` in quotes. They are no part of the key."""
    while key.startswith('"') and (quoted := _QUOTED.fullmatch(key)):
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    return key


def key_spellings(sent: str, may_be_quoted: bool) -> list[str]:
    """The keys that may have been stored for this one, the likeliest first."""
    bare = bare_key(sent)
    if bare and may_be_quoted:
        return [sent, bare, '"' + bare.replace("\\", "\\\\").replace('"', '\\"') + '"']
    return [bare] if bare else []
