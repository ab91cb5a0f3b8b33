"""The triggers that make TinyID reserve from our counter, one segment ahead.

A TinyID node reads `max_id` and `step`, swaps in their sum, and owns `(max_id, max_id + step]`; it
does not read the row again. So the triggers keep one thing true: that range is already reserved
in `leaf_alloc`. Whenever the row changes, they reserve another step in the same transaction, and
leave the row's `max_id` just before it. Locks are only ever taken in that one order.
"""

from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.exc import OperationalError

UPDATE, INSERT = "segment_service_update", "segment_service_insert"

_LOCK = "CONCAT('segment-service ', CRC32(DATABASE()))"
_LOCK_SECONDS = 5  # TinyID's own statements queue behind ours while it waits for the table
_LOCK_TRIES = 500
_LOCK_TIMED_OUT = 1205
_CHANGES = " OR ".join(
    f"NEW.{column} <> OLD.{column}"
    for column in ("biz_type", "max_id", "step", "delta", "remainder", "version")
)


@dataclass(frozen=True)
class _Dialect:
    table: str  # leaf_alloc, as the trigger can find it
    tag: str  # NEW.biz_type, fit to be compared with leaf_alloc.biz_tag
    assign: str
    matched: str
    refuse: str
    now_ms: str
    unless_present: str

    def refuse_if(self, condition: str, message: str) -> str:
        return f"IF {condition} THEN {self.refuse} 'segment-service: {message}'; END IF;"

    def set(self, column: str, value: str) -> str:
        return self.assign.format(f"NEW.{column}", value)

    def reserve(self, may_issue: str) -> str:
        unusable = (
            "NEW.step IS NULL OR NEW.step < 1 OR NEW.max_id < 0 "
            "OR NEW.remainder < 0 OR NEW.remainder >= NEW.delta"
        )
        row = f"{self.table} WHERE biz_tag = {self.tag}"
        start = "GREATEST(max_id, NEW.max_id + 1)"
        stripe = "delta = NEW.delta AND remainder = NEW.remainder"
        restriped = f"EXISTS (SELECT 1 FROM {row} AND NOT ({stripe}))"
        # The INSERT comes first. In MySQL an UPDATE that finds no row locks the gap, and two
        # tags that then insert into one gap would deadlock.
        return f"""
            {self.refuse_if(unusable, "needs step >= 1, max_id >= 0 and remainder below delta")}
            INSERT INTO {self.table} (biz_tag, max_id, step, delta, remainder)
                VALUES (NEW.biz_type, NEW.max_id + 1, NEW.step, NEW.delta, NEW.remainder)
                {self.unless_present};
            UPDATE {self.table}
                SET max_id = {start} + NEW.step, widest = GREATEST(widest, NEW.step),
                    update_time = now()
                WHERE biz_tag = {self.tag} AND {stripe} AND {may_issue}
                AND state IN ('live', 'unchecked') AND NOT witnessed
                AND fence_ms <= {self.now_ms}
                AND {start} <= ceiling - NEW.step;
            IF {self.matched} THEN
                {self.set("max_id", f"(SELECT max_id FROM {row}) - NEW.step - 1")}
            ELSE
                {self.refuse_if(restriped, "delta and remainder must be as tag show gives them")}
                {self.refuse_if("TRUE", "the tag is disabled, paused, retired or at its ceiling")}
            END IF;"""

    def bodies(self) -> dict[str, str]:
        """The update trigger comes first: without it, an inserted row would run free."""
        too_far = "NEW.max_id - OLD.max_id > OLD.step"
        return {
            UPDATE: f"""
                IF {_CHANGES} OR NEW.step IS NULL THEN
                {self.refuse_if("NEW.biz_type <> OLD.biz_type", "a tag cannot be renamed")}
                {self.refuse_if(too_far, "max_id moves one step at a time; use tag advance")}
                {self.reserve("(NOT disabled OR NEW.max_id = OLD.max_id)")}
                {self.set("version", "OLD.version + 1")}
                END IF;""",
            INSERT: self.reserve("TRUE"),
        }


def missing(connection: sa.Connection, table: str) -> set[str]:
    if connection.dialect.name == "postgresql":
        query = (
            "SELECT tgname FROM pg_trigger "
            "WHERE tgrelid = to_regclass(quote_ident(:table)) AND tgenabled IN ('O', 'A')"
        )
    else:
        query = (
            "SELECT trigger_name FROM information_schema.triggers "
            "WHERE trigger_schema = DATABASE() AND event_object_table = :table"
        )
    return {UPDATE, INSERT} - set(connection.scalars(sa.text(query), {"table": table}))


def are_visible(connection: sa.Connection) -> bool:
    """MySQL shows triggers only to a user who may change them."""
    query = "SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
    return connection.dialect.name == "postgresql" or bool(connection.scalar(sa.text(query)))


def install(connection: sa.Connection, table: str) -> bool:
    """In a transaction. A trigger that exists is left alone, so that none is ever absent."""
    if connection.dialect.name == "postgresql":
        _install_in_postgresql(connection, table)
    else:
        _install_in_mysql(connection, table)
    return True


def _install_in_mysql(connection: sa.Connection, table: str) -> None:
    execute = connection.exec_driver_sql
    execute(f"SELECT GET_LOCK({_LOCK}, 600)")  # first: MySQL's first read fixes what it sees
    charset, collation = execute(
        "SELECT character_set_name, collation_name FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc' AND column_name = 'biz_tag'"
    ).one()
    dialect = _Dialect(
        table="leaf_alloc",
        tag=f"CONVERT(NEW.biz_type USING {charset}) COLLATE {collation}",
        assign="SET {} = {};",
        matched="ROW_COUNT() = 1",
        refuse="SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT =",
        now_ms="UNIX_TIMESTAMP() * 1000",
        unless_present="ON DUPLICATE KEY UPDATE widest = widest",
    )
    absent, table = missing(connection, table), _quoted(connection, table)
    for name, body in dialect.bodies().items():
        if name in absent:
            _between_transactions(
                connection, f"CREATE TRIGGER {_firing(name, table)} BEGIN {body} END"
            )
    execute("SET SESSION lock_wait_timeout = DEFAULT")
    execute(f"SELECT RELEASE_LOCK({_LOCK})")


def _between_transactions(connection: sa.Connection, statement: str) -> None:
    """DDL that waits for its table deadlocks a transaction that has read it and then writes.

    So MariaDB is asked not to wait, until the table is free for a moment. MySQL always waits.
    """
    execute = connection.exec_driver_sql
    for _ in range(_LOCK_TRIES if getattr(connection.dialect, "is_mariadb", False) else 0):
        execute("SET SESSION lock_wait_timeout = 0")
        try:
            execute(statement)
            return
        except OperationalError as error:
            if not error.orig or error.orig.args[0] != _LOCK_TIMED_OUT:
                raise
        execute("DO SLEEP(0.01)")
    execute(f"SET SESSION lock_wait_timeout = {_LOCK_SECONDS}")
    execute(statement)


def _install_in_postgresql(connection: sa.Connection, table: str) -> None:
    execute = connection.exec_driver_sql
    schema = execute("SELECT quote_ident(current_schema())").scalar()
    dialect = _Dialect(
        table=f"{schema}.leaf_alloc",
        tag="NEW.biz_type",
        assign="{} := {};",
        matched="FOUND",
        refuse="RAISE EXCEPTION",
        now_ms="extract(epoch FROM clock_timestamp()) * 1000",
        unless_present="ON CONFLICT DO NOTHING",
    )
    execute(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")
    table = _quoted(connection, table)
    execute(f"LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE")
    for name, body in dialect.bodies().items():
        # SECURITY DEFINER: TinyID's role has no rights on leaf_alloc. The path holds no schema in
        # which another role could put a function, to be run with the owner's rights.
        execute(
            f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
            "SECURITY DEFINER SET search_path = pg_catalog, pg_temp "
            f"AS $$ BEGIN {body} RETURN NEW; END $$"
        )
        execute(f"DROP TRIGGER IF EXISTS {name} ON {table}")
        execute(f"CREATE TRIGGER {_firing(name, table)} EXECUTE FUNCTION {name}()")


def _quoted(connection: sa.Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote(name)


def _firing(name: str, table: str) -> str:
    return f"{name} BEFORE {'UPDATE' if name == UPDATE else 'INSERT'} ON {table} FOR EACH ROW"
