"""FF1 (NIST SP 800-38G) with an empty tweak, over a whole batch of numbers at once.

A code has at most 32 characters, so each round's input fits one AES block. One call to OpenSSL then
serves the round for the whole batch. The tests hold the results equal to those of `libffx`.
"""

from collections.abc import Iterable, Sequence
from itertools import repeat
from struct import pack, unpack

from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

_ROUNDS = 10
_BLOCK = 16


class BatchFF1:
    def __init__(self, key: bytes, radix: int, length: int) -> None:
        # Threads cannot share an encryptor, so each batch makes its own.
        self._encryptor = Cipher(algorithms.AES(key), modes.ECB()).encryptor
        left = length // 2
        self._moduli = (radix**left, radix ** (length - left))
        half_bytes = ((self._moduli[1] - 1).bit_length() + 7) // 8
        kept_bytes = 4 * ((half_bytes + 3) // 4) + 4
        assert kept_bytes <= _BLOCK
        self._kept = f"{kept_bytes}s{_BLOCK - kept_bytes}x"
        self._noise = self._short_noise if kept_bytes == 8 else self._long_noise
        header = bytes(
            [1, 2, 1, *radix.to_bytes(3, "big"), _ROUNDS, left, 0, 0, 0, length, 0, 0, 0, 0]
        )
        chained = int.from_bytes(self._encryptor().update(header), "big")
        self._masks = [chained ^ (number << 8 * half_bytes) for number in range(_ROUNDS)]

    def encrypt(self, numbers: Sequence[int]) -> list[int]:
        """Each number stands for its digits in the radix, and must be below `radix ** length`."""
        size, aes = self._moduli[1], self._encryptor()
        left, right = [each // size for each in numbers], [each % size for each in numbers]
        for number, mask in enumerate(self._masks):
            modulus, noise = self._moduli[number % 2], self._noise(aes, right, mask)
            left, right = right, [(a + y) % modulus for a, y in zip(left, noise, strict=True)]
        return [a * size + b for a, b in zip(left, right, strict=True)]

    def decrypt(self, numbers: Sequence[int]) -> list[int]:
        size, aes = self._moduli[1], self._encryptor()
        left, right = [each // size for each in numbers], [each % size for each in numbers]
        for number, mask in reversed(list(enumerate(self._masks))):
            modulus, noise = self._moduli[number % 2], self._noise(aes, left, mask)
            left, right = [(b - y) % modulus for b, y in zip(right, noise, strict=True)], left
        return [a * size + b for a, b in zip(left, right, strict=True)]

    def _long_noise(self, aes: CipherContext, halves: list[int], mask: int) -> Iterable[int]:
        blocks = b"".join([(half ^ mask).to_bytes(_BLOCK, "big") for half in halves])
        kept = unpack(self._kept * len(halves), aes.update(blocks))
        return map(int.from_bytes, kept, repeat("big"))  # type: ignore[arg-type]

    def _short_noise(self, aes: CipherContext, halves: list[int], mask: int) -> Iterable[int]:
        """The same for halves of up to 32 bits, where `struct` can do the loops."""
        count = len(halves)
        plain = int.from_bytes(pack(">" + "12xI" * count, *halves), "big")
        masks = int.from_bytes(mask.to_bytes(_BLOCK, "big") * count, "big")
        blocks = (plain ^ masks).to_bytes(_BLOCK * count, "big")
        return unpack(">" + "Q8x" * count, aes.update(blocks))
