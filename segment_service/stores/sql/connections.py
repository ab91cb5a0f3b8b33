"""A SQL store's connections: in autocommit, reused, and cut off when they fail or hang.

SQLAlchemy's own pools close connections politely, which hangs when the server is frozen.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, ClassVar

from sqlalchemy import URL, event
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine
from sqlalchemy.pool import NullPool

from segment_service.errors import BadInputError
from segment_service.stores.deadline import DeadlineStore, T
from segment_service.stores.urls import StoreUrl

from .leaf_variants import LeafVariant

Work = Callable[[AsyncConnection], Awaitable[T]]


class ConnectedStore(DeadlineStore):
    _BEGIN: ClassVar[tuple[str, ...]]
    _AFTER_TRANSACTION: ClassVar[tuple[str, ...]] = ()
    _COLUMNS: ClassVar[str] = ""  # the query for `LeafVariant.read`, where tables can be adopted

    def __init__(self, url: StoreUrl, timeout: float, driver: str | URL, **options: Any) -> None:
        super().__init__(url, timeout)
        self._engine = create_async_engine(
            driver, poolclass=NullPool, isolation_level="AUTOCOMMIT", **options
        )
        self._idle: list[tuple[AsyncConnection, Any]] = []
        self._busy: dict[asyncio.Task[Any] | None, Any] = {}
        self._variant = LeafVariant()
        event.listen(self._engine.sync_engine, "before_execute", self._variant.fit, retval=True)

    @abstractmethod
    def _cut(self, driver_connection: Any) -> None:
        """Close the driver's connection at once, without a word to the server."""

    def _is_conflict(self, error: DBAPIError) -> bool:
        """Whether the server rolled the work back because another transaction was in its way."""
        return False

    def _is_misfit(self, error: DBAPIError) -> bool:
        """Whether a column refused a value, as an adopted table's may. No retry would mend it."""
        return False

    def _is_current(self, driver_connection: Any) -> bool:
        """Whether the connection still leads to the server that should be used."""
        return True

    def _is_disconnect(self, error: Exception) -> bool:
        return isinstance(error, ConnectionResetError | BrokenPipeError) or (
            isinstance(error, DBAPIError) and error.connection_invalidated
        )

    async def run(self, work: Work[T], extra_seconds: float = 0) -> T:
        """Run statements in autocommit. `work` may be repeated."""
        return await self._call(lambda: self._on_connection(work), extra_seconds)

    async def transact(self, work: Work[bool], extra_seconds: float = 0) -> bool:
        """Run one durable transaction. It is rolled back if `work` says False or breaks a key."""

        async def whole(connection: AsyncConnection) -> bool:
            for statement in self._BEGIN:
                await connection.exec_driver_sql(statement)
            try:
                commit = await work(connection)
            except DBAPIError as error:
                if self._is_misfit(error):
                    raise BadInputError(
                        self._explain(error).text,
                        hint="Give that column a default or a wider type, or change the value",
                    ) from None
                if not isinstance(error, IntegrityError):
                    raise
                commit = False
            for statement in ("COMMIT" if commit else "ROLLBACK", *self._AFTER_TRANSACTION):
                await connection.exec_driver_sql(statement)
            return commit

        return await self._call(lambda: self._on_connection(whole), extra_seconds, swap=True)

    async def _on_connection(self, work: Work[T]) -> T:
        task = asyncio.current_task()
        while True:
            connection, driver = self._idle.pop() if self._idle else await self._connect()
            if not self._is_current(driver):
                await self._discard([(connection, driver)])
                continue
            self._busy[task] = driver
            try:
                if self._COLUMNS and not self._variant.known:
                    await self._variant.read(connection, self._COLUMNS)
                result = await work(connection)
            except BaseException as error:
                conflict = isinstance(error, DBAPIError) and self._is_conflict(error)
                await self._discard([(connection, driver), *self._take_idle(not conflict)])
                if not conflict:
                    raise
            else:
                self._idle.append((connection, driver))
                return result
            finally:
                del self._busy[task]

    async def _connect(self) -> tuple[AsyncConnection, Any]:
        connection = await self._engine.connect()
        self._variant.known = False  # the table may have been altered, or be another server's
        return connection, (await connection.get_raw_connection()).driver_connection

    def _take_idle(self, all_of_them: bool = True) -> list[tuple[AsyncConnection, Any]]:
        """After a failure the idle connections are suspect too."""
        taken = self._idle[:] if all_of_them else []
        del self._idle[: len(taken)]
        return taken

    async def _discard(self, connections: list[tuple[AsyncConnection, Any]]) -> None:
        for _, driver in connections:
            self._cut(driver)
        for connection, _ in connections:
            with suppress(Exception):
                await connection.invalidate()
                await connection.close()

    def _abort(self, task: asyncio.Task[Any]) -> None:
        if task in self._busy:
            self._cut(self._busy[task])

    async def close(self) -> None:
        await super().close()
        idle = self._take_idle()
        with suppress(Exception):
            async with asyncio.timeout(0.5):  # a goodbye keeps the server's log clean
                while idle:
                    await idle[-1][0].close()
                    idle.pop()
        await self._discard(idle)
