"""An ID as a short code, and back. With a key, FF1 permutes the codes of one length."""

import hmac
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..errors import BadInputError, ConfigError, ExhaustedError
from .alphabet import ALPHABETS, BASE32
from .segment import MAX_ID

if TYPE_CHECKING:
    from .ff1 import BatchFF1

NO_KEY = "none"
MOST_CODES = 1000  # that one request converts

_MIN_KEYED_CODES = 1_000_000  # FF1 is not secure on fewer
# Crockford's rules for what people type.
_MISREAD = str.maketrans("ILO", "110", "-")


def checked_key(key: str) -> bytes | None:
    if isinstance(key, str) and key.strip().lower() == NO_KEY:
        return None
    if not isinstance(key, str) or not re.fullmatch("(?:[0-9a-fA-F]{16}){2,4}", key.strip()):
        found = f"it has {len(key)} characters" if isinstance(key, str) else "it is no string"
        raise BadInputError(
            f"a key must be 32, 48 or 64 hexadecimal digits ({found}):"
            " make one with `openssl rand -hex 16`"
        )
    return bytes.fromhex(key)


def checked_prefix(prefix: str | None) -> str:
    if prefix and not re.fullmatch(r"[0-9A-Za-z_.-]{1,32}", prefix):
        raise BadInputError("a prefix must be up to 32 letters, digits, _, - or .")
    return prefix or ""


class Codec:
    """Converts in this process, and gives the codes of a `[code.NAME]` with the same settings."""

    def __init__(
        self, *, key: str, length: int = 7, alphabet: str = "base62", prefix: str | None = None
    ) -> None:
        """`key` is in hexadecimal digits, or "none" for codes that count up."""
        if alphabet not in ALPHABETS:
            raise BadInputError(f"alphabet is one of {', '.join(ALPHABETS)}, not {alphabet!r:.40}")
        if type(length) is not int or not 1 <= length <= 32:
            raise BadInputError(f"length must be from 1 to 32, not {length!r:.40}")
        self._name, self._alphabet = alphabet, ALPHABETS[alphabet]
        self._length, self._prefix = length, checked_prefix(prefix)
        self._cipher: BatchFF1 | None = None
        self.size: int = self._alphabet.radix**length
        self.fingerprint = NO_KEY
        if secret := checked_key(key):
            if self.size < _MIN_KEYED_CODES:
                raise BadInputError(
                    f"a key needs at least {_MIN_KEYED_CODES:,} codes, and {length} characters of"
                    f" {alphabet} give {self.size:,}: use a length of 4 or more"
                )
            self._cipher = _cipher(secret, self._alphabet.radix, length)
            self.fingerprint = hmac.digest(secret, b"segment-service code key", "sha256")[:6].hex()

    def encode(self, id: int) -> str:
        """The code of an ID that exists already."""
        return self.encode_many([id])[0]

    def decode(self, code: str) -> int:
        """The ID behind a code, whether it was issued or not."""
        return self.decode_many([code])[0]

    def encode_many(self, ids: Iterable[int]) -> list[str]:
        most = min(self.size - 1, MAX_ID)
        for id in (ids := list(ids)):
            if type(id) is not int or not 0 <= id <= most:
                raise BadInputError(
                    f"this generator has codes for the IDs 0 to {most}, not {id!r:.40}"
                )
        return self.for_new(ids) if ids else []

    def decode_many(self, codes: Iterable[str]) -> list[int]:
        if isinstance(codes, str):
            raise BadInputError("decode_many takes a list of codes. For one, use decode")
        numbers = list(map(self._number_in, codes := list(codes)))
        ids = self._cipher.decrypt(numbers) if self._cipher and numbers else numbers
        for code, id in zip(codes, ids, strict=True):
            if id > MAX_ID:
                raise self._not_ours(code)
        return ids

    def for_new(self, ids: Sequence[int]) -> list[str]:
        """The codes of IDs that were just drawn."""
        if max(ids) >= self.size:
            raise ExhaustedError(
                f"all {self.size:,} codes of {self._length} {self._name} characters are used up:"
                " declare a longer code under a new name"
            )
        numbers = self._cipher.encrypt(ids) if self._cipher else ids
        encode, length, prefix = self._alphabet.encode, self._length, self._prefix
        return [prefix + encode(number, length) for number in numbers]

    def _number_in(self, code: str) -> int:
        text = code.strip() if isinstance(code, str) else ""
        prefix, text = text[: len(self._prefix)], text[len(self._prefix) :]
        has_prefix = prefix == self._prefix
        if self._alphabet is BASE32 and text.isascii():
            text, has_prefix = text.upper(), prefix.upper() == self._prefix.upper()
            text = text.translate(_MISREAD)
        if has_prefix and len(text) == self._length and set(text) <= set(self._alphabet.digits):
            return self._alphabet.decode(text)
        raise self._not_ours(code)

    def _not_ours(self, code: object) -> BadInputError:
        after = f" after {self._prefix!r}" if self._prefix else ""
        return BadInputError(
            f"{code!r:.66} is not a code of this generator, which makes"
            f" {self._length} characters of {self._name}{after}"
        )


def _cipher(key: bytes, radix: int, length: int) -> "BatchFF1":
    try:  # imported late, since it loads OpenSSL
        from .ff1 import BatchFF1
    except ImportError:
        raise ConfigError("A key needs an extra: install segment-client[codes].") from None
    return BatchFF1(key, radix, length)
