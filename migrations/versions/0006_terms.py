"""Give each tag a term, and stop every server of an earlier release from writing.

Such a server checks the schema only at its start. So one of our own columns in each table gets a
new name, and its statements fail. Leaf and TinyID use none of these columns.

MySQL commits each DDL statement by itself, so every step here can be repeated after a crash.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.exc import OperationalError

from segment_service.errors import StoreSetupError

revision = "0006"
down_revision = "0005"

# The records go first, so that no old server passes a verdict on the changes that follow.
RENAMES = {
    "segment_record": ("version", "revision"),
    "segment_claim": ("value", "entry"),
    "segment_series": ("revision", "state_revision"),
    "segment_series_counter": ("used", "numbers_used"),
    "segment_series_entry": ("dated", "has_date"),
    "leaf_alloc": ("identity", "term"),
}
OLD_STATES = (
    "state IN ('witnessed', 'unverified', 'paused', 'retired', 'halted') "
    "OR (state IN ('live', 'unchecked') AND NOT witnessed)"
)
STATES = "state IN ('unchecked', 'live', 'paused', 'retired', 'halted')"
PLAIN_STATES = (
    "UPDATE leaf_alloc SET state = CASE state WHEN 'witnessed' THEN 'live' ELSE 'unchecked' END "
    "WHERE state IN ('witnessed', 'unverified')"
)
ONE_TOKEN_PREFIX = (
    "UPDATE segment_record SET name = substr(name, 10) "
    "WHERE substr(name, 1, 15) = 'expiring-token/'"
)
# Only the other names for the states kept TinyID's triggers away from a witnessed row.
TINYID_MAY_RESERVE = "state IN ('live', 'unchecked')"


def upgrade() -> None:
    bind = op.get_bind()
    {"postgresql": _postgresql, "mysql": _mysql, "sqlite": _sqlite}[bind.dialect.name](bind)
    bind.exec_driver_sql(ONE_TOKEN_PREFIX)


def _rename_columns(bind: sa.Connection) -> None:
    for table, (old, new) in RENAMES.items():
        if all(column["name"] != new for column in sa.inspect(bind).get_columns(table)):
            bind.exec_driver_sql(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")


def _change_states(bind: sa.Connection) -> None:
    checks = {check["name"] for check in sa.inspect(bind).get_check_constraints("leaf_alloc")}
    if "leaf_alloc_states" in checks:
        bind.exec_driver_sql("ALTER TABLE leaf_alloc DROP CONSTRAINT leaf_alloc_states")
    bind.exec_driver_sql(PLAIN_STATES)
    if "leaf_alloc_state" not in checks:
        bind.exec_driver_sql(
            f"ALTER TABLE leaf_alloc ADD CONSTRAINT leaf_alloc_state CHECK ({STATES})"
        )


def _unless_witnessed(source: str) -> str:
    return source.replace(TINYID_MAY_RESERVE, f"{TINYID_MAY_RESERVE} AND NOT witnessed")


def _postgresql(bind: sa.Connection) -> None:
    bind.exec_driver_sql("SET LOCAL lock_timeout = '5s'")  # reservations queue behind an ALTER
    _rename_columns(bind)
    bind.exec_driver_sql("ALTER TABLE leaf_alloc ALTER COLUMN term DROP DEFAULT")
    _change_states(bind)
    bind.exec_driver_sql("DROP FUNCTION IF EXISTS segment_series_draw, segment_series_draw_columns")
    tinyid = sa.text(
        "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pg_function_is_visible(oid) "
        "AND proname IN ('segment_service_update', 'segment_service_insert')"
    )
    for definition in bind.scalars(tinyid).all():
        bind.exec_driver_sql(_unless_witnessed(definition))


def _mysql(bind: sa.Connection) -> None:
    """An ALTER renews the table's creation time. All that named the old one gets the new."""
    server = "@@server_id" if getattr(bind.dialect, "is_mariadb", False) else "@@server_uuid"
    identity = sa.text(
        f"SELECT CONCAT({server}, '/', IFNULL(FLOOR(UNIX_TIMESTAMP(create_time)), '?')) "
        "FROM information_schema.tables "
        "WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'"
    )
    bind.exec_driver_sql("SET SESSION lock_wait_timeout = 5")
    old = bind.scalar(identity)
    _mysql_tinyid(bind)
    bind.exec_driver_sql("DROP TRIGGER IF EXISTS leaf_alloc_on_insert")  # it set the identity
    _rename_columns(bind)
    _change_states(bind)
    names = {"old": old, "new": bind.scalar(identity)}
    for statement in (
        "UPDATE leaf_alloc SET term = :new WHERE term = :old",
        "UPDATE segment_series SET state = REPLACE(state, :old, :new)",
        "UPDATE segment_record SET value = REPLACE(value, :old, :new) "
        "WHERE name IN ('lease/era', 'local/nodes', 'local/seal')",
    ):
        bind.execute(sa.text(statement), names)


def _mysql_tinyid(bind: sa.Connection) -> None:
    """The lock keeps TinyID from reserving while a trigger is being replaced."""
    query = sa.text(
        "SELECT trigger_name, event_manipulation, event_object_table, action_statement "
        "FROM information_schema.triggers WHERE trigger_schema = DATABASE() "
        "AND trigger_name IN ('segment_service_update', 'segment_service_insert')"
    )
    for name, event, table, body in bind.execute(query).all():
        if "NOT witnessed" not in body:
            table = bind.dialect.identifier_preparer.quote(table)
            _lock(bind, table)
            bind.exec_driver_sql(f"DROP TRIGGER {name}")
            firing = f"{name} BEFORE {event} ON {table} FOR EACH ROW"
            bind.exec_driver_sql(f"CREATE TRIGGER {firing} {_unless_witnessed(body)}")
            bind.exec_driver_sql("UNLOCK TABLES")


def _lock(bind: sa.Connection, table: str) -> None:
    try:
        bind.exec_driver_sql(f"LOCK TABLES {table} WRITE")
    except OperationalError as error:
        if not error.orig or error.orig.args[0] != 1044:
            raise
        raise StoreSetupError(
            "this upgrade needs the LOCK TABLES privilege",
            hint="Grant it to this user on the database, and migrate again",
        ) from None


def _sqlite(bind: sa.Connection) -> None:
    """SQLite cannot change a CHECK, so the table is made again, with its triggers."""
    _rename_columns(bind)
    query = "SELECT sql FROM sqlite_master WHERE tbl_name = 'leaf_alloc' AND sql IS NOT NULL"
    table, *others = bind.scalars(sa.text(f"{query} ORDER BY type <> 'table'")).all()
    for statement in (
        "CREATE TEMPORARY TABLE leaf_alloc_copy AS SELECT * FROM leaf_alloc ORDER BY rowid",
        PLAIN_STATES.replace("leaf_alloc", "leaf_alloc_copy"),
        "DROP TABLE leaf_alloc",
        table.replace(OLD_STATES, STATES).replace("leaf_alloc_states ", "leaf_alloc_state "),
        "INSERT INTO leaf_alloc SELECT * FROM leaf_alloc_copy",
        "DROP TABLE leaf_alloc_copy",
        *others,
    ):
        bind.exec_driver_sql(statement)
