"""Reading a SQL schema's version, and running the Alembic migrations on an open connection."""

import asyncio
import json
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .schema import VERSION_TABLE, VERSIONS, schema_version, segment_record

if TYPE_CHECKING:
    from alembic.script import ScriptDirectory

_alembic_globals = threading.Lock()  # Alembic runs one migration at a time in a process


def read_version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    shown: str | None = connection.scalar(sa.select(schema_version))
    if shown not in VERSIONS[:2]:
        return shown
    # Format 2 left the table at one of these, and had the true version in a record.
    query = sa.select(segment_record.c.value).where(segment_record.c.name == "local/schema")
    stored = connection.scalar(query)
    return str(json.loads(stored)["version"]) if stored else shown


def migrations() -> "ScriptDirectory":
    from alembic.script import ScriptDirectory  # Alembic is slow to import

    package = Path(__file__).parents[2]
    folder = package / "_migrations"  # in a wheel; a checkout has them at its top
    return ScriptDirectory(folder if folder.is_dir() else package.parent / "migrations")


async def upgrade(connection: AsyncConnection) -> None:
    while not _alembic_globals.acquire(blocking=False):
        await asyncio.sleep(0.02)
    try:
        await connection.run_sync(_upgrade)
    finally:
        _alembic_globals.release()


def _upgrade(connection: sa.Connection) -> None:
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    found, scripts = read_version(connection), migrations()
    for version in VERSIONS[VERSIONS.index(found) + 1 if found else 0 :]:
        with Operations.context(MigrationContext.configure(connection)):
            scripts.get_revision(version).module.upgrade()
        if version == VERSIONS[0]:
            schema_version.create(connection, checkfirst=True)
            connection.execute(sa.insert(schema_version).values(version_num=version))
        else:
            connection.execute(sa.update(schema_version).values(version_num=version))
