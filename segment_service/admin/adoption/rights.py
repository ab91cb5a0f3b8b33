"""Whether this user may make an adoption's changes. MySQL cannot undo those it has made."""

import re

import sqlalchemy as sa

from segment_service.stores.sql.store import SqlStore

_MYSQL_NEEDS = ("SELECT", "INSERT", "UPDATE", "CREATE", "ALTER", "TRIGGER")
_MAY_LOG_TRIGGERS = re.compile(r"ALL PRIVILEGES ON \*\.\*|\b(SUPER|SET_USER_ID|SET_ANY_DEFINER)\b")


async def missing_rights(
    store: SqlStore, table: str, *, altering: bool = False, renaming: bool = False
) -> list[str]:
    """Unless it is altered or renamed, the table only gains triggers."""

    def read(connection: sa.Connection) -> list[str]:
        if connection.dialect.name == "postgresql":
            return _in_postgresql(connection, table, altering)
        return _in_mysql(connection, ("CREATE VIEW", "SHOW VIEW", "DROP") if renaming else ())

    return await store.run(lambda connection: connection.run_sync(read))


def _in_postgresql(connection: sa.Connection, table: str, altering: bool) -> list[str]:
    query = sa.text(
        "SELECT pg_has_role(relowner, 'USAGE'), "
        "has_table_privilege(oid, 'TRIGGER') AND has_table_privilege(oid, 'UPDATE'), "
        "has_schema_privilege(current_schema(), 'CREATE') "
        "FROM pg_class WHERE oid = to_regclass(quote_ident(:table))"
    )
    owns, may_link, may_create = connection.execute(query, {"table": table}).one()
    faults = {
        f"this role does not own {table} (connect as its owner)": altering and not owns,
        f"this role needs TRIGGER and UPDATE on {table}": not altering and not may_link,
        "this role may not create tables in the schema (grant it CREATE)": not may_create,
    }
    return [text for text, found in faults.items() if found]


def _in_mysql(connection: sa.Connection, more: tuple[str, ...]) -> list[str]:
    """A privilege counts as missing only if no grant names it, on any database."""
    grants = "\n".join(connection.exec_driver_sql("SHOW GRANTS").scalars())
    faults = []
    lacking = [name for name in (*_MYSQL_NEEDS, *more) if not re.search(rf"{name}(,| ON)", grants)]
    if lacking and "ALL PRIVILEGES" not in grants:
        faults.append(f"this user needs {', '.join(lacking)} on the database")
    guarded = "SELECT @@log_bin AND NOT @@log_bin_trust_function_creators"
    if connection.exec_driver_sql(guarded).scalar() and not _MAY_LOG_TRIGGERS.search(grants):
        faults.append("triggers cannot be made (set log_bin_trust_function_creators = 1)")
    return faults
