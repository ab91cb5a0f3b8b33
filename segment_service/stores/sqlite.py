"""SQLite: one file, for the processes of one machine."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.errors import StoreSetupError

from .base import BUCKETS, MIGRATE_HINT, Finding
from .deadline import T
from .options import Options
from .series import RecordVersion
from .sql.connections import Work
from .sql.schema import leaf_alloc
from .sql.statements import reservation
from .sql.store import SqlStore
from .urls import StoreUrl

_HINTS = {
    "SQLITE_CANTOPEN": "Check that the file and its folder are writable",
    "SQLITE_CORRUPT": "Restore the file from a backup",
    "SQLITE_NOTADB": "Correct the path in the store's URL",
    "SQLITE_READONLY": "Check that the file and its folder are writable",
}

_APPEND_CLAIMS = """
INSERT INTO segment_claim (name, entry) SELECT key, '{}' || value FROM json_each(?)
WHERE EXISTS (SELECT 1 FROM segment_record WHERE name = ? AND revision = ?)
ON CONFLICT (name) DO UPDATE SET entry = entry || substr(excluded.entry, 3) RETURNING name, entry
"""

_calls: set[object] = set()


def busy() -> bool:
    """Whether this process is inside SQLite. A child forked then would inherit a lock for ever."""
    return bool(_calls)


class SqliteStore(SqlStore):
    has_server = False
    _CONNECTIONS = 1  # more would only wait for each other's locks, and under gevent for ever
    _NOW_MS = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
    _BUCKET = f"(leaf_alloc.rowid & {BUCKETS - 1})"
    _BEGIN = ("BEGIN IMMEDIATE",)  # a read that turns into a write would not wait for the lock

    def __init__(self, url: StoreUrl, timeout: float) -> None:
        options = Options(url)
        options.pass_over("check_same_thread", "timeout")
        self._url_findings = options.finish()
        self._path = Path(url.database)
        self._inode = ""
        # mode=rw: only `migrate` makes the file, so a mistyped path leaves none behind.
        target = sa.URL.create(
            "sqlite+aiosqlite", database=self._path.as_uri(), query={"mode": "rw", "uri": "true"}
        )
        super().__init__(url, timeout, target, connect_args={"timeout": timeout})
        self._reservation = reservation(self._server()).returning(leaf_alloc.c.max_id)

    async def migrate(self, *, adopt: bool = False) -> bool:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Not touch(): closing any descriptor of the file would drop this process's locks.
            with suppress(FileExistsError):
                self._path.open("x").close()
        except OSError as error:
            raise StoreSetupError(
                f"{self.address}: cannot make the file: {error.strerror}",
                hint="Choose a writable folder",
            ) from None
        return await super().migrate(adopt=adopt)

    async def _version(self) -> str | None:
        return await super()._version() if self._path.exists() else None

    async def _connect(self) -> tuple[AsyncConnection, Any]:
        connection, driver = await super()._connect()
        try:
            # With the rollback journal, only EXTRA survives a power cut.
            await connection.exec_driver_sql("PRAGMA synchronous = EXTRA")
            await connection.exec_driver_sql("PRAGMA fullfsync = ON")  # macOS's fsync is not enough
        except BaseException:
            await self._discard([(connection, driver)])
            raise
        return connection, driver

    async def _on_connection(self, work: Work[T]) -> T:
        call = object()
        _calls.add(call)
        try:
            inode = str(self._path.stat().st_ino)
            if inode != self._inode:  # the file was replaced; open connections have the old one
                self._inode = inode
                await self._discard(self._take_idle())
            return await super()._on_connection(work)
        finally:
            _calls.discard(call)

    def _cut(self, driver_connection: Any) -> None:
        """Nothing to cut: the busy time-out ends every wait."""

    def _identity(self) -> sa.ColumnElement[str]:
        return sa.bindparam("inode", callable_=lambda: self._inode, type_=sa.String)

    async def _add_to_counter(
        self, connection: AsyncConnection, values: dict[str, Any]
    ) -> int | None:
        # The driver reads to the statement's end, which is when SQLite commits.
        counter: int | None = await connection.scalar(self._reservation, values)
        return counter

    async def append_claims(self, texts: Mapping[str, str], seal: RecordVersion) -> dict[str, str]:
        values = (json.dumps(texts, ensure_ascii=False), *seal)
        found: Any = await self.run(lambda each: each.exec_driver_sql(_APPEND_CLAIMS, values))
        return dict(found.all())

    def _setup_hint(self, error: Exception) -> str | None:
        if isinstance(error, FileNotFoundError) or re.search("no such (table|column)", str(error)):
            return MIGRATE_HINT
        return _HINTS.get(getattr(getattr(error, "orig", error), "sqlite_errorname", ""))

    async def examine(self) -> list[Finding]:
        result = await self.run(lambda each: each.exec_driver_sql("PRAGMA quick_check(1)"))
        if (verdict := result.scalar()) != "ok":
            return [Finding("risk", f"the file is damaged: {verdict}", _HINTS["SQLITE_CORRUPT"])]
        return [Finding("ok", "the file is sound, and commits are durable"), *self._url_findings]
