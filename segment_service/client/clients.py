"""Client and AsyncClient."""

import asyncio
import os
import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

from ..core.kinds import KINDS, Key
from ..core.schemes import is_store_url
from ..errors import BadInputError, ConfigError
from ..system.textfile import read_text
from .address import Address, parse_address
from .codes import AsyncCodes, Codes
from .direct import DirectServers
from .generators import AsyncIds, Ids, Shared
from .memory import is_memory_url, open_memory, start_in
from .runtime import Runtime
from .series import AsyncSeries, Series
from .session import Session
from .source import ClosedError, Source
from .transport import HttpLink

if TYPE_CHECKING:
    from typing_extensions import Self

UuidVersion = Literal[1, 4, 6, 7]


class _Client(Shared):
    def __init__(
        self,
        *urls: str,
        token: str | None = None,
        timeout: float = 5.0,
        config: str | os.PathLike[str] | None = None,
    ) -> None:
        """Nothing is connected until the first ID is drawn.

        urls: servers, in order of preference; or stores, to run with no server;
            or `memory://`, for tests.
        token: for servers with `auth = "token"`.
        timeout: the longest that one call takes, in seconds, failover included.
        config: a TOML file of settings, with stores or with `memory://`.
        """
        if not isinstance(timeout, int | float) or not 0 < timeout <= threading.TIMEOUT_MAX:
            raise ConfigError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        self._generators: dict[tuple[object, str, str], Any] = {}
        self._snowflake_types: dict[str, type[Ids[int]]] = {}
        connect: Callable[[], Source]
        self._in_memory = any(map(is_memory_url, urls))
        if self._in_memory:
            if len(urls) > 1:
                raise ConfigError("memory:// cannot be mixed with other URLs. Give it alone.")
            text = None if config is None else read_text(Path(config).expanduser())
            connect = partial(open_memory, start_in(urls[0]), text)
            connect()  # now, so that a child that is forked before the first ID shares the counters
        elif addresses := _servers_in(urls, config):
            connect = partial(_connect, addresses, _checked_token(token), timeout)
        elif not __name__.startswith("segment_service."):
            raise ConfigError(
                "segment-client talks only to servers. To draw straight from a store,"
                " install segment-service and import Client from segment_service."
            )
        else:
            # Imported late: a client of servers loads no driver, SQLAlchemy or pydantic.
            embedded = import_module("segment_service.embedded.source")
            snowflakes = import_module("segment_service.embedded.snowflakes")

            settings = embedded.settings_for(urls, None if config is None else Path(config))
            connect = partial(embedded.Embedded, settings, timeout)
            self._snowflake_types = snowflakes.types_for(settings)
        self._session = Session(connect, timeout, Runtime())

    def _generator(self, made_by: Callable[[Session, Key], Any], kind: str, name: str) -> Any:
        if self._session.closed:
            raise ClosedError
        try:
            return self._generators[made_by, kind, name]
        except (KeyError, TypeError):
            if name != "" or kind in KINDS.keys() - {"ulid", "typeid"}:
                _check_name(name)
        made = made_by(self._session, Key(kind, name))
        return self._generators.setdefault((made_by, kind, name), made)


class Client(_Client):
    """Draws IDs. Make one and share it: it is safe under threads, forks and gevent.

    Each method returns the same generator whenever it is given the same name.
    """

    def segment(self, tag: str) -> Ids[int]:
        """A tag's IDs, counted locally from leased ranges."""
        return cast("Ids[int]", self._generator(Ids, "segment", tag))

    def sequence(self, tag: str) -> Ids[int]:
        """A tag's IDs in strict order across all callers. Each call waits for the store."""
        return cast("Ids[int]", self._generator(Ids, "sequence", tag))

    def snowflake(self, name: str = "default") -> Ids[int]:
        """Time-ordered 64-bit IDs."""
        made_by = self._snowflake_types.get(str(name), Ids)
        return cast("Ids[int]", self._generator(made_by, "snowflake", name))

    def code(self, name: str) -> Codes:
        """Short codes."""
        return cast(Codes, self._generator(Codes, "code", name))

    def typeid(self, prefix: str) -> Ids[str]:
        """TypeIDs with this prefix, such as `user`."""
        return cast("Ids[str]", self._generator(Ids, "typeid", prefix))

    def uuid(self, version: UuidVersion = 7) -> Ids[str]:
        """UUIDs, as canonical text."""
        return cast("Ids[str]", self._generator(Ids, "uuid", _uuid_name(version)))

    def ulid(self) -> Ids[str]:
        """ULIDs, as canonical text."""
        return cast("Ids[str]", self._generator(Ids, "ulid", ""))

    def series(self, name: str) -> Series:
        """Order or invoice numbers."""
        return cast("Series", self._generator(Series, "series", name))

    def generator(self, key: str) -> Ids[Any]:
        """Any kind of ID by its key: a tag's name, or `kind/name` as in the HTTP path."""
        kind, name = _parsed(key)
        if kind == "snowflake":
            return self.snowflake(name)
        return cast("Ids[Any]", self._generator(Ids, kind, name))

    def close(self) -> None:
        """Drop the IDs held, and free the connections and worker ids. Safe to repeat."""
        self._session.close(self._session.timeout)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_Client):
    """`Client` for asyncio. Any event loop can use it, so it can be made at import time."""

    def segment(self, tag: str) -> AsyncIds[int]:
        return cast("AsyncIds[int]", self._generator(AsyncIds, "segment", tag))

    def sequence(self, tag: str) -> AsyncIds[int]:
        return cast("AsyncIds[int]", self._generator(AsyncIds, "sequence", tag))

    def snowflake(self, name: str = "default") -> AsyncIds[int]:
        return cast("AsyncIds[int]", self._generator(AsyncIds, "snowflake", name))

    def code(self, name: str) -> AsyncCodes:
        return cast(AsyncCodes, self._generator(AsyncCodes, "code", name))

    def typeid(self, prefix: str) -> AsyncIds[str]:
        return cast("AsyncIds[str]", self._generator(AsyncIds, "typeid", prefix))

    def uuid(self, version: UuidVersion = 7) -> AsyncIds[str]:
        return cast("AsyncIds[str]", self._generator(AsyncIds, "uuid", _uuid_name(version)))

    def ulid(self) -> AsyncIds[str]:
        return cast("AsyncIds[str]", self._generator(AsyncIds, "ulid", ""))

    def series(self, name: str) -> AsyncSeries:
        return cast("AsyncSeries", self._generator(AsyncSeries, "series", name))

    def generator(self, key: str) -> AsyncIds[Any]:
        return cast("AsyncIds[Any]", self._generator(AsyncIds, *_parsed(key)))

    async def close(self) -> None:
        """Drop the IDs held, and free the connections and worker ids. Safe to repeat."""
        self._session.close(0.0)  # first, so that a cancellation leaves nothing open
        if not self._in_memory:
            await asyncio.to_thread(self._session.close, self._session.timeout)

    aclose = close

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


def _connect(addresses: Sequence[Address], token: str | None, timeout: float) -> Source:
    return DirectServers([HttpLink(address, token) for address in addresses], timeout, Runtime())


def _servers_in(urls: Sequence[object], config: object) -> list[Address]:
    """The servers that the arguments name; none for an embedded client."""
    if not urls and config is None:
        raise ConfigError('No URL was given. Write Client("http://HOST:PORT"), or name a store.')
    servers = []
    for url in urls:
        if not isinstance(url, str):
            raise ConfigError(
                f"A URL must be a string, not {type(url).__name__}. For a list, write *urls."
            )
        if not is_store_url(url):
            servers.append(parse_address(url.strip()))
    if 0 < len(servers) < len(urls):
        raise ConfigError("Server URLs and store URLs cannot be mixed. Give only one kind.")
    if servers and config is not None:
        raise ConfigError("config= goes with store URLs. A server has its own settings.")
    return list(dict.fromkeys(servers))


def _checked_token(token: object) -> str | None:
    if token is None or (isinstance(token, str) and re.fullmatch(r"[!-~]*", token.strip())):
        return token and token.strip()
    raise ConfigError("The token is malformed. Pass the text that `token create` printed.")


def _parsed(key: object) -> Key:
    if not isinstance(key, str) or not re.fullmatch(r"[^/]*|[a-z]+/.*", key, re.DOTALL):
        raise BadInputError(f"A key must be a tag's name or kind/name, not {key!r:.140}.")
    return Key.parse(key)


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[^\ud800-\udfff]{1,128}", name):
        raise BadInputError(f"A name must be a string of 1 to 128 characters, not {name!r:.140}.")


def _uuid_name(version: object) -> str:
    if type(version) is not int or version not in get_args(UuidVersion):
        raise BadInputError(f"The UUID version must be 1, 4, 6 or 7, not {version!r}.")
    return str(version)
