"""Reading a key column in an application's own database. Nothing here writes to it.

A name that the user gives is only ever a bound parameter, looked up in the catalog. Statements
use the catalog's spelling of it, quoted.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.core.segment import MAX_ID
from segment_service.errors import BadInputError, StoreSetupError
from segment_service.stores.opening import open_store
from segment_service.stores.sql.store import SqlStore
from segment_service.stores.urls import parse_url

_SCAN_SECONDS = 600  # a column with no index is read whole
_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`][^.]*'
_NAME = re.compile(rf"(?:({_PART})\.)?({_PART})\.({_PART})")
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "integer": 32, "bigint": 64}


class KeySequence(NamedTuple):
    name: str  # quoted for SQL
    last: int  # it has given no higher key
    most: int
    increment: int
    no_cycle: str  # as this database spells it


@dataclass(frozen=True)
class KeyColumn:
    name: str
    type: str
    most: int  # the highest value that the type holds
    highest: int | None  # None if no row has a value
    sequences: Sequence[KeySequence] = ()
    next_key: int = 0  # of an auto-increment
    follows_highest: str = ""  # what the database calls its auto-increment, if the column has one
    preparations: Sequence[str] = ()  # SQL without which the column takes no explicit key


class _Name(NamedTuple):
    schema: str
    table: str
    column: str

    def __str__(self) -> str:
        text = ".".join(filter(None, self))
        return text if text.isprintable() else repr(text)


async def read_column(url: str, column: str, timeout: float) -> KeyColumn:
    name, parsed = _parse(column), parse_url(url)
    store = open_store(url, timeout)
    try:
        if not isinstance(store, SqlStore):
            raise BadInputError("--above takes a PostgreSQL, MySQL or SQLite URL")
        if parsed.kind == "sqlite" and not Path(parsed.database).is_file():
            raise BadInputError(f"there is no file {parsed.database}", hint="Correct --above")
        read = {"postgresql": _postgresql, "mysql": _mysql, "sqlite": _sqlite}[parsed.kind]
        # A dead server fails here, within the usual time-out.
        await store.run(lambda connection: connection.execute(sa.select(1)))
        return await store.run(lambda connection: read(connection, name), _SCAN_SECONDS)
    except StoreSetupError as error:  # its hint is about a store of ours
        hint = "Check the URL of --above, and that its user may read the table and its sequence"
        raise StoreSetupError(error.text, hint=hint) from None
    finally:
        await store.close()


def _parse(text: str) -> _Name:
    if not (match := _NAME.fullmatch(text.strip())) or not text.isprintable():
        raise BadInputError(
            f"--column is {text[:200]!r}",
            hint="Write TABLE.COLUMN or SCHEMA.TABLE.COLUMN. Quote a name that holds a dot",
        )
    parts = [part or "" for part in match.groups()]
    return _Name(*(p[1:-1].replace(p[0] * 2, p[0]) if p[:1] in ('"', "`") else p for p in parts))


async def _look_up(connection: AsyncConnection, name: _Name, query: str) -> tuple[_Name, Any]:
    """`query` lists the columns of the table. A name may differ in case if only one fits."""
    rows = list(await connection.execute(sa.text(query), name._asdict()))
    for place, (kind, wanted) in enumerate(zip(name._fields, name, strict=True)):
        alike = [row for row in rows if not wanted or row[place].lower() == wanted.lower()]
        found = [row for row in alike if row[place] == wanted] or alike
        if not found and kind == "column":
            known = ", ".join(repr(row[place]) for row in rows[:30])
            raise BadInputError(f"there is no column {name}", hint=f"The table has {known}")
        if not found:
            raise BadInputError(
                f"there is no table {name._replace(column='')} that this user can see",
                hint="Check the name, its schema, and the database in --above",
            )
        if wanted and len({row[place] for row in found}) > 1:
            raise BadInputError(f"several names differ only in case from {wanted!r}. Match one")
        rows = found
    return _Name(*rows[0][:3]), rows[0]


def _table(schema: str, table: str) -> sa.TableClause:
    return sa.table(sa.quoted_name(table, True), schema=sa.quoted_name(schema, True))


def _quoted(mark: str, *parts: str) -> str:
    return ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts)


async def _highest(connection: AsyncConnection, name: _Name) -> int | None:
    column: sa.ColumnClause[Any] = sa.column(sa.quoted_name(name.column, True))
    highest = await connection.scalar(sa.select(sa.func.max(column)).select_from(_table(*name[:2])))
    if highest is None:
        return None
    if isinstance(highest, str | bytes) or not math.isfinite(highest):
        raise BadInputError(f"{name} holds {str(highest)[:40]!r}, which is not stored as a number")
    return int(highest)  # a fraction is cut off, and the tag starts above it all the same


def _most(name: _Name, type: str) -> int:
    """The highest whole number of a PostgreSQL or MySQL type."""
    word = re.split(r"\W", type)[0]
    if word in _BITS:
        bits = _BITS[word] if "unsigned" in type else _BITS[word] - 1
        return (1 << bits) - 1
    if exact := re.match(r"(?:numeric|decimal)\((\d+),(\d+)\)", type):
        return int("9" * (int(exact[1]) - int(exact[2])) or 0)
    if type == "numeric":
        return MAX_ID
    raise _not_integers(name, type)


def _not_integers(name: _Name, type: str) -> BadInputError:
    return BadInputError(f"{name} has the type {type[:60]}, and a tag's IDs are integers")


_POSTGRESQL_COLUMNS = """
    SELECT nspname, relname, attname, attrelid, attnum, attidentity = 'a' AS always,
        row_security_active(attrelid) AS filtered,
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
            ELSE format_type(atttypid, atttypmod) END AS type
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
    WHERE lower(relname) = lower(:table) AND relkind IN ('r', 'p', 'v', 'm', 'f')
        AND (:schema <> '' OR pg_table_is_visible(c.oid)) AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
"""
# The sequences that the column owns, and those that its default draws on.
_POSTGRESQL_SEQUENCES = """
    SELECT nspname, relname, seqmin, seqmax, seqincrement
    FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE seqincrement > 0 AND seqrelid IN (
        SELECT objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refobjid = :table AND refobjsubid = :column
        UNION SELECT refobjid FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
        WHERE classid = 'pg_attrdef'::regclass AND adrelid = :table AND adnum = :column)
    ORDER BY 1, 2
"""


async def _postgresql(connection: AsyncConnection, name: _Name) -> KeyColumn:
    name, found = await _look_up(connection, name, _POSTGRESQL_COLUMNS)
    most = _most(name, found.type)
    if found.filtered:
        raise BadInputError(
            f"row-level security may hide the highest key of {name} from this user",
            hint="Connect as a role that sees every row",
        )
    highest, sequences = await _highest(connection, name), []
    where = {"table": found.attrelid, "column": found.attnum}
    for each in await connection.execute(sa.text(_POSTGRESQL_SEQUENCES), where):
        query = sa.select(sa.column("last_value", sa.BigInteger)).select_from(_table(*each[:2]))
        # MAXVALUE must stay above MINVALUE, also for a sequence that was never used.
        last = max((await connection.execute(query)).scalar_one(), each.seqmin + 1)
        quoted = _quoted('"', *each[:2])
        sequences.append(KeySequence(quoted, last, each.seqmax, each.seqincrement, "NO CYCLE"))
    table, column = _quoted('"', *name[:2]), _quoted('"', name.column)
    unlock = [f"ALTER TABLE {table} ALTER COLUMN {column} SET GENERATED BY DEFAULT;"] * found.always
    return KeyColumn(str(name), found.type, most, highest, sequences, preparations=unlock)


_MYSQL_COLUMNS = """
    SELECT table_schema, table_name, column_name, column_type AS type, extra AS extra,
        column_default AS fallback
    FROM information_schema.columns
    WHERE LOWER(table_name) = LOWER(:table) AND (:schema <> '' OR table_schema = DATABASE())
    ORDER BY ordinal_position
"""
_MYSQL_NEXT_KEY = """
    SELECT MAX(auto_increment) FROM information_schema.tables
    WHERE table_schema = :schema AND table_name = :table
"""


async def _mysql(connection: AsyncConnection, name: _Name) -> KeyColumn:
    name, found = await _look_up(connection, name, _MYSQL_COLUMNS)
    most, highest = _most(name, found.type), await _highest(connection, name)
    if "auto_increment" in found.extra.lower():
        # MySQL 8 would answer from statistics that are up to a day old.
        if await connection.scalar(
            sa.text("SHOW VARIABLES LIKE 'information_schema_stats_expiry'")
        ):
            await connection.execute(sa.text("SET SESSION information_schema_stats_expiry = 0"))
        next_key = int(await connection.scalar(sa.text(_MYSQL_NEXT_KEY), name._asdict()) or 0)
        return KeyColumn(str(name), found.type, most, highest, (), next_key, "AUTO_INCREMENT")
    sequences = []
    if default := re.fullmatch(r"nextval\((.+)\)", found.fallback or ""):  # MariaDB's sequences
        parts = _parse(default[1])[1:]
        query = sa.select(sa.text("next_not_cached_value, maximum_value, increment"))
        state: Sequence[int] = (await connection.execute(query.select_from(_table(*parts)))).one()
        last, limit, increment = state
        if increment >= 0:  # 0 stands for the server's auto_increment_increment
            quoted = _quoted("`", *parts)
            sequences.append(KeySequence(quoted, last + 1, limit, increment or 1, "NOCYCLE"))
    return KeyColumn(str(name), found.type, most, highest, sequences)


_SQLITE_COLUMNS = """
    SELECT 'main', t.name, c.name, c.type AS type,
        c.pk AND 'pk' NOT IN (SELECT origin FROM pragma_index_list(t.name)) AS is_rowid
    FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.name = :table COLLATE NOCASE
    UNION ALL SELECT 'main', t.name, 'rowid', 'INTEGER', 1 FROM sqlite_master t
    WHERE t.name = :table COLLATE NOCASE AND t.type = 'table'
        AND NOT (SELECT wr FROM pragma_table_list(t.name))
"""


async def _sqlite(connection: AsyncConnection, name: _Name) -> KeyColumn:
    name, found = await _look_up(connection, name, _SQLITE_COLUMNS)
    if re.search("CHAR|CLOB|TEXT|BLOB|REAL|FLOA|DOUB", found.type.upper()):
        raise _not_integers(name, found.type)
    highest, next_key = await _highest(connection, name), 0
    has_sequences = sa.text("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'")
    if found.is_rowid and await connection.scalar(has_sequences):
        last = sa.text("SELECT seq FROM sqlite_sequence WHERE name = :table")
        next_key = await connection.scalar(last, name._asdict()) or 0
    follows = "SQLite's rowid" if found.is_rowid else ""
    # Every integer type of SQLite has 64 bits.
    return KeyColumn(str(name), found.type or "any", MAX_ID, highest, (), next_key, follows)
