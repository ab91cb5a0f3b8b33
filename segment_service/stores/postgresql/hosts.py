"""Which of a URL's PostgreSQL hosts to use.

Each promotion starts a higher timeline. A primary on a lower one was replaced, and lacks the
reservations made since, so it is never used. Two primaries that cannot be ranked are both refused.
"""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import asyncpg

from segment_service.errors import StoreSetupError, UnavailableError
from segment_service.stores.polling import HostPoll
from segment_service.stores.urls import Host, host_text
from segment_service.system.tasks import Background

from .login import PostgresqlLogin

_PROBE_SECONDS = 3.0
_STATE = (
    "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on', "
    "extract(epoch FROM pg_postmaster_start_time())::text"
)
_SYSTEM = "SELECT system_identifier::text FROM pg_control_system()"
_TIMELINE = "SELECT substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8)"
_STANDBY_TIMELINE = (
    "SELECT to_hex(greatest(timeline_id, min_recovery_end_timeline)) "
    "FROM pg_control_checkpoint(), pg_control_recovery()"
)


class Server(NamedTuple):
    role: str  # "primary", "a standby" or "read-only"
    system: str  # shared by a primary and its replicas; empty if it cannot be read
    timeline: int  # 0 if it cannot be read
    started: str  # tells one server under two names from two servers


class OneHost:
    """The address is trusted to lead to the primary. The rewind guard checks what it finds.

    A proxy can leave open connections on a deposed primary. So while the store is in use, one new
    connection every few seconds shows where the address leads now.
    """

    def __init__(self, login: PostgresqlLogin) -> None:
        self._login = login
        self._timeline = 0  # connections to a lower one are given up
        self._leads_to: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._probe_at = math.inf
        self._tasks = Background()

    async def primary(self) -> Server | None:
        if asyncio.get_running_loop().time() > self._probe_at:
            self._probe_at = math.inf
            self._tasks.spawn(self._probe())
        return None

    def is_current(self, connection: Any) -> bool:
        return self._leads_to[connection] >= self._timeline

    async def connect(self) -> Any:
        connection, timeline = await self._open()
        self._timeline = self._leads_to[connection] = timeline  # a restore may have lowered it
        self._probe_at = min(self._probe_at, asyncio.get_running_loop().time() + _PROBE_SECONDS)
        return connection

    async def _probe(self) -> None:
        with suppress(Exception):  # the open connections may still be good
            async with asyncio.timeout(_PROBE_SECONDS):
                connection, timeline = await self._open()
                self._timeline = max(self._timeline, timeline)
                await connection.close()
        self._probe_at = asyncio.get_running_loop().time() + _PROBE_SECONDS

    async def _open(self) -> tuple[Any, int]:
        host = self._login.url.hosts[0]
        connection = await self._login.connect(host)
        try:
            if await connection.fetchval("SELECT pg_is_in_recovery()"):
                raise UnavailableError(f"{self._login.url.address}: {host_text(host)} is a standby")
            return connection, int(await _if_allowed(connection, _TIMELINE) or "0", 16)
        except BaseException:
            connection.terminate()
            raise

    async def close(self) -> None:
        await self._tasks.close()


class SeveralHosts:
    """Keeps one more connection to each host, and asks it about once a second while in use."""

    def __init__(
        self,
        login: PostgresqlLogin,
        timeout: float,
        explain: Callable[[Exception], UnavailableError],
    ) -> None:
        self._login = login
        self._address = login.url.address
        self._explain = explain
        self._poll = HostPoll(login.url.hosts, self._ask, timeout)
        self._watching: dict[Host, Any] = {}
        self._newest: dict[str, int] = {}  # the highest timeline seen of each system
        self._chosen: Server | None = None
        self._leads_to: WeakKeyDictionary[Any, Server] = WeakKeyDictionary()

    async def primary(self) -> Server:
        await self._poll.refresh()
        while not (usable := self._usable()):
            if not await self._poll.hear_more():
                self._poll.expire()
                raise self._no_primary()
        if len(set(usable.values())) > 1:
            raise UnavailableError(
                f"{self._address}: two primaries, which would issue the same IDs: "
                f"{', '.join(map(host_text, usable))}",
                hint="Stop the one that is out of date, or take it out of the store's URL",
            )
        self._chosen = next(iter(usable.values()))
        return self._chosen

    def is_current(self, connection: Any) -> bool:
        return self._leads_to.get(connection) == self._chosen

    async def connect(self) -> Any:
        for _ in self._poll.hosts[1:]:
            with suppress(OSError):  # another name may lead to the primary
                return await self._connect_once()
        return await self._connect_once()

    async def _connect_once(self) -> Any:
        chosen = await self.primary()
        host = next(iter(self._usable()))
        connection = None
        try:
            connection = await self._login.connect(host)
            if await self._read(connection) != chosen:
                raise ConnectionResetError(f"{host_text(host)} leads to another server now")
        except BaseException as error:
            if connection:
                connection.terminate()
            if isinstance(error, OSError):
                self._stop_watching(host)
                self._poll.forget(host)
            raise
        self._leads_to[connection] = chosen
        return connection

    def _usable(self) -> Mapping[Host, Server]:
        answers = self._poll.answers
        return {
            host: server
            for host in self._poll.hosts
            if (server := answers.get(host)) and server.role == "primary"
            if not self._is_replaced(server)
        }

    def _is_replaced(self, server: Server) -> bool:
        return 0 < server.timeline < self._newest.get(server.system, 0)

    def _no_primary(self) -> UnavailableError:
        answers = self._poll.answers
        errors = {host: self._as_ours(error) for host, error in self._poll.errors.items()}
        for error in errors.values():
            if isinstance(error, StoreSetupError) and not answers:
                return error
        causes = {
            host: f"failed ({error.text.removeprefix(f'{self._address}: ')})"
            for host, error in errors.items()
        }
        hint = next((error.hint for error in errors.values() if error.hint), "")
        for host, server in answers.items():
            causes[host] = f"is {server.role}"
            if server.role == "primary":
                newest = self._newest[server.system]
                causes[host] = f"is an old primary, on timeline {server.timeline} of {newest}"
                hint = "Start the newest primary. If it is lost, list only this host in the URL"
        listed = "; ".join(f"{host_text(host)} {cause}" for host, cause in causes.items())
        return UnavailableError(f"{self._address}: no usable primary: {listed}", hint=hint)

    def _as_ours(self, error: Exception) -> UnavailableError:
        return error if isinstance(error, UnavailableError) else self._explain(error)

    async def _ask(self, host: Host) -> Server:
        try:
            if host in self._watching:
                with suppress(Exception):  # an idle connection may have been closed
                    return await self._read(self._watching[host])
                self._stop_watching(host)
            self._watching[host] = await self._login.connect(host)
            return await self._read(self._watching[host])
        except BaseException:
            self._stop_watching(host)
            raise

    async def _read(self, connection: Any) -> Server:
        standby, read_only, started = await connection.fetchrow(_STATE)
        system = await _if_allowed(connection, _SYSTEM)
        digits = await _if_allowed(connection, _STANDBY_TIMELINE if standby else _TIMELINE)
        timeline = int(digits or "0", 16)
        self._newest[system] = max(timeline, self._newest.get(system, 0))
        role = "a standby" if standby else "read-only" if read_only else "primary"
        return Server(role, system, timeline, started)

    def _stop_watching(self, host: Host) -> None:
        if connection := self._watching.pop(host, None):
            connection.terminate()

    async def close(self) -> None:
        await self._poll.close()
        for host in list(self._watching):
            self._stop_watching(host)


async def _if_allowed(connection: Any, query: str) -> str:
    try:
        return await connection.fetchval(query) or ""
    except (
        asyncpg.FeatureNotSupportedError,
        asyncpg.InsufficientPrivilegeError,
        asyncpg.ObjectNotInPrerequisiteStateError,
        asyncpg.UndefinedFunctionError,
    ):
        return ""
