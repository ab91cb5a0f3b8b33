"""Check digits. Each is computed over the rest of the number, from left to right."""

import re
from collections.abc import Callable
from typing import NamedTuple


def _digits_from_the_right(text: str) -> list[int]:
    return [int(digit) for digit in reversed(re.findall("[0-9]", text))]


def luhn(text: str) -> str:
    digits = _digits_from_the_right(text)
    doubled = sum(sum(divmod(2 * digit, 10)) for digit in digits[::2])
    return str(-(doubled + sum(digits[1::2])) % 10)


def gs1(text: str) -> str:
    digits = _digits_from_the_right(text)
    return str(-(3 * sum(digits[::2]) + sum(digits[1::2])) % 10)


def mod97(text: str) -> str:
    """ISO 7064 mod 97-10. As in an IBAN, the letters count as 10 to 35."""
    digits = "".join(str(int(each, 36)) for each in re.findall("[0-9A-Za-z]", text))
    return f"{98 - int(digits) * 100 % 97:02}"


def rf(text: str) -> str:
    """ISO 11649, which moves the leading RF to the end first."""
    return mod97(text[2:] + "RF")


class Check(NamedTuple):
    compute: Callable[[str], str]
    width: int


CHECKS = {
    "luhn": Check(luhn, 1),
    "gs1": Check(gs1, 1),
    "mod97": Check(mod97, 2),
    "rf": Check(rf, 2),
}
