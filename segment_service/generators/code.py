"""The `[code.NAME]` generators: segment IDs, written as short codes."""

import asyncio
import logging
from contextlib import suppress
from itertools import combinations

from segment_service.core.kinds import CODE
from segment_service.core.shortcode import NO_KEY, Codec, checked_key
from segment_service.errors import ConfigError, UnavailableError, UnknownTagError
from segment_service.records.pins import Pin
from segment_service.settings.generators import CodeSettings
from segment_service.stores.base import Finding
from segment_service.system.tasks import in_turns

from .contract import Context, Generator, Options
from .segment import Allocator

log = logging.getLogger(__name__)

_CODES_PER_TURN = 500  # a millisecond or two of work
_PUBLISHED_KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")  # NIST's, and once our example


class _Code:
    def __init__(self, name: str, context: Context) -> None:
        config = context.settings.code[name]
        self.tag = config.tag
        self.codec = config.codec()
        self.form = config.model_dump(include={"alphabet", "length", "prefix"})
        self.form["key_fingerprint"] = self.codec.fingerprint
        pinned = self.form | {"tag": config.tag}
        self.pin = Pin(context.records, "code", name, pinned, if_new=_weak_key(name, config))


def _weak_key(name: str, config: CodeSettings) -> ConfigError | None:
    """A code that is in use must keep its key, so this refuses only a new one."""
    cure = "Set `key` to the output of `openssl rand -hex 16`"
    if config.key is None:
        return ConfigError(
            f"[code.{name}] has no key, so its codes would count up, and anyone could guess them",
            hint=f'{cure}. For codes that count up, set key = "{NO_KEY}"',
        )
    if checked_key(config.key_text) == _PUBLISHED_KEY:
        text = f"[code.{name}] has a published key, so anyone could read its codes"
        return ConfigError(text, hint=cure)
    return None


class Codes(Generator):
    kind = CODE

    def __init__(self, context: Context) -> None:
        self._allocator = context.get(Allocator)
        self._timeout = context.settings.segment.store_timeout
        self._codes = {name: _Code(name, context) for name in context.settings.code}

    def scope(self, name: str) -> str | None:
        return self._codes[name].tag if name in self._codes else None

    async def start(self) -> None:
        """Refuse changed settings. If the store is down, the first use checks them instead."""
        for finding in self._twins():
            log.warning("%s. %s", finding.text, finding.cure)
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(self._timeout):
                for name in self._codes:
                    await self._pinned(name)

    async def take(self, name: str, count: int, options: Options | None = None) -> list[str]:
        code = await self._pinned(name)
        codes: list[str] = []
        async for ids in in_turns(await self._allocator.take(code.tag, count), _CODES_PER_TURN):
            codes += code.codec.for_new(ids)
        return codes

    async def codec(self, name: str) -> Codec:
        return (await self._pinned(name)).codec

    async def check(self) -> list[Finding]:
        pins = [finding for code in self._codes.values() for finding in await code.pin.findings()]
        return pins + self._twins()

    async def close(self) -> None:
        for code in self._codes.values():
            await code.pin.close()

    def _twins(self) -> list[Finding]:
        """Two tags count through the same numbers, so one form gives both the same codes."""
        return [
            Finding(
                "note",
                f"[code.{name}] and [code.{other_name}] make the same codes",
                "Keep them in separate columns, or declare one anew with its own key or prefix",
            )
            for (name, one), (other_name, other) in combinations(self._codes.items(), 2)
            if one.form == other.form and one.tag != other.tag
        ]

    async def _pinned(self, name: str) -> _Code:
        code = self._codes.get(name)
        if code is None:
            raise UnknownTagError(
                f"there is no code generator {name[:64]!r}:"
                " declare it in a [code.NAME] section of the settings"
            )
        await code.pin.require()
        return code
