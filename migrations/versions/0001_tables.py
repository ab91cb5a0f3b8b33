"""Make leaf_alloc, or extend Leaf's own, with its guards; and segment_record.

MySQL commits each DDL statement by itself, so every step here can be repeated after a crash.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# An adopted table may have nullable columns, and a CHECK lets NULL pass.
CHECKS = {
    "leaf_alloc_step": "step IS NOT NULL AND step >= 1",
    "leaf_alloc_max_id": "max_id IS NOT NULL AND max_id >= 0",
    "leaf_alloc_stripe": "(remainder >= 0 AND remainder < delta) IS TRUE",
    "leaf_alloc_state": "state IN ('unchecked', 'live', 'paused', 'retired')",
}
NO_DELETE = "leaf_alloc: a forgotten counter repeats IDs; use tag disable"
NO_LOWER = "leaf_alloc: max_id never goes down"
REFUSED_UPDATES = {
    "NEW.max_id < OLD.max_id": NO_LOWER,
    "NEW.biz_tag <> OLD.biz_tag": NO_DELETE,
    "(NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) "
    "AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation)": (
        "leaf_alloc: a stripe changes only through tag restripe"
    ),
}


def upgrade() -> None:
    dialect = op.get_bind().dialect
    inspector = sa.inspect(op.get_bind())
    exact: dict[str, Any] = {}
    if dialect.name == "mysql":  # its default collations take Order and order for one key
        mariadb = getattr(dialect, "is_mariadb", False)
        exact = {
            "mysql_engine": "InnoDB",
            "mysql_charset": "utf8mb4",
            "mysql_collate": "utf8mb4_nopad_bin" if mariadb else "utf8mb4_0900_bin",
        }
    checks = dict(CHECKS)
    if dialect.name == "sqlite":  # it turns an overflow into a float
        checks["leaf_alloc_max_id"] += " AND typeof(max_id) = 'integer'"
    if inspector.has_table("leaf_alloc") and dialect.name != "sqlite":
        _extend(inspector, checks)
    else:
        constraints = [sa.CheckConstraint(rule, name=name) for name, rule in checks.items()]
        op.create_table("leaf_alloc", *_columns(), *constraints, **exact)
    if not inspector.has_table("segment_record"):
        op.create_table(
            "segment_record",
            sa.Column("name", sa.String(255), primary_key=True),
            sa.Column("value", sa.Text, nullable=False),
            sa.Column("version", sa.String(32), nullable=False),
            **exact,
        )
    guards = {"postgresql": _postgresql_guards, "mysql": _mysql_guards, "sqlite": _sqlite_guards}
    for statement in guards[dialect.name]():
        op.get_bind().exec_driver_sql(statement)


def _columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("biz_tag", sa.String(128), primary_key=True),
        sa.Column("max_id", sa.BigInteger, nullable=False, server_default="1"),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("description", sa.String(256)),
        sa.Column("update_time", sa.TIMESTAMP, nullable=False, server_default=sa.func.now()),
        sa.Column("delta", sa.Integer, nullable=False, server_default="1"),
        sa.Column("remainder", sa.Integer, nullable=False, server_default="0"),
        sa.Column("ceiling", sa.BigInteger, nullable=False, server_default=str(2**63 - 1)),
        sa.Column("min_id", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("disabled", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("state", sa.String(16), nullable=False, server_default="unchecked"),
        sa.Column("masters", sa.Text),
        sa.Column("generation", sa.Integer, nullable=False, server_default="0"),
        sa.Column("identity", sa.String(128)),
        sa.Column("fence_ms", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("widest", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"),
    ]


def _extend(inspector: sa.Inspector, checks: dict[str, str]) -> None:
    """One ALTER, so that the table is either Leaf's or ours, and Leaf waits only once."""
    present = {column["name"].lower() for column in inspector.get_columns("leaf_alloc")}
    present |= {str(check["name"]) for check in inspector.get_check_constraints("leaf_alloc")}
    additions = [
        f"ADD COLUMN {sa.schema.CreateColumn(column).compile(op.get_bind())}"
        for column in sa.Table("leaf_alloc", sa.MetaData(), *_columns()).columns
        if column.name not in present
    ]
    additions += [
        f"ADD CONSTRAINT {name} CHECK ({rule})"
        for name, rule in checks.items()
        if name not in present
    ]
    if additions:
        # Leaf's statements queue behind an ALTER that waits for its lock.
        mysql = op.get_bind().dialect.name == "mysql"
        op.execute(
            "SET SESSION lock_wait_timeout = 5" if mysql else "SET LOCAL lock_timeout = '5s'"
        )
        op.get_bind().exec_driver_sql(f"ALTER TABLE leaf_alloc {', '.join(additions)}")


def _postgresql_guards() -> list[str]:
    schema = op.get_bind().scalar(sa.text("SELECT quote_ident(current_schema())"))
    refusals = " ".join(
        f"IF {condition} THEN RAISE EXCEPTION '{message}'; END IF;"
        for condition, message in REFUSED_UPDATES.items()
    )
    return [
        # SECURITY DEFINER: roles with different rights must still read one identity.
        f"""CREATE OR REPLACE FUNCTION segment_identity() RETURNS text LANGUAGE plpgsql
        SECURITY DEFINER SET search_path = {schema}, pg_temp AS $$
        DECLARE
            system_id text := '?';
            timeline text := '?';
        BEGIN
            BEGIN
                system_id := (pg_control_system()).system_identifier;
            EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function
                THEN NULL;
            END;
            BEGIN
                timeline := substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8);
            EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function
                OR object_not_in_prerequisite_state THEN NULL;
            END;
            RETURN concat_ws('/', system_id, timeline, to_regclass('leaf_alloc')::oid);
        END $$""",
        "ALTER TABLE leaf_alloc ALTER COLUMN identity SET DEFAULT segment_identity()",
        # The watch reads rows by this number.
        "CREATE INDEX IF NOT EXISTS leaf_alloc_bucket ON leaf_alloc ((hashtext(biz_tag) & 255))",
        f"""CREATE OR REPLACE FUNCTION leaf_alloc_guard() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            IF TG_OP <> 'UPDATE' THEN RAISE EXCEPTION '{NO_DELETE}'; END IF;
            {refusals}
            RETURN NEW;
        END $$""",
        "DROP TRIGGER IF EXISTS leaf_alloc_guard ON leaf_alloc",
        "CREATE TRIGGER leaf_alloc_guard BEFORE UPDATE OR DELETE ON leaf_alloc "
        "FOR EACH ROW EXECUTE FUNCTION leaf_alloc_guard()",
        "DROP TRIGGER IF EXISTS leaf_alloc_no_truncate ON leaf_alloc",
        "CREATE TRIGGER leaf_alloc_no_truncate BEFORE TRUNCATE ON leaf_alloc "
        "EXECUTE FUNCTION leaf_alloc_guard()",
    ]


def _mysql_guards() -> list[str]:
    signal = "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT ="
    refusals = " ".join(
        f"IF {condition} THEN {signal} '{message}'; END IF;"
        for condition, message in REFUSED_UPDATES.items()
    )
    mariadb = getattr(op.get_bind().dialect, "is_mariadb", False)
    identity = (
        f"CONCAT({'@@server_id' if mariadb else '@@server_uuid'}, '/', IFNULL(("
        "SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables "
        "WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'), '?'))"
    )
    return _triggers(
        insert=f"IF NEW.identity IS NULL THEN SET NEW.identity = {identity}; END IF;",
        update=refusals,
        delete=f"{signal} '{NO_DELETE}';",
    )


def _sqlite_guards() -> list[str]:
    return _triggers(
        # INSERT OR REPLACE deletes the old row without firing the delete trigger.
        insert=f"SELECT RAISE(ABORT, '{NO_DELETE}') FROM leaf_alloc WHERE biz_tag = NEW.biz_tag;",
        update=" ".join(
            f"SELECT RAISE(ABORT, '{message}') WHERE {condition};"
            for condition, message in REFUSED_UPDATES.items()
        ),
        delete=f"SELECT RAISE(ABORT, '{NO_DELETE}');",
    )


def _triggers(**bodies: str) -> list[str]:
    statements = []
    for event, body in bodies.items():
        statements += [
            f"DROP TRIGGER IF EXISTS leaf_alloc_on_{event}",
            f"CREATE TRIGGER leaf_alloc_on_{event} BEFORE {event.upper()} ON leaf_alloc "
            f"FOR EACH ROW BEGIN {body} END",
        ]
    return statements
